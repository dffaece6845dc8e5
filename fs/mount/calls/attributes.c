/* attributes.c: chmod, chown, utimes and truncate. */
#include "fs/mount/calls/steps.h"

#include <coord/permissions.h>

enum { SET_TIMES = COORD_SET_ATIME | COORD_SET_MTIME };

/* The reply has the inode's own size even after truncate(2), so its readers keep their pages. */
static void reply_changed(struct request *r)
{
    request_send(r, &(struct reply){REPLY_ATTRIBUTES, .attributes = inode_stat(r->inode)});
}

static struct coord_op attributes_op(const struct request *r)
{
    const struct attribute_change *to = &r->call.attributes;

    return (struct coord_op){
        .kind = COORD_OP_SET_ATTRIBUTES,
        .flags = to->flags,
        .at = r->file->node->stat.id,
        .mode = to->mode & ALLPERMS,
        .uid = to->uid,
        .gid = to->gid,
        .atime_ns = to->atime_ns,
        .mtime_ns = to->mtime_ns,
    };
}

/* Changes the attributes of a new or a removed file, which no server has. */
static void apply_locally(struct file *file, const struct coord_op *op)
{
    struct host *host = file->cluster->host;
    struct coord_stat *stat = &file->node->stat;

    if (op->flags & COORD_SET_MODE)
        stat->mode = op->mode;
    if (op->flags & COORD_SET_UID)
        stat->uid = op->uid;
    if (op->flags & COORD_SET_GID)
        stat->gid = op->gid;
    if (op->flags & COORD_SET_ATIME)
        stat->atime_ns = op->atime_ns;
    if (op->flags & COORD_SET_MTIME)
        stat->mtime_ns = op->mtime_ns;
    stat->ctime_ns = host->wall_ns(host);
    inodes_changed(file->node);
}

/* The file may have been removed since it was found or opened, which on a disk fails nothing. */
static void on_attributed(struct request *r, const struct coord_result *result)
{
    if (result->error == -ENOENT && r->file->node->removed) {
        r->step(r);
    } else if (result->error != 0) {
        request_reply(r, result->error);
    } else {
        replay_overtake_event(&r->mount->replays, r->inode, REPLAY_ATTRIB);
        reply_changed(r);
    }
}

static void on_privileges_dropped(struct request *r, const struct coord_result *result)
{
    if (result->error != 0 && result->error != -ENOENT)
        request_reply(r, result->error);
    else
        r->step(r);
}

bool drop_privileges(struct request *r, struct file *file)
{
    const struct coord_stat *stat = &file->node->stat;
    uint32_t groups[COORD_GROUPS_MAX];

    if (stat->kind != COORD_FILE || !(stat->mode & (S_ISUID | S_ISGID)))
        return true;
    struct coord_caller caller = request_caller(r, groups);
    bool in_group = coord_in_groups(stat->gid, groups, caller.group_count);
    struct coord_op op = {.kind = COORD_OP_SET_ATTRIBUTES,
                          .flags = COORD_SET_MODE,
                          .at = stat->id,
                          .mode = coord_mode_after_write(stat->mode, caller.uid, in_group)};
    struct coord_txn txn = request_txn(r, &op);

    if (op.mode == stat->mode)
        return true;
    if (file->birth || file->node->removed) {
        apply_locally(file, &op);
        return true;
    }
    request_commit(r, &txn, on_privileges_dropped);
    return false;
}

static void on_truncated(struct request *r, const struct coord_result *result)
{
    if (result->error == -COORD_ECHANGED || (result->error == -ENOENT && r->file->node->removed)) {
        r->step(r);
    } else if (result->error != 0) {
        request_reply(r, result->error);
    } else {
        replay_overtake_event(&r->mount->replays, r->inode, REPLAY_WRITE);
        reply_changed(r);
    }
}

/* truncate(2) names no open file, so it commits in the call. */
static void truncate_by_name(struct request *r, size_t size)
{
    struct node *node = r->file->node;
    struct coord_op op = {.kind = COORD_OP_SET, .at = node->stat.id};
    struct coord_txn txn = request_txn(r, &op);
    struct value *value = NULL;

    if (!path_confirm(r) || !drop_privileges(r, r->file))
        return;
    if (node->removed) { /* Since the path named it. */
        reply_changed(r);
        return;
    }
    if (size > 0) {
        if (!request_await(r, mirror_fetch(&r->mount->cluster.mirror, node)))
            return;
        value = value_new(value_slice(node->value, 0, size));
        value_resize(value, size);
        op.flags = COORD_IF_MZXID;
        op.mzxid = node->stat.mzxid;
        op.data = buffer_bytes(&value->bytes);
    }
    request_commit(r, &txn, on_truncated);
    value_assign(&value, NULL);
}

static void call_truncate(struct request *r)
{
    struct draft *draft = r->handle ? r->handle->draft : r->inode->draft;

    if (draft && (r->handle || draft_is_dirty(draft))) {
        if (truncate_draft(r, draft, r->call.size))
            reply_changed(r);
    } else if (r->call.size > COORD_DATA_BYTES_MAX) {
        request_reply(r, -EFBIG);
    } else if (r->file->birth) {
        request_reply(r, -EBUSY); /* Another process is still writing it. */
    } else if (request_may_write(r)) {
        truncate_by_name(r, r->call.size);
    }
}

/* `cp -p` sets the times before it closes, and publishing must not undo that. Returns whether the
 * file has any draft to carry them. */
static bool set_times_of_drafts(const struct file *file, const struct coord_op *op)
{
    for (struct draft *draft = NULL; (draft = draft_next_dirty(file, draft));)
        draft_set_times(draft, op);
    return draft_next_dirty(file, NULL) != NULL;
}

static void change_attributes(struct request *r)
{
    struct file *file = r->file;
    struct coord_op op = attributes_op(r);
    struct coord_txn txn = request_txn(r, &op);

    for (struct draft *draft = NULL; (draft = draft_next_dirty(file, draft));) {
        if (draft_is_publishing(draft)) {
            request_wait(r, &draft->ended);
            return;
        }
    }
    if (file->birth || file->node->removed) {
        if (r->walk && route_length(&r->walk->route) > 0 && !path_confirm(r))
            return;
        set_times_of_drafts(file, &op);
        apply_locally(file, &op);
        reply_changed(r);
    } else if (set_times_of_drafts(file, &op) && r->inode->draft &&
               draft_is_dirty(r->inode->draft) && !edits_are_none(&r->inode->draft->edits) &&
               !(op.flags & ~(uint32_t)SET_TIMES)) {
        reply_changed(r);
    } else {
        path_commit(r, &txn, on_attributed);
    }
}

void call_setattr(struct request *r)
{
    if (r->file->role == ROLE_STATUS || r->file->role == ROLE_BOX)
        request_reply(r, -EPERM);
    else if (r->call.resizes)
        call_truncate(r);
    else if (!request_may_write(r))
        return;
    else if (r->file->role == ROLE_DATA)
        reply_changed(r); /* Its attributes are the directory's, but copying must not fail. */
    else
        change_attributes(r);
}
