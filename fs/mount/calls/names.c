/* names.c: looking names up, and the changes to them that commit in the call. */
#include "fs/mount/caller.h"
#include "fs/mount/calls/calls.h"
#include "fs/mount/files/birth.h"
#include "fs/mount/files/publish.h"
#include "fs/mount/replay/replay.h"

#include <stdio.h>

static bool is_data(const struct inode *dir, const char *name)
{
    return dir->role == ROLE_NODE && strcmp(name, COORD_NAME_DATA) == 0;
}

int name_check(const struct inode *dir, const char *name)
{
    struct bytes bytes = bytes_of_text(name);
    int error = coord_name_check(bytes);

    if (dir->boxes & BOX_SEQUENTIAL && bytes.len + COORD_SEQUENCE_DIGITS > COORD_NAME_BYTES_MAX)
        return -ENAMETOOLONG;
    if (error == 0 && dir->node->stat.in_zk_subtree)
        return coord_name_check_zk(bytes);
    return error;
}

static void reply_special(struct request *r, enum role role, unsigned boxes)
{
    inode_assign(&r->subject, inode_hold_for(r->mount, r->inode->node, role, boxes));
    /* An empty @data can be read, but `cp -a` and tar must be able to create it. */
    if (role == ROLE_DATA && r->inode->node->stat.size == 0 && caller_is_creating(r->caller.pid))
        request_reply(r, -ENOENT);
    else if (publish_await_late(r, r->subject))
        request_reply_entry(r, r->subject);
}

/* A directory is listed before the kernel has it, since from then on it can be watched. */
static bool prepare_child(struct request *r, struct inode *child)
{
    if (!paging_await_access(r, child))
        return false;
    if (inode_is_directory(child))
        return request_await(r, mirror_list(&r->mount->mirror, child->node));
    return paging_lookup(r, child);
}

static void lookup_child(struct request *r)
{
    if (!request_await(r, mirror_list(&r->mount->mirror, r->inode->node)))
        return;
    inode_assign(&r->subject, inode_hold_child(r->inode, r->name));
    if (!r->subject)
        request_reply(r, -ENOENT);
    else if (publish_await_late(r, r->subject) && prepare_child(r, r->subject))
        request_reply_entry(r, r->subject);
}

void call_lookup(struct request *r)
{
    unsigned box = box_named(r->name);

    if (strcmp(r->name, COORD_NAME_STATUS) == 0 && r->inode->role == ROLE_NODE)
        reply_special(r, ROLE_STATUS, 0);
    else if (!request_may_read(r))
        return;
    else if (strlen(r->name) > COORD_NAME_BYTES_MAX)
        request_reply(r, -ENAMETOOLONG);
    else if (box && !(r->inode->boxes & box) && !r->inode->node->removed)
        reply_special(r, ROLE_BOX, r->inode->boxes | box);
    else if (r->inode->role != ROLE_NODE || r->inode->node->removed)
        request_reply(r, -ENOENT);
    else if (is_data(r->inode, r->name))
        reply_special(r, ROLE_DATA, 0);
    else
        lookup_child(r);
}

void call_readlink(struct request *r)
{
    const struct value *target = r->inode->node->value;

    if (request_may_read(r))
        request_reply_bytes(r, buffer_bytes(&target->bytes));
}

static void on_made(struct request *r, const struct coord_result *result)
{
    struct cache *cache = &r->mount->mirror.cache;

    if (result->error != 0) {
        request_reply(r, result->error);
        return;
    }
    struct node *node = cache_hold_id(cache, &result->ops[0].stat);
    if (!node->parent) /* It came and went during a cut. */
        cache_discard(cache, node);
    if (!node->value)
        node->value = value_new(buffer_bytes(&r->data));
    r->subject = inode_hold_for(r->mount, node, ROLE_NODE, 0);
    cache_release(cache, node);
    replay_overtake_name(r->inode, r->name, r->subject);
    request_reply_entry(r, r->subject);
}

void call_make(struct request *r)
{
    mode_t mode = r->attributes.st_mode;
    struct coord_op op = {
        .kind = COORD_OP_CREATE,
        .at = r->inode->node->stat.id,
        .path = bytes_of_text(r->name),
        .data = buffer_bytes(&r->data),
        .node_kind = S_ISDIR(mode)   ? COORD_DIRECTORY
                     : S_ISLNK(mode) ? COORD_SYMLINK
                                     : COORD_FILE,
        .mode = mode & ALLPERMS,
        .uid = r->caller.uid,
        .gid = r->caller.gid,
    };

    if (r->inode->role != ROLE_NODE || kind_type(op.node_kind) != (mode & S_IFMT))
        request_reply(r, -EPERM);
    else if (request_may_write(r) &&
             request_await(r, mirror_list(&r->mount->mirror, r->inode->node)))
        request_commit(r, &op, on_made);
}

/* The kernel has removed the inode, or replaced it. If it was a new file, it is never published. */
static void note_unlinked(struct inode *inode)
{
    if (!inode)
        return;
    inode->unlinked_here = true;
    replay_overtake_inode(inode);
    if (inode->birth)
        birth_abort(inode);
}

/* Holds what has the name in *slot, once no publication can change that. */
static bool await_occupant(struct request *r, struct inode *dir, const char *name,
                           struct inode **slot)
{
    inode_assign(slot, inode_hold_child(dir, name));
    if (*slot && (*slot)->birth && (*slot)->publisher) {
        request_wait(r);
        return false;
    }
    return true;
}

/* The kernel applied the sticky bit to what had the name when it looked, which another host may
 * have changed since. So in such a directory the servers check again. */
static void commit_by_name(struct request *r, const struct coord_op *op, request_outcome *outcome)
{
    uint32_t modes = r->inode->node->stat.mode | (r->to_dir ? r->to_dir->node->stat.mode : 0);
    uint32_t groups[COORD_GROUPS_MAX];

    if (!(modes & S_ISVTX) || r->caller.uid == 0) {
        request_commit(r, op, outcome);
        return;
    }
    struct coord_txn txn = {request_caller(r, groups), 1, op};
    txn.caller.kind = COORD_CALLER_USER;
    request_commit_txn(r, &txn, outcome);
}

static void on_removed(struct request *r, const struct coord_result *result)
{
    if (result->error == 0) {
        note_unlinked(r->victim);
        replay_overtake_name(r->inode, r->name, NULL);
    }
    request_reply(r, result->error);
}

static void on_data_cleared(struct request *r, const struct coord_result *result)
{
    if (result->error == 0) {
        replay_overtake_inode(r->victim);
        replay_overtake_name(r->inode, r->name, NULL);
    }
    request_reply(r, result->error);
}

static bool has_unborn(const struct inode *dir)
{
    return dir && dir->unborn && g_tree_nnodes(dir->unborn) > 0;
}

void call_remove(struct request *r)
{
    struct coord_op op = {.kind = COORD_OP_SET, .at = r->inode->node->stat.id};

    if (!request_may_write(r))
        return;
    if (is_data(r->inode, r->name)) {
        inode_assign(&r->victim, inode_hold_for(r->mount, r->inode->node, ROLE_DATA, 0));
        request_commit(r, &op, on_data_cleared);
        return;
    }
    if (r->inode->role != ROLE_NODE || coord_name_check(bytes_of_text(r->name)) != 0) {
        request_reply(r, -EPERM);
        return;
    }
    if (!await_occupant(r, r->inode, r->name, &r->victim))
        return;
    op.kind = COORD_OP_REMOVE;
    op.flags = r->flags;
    op.path = bytes_of_text(r->name);
    if (r->victim && r->victim->birth && !r->victim->node->parent)
        on_removed(r, &(struct coord_result){0});
    else if (has_unborn(r->victim))
        request_reply(r, -ENOTEMPTY);
    else
        commit_by_name(r, &op, on_removed);
}

static void on_renamed(struct request *r, const struct coord_result *result)
{
    if (result->error == 0) {
        if (r->victim != r->subject)
            note_unlinked(r->victim);
        replay_overtake_inode(r->subject);
        replay_overtake_name(r->inode, r->name, NULL);
        replay_overtake_name(r->to_dir, r->to_name,
                             is_data(r->to_dir, r->to_name) ? NULL : r->subject);
    }
    request_reply(r, result->error);
}

/* Editors and rsync save a file by renaming a new one onto it. */
static void rename_onto_data(struct request *r)
{
    const struct node *file = r->subject->node;

    if (file->stat.kind != COORD_FILE || file->stat.life != COORD_PERSISTENT) {
        request_reply(r, -EPERM);
        return;
    }
    if (!request_await(r, mirror_fetch(&r->mount->mirror, r->subject->node)))
        return;
    struct coord_op ops[] = {
        {.kind = COORD_OP_REMOVE,
         .flags = COORD_IF_MZXID,
         .at = file->stat.id,
         .mzxid = file->stat.mzxid},
        {.kind = COORD_OP_SET,
         .at = r->to_dir->node->stat.id,
         .data = buffer_bytes(&file->value->bytes)},
    };
    request_commit_txn(r, &(struct coord_txn){.op_count = COUNT(ops), .ops = ops}, on_renamed);
}

static int rename_refusal(const struct request *r)
{
    if (r->flags & ~(unsigned)RENAME_NOREPLACE)
        return -EINVAL;
    /* On EXDEV mv copies, which is what a box needs. */
    if (r->inode->role != ROLE_NODE || r->to_dir->role != ROLE_NODE || is_data(r->inode, r->name))
        return -EXDEV;
    if (coord_name_check(bytes_of_text(r->name)) != 0)
        return -EPERM;
    if (is_data(r->to_dir, r->to_name))
        return 0;
    return coord_name_check(bytes_of_text(r->to_name)) == -EINVAL ? -EPERM : 0;
}

void call_rename(struct request *r)
{
    struct coord_op op = {
        .kind = COORD_OP_RENAME,
        .flags = r->flags & RENAME_NOREPLACE ? COORD_NO_REPLACE : 0,
        .at = r->inode->node->stat.id,
        .path = bytes_of_text(r->name),
        .to = r->to_dir->node->stat.id,
        .to_path = bytes_of_text(r->to_name),
    };
    int error = rename_refusal(r);

    if (error != 0) {
        request_reply(r, error);
        return;
    }
    if (!request_may_write(r) || !await_occupant(r, r->to_dir, r->to_name, &r->victim))
        return;
    inode_assign(&r->subject, inode_hold_child(r->inode, r->name));
    if (!r->subject)
        request_reply(r, -ENOENT);
    else if (has_unborn(r->victim))
        request_reply(r, -ENOTEMPTY);
    else if (!publish_birth(r, r->subject))
        return;
    else if (is_data(r->to_dir, r->to_name))
        rename_onto_data(r);
    else
        commit_by_name(r, &op, on_renamed);
}
