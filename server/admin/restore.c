/* restore.c: `coordd restore`, from a backup or from the data directory of a server whose cluster
 * has lost its quorum for good. Until the result is whole it has a name that no server reads. */
#include "lib/base.h"
#include "lib/text.h"
#include "server/admin/tree_file.h"
#include "server/admin/verbs.h"
#include "server/core/core.h"
#include "server/store/directory.h"
#include "server/store/log_store.h"
#include "server/zab/batch.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_FILE "restoring.db"

enum { RUN_BYTES = 256 << 10 };

/* Far more names than a directory is likely to have been given since the backup, and few enough to
 * leave room for many restores within ZooKeeper's 32 bits. */
#define JUMP_DEFAULT UINT64_C(100000000)
#define JUMP_MAX UINT64_C(9000000000)

struct state {
    struct tree *tree;
    uint64_t zxid, jump;
};

/* Also what is not known to be committed: the lost servers may have acknowledged it. */
static int replay(void *state, struct bytes encoded)
{
    struct state *s = state;
    struct batch *b = batch_decode(encoded);
    struct tree_outcome outcome;
    int error = 0;

    if (!b)
        return -EBADMSG;
    if (b->header.previous == s->zxid) {
        struct reader entries = reader_of(batch_body(b));

        while (b->header.kind == BATCH_ENTRIES && error == 0 && reader_has_more(&entries))
            error =
                tree_apply(s->tree, ++s->zxid, b->header.wall_ns, reader_sized(&entries), &outcome);
        s->zxid = b->header.last;
    } else if (b->header.last > s->zxid) {
        error = -EBADMSG;
    }
    batch_release(b);
    return error;
}

static bool replay_log(const char *data, struct state *s)
{
    struct disk_promise promise;
    struct log_store log;
    bool replayed = log_store_open(&log, data, LOG_STORE_ANY_ID) == 0 &&
                    log_store_load(&log, replay, s, &promise) == 0;

    if (!replayed)
        log_line("%s", log.db.trouble);
    log_store_close(&log);
    return replayed;
}

static bool salvage(const char *data, struct state *s)
{
    g_autofree char *path = text_format("%s/" TREE_STORE_FILE, data), *error = NULL;
    int directory = directory_lock(data, &error);
    bool salvaged = false;

    if (directory < 0) {
        log_line("%s", error);
        return false;
    }
    if (directory_has_data(directory)) {
        s->tree = tree_file_load(path, TREE_STORE_CHECKPOINTS, &s->zxid);
        salvaged = s->tree && replay_log(data, s);
    } else {
        log_line("%s is neither a backup nor a server's data directory", data);
    }
    close(directory);
    return salvaged;
}

static bool load(const char *path, struct state *s)
{
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return salvage(path, s);
    s->tree = tree_file_load(path, TREE_STORE_OLD_BACKUP, &s->zxid);
    return s->tree;
}

static void make_new_cluster(struct state *s, struct buffer *meta)
{
    int64_t now_ns = clock_wall_ns();
    struct buffer entry = {0};
    struct tree_outcome outcome;

    buffer_u64(meta, tree_digest(s->tree)); /* So that the new cluster's identity is its own. */
    INVARIANT(core_restore_position(&s->zxid, meta, now_ns) == 0);
    tree_entry_encode(&entry, &(struct tree_entry){.kind = TREE_RESTORE, .jump = s->jump});
    INVARIANT(tree_apply(s->tree, s->zxid, now_ns, buffer_bytes(&entry), &outcome) == 0);
    INVARIANT(outcome.result.error == 0);
    buffer_free(&entry);
}

static bool save(const struct state *s, struct bytes meta, const char *path)
{
    struct tree_cut *cut = tree_cut_all(s->tree);
    struct disk_tree_job part = {.replaces = true, .zxid = s->zxid, .meta = meta};
    struct buffer run = {0};
    struct tree_file file;
    bool saved = tree_file_create(&file, path, TREE_STORE_CHECKPOINTS);

    for (; saved && !part.commits; run.len = 0) {
        part.commits = tree_cut_step(cut, &run, RUN_BYTES);
        part.records = buffer_bytes(&run);
        saved = tree_file_save(&file, part);
    }
    tree_file_close(&file);
    tree_cut_end(cut, saved);
    buffer_free(&run);
    return saved;
}

/* Root restores, and the server runs as the directory's owner. Closing has folded the write-ahead
 * log into the file, unless the disk is full. */
static bool publish(int directory)
{
    struct stat owner;

    errno = ENOSPC;
    return faccessat(directory, DRAFT_FILE "-wal", F_OK, 0) != 0 && fstat(directory, &owner) == 0 &&
           (geteuid() != 0 || fchownat(directory, DRAFT_FILE, owner.st_uid, owner.st_gid,
                                       AT_SYMLINK_NOFOLLOW) == 0) &&
           renameat(directory, DRAFT_FILE, directory, TREE_STORE_FILE) == 0 &&
           fsync(directory) == 0;
}

static int restore_into(const char *data, struct state *s)
{
    g_autofree char *draft = text_format("%s/" DRAFT_FILE, data);
    struct buffer meta = {0};
    char *error = NULL;
    int directory = directory_lock(data, &error);

    if (directory >= 0 && directory_has_data(directory))
        text_fail(&error, "%s already holds a server's data: restore into an empty directory",
                  data);
    if (error)
        return command_fail(EXIT_FAILURE, error);
    make_new_cluster(s, &meta);
    bool saved = save(s, buffer_bytes(&meta), draft);
    buffer_free(&meta);
    if (!saved)
        return EXIT_FAILURE;
    directory_end_refill(directory);
    if (!publish(directory))
        return command_fail(EXIT_FAILURE, text_format("%s: %s", draft, strerror(errno)));
    printf("restored %" PRIu64 " nodes at zxid %" PRIu64 "\n", tree_usage(s->tree).nodes, s->zxid);
    return EXIT_SUCCESS;
}

int run_restore(const struct command *command)
{
    const char *data = command->flags[FLAG_DATA];
    struct state state = {.jump = JUMP_DEFAULT};
    char *error;

    if (!command_number(command, FLAG_JUMP, 1, JUMP_MAX, &state.jump, &error))
        return command_fail(EXIT_USAGE, error);
    if (!data)
        return command_fail(EXIT_USAGE, text_format("restore needs --data DIR"));

    int status = load(command->operand, &state) ? restore_into(data, &state) : EXIT_FAILURE;
    if (state.tree)
        tree_free(state.tree);
    return status;
}
