/* names.c: the changes to names, which commit in the call. */
#include "fs/mount/calls/steps.h"

#include <stdio.h>

static bool is_data(const struct file *dir, const char *name)
{
    return dir->role == ROLE_NODE && strcmp(name, COORD_NAME_DATA) == 0;
}

/* The cache's refusals count only if the path has led to the right directory. */
static void refuse(struct request *r, int error)
{
    if (path_confirm(r))
        request_reply(r, error);
}

static bool await_listing(struct request *r, struct node *dir)
{
    if (dir->removed)
        refuse(r, -ENOENT);
    else
        return request_await(r, mirror_list(&r->mount->cluster.mirror, dir));
    return false;
}

static void on_made(struct request *r, const struct coord_result *result)
{
    struct mount *m = r->mount;
    struct cache *cache = &m->cluster.mirror.cache;

    if (result->error != 0) {
        request_reply(r, result->error);
        return;
    }
    struct node *node = cache_ref_id(cache, &result->ops[0].stat);
    if (!node->parent) /* It came and went during an outage. */
        cache_discard(cache, node);
    if (!node->value)
        node->value = value_new(r->call.data);
    r->subject = file_ref_for(&m->cluster, node, ROLE_NODE, 0);
    cache_unref(cache, node);
    replay_overtake_name(&m->replays, r->file, r->call.name, r->subject);

    struct inode *inode = inode_ref_common(&m->inodes, r->subject);
    struct reply reply = entry_reply(r, REPLY_ENTRY, inode);
    inode_unref(inode);
    request_send(r, &reply);
}

void call_make(struct request *r)
{
    mode_t mode = r->call.mode;
    struct coord_op op = {
        .kind = COORD_OP_CREATE,
        .at = r->file->node->stat.id,
        .path = bytes_of_text(r->call.name),
        .data = r->call.data,
        .node_kind = S_ISDIR(mode)   ? COORD_DIRECTORY
                     : S_ISLNK(mode) ? COORD_SYMLINK
                                     : COORD_FILE,
        .mode = mode & ALLPERMS,
        .uid = r->call.caller.uid,
        .gid = r->call.caller.gid,
    };
    struct coord_txn txn = request_txn(r, &op);

    if (r->file->role != ROLE_NODE || kind_type(op.node_kind) != (mode & S_IFMT))
        request_reply(r, -EPERM);
    else if (request_may_write(r) && await_listing(r, r->file->node))
        path_commit(r, &txn, on_made);
}

/* This host has moved or removed the file, so threads that found it before were not misled. */
static void excuse_trails(struct request *r, const struct file *file)
{
    if (!file_has_versions(file))
        walks_confirm(&r->mount->walks, &r->mount->cluster.mirror.cache, INT64_MIN,
                      file->node->stat.id);
}

/* The kernel has removed the file, or replaced it. If it was a new file, it is never published. */
static void note_unlinked(struct request *r, struct file *file)
{
    if (!file)
        return;
    file->was_unlinked = true;
    excuse_trails(r, file);
    replay_overtake_file(&r->mount->replays, file, REPLAY_REMOVE);
    if (file->birth)
        birth_abort(file);
}

/* Puts a reference to what has the name in *slot, once no publication can change that. A file that
 * this host has just opened may yet be locked, and must first be known to have had the name when it
 * was opened. */
static bool await_occupant(struct request *r, struct file *dir, const char *name,
                           struct file **slot)
{
    file_assign(slot, file_ref_child(dir, name));
    for (struct draft *draft = NULL; *slot && (draft = draft_next_dirty(*slot, draft));) {
        if ((*slot)->birth && draft_is_publishing(draft)) {
            request_wait(r, &draft->ended);
            return false;
        }
    }
    return !handles_rest_on(&r->mount->handles, *slot) || request_catch_up(r);
}

/* The kernel applied the sticky bit to what had the name when it looked, which another host may
 * have changed since. So in such a directory the servers check again. */
static void commit_by_name(struct request *r, const struct coord_op *op, request_outcome *outcome)
{
    uint32_t modes = r->file->node->stat.mode | (r->to_dir ? r->to_dir->file->node->stat.mode : 0);
    uint32_t groups[COORD_GROUPS_MAX];
    struct coord_txn txn = request_txn(r, op);

    if (modes & S_ISVTX && r->call.caller.uid != 0) {
        txn.caller = request_caller(r, groups);
        txn.caller.kind = COORD_CALLER_USER;
    }
    path_commit(r, &txn, outcome);
}

static void on_removed(struct request *r, const struct coord_result *result)
{
    struct replay_queue *replays = &r->mount->replays;

    if (result->error == 0) {
        if (r->occupant && r->occupant->role == ROLE_DATA)
            replay_overtake_file(replays, r->occupant, REPLAY_REMOVE);
        else
            note_unlinked(r, r->occupant);
        replay_overtake_name(replays, r->file, r->call.name, NULL);
    }
    request_reply(r, result->error);
}

static bool has_unborn(const struct file *dir)
{
    return dir && dir->unborn && g_tree_nnodes(dir->unborn) > 0;
}

static void remove_child(struct request *r)
{
    struct coord_op op = {.kind = COORD_OP_REMOVE,
                          .flags = r->call.flags,
                          .at = r->file->node->stat.id,
                          .path = bytes_of_text(r->call.name),
                          .pid = (uint32_t)request_process(r)};

    if (!await_occupant(r, r->file, r->call.name, &r->occupant))
        return;
    if (has_unborn(r->occupant))
        refuse(r, -ENOTEMPTY);
    else if (!r->occupant || !r->occupant->birth || r->occupant->node->parent)
        commit_by_name(r, &op, on_removed);
    else if (path_confirm(r))
        on_removed(r, &(struct coord_result){0});
}

void call_remove(struct request *r)
{
    struct coord_op clear = {.kind = COORD_OP_SET, .at = r->file->node->stat.id};
    struct coord_txn txn = request_txn(r, &clear);

    if (!request_may_write(r))
        return;
    if (is_data(r->file, r->call.name)) {
        file_assign(&r->occupant, file_ref_for(&r->mount->cluster, r->file->node, ROLE_DATA, 0));
        path_commit(r, &txn, on_removed);
    } else if (r->file->role != ROLE_NODE || coord_name_check(bytes_of_text(r->call.name)) != 0) {
        request_reply(r, -EPERM);
    } else {
        remove_child(r);
    }
}

static void on_renamed(struct request *r, const struct coord_result *result)
{
    struct replay_queue *replays = &r->mount->replays;
    struct file *to_dir = r->to_dir->file;

    if (result->error == 0) {
        if (r->occupant != r->subject)
            note_unlinked(r, r->occupant);
        excuse_trails(r, r->subject);
        replay_overtake_file(replays, r->subject, REPLAY_MOVE);
        replay_overtake_name(replays, r->file, r->call.name, NULL);
        replay_overtake_name(replays, to_dir, r->call.to_name,
                             is_data(to_dir, r->call.to_name) ? NULL : r->subject);
    }
    request_reply(r, result->error);
}

/* Editors and rsync save a file by renaming a new one onto it. */
static void rename_onto_data(struct request *r)
{
    struct node *file = r->subject->node;

    if (file->stat.kind != COORD_FILE || file->stat.life != COORD_PERSISTENT) {
        request_reply(r, -EPERM);
        return;
    }
    if (!request_await(r, mirror_fetch(&r->mount->cluster.mirror, file)))
        return;
    struct coord_op ops[] = {
        {.kind = COORD_OP_REMOVE,
         .flags = COORD_IF_MZXID,
         .at = file->stat.id,
         .mzxid = file->stat.mzxid},
        {.kind = COORD_OP_SET,
         .at = r->to_dir->file->node->stat.id,
         .data = buffer_bytes(&file->value->bytes)},
    };
    path_commit(r, &(struct coord_txn){.op_count = COUNT(ops), .ops = ops}, on_renamed);
}

static int rename_refusal(const struct request *r)
{
    const struct file *to_dir = r->to_dir->file;

    if (r->call.flags & ~(unsigned)RENAME_NOREPLACE)
        return -EINVAL;
    /* On EXDEV mv copies, which is what a box needs. */
    if (r->file->role != ROLE_NODE || to_dir->role != ROLE_NODE || is_data(r->file, r->call.name))
        return -EXDEV;
    if (coord_name_check(bytes_of_text(r->call.name)) != 0)
        return -EPERM;
    if (is_data(to_dir, r->call.to_name))
        return 0;
    return coord_name_check(bytes_of_text(r->call.to_name)) == -EINVAL ? -EPERM : 0;
}

/* Returns a draft in which the caller's command has bytes that the cluster lacks, or NULL. */
static struct draft *callers_draft(const struct request *r, const struct file *file)
{
    for (const GList *link = file->inodes.head; link; link = link->next) {
        struct draft *draft = ((struct inode *)link->data)->draft;

        if (draft && draft->state != DRAFT_CLEAN && !draft_is_bare(draft) &&
            host_descends_from(request_host(r), r->call.caller.thread, draft->opener))
            return draft;
    }
    return NULL;
}

/* A command that renames the file it is writing says that the file is whole, so the new name must
 * not show it empty. Nobody else may say so, and a new file cannot be renamed unpublished. */
static bool publish_for_rename(struct request *r)
{
    struct draft *draft = callers_draft(r, r->subject);

    if (draft)
        return path_confirm(r) && publish(r, draft, AUDIENCE_CALLER);
    if (!r->subject->birth)
        return true;
    refuse(r, -EBUSY);
    return false;
}

void call_rename(struct request *r)
{
    struct file *to_dir = r->to_dir->file;
    struct coord_op op = {
        .kind = COORD_OP_RENAME,
        .flags = r->call.flags & RENAME_NOREPLACE ? COORD_NO_REPLACE : 0,
        .at = r->file->node->stat.id,
        .path = bytes_of_text(r->call.name),
        .to = to_dir->node->stat.id,
        .to_path = bytes_of_text(r->call.to_name),
        .pid = (uint32_t)request_process(r),
    };
    int error = rename_refusal(r);

    if (error != 0) {
        request_reply(r, error);
        return;
    }
    if (!request_may_write(r) || !await_occupant(r, to_dir, r->call.to_name, &r->occupant) ||
        !await_occupant(r, r->file, r->call.name, &r->subject))
        return;
    if (!r->subject)
        refuse(r, -ENOENT);
    else if (has_unborn(r->occupant))
        refuse(r, -ENOTEMPTY);
    else if (!publish_for_rename(r))
        return;
    else if (is_data(to_dir, r->call.to_name))
        rename_onto_data(r);
    else
        commit_by_name(r, &op, on_renamed);
}
