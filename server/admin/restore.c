/* restore.c: `coordd restore`, from a backup or from the data directory of a server whose cluster
 * has lost its quorum for good. Until the result is whole it has a name that no server reads. */
#include "lib/base.h"
#include "lib/text.h"
#include "server/admin/salvage.h"
#include "server/admin/tree_file.h"
#include "server/admin/verbs.h"
#include "server/store/directory.h"
#include "server/tree/past/past.h"
#include "server/zab/zab.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_FILE "restoring.db"
#define HISTORY_DRAFT_FILE "restoring-history.db"

enum { RUN_BYTES = 256 << 10, NS_A_MS = 1000000 };

/* How far sequence counters jump. JUMP_DEFAULT_MIN is far more names than a directory is likely to
 * have been given since the backup. JUMP_DEFAULT_MAX leaves room in the 31 bits that ZooKeeper's
 * clients expect. */
#define JUMP_DEFAULT_MIN UINT64_C(100000000)
#define JUMP_DEFAULT_MAX UINT64_C(1000000000)
#define JUMP_MAX UINT64_C(9000000000)

struct state {
    struct tree *tree;
    struct tree_file_position at;
    uint64_t jump; /* 0 until it is chosen. */
    struct past_store *past;
    struct buffer stream; /* What the tree has told since it was loaded. */
};

/* The jump grows with the backup's age, so that a second restore lands past the names that were
 * given after the first, if those were fewer than one a millisecond. */
static uint64_t default_jump(int64_t taken_ns, int64_t now_ns)
{
    bool has_age = taken_ns > 0 && taken_ns <= now_ns;
    uint64_t jump = JUMP_DEFAULT_MIN + (has_age ? (uint64_t)(now_ns - taken_ns) / NS_A_MS : 0);

    if (!has_age || jump > JUMP_DEFAULT_MAX)
        log_line(
            "%s: if it was restored before, sequence numbers may repeat without a larger --jump",
            has_age ? "this data is over ten days old" : "the age of this data is unknown");
    return MIN(jump, JUMP_DEFAULT_MAX);
}

static void make_new_cluster(struct state *s, struct buffer *meta)
{
    int64_t now_ns = clock_wall_ns();
    struct buffer entry = {0};
    struct tree_outcome outcome;

    if (s->jump == 0)
        s->jump = default_jump(s->at.taken_ns, now_ns);
    buffer_u64(meta, tree_digest(s->tree)); /* So that the new cluster's identity is its own. */
    INVARIANT(zab_restore_position(&s->at.zxid, meta, s->at.taken_ns, now_ns) == 0);
    tree_entry_encode(&entry, &(struct tree_entry){.kind = TREE_RESTORE, .jump = s->jump});
    INVARIANT(tree_apply(s->tree, s->at.zxid, now_ns, buffer_bytes(&entry), &outcome) == 0);
    INVARIANT(outcome.result.error == 0);
    buffer_free(&entry);
}

static bool save(const struct state *s, struct bytes meta, const char *path)
{
    struct tree_cut *cut = tree_cut_all(s->tree);
    struct disk_tree_job part = {.replaces = true, .zxid = s->at.zxid, .meta = meta};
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

/* Closing has folded the write-ahead log into the file, unless the disk is full. The file goes to
 * the directory's owner, since root restores and the server runs as that user. */
static bool publish(int directory, const char *draft, const char *name)
{
    g_autofree char *log = text_format("%s-wal", draft);
    struct stat owner;

    errno = ENOSPC;
    return faccessat(directory, log, F_OK, 0) != 0 && fstat(directory, &owner) == 0 &&
           (geteuid() != 0 ||
            fchownat(directory, draft, owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW) == 0) &&
           renameat(directory, draft, directory, name) == 0 && fsync(directory) == 0;
}

static bool load(struct state *s, const char *source)
{
    if (g_file_test(source, G_FILE_TEST_IS_DIR))
        return (s->tree = salvage_load(source, &s->at, s->past, &s->stream));
    s->tree = tree_file_load(source, TREE_STORE_OLD_BACKUP, &s->at);
    if (!s->tree || !past_file_load(source, s->at.history_checksum, s->past))
        return false;
    tree_stream_past(s->tree, &s->stream);
    return past_file_check(s->past, past_store_install(s->past, tree_zxid(s->tree)));
}

static bool write_drafts(const char *data, const char *source, struct state *s)
{
    g_autofree char *draft = text_format("%s/" DRAFT_FILE, data);
    g_autofree char *history_draft = text_format("%s/" HISTORY_DRAFT_FILE, data);
    struct buffer meta = {0};
    int error = past_store_open(&s->past, history_draft);
    bool written = past_file_check(s->past, error) && load(s, source);

    if (written) {
        make_new_cluster(s, &meta);
        written = past_file_check(s->past, past_store_feed(s->past, &s->stream)) &&
                  past_file_check(s->past, past_store_sync(s->past, s->at.zxid)) &&
                  save(s, buffer_bytes(&meta), draft);
    }
    past_store_close(s->past);
    if (!written)
        unlink(history_draft);
    buffer_free(&meta);
    return written;
}

static int restore_into(const char *data, const char *source, struct state *s)
{
    bool is_new = access(data, F_OK) != 0;
    char *error = NULL;
    int directory = directory_lock(data, &error);

    if (directory >= 0 && directory_has_data(directory))
        text_fail(&error, "%s already holds a server's data: restore into an empty directory",
                  data);
    if (error)
        return command_fail(EXIT_FAILURE, error);
    if (!write_drafts(data, source, s)) {
        if (is_new)
            rmdir(data);
        return EXIT_FAILURE;
    }
    /* So that this cluster cannot hand out the zxids of one that is restored straight after. */
    g_usleep(ZAB_RESTORE_APART_MS * G_TIME_SPAN_MILLISECOND);
    directory_end_refill(directory);
    directory_remove_history(directory);
    if (!publish(directory, HISTORY_DRAFT_FILE, DIRECTORY_HISTORY_FILE) ||
        !publish(directory, DRAFT_FILE, TREE_STORE_FILE))
        return command_fail(EXIT_FAILURE, text_format("%s: %s", data, strerror(errno)));
    printf("restored %" PRIu64 " nodes at zxid %" PRIu64 ", with a jump of %" PRIu64 "\n",
           tree_usage(s->tree).nodes, s->at.zxid, s->jump);
    return EXIT_SUCCESS;
}

int run_restore(const struct command *command)
{
    const char *data = command->flags[FLAG_DATA];
    struct state state = {0};
    char *error;

    if (!command_number(command, FLAG_JUMP, 1, JUMP_MAX, &state.jump, &error))
        return command_fail(EXIT_USAGE, error);
    if (!data)
        return command_fail(EXIT_USAGE, text_format("restore needs --data DIR"));

    int status = restore_into(data, command->operand, &state);
    tree_free(state.tree);
    buffer_free(&state.stream);
    return status;
}
