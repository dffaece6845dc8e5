/* tree_file.c: loads a whole tree from a backup or a checkpoint, and writes one part by part. */
#include "server/admin/tree_file.h"

#include "lib/base.h"
#include "lib/progress.h"

#include <inttypes.h>

enum { BYTES_A_MIB = 1 << 20 };

struct loading {
    struct tree *tree;
    struct tree_file_position position;
    uint64_t bytes;
    bool is_backup, is_whole;
};

static int load_records(void *context, struct bytes run)
{
    struct loading *l = context;

    l->bytes += run.len;
    progress_show("checking: %" PRIu64 " MiB", l->bytes / BYTES_A_MIB);
    return tree_load_run(l->tree, run);
}

static int load_position(void *context, uint64_t zxid, struct bytes meta)
{
    struct loading *l = context;
    struct reader r = reader_of(meta);

    l->position.zxid = zxid;
    l->position.taken_ns = l->is_backup ? (int64_t)reader_u64(&r) : 0;
    l->position.history_checksum = l->is_backup ? reader_u64(&r) : 0;
    l->is_whole = true;
    return tree_load_finish(l->tree);
}

struct tree *tree_file_load(const char *path, enum tree_store_use use,
                            struct tree_file_position *position)
{
    struct loading l = {.tree = tree_new(), .is_backup = use == TREE_STORE_OLD_BACKUP};
    struct tree_store_reader reader = {&l, load_records, load_position};
    struct tree_store store;
    int error = tree_store_open(&store, path, use);

    if (error == 0)
        error = tree_store_load(&store, &reader);
    if (error == 0 && l.is_backup && !l.is_whole)
        database_fail(&store.db, error = -EBADMSG, "it was never finished");
    progress_end();
    if (error != 0) {
        log_line("%s%s", l.is_backup && error == -EBADMSG ? "not a sound backup: " : "",
                 store.db.trouble);
        tree_free(l.tree);
    }
    tree_store_close(&store);
    *position = l.position;
    return error == 0 ? l.tree : NULL;
}

static bool check(const struct tree_file *f, int error)
{
    if (error != 0) {
        progress_end();
        log_line("%s", f->store.db.trouble);
    }
    return error == 0;
}

bool tree_file_create(struct tree_file *f, const char *path, enum tree_store_use use)
{
    f->bytes = f->history_checksum = 0;
    return check(f, tree_store_open(&f->store, path, use));
}

bool tree_file_save(struct tree_file *f, struct disk_tree_job part)
{
    part.begins = f->bytes == 0;
    f->bytes += part.records.len;
    progress_show("saving: %" PRIu64 " MiB", f->bytes / BYTES_A_MIB);
    return check(f, tree_store_write(&f->store, &part));
}

bool tree_file_end_backup(struct tree_file *f, uint64_t zxid)
{
    struct buffer meta = {0};

    buffer_u64(&meta, (uint64_t)clock_wall_ns());
    buffer_u64(&meta, f->history_checksum);
    bool saved = tree_file_save(
        f, (struct disk_tree_job){.commits = true, .zxid = zxid, .meta = buffer_bytes(&meta)});
    buffer_free(&meta);
    return saved;
}

void tree_file_close(struct tree_file *f)
{
    tree_store_close(&f->store);
    progress_end();
}
