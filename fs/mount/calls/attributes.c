/* attributes.c: stat, chmod, chown, utimes, truncate and statfs. */
#include "fs/mount/calls/calls.h"
#include "fs/mount/files/birth.h"
#include "fs/mount/replay/replay.h"

#include <sys/statvfs.h>

enum { STATFS_BLOCK_BYTES = 4096, STATFS_NODE_BYTES = 256 };

void call_getattr(struct request *r)
{
    /* The way to @status must stay open while the mount is cut off. */
    if (inode_is_directory(r->inode) || r->inode->role == ROLE_STATUS)
        paging_reply_shared(r);
    else if (request_may_read(r))
        paging_reply_stat(r);
}

static struct coord_op attributes_op(const struct request *r)
{
    const struct stat *to = &r->attributes;
    unsigned which = r->flags;
    int64_t now_ns = clock_wall_ns();

    return (struct coord_op){
        .kind = COORD_OP_SET_ATTRIBUTES,
        .flags = (which & FUSE_SET_ATTR_MODE ? COORD_SET_MODE : 0U) |
                 (which & FUSE_SET_ATTR_UID ? COORD_SET_UID : 0U) |
                 (which & FUSE_SET_ATTR_GID ? COORD_SET_GID : 0U) |
                 (which & FUSE_SET_ATTR_ATIME ? COORD_SET_ATIME : 0U) |
                 (which & FUSE_SET_ATTR_MTIME ? COORD_SET_MTIME : 0U),
        .at = r->inode->node->stat.id,
        .mode = to->st_mode & ALLPERMS,
        .uid = to->st_uid,
        .gid = to->st_gid,
        .atime_ns = which & FUSE_SET_ATTR_ATIME_NOW ? now_ns : timespec_ns(to->st_atim),
        .mtime_ns = which & FUSE_SET_ATTR_MTIME_NOW ? now_ns : timespec_ns(to->st_mtim),
    };
}

/* For a node that no server has. */
static void apply_locally(struct coord_stat *stat, const struct coord_op *op)
{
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
    stat->ctime_ns = clock_wall_ns();
}

/* `cp -p` sets the times before it closes, and publishing must not undo that. Returns whether the
 * file has any draft. */
static bool set_times_of_drafts(const struct inode *inode, const struct coord_op *op)
{
    bool any = false;

    for (const GList *link = inode->handles.head; link; link = link->next) {
        struct handle *handle = link->data;
        struct times *times = &handle->draft.times;

        if (!handle->draft.dirty)
            continue;
        any = true;
        times->flags |= op->flags & (COORD_SET_ATIME | COORD_SET_MTIME);
        if (op->flags & COORD_SET_ATIME)
            times->atime_ns = op->atime_ns;
        if (op->flags & COORD_SET_MTIME)
            times->mtime_ns = handle->value->mtime_ns = op->mtime_ns;
    }
    return any;
}

static void on_attributed(struct request *r, const struct coord_result *result)
{
    if (result->error != 0) {
        request_reply(r, result->error);
        return;
    }
    replay_overtake_event(r->inode, REPLAY_ATTRIB);
    paging_reply_changed(r);
}

static void on_privileges_dropped(struct request *r, const struct coord_result *result)
{
    if (result->error != 0 && result->error != -ENOENT)
        request_reply(r, result->error);
    else
        r->step(r);
}

bool drop_privileges(struct request *r)
{
    struct node *node = r->inode->node;
    uint32_t mode = node->stat.mode, bits = S_ISUID | (mode & S_IXGRP ? S_ISGID : 0);
    struct coord_op op = {.kind = COORD_OP_SET_ATTRIBUTES,
                          .flags = COORD_SET_MODE,
                          .at = node->stat.id,
                          .mode = mode & ~bits};

    if (r->caller.uid == 0 || op.mode == mode || node->stat.kind != COORD_FILE)
        return true;
    if (!r->inode->birth && !node->removed) {
        request_commit(r, &op, on_privileges_dropped);
        return false;
    }
    apply_locally(&node->stat, &op);
    return true;
}

static void on_truncated(struct request *r, const struct coord_result *result)
{
    if (result->error == -COORD_ECHANGED) {
        r->step(r);
    } else if (result->error != 0) {
        request_reply(r, result->error);
    } else {
        replay_overtake_event(r->inode, REPLAY_WRITE);
        paging_reply_changed(r);
    }
}

/* truncate(2) names no handle, so it commits in the call. */
static void truncate_by_name(struct request *r, size_t size)
{
    struct node *node = r->inode->node;
    struct coord_op op = {.kind = COORD_OP_SET, .at = node->stat.id};
    struct value *value = NULL;

    if (size > 0) {
        if (!request_await(r, mirror_fetch(&r->mount->mirror, node)))
            return;
        value = value_new(value_slice(node->value, 0, size));
        value_resize(value, size);
        op.flags = COORD_IF_MZXID;
        op.mzxid = node->stat.mzxid;
        op.data = buffer_bytes(&value->bytes);
    }
    paging_override(r, r->inode, OVERRIDE_TRUNCATION, r->inode->paging.size);
    request_commit(r, &op, on_truncated);
    value_assign(&value, NULL);
}

static void call_truncate(struct request *r)
{
    size_t size = (size_t)r->attributes.st_size;

    if (!r->handle && r->inode->birth)
        r->handle = handle_hold(handle_oldest_drafting(r->inode));
    if (size > COORD_DATA_BYTES_MAX)
        request_reply(r, -EFBIG);
    else if (!drop_privileges(r) || !paging_may_resize(r))
        return;
    else if (!r->handle)
        truncate_by_name(r, size);
    else if (draft_truncate(r, size))
        paging_reply_changed(r);
}

void call_setattr(struct request *r)
{
    struct inode *inode = r->inode;
    struct coord_op op = attributes_op(r);

    if (inode->role == ROLE_STATUS || inode->role == ROLE_BOX) {
        request_reply(r, -EPERM);
    } else if (!request_may_write(r)) {
        return;
    } else if (r->flags & FUSE_SET_ATTR_SIZE) {
        call_truncate(r);
    } else if (inode->publisher) {
        request_wait(r);
    } else if (inode->role == ROLE_DATA) {
        /* Its attributes are the directory's, but copying must not fail. */
        paging_reply_changed(r);
    } else {
        bool only_times = !(op.flags & (COORD_SET_MODE | COORD_SET_UID | COORD_SET_GID));
        bool deferred = set_times_of_drafts(inode, &op) && only_times;

        if (inode->birth || inode->node->removed)
            apply_locally(&inode->node->stat, &op);
        if (inode->birth || inode->node->removed || deferred)
            paging_reply_changed(r);
        else
            request_commit(r, &op, on_attributed);
    }
}

void call_statfs(struct request *r)
{
    const struct coord_status *status = mount_status(r->mount);
    uint64_t free_bytes = status->quota_bytes - MIN(status->used_bytes, status->quota_bytes);
    struct statvfs usage = {
        .f_bsize = STATFS_BLOCK_BYTES,
        .f_frsize = STATFS_BLOCK_BYTES,
        .f_blocks = status->quota_bytes / STATFS_BLOCK_BYTES,
        .f_bfree = free_bytes / STATFS_BLOCK_BYTES,
        .f_bavail = free_bytes / STATFS_BLOCK_BYTES,
        .f_files = status->nodes + free_bytes / STATFS_NODE_BYTES,
        .f_ffree = free_bytes / STATFS_NODE_BYTES,
        .f_namemax = COORD_NAME_BYTES_MAX,
    };

    fuse_reply_statfs(r->fuse, &usage);
    request_end(r);
}
