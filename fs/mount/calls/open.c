/* open.c: opening and creating files. Shells do not look at what close() returns, so all that can
 * be refused is refused here or in write(). */
#include "fs/mount/caller.h"
#include "fs/mount/calls/calls.h"
#include "fs/mount/files/birth.h"
#include "fs/mount/files/locks.h"
#include "fs/mount/files/publish.h"
#include "fs/mount/files/quota.h"
#include "fs/mount/replay/replay.h"

/* The kernel raises CREATE and MODIFY before a draft is published, so a watcher that opens the
 * file at once is given this long to find it whole. */
enum { DRAFT_WAIT_MS = 50 };

static bool writes(const struct request *r)
{
    return (r->file.flags & O_ACCMODE) != O_RDONLY || r->file.flags & O_TRUNC;
}

static bool needs_value(const struct request *r)
{
    int flags = r->file.flags;

    return !(flags & O_TRUNC) && !((flags & O_ACCMODE) == O_WRONLY && flags & O_APPEND);
}

static void reply_opened(struct request *r, struct inode *inode, struct value *value)
{
    bool created = inode != r->inode;
    struct handle *handle = handle_new(inode, r);

    if (!handle) {
        paging_end_open(r);
        if (created && inode->birth)
            birth_abort(inode);
        request_reply(r, -ENFILE);
        return;
    }
    handle_set_version(handle, value);
    handle->shares_draft = value && value != inode->node->value && value != inode->paging.value;
    if (inode->role == ROLE_STATUS)
        status_open(handle);
    else if (r->file.flags & O_TRUNC || (inode->birth && !value))
        draft_begin(handle, true);
    else if (!writes(r) && !created && !handle->shares_draft)
        paging_hold(inode, &handle->hold);
    paging_end_open(r); /* Only now: its hold may be the last on that version. */

    r->file.fh = GPOINTER_TO_SIZE(handle);
    r->file.direct_io = 1;
    r->file.noflush = !writes(r) && !handle->draft.dirty;
    if (created) {
        struct fuse_entry_param entry = paging_new_entry(r, inode);

        inode->glimpsed = false; /* That was its creator. */
        fuse_reply_create(r->fuse, &entry, &r->file);
    } else {
        if (r->file.flags & O_TRUNC)
            paging_override(r, inode, OVERRIDE_EXACTLY, 0);
        fuse_reply_open(r->fuse, &r->file);
    }
    request_end(r);
}

static bool await_young_drafts(struct request *r)
{
    for (const GList *link = r->inode->handles.head; link; link = link->next) {
        const struct handle *other = link->data;
        int64_t until_ms = MIN(other->draft.began_ms, r->began_ms) + DRAFT_WAIT_MS;

        /* Those who only create the file or append to it, like flock(1), have nothing to add. */
        if (other->draft.dirty && other->flags & (O_TRUNC | O_EXCL) && clock_now_ms() < until_ms) {
            request_wait_until(r, until_ms);
            return false;
        }
    }
    return true;
}

static void open_for_reading(struct request *r)
{
    struct inode *inode = r->inode;
    struct value *value;

    if (!request_may_read(r) || !publish_await_late(r, inode))
        return;
    const struct handle *own = handle_drafting_for(inode, r->caller.pid);
    if (!own && !await_young_drafts(r))
        return;
    /* A reader shares a new file's draft, or that of its own process. */
    const struct handle *author = inode->birth ? handle_oldest_drafting(inode) : own;
    if (author)
        reply_opened(r, inode, author->value);
    else if (paging_open(r, &value))
        reply_opened(r, inode, value);
}

static void open_for_writing(struct request *r, struct inode *inode)
{
    if (!request_may_write(r) || !publish_await_late(r, inode))
        return;
    if (r->file.flags & O_TRUNC && inode == r->inode &&
        (!drop_privileges(r) || !paging_may_write(r)))
        return;
    if (!needs_value(r) && (!inode->birth || r->file.flags & O_TRUNC))
        reply_opened(r, inode, NULL);
    /* A second writer builds on a new file. */
    else if (publish_birth(r, inode) && paging_await_value(r, inode))
        reply_opened(r, inode, needs_value(r) ? inode->node->value : NULL);
}

void call_open(struct request *r)
{
    if (r->inode->role == ROLE_STATUS &&
        (r->file.flags & O_TRUNC || (r->file.flags & O_ACCMODE) == O_WRONLY))
        request_reply(r, -EACCES);
    else if (r->inode->role == ROLE_STATUS)
        reply_opened(r, r->inode, NULL);
    else if (writes(r))
        open_for_writing(r, r->inode);
    else
        open_for_reading(r);
}

static void begin_file(struct request *r, bool reserved)
{
    r->subject = birth_begin(r, reserved);
    if (r->inode->role == ROLE_NODE && !node_child(r->inode->node, r->name))
        replay_overtake_name(r->inode, r->name, r->subject);
    reply_opened(r, r->subject, NULL);
}

static struct coord_op reservation_op(const struct request *r, enum coord_op_kind kind)
{
    return (struct coord_op){.kind = kind,
                             .at = r->inode->node->stat.id,
                             .path = bytes_of_text(r->name),
                             .life = birth_life(r->inode->boxes, r->file.flags)};
}

static void unreserve(struct request *r, int error)
{
    struct coord_op op = reservation_op(r, COORD_OP_UNRESERVE);

    (void)error;
    mount_submit(r->mount, &op);
}

static void after_reserving(struct request *r)
{
    if (!birth_await_id(r))
        return;
    r->failing = NULL;
    begin_file(r, true);
}

static void on_reserved(struct request *r, const struct coord_result *result)
{
    if (result->error == 0) {
        request_run(r, after_reserving);
    } else {
        r->failing = NULL;
        request_reply(r, result->error);
    }
}

/* Another host has created it since the kernel looked, so the kernel has checked nothing. */
static void open_latecomer(struct request *r)
{
    uint32_t groups[COORD_GROUPS_MAX];
    struct coord_caller caller = request_caller(r, groups);
    const struct coord_stat *stat = &r->subject->node->stat;
    int want = (writes(r) ? W_OK : 0) | ((r->file.flags & O_ACCMODE) != O_WRONLY ? R_OK : 0);

    if (stat->kind == COORD_SYMLINK) {
        paging_retry_open(r, -ELOOP);
    } else if (r->subject->role == ROLE_NODE && stat->kind == COORD_DIRECTORY) {
        request_reply(r, -EISDIR);
    } else if (!coord_stat_permits(stat, caller.uid, groups, caller.group_count, want)) {
        request_reply(r, -EACCES);
    } else {
        if (r->subject->role == ROLE_NODE)
            replay_overtake_name(r->inode, r->name, r->subject);
        open_for_writing(r, r->subject);
    }
}

/* As if the caller removed the old one, which the sticky bit may forbid. */
static int takeover_refusal(const struct request *r, const struct inode *old)
{
    const struct coord_stat *dir = &r->inode->node->stat, *stat = &old->node->stat;
    uid_t uid = r->caller.uid;

    if (stat->life != COORD_REGISTRATION || old->birth)
        return -EEXIST;
    return dir->mode & S_ISVTX && uid != 0 && uid != dir->uid && uid != stat->uid ? -EPERM : 0;
}

static void create_in_listed(struct request *r, struct inode *dir)
{
    bool in_box = dir != r->inode, sequential = r->inode->boxes & BOX_SEQUENTIAL;
    bool exclusive = r->file.flags & O_EXCL && !sequential;
    struct inode *old = sequential ? NULL : inode_hold_child(dir, r->name);
    struct coord_op reserve = reservation_op(r, COORD_OP_RESERVE);

    inode_assign(&r->subject, NULL);
    if (old && !in_box && !exclusive) {
        r->subject = old;
        open_latecomer(r);
        return;
    }
    /* The cache may be behind a removal, so only the servers can refuse an exclusive create. */
    int error = !old ? 0 : exclusive ? (old->birth ? -EEXIST : 0) : takeover_refusal(r, old);
    inode_release(old);
    if (error != 0) {
        if (request_sync(r))
            request_reply(r, error);
    } else if (!quota_allows(r, NULL, 0) || !birth_await_id(r)) {
        return;
    } else if (exclusive) {
        r->failing = unreserve;
        request_commit(r, &reserve, on_reserved);
    } else {
        begin_file(r, false);
    }
}

void call_create(struct request *r)
{
    struct mount *m = r->mount;
    struct node *node = r->inode->node;
    int error = node->removed ? -ENOENT : name_check(r->inode, r->name);

    if (!request_may_write(r))
        return;
    if (r->inode->role == ROLE_NODE && strcmp(r->name, COORD_NAME_DATA) == 0) {
        inode_assign(&r->subject, inode_hold_for(m, node, ROLE_DATA, 0));
        open_latecomer(r);
    } else if (error != 0) {
        request_reply(r, error);
    } else if (request_await(r, mirror_list(&m->mirror, node))) {
        struct inode *dir = inode_hold_for(m, node, ROLE_NODE, 0);

        create_in_listed(r, dir);
        inode_release(dir);
    }
}
