/* past_file.c: saves the history in a backup, and reads it back from there or from a server's
 * directory. */
#include "server/admin/past_file.h"

#include "lib/base.h"
#include "lib/progress.h"
#include "lib/text.h"
#include "server/store/directory.h"

#include <glib.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

enum { BYTES_A_MIB = 1 << 20 };

bool past_file_check(const struct past_store *store, int error)
{
    if (error != 0) {
        progress_end();
        log_line("%s", past_store_trouble(store));
    }
    return error == 0;
}

/* A chunk's checksum covers the one before it, so that none can go missing in between. */
bool past_file_save(struct tree_file *backup, struct bytes chunk)
{
    struct database *db = &backup->store.db;

    database_execute(db, "CREATE TABLE IF NOT EXISTS history (checksum INTEGER, chunk BLOB)");
    sqlite3_stmt *add = database_prepare(db, "INSERT INTO history VALUES (?, ?)");
    backup->history_checksum = XXH3_64bits_withSeed(chunk.at, chunk.len, backup->history_checksum);
    database_bind_number(add, 1, backup->history_checksum);
    database_bind_blob(add, 2, chunk);
    database_run(db, add);
    sqlite3_finalize(add);
    backup->bytes += chunk.len;
    return tree_file_save(backup, (struct disk_tree_job){0});
}

static bool load_chunks(struct database *db, uint64_t *checksum, struct past_store *to)
{
    sqlite3_stmt *chunks = database_prepare(db, "SELECT * FROM history ORDER BY rowid");

    for (uint64_t bytes = 0; database_next(db, chunks);) {
        struct bytes chunk = database_bytes(chunks, 1);

        progress_show("history: %" PRIu64 " MiB", (bytes += chunk.len) / BYTES_A_MIB);
        *checksum = XXH3_64bits_withSeed(chunk.at, chunk.len, *checksum);
        if (*checksum != database_number(chunks, 0))
            database_fail(db, -EBADMSG, "its history fails its checksum");
        else if (to && !past_file_check(to, past_store_receive(to, chunk)))
            return false;
    }
    return true;
}

bool past_file_load(const char *backup, uint64_t history_checksum, struct past_store *to)
{
    struct tree_store file;
    uint64_t checksum = 0;

    if (history_checksum == 0)
        return true;
    file.db.error = tree_store_open(&file, backup, TREE_STORE_OLD_BACKUP);
    bool loaded = load_chunks(&file.db, &checksum, to);
    if (loaded && checksum != history_checksum)
        database_fail(&file.db, -EBADMSG, "its history is cut short");
    progress_end();
    if (database_finish(&file.db) != 0) {
        log_line("not a sound backup: %s", file.db.trouble);
        loaded = false;
    }
    tree_store_close(&file);
    return loaded;
}

bool past_file_salvage(const char *data, uint64_t zxid, struct past_store *to)
{
    g_autofree char *path = text_format("%s/" DIRECTORY_HISTORY_FILE, data);
    struct past_store *from;
    struct buffer chunk = {0};

    if (access(path, F_OK) != 0)
        return true;
    int error = past_store_open(&from, path);
    bool is_last = past_store_summary(from).zxid < zxid;
    bool copied = past_file_check(from, error != 0 ? error : past_store_begin_copy(from, 1));

    for (; copied && !is_last; chunk.len = 0)
        copied = past_file_check(from, past_store_step_copy(from, 1, &chunk, &is_last)) &&
                 past_file_check(to, past_store_receive(to, buffer_bytes(&chunk)));
    buffer_free(&chunk);
    past_store_close(from);
    return copied;
}
