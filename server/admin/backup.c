/* backup.c: `coordd backup` and `coordd restore`. A backup is a SQLite file with the tables of a
 * checkpoint. Each verb's result gets its name only once it is whole. */
#include "lib/base.h"
#include "lib/text.h"
#include "server/admin/console.h"
#include "server/admin/progress.h"
#include "server/admin/verbs.h"
#include "server/core/core.h"
#include "server/store/directory.h"
#include "server/store/tree_store.h"
#include "server/tree/tree.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RUN_BYTES = 256 << 10, BYTES_A_MIB = 1 << 20 };

/* Far more names than a directory can have been given since the backup, and few enough to leave
 * room for many restores within ten digits, and for ZooKeeper's 32 bits. */
#define SEQUENCE_JUMP UINT64_C(100000000)

struct loading {
    struct tree *tree;
    uint64_t zxid, bytes;
    bool is_whole;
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

    (void)meta;
    l->zxid = zxid;
    l->is_whole = true;
    return tree_load_finish(l->tree);
}

/* Returns NULL, and logs why, unless every checksum and the tree's digest are right. */
static struct tree *load_backup(const char *path, uint64_t *zxid)
{
    struct loading l = {.tree = tree_new()};
    struct tree_store store;
    int error = tree_store_open(&store, path, TREE_STORE_OLD_BACKUP);

    if (error == 0)
        error =
            tree_store_load(&store, &(struct tree_store_reader){&l, load_records, load_position});
    progress_end();
    if (error != 0)
        log_line("%s%s", error == -EBADMSG ? "not a sound backup: " : "", store.db.trouble);
    else if (!l.is_whole)
        log_line("not a sound backup: %s: it was never finished", path);
    tree_store_close(&store);
    *zxid = l.zxid;
    if (error == 0 && l.is_whole)
        return l.tree;
    tree_free(l.tree);
    return NULL;
}

struct saving {
    struct tree_store store;
    uint64_t bytes;
};

static bool save_part(struct saving *s, struct disk_tree_job part)
{
    part.begins = s->bytes == 0;
    s->bytes += part.records.len;
    progress_show("saving: %" PRIu64 " MiB", s->bytes / BYTES_A_MIB);
    if (tree_store_write(&s->store, &part) == 0)
        return true;
    progress_end();
    log_line("%s", s->store.db.trouble);
    return false;
}

static bool start_saving(struct saving *s, const char *path, enum tree_store_use use)
{
    if (tree_store_open(&s->store, path, use) == 0)
        return true;
    log_line("%s", s->store.db.trouble);
    return false;
}

static void end_saving(struct saving *s)
{
    tree_store_close(&s->store);
    progress_end();
}

static bool save_frame(void *saving, const struct wire_frame *frame)
{
    if (frame->type == WIRE_CHUNK)
        return save_part(saving, (struct disk_tree_job){.records = frame->payload});
    return frame->type != WIRE_DONE ||
           save_part(saving, (struct disk_tree_job){.commits = true, .zxid = frame->zxid});
}

static bool publish(const char *draft, const char *path)
{
    if (rename(draft, path) == 0 && directory_sync_parent(path))
        return true;
    log_line("%s: %s", path, strerror(errno));
    return false;
}

static int back_up_through(struct console *console, const char *draft, const char *path)
{
    struct saving saving = {0};
    struct console_request request = {
        .frame.type = WIRE_ASK_BACKUP, .take = save_frame, .context = &saving};
    int status = start_saving(&saving, draft, TREE_STORE_NEW_BACKUP)
                     ? console_ask(console, &request)
                     : EXIT_FAILURE;
    end_saving(&saving);
    if (status != EXIT_SUCCESS)
        return status;

    uint64_t zxid;
    struct tree *tree = load_backup(draft, &zxid);
    if (!tree)
        return EXIT_FAILURE;
    status = publish(draft, path) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (status == EXIT_SUCCESS)
        printf("saved %" PRIu64 " nodes at zxid %" PRIu64 "\n", tree_usage(tree).nodes, zxid);
    tree_free(tree);
    return status;
}

static int back_up(struct console *console, const struct command *command)
{
    const char *path = command->operand;
    g_autofree char *draft = text_format("%s.partial-XXXXXX", path);
    struct stat existing;

    if (strcmp(path, "-") == 0 || (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)))
        return command_fail(EXIT_USAGE, text_format("%s: a backup must be a regular file", path));

    int fd = mkstemp(draft);
    if (fd < 0)
        return command_fail(EXIT_FAILURE, text_format("%s: %s", path, strerror(errno)));
    close(fd);

    int status = back_up_through(console, draft, path);
    if (status != EXIT_SUCCESS)
        unlink(draft);
    return status;
}

int run_backup(const struct command *command)
{
    return console_run(command, back_up);
}

static void make_new_cluster(struct tree *tree, uint64_t *zxid, struct buffer *meta)
{
    int64_t now_ns = clock_wall_ns();
    struct buffer entry = {0};
    struct tree_outcome outcome;

    buffer_u64(meta, tree_digest(tree)); /* So that the new cluster's identity is its own. */
    INVARIANT(core_restore_position(zxid, meta, now_ns) == 0);
    tree_entry_encode(&entry, &(struct tree_entry){.kind = TREE_RESTORE, .jump = SEQUENCE_JUMP});
    INVARIANT(tree_apply(tree, *zxid, now_ns, buffer_bytes(&entry), &outcome) == 0);
    buffer_free(&entry);
}

static bool save_tree(struct tree *tree, uint64_t zxid, struct bytes meta, const char *path)
{
    struct saving saving = {0};
    struct tree_cut *cut = tree_cut_all(tree);
    struct buffer run = {0};
    bool saved = start_saving(&saving, path, TREE_STORE_CHECKPOINTS);

    for (bool is_last = false; saved && !is_last; run.len = 0) {
        is_last = tree_cut_step(cut, &run, RUN_BYTES);
        saved = save_part(&saving, (struct disk_tree_job){.replaces = true,
                                                          .records = buffer_bytes(&run),
                                                          .commits = is_last,
                                                          .zxid = zxid,
                                                          .meta = meta});
    }
    end_saving(&saving);
    tree_cut_end(cut, saved);
    buffer_free(&run);
    return saved;
}

/* Root restores, and the server runs as the directory's owner. */
static bool hand_to_owner(int directory)
{
    struct stat owner;

    return geteuid() != 0 ||
           (fstat(directory, &owner) == 0 && fchownat(directory, TREE_STORE_FILE, owner.st_uid,
                                                      owner.st_gid, AT_SYMLINK_NOFOLLOW) == 0);
}

static int restore_into(const char *data, int directory, struct tree *tree, uint64_t zxid)
{
    g_autofree char *path = text_format("%s/" TREE_STORE_FILE, data);
    struct buffer meta = {0};

    make_new_cluster(tree, &zxid, &meta);
    bool saved = save_tree(tree, zxid, buffer_bytes(&meta), path);
    buffer_free(&meta);
    if (!saved) {
        unlink(path);
        return EXIT_FAILURE;
    }
    if (!hand_to_owner(directory))
        return command_fail(EXIT_FAILURE, text_format("%s: %s", path, strerror(errno)));
    printf("restored %" PRIu64 " nodes at zxid %" PRIu64 "\n", tree_usage(tree).nodes, zxid);
    return EXIT_SUCCESS;
}

int run_restore(const struct command *command)
{
    const char *data = command->flags[FLAG_DATA];
    char *error = NULL;
    uint64_t zxid;

    if (!data)
        return command_fail(EXIT_USAGE, text_format("restore needs --data DIR"));

    struct tree *tree = load_backup(command->operand, &zxid);
    if (!tree)
        return EXIT_FAILURE;

    int directory = directory_lock(data, &error);
    if (directory >= 0 && directory_has_data(directory))
        text_fail(&error, "%s already holds a server's data: restore into an empty directory",
                  data);
    int status =
        error ? command_fail(EXIT_FAILURE, error) : restore_into(data, directory, tree, zxid);
    tree_free(tree);
    return status;
}
