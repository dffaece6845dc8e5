/* log_store.c: stores the replicated log and this server's vote in SQLite, with a checksum in each
 * row. */
#include "server/store/log_store.h"

#include "lib/base.h"
#include "lib/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    LOG_APPLICATION_ID = 0x43646c67, /* "Cdlg" */
    PAGE_BYTES = 4096,
    WAL_BYTES = 1100 * PAGE_BYTES, /* SQLite starts it again after 1000 frames. */
};

enum promise_column { ID, EPOCH, VOTED_FOR, HAS_VOTE, CHECKSUM };

static const struct database_layout layout = {
    .application_id = LOG_APPLICATION_ID,
    .pragmas = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
               "PRAGMA cache_size = -512",
    .schema = "CREATE TABLE log (zxid INTEGER PRIMARY KEY, batch BLOB, checksum INTEGER);"
              "CREATE TABLE promise (id INTEGER PRIMARY KEY, epoch INTEGER, voted_for INTEGER,"
              "                      has_vote INTEGER, checksum INTEGER)",
};

static uint64_t checksum_of_numbers(const uint64_t *numbers, size_t count)
{
    uint64_t checksum = count;

    for (size_t i = 0; i < count; i++)
        checksum =
            XXH3_64bits_withSeed(&(uint64_t){htobe64(numbers[i])}, sizeof *numbers, checksum);
    return checksum;
}

static uint64_t checksum_of_batch(uint64_t zxid, struct bytes batch)
{
    return XXH3_64bits(batch.at, batch.len) ^ zxid;
}

static bool write_mark(struct log_store *s, struct log_mark mark)
{
    uint64_t checksum = checksum_of_numbers((uint64_t[]){mark.zxid, mark.epoch}, 2);
    uint64_t words[] = {htobe64(mark.zxid), htobe64(mark.epoch), htobe64(checksum)};

    s->mark = mark;
    return pwrite(s->mark_fd, words, sizeof words, 0) == sizeof words;
}

/* A mark that is missing or torn promises nothing. */
static struct log_mark read_mark(const struct log_store *s)
{
    uint64_t words[3] = {0};
    bool is_whole = pread(s->mark_fd, words, sizeof words, 0) == sizeof words;

    for (size_t i = 0; i < COUNT(words); i++)
        words[i] = be64toh(words[i]);
    if (!is_whole || words[2] != checksum_of_numbers(words, 2))
        return (struct log_mark){0};
    return (struct log_mark){words[0], words[1]};
}

/* A commit that overwrites blocks syncs in half the time of one that grows the file. Zeroes are no
 * valid frames, and a full disk only costs that speed. */
static void preallocate_wal(struct log_store *s)
{
    static const uint8_t zeroes[PAGE_BYTES];
    char *path = text_format("%s-wal", s->db.path);
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

    free(path);
    sqlite3_file_control(s->db.sqlite, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    if (fd < 0)
        return;
    while (lseek(fd, 0, SEEK_END) < WAL_BYTES && write(fd, zeroes, sizeof zeroes) > 0)
        continue;
    (void)fdatasync(fd);
    close(fd);
}

int log_store_open(struct log_store *s, const char *directory, uint32_t id)
{
    char *path = text_format("%s/" LOG_STORE_FILE, directory);
    char *mark_path = text_format("%s/" LOG_STORE_MARK_FILE, directory);

    *s = (struct log_store){.id = id};
    database_open(&s->db, path, &layout);
    s->append = database_prepare(&s->db, "REPLACE INTO log VALUES (?, ?, ?)");
    s->trim = database_prepare(&s->db, "DELETE FROM log WHERE zxid <= ?");
    s->truncate = database_prepare(&s->db, "DELETE FROM log WHERE zxid > ?");
    s->promise = database_prepare(&s->db, "REPLACE INTO promise VALUES (?, ?, ?, ?, ?)");
    s->mark_fd = open(mark_path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (s->mark_fd < 0)
        database_fail_with_errno(&s->db);
    if (s->db.error == 0)
        preallocate_wal(s);
    free(mark_path);
    free(path);
    return database_finish(&s->db);
}

void log_store_close(struct log_store *s)
{
    if (s->db.path && s->mark_fd >= 0)
        close(s->mark_fd);
    database_close(&s->db);
}

static void load_promise(struct log_store *s, struct disk_promise *promise)
{
    sqlite3_stmt *select = database_prepare(&s->db, "SELECT * FROM promise");

    *promise = (struct disk_promise){0};
    while (database_next(&s->db, select)) {
        uint64_t row[CHECKSUM + 1];

        for (int i = 0; i <= CHECKSUM; i++)
            row[i] = database_number(select, i);
        if (row[CHECKSUM] != checksum_of_numbers(row, CHECKSUM)) {
            database_fail(&s->db, -EBADMSG, "the promise fails its checksum");
        } else if (row[ID] != s->id && s->id != LOG_STORE_ANY_ID) {
            char *why =
                text_format("it belongs to server %u, and --id says %u", (uint32_t)row[ID], s->id);

            database_fail(&s->db, -EINVAL, why);
            free(why);
        }
        *promise =
            (struct disk_promise){(uint32_t)row[EPOCH], (uint32_t)row[VOTED_FOR], row[HAS_VOTE]};
    }
}

int log_store_load(struct log_store *s, int (*take)(void *context, struct bytes batch),
                   void *context, struct disk_promise *promise)
{
    sqlite3_stmt *select = database_prepare(&s->db, "SELECT * FROM log ORDER BY zxid");
    struct log_mark mark = read_mark(s);
    uint64_t zxid = 0;

    load_promise(s, promise);
    while (database_next(&s->db, select)) {
        struct bytes batch = database_bytes(select, 1);

        zxid = database_number(select, 0);
        if (database_number(select, 2) != checksum_of_batch(zxid, batch))
            database_fail(&s->db, -EBADMSG, "a batch fails its checksum");
        else if (take(context, batch) != 0)
            database_fail(&s->db, -EBADMSG, "a batch does not follow the one before it");
    }
    if (zxid < mark.zxid || promise->epoch < mark.epoch)
        database_fail(&s->db, -EBADMSG, "it has lost commits that " LOG_STORE_MARK_FILE " records");
    s->mark = (struct log_mark){zxid, promise->epoch};
    return database_finish(&s->db);
}

static void delete_rows(struct log_store *s, sqlite3_stmt *statement, uint64_t zxid)
{
    database_bind_number(statement, 1, MIN(zxid, (uint64_t)INT64_MAX));
    database_run(&s->db, statement);
}

static void store_promise(struct log_store *s, struct disk_promise promise)
{
    uint64_t row[CHECKSUM + 1] = {s->id, promise.epoch, promise.voted_for, promise.has_vote};

    row[CHECKSUM] = checksum_of_numbers(row, CHECKSUM);
    for (int i = 0; i <= CHECKSUM; i++)
        database_bind_number(s->promise, i + 1, row[i]);
    database_run(&s->db, s->promise);
}

static void store_batch(struct log_store *s, const struct disk_batch *batch)
{
    database_bind_number(s->append, 1, batch->zxid);
    database_bind_blob(s->append, 2, batch->bytes);
    database_bind_number(s->append, 3, checksum_of_batch(batch->zxid, batch->bytes));
    database_run(&s->db, s->append);
}

/* Whether the write would leave the log short of the mark, which must then be cleared first. */
static bool takes_back(const struct disk_log_write *write, struct log_mark mark)
{
    return write->truncates || (write->trim_through != 0 && write->trim_through >= mark.zxid) ||
           (write->promises && write->promise.epoch < mark.epoch);
}

int log_store_write(struct log_store *s, const struct disk_log_write *write)
{
    struct log_mark mark = s->mark;

    if (takes_back(write, mark)) {
        mark = (struct log_mark){0};
        if (!write_mark(s, mark) || fdatasync(s->mark_fd) != 0)
            database_fail_with_errno(&s->db);
    }
    database_run(&s->db, s->db.begin);
    if (write->trim_through != 0)
        delete_rows(s, s->trim, write->trim_through);
    if (write->truncates)
        delete_rows(s, s->truncate, write->truncate_after);
    for (size_t i = 0; i < write->batch_count; i++) {
        store_batch(s, &write->batches[i]);
        mark.zxid = MAX(mark.zxid, write->batches[i].zxid);
    }
    if (write->promises) {
        store_promise(s, write->promise);
        mark.epoch = write->promise.epoch;
    }
    database_run(&s->db, s->db.commit);
    if (s->db.error == 0)
        (void)write_mark(s, mark);
    return database_finish(&s->db);
}

int log_store_scrub(struct log_store *s)
{
    database_scrub(&s->db);
    if (s->db.error == 0)
        preallocate_wal(s);
    return database_finish(&s->db);
}
