/* flock.c: flock(2). */
#include "fs/mount/calls/calls.h"
#include "fs/mount/files/locks.h"
#include "fs/mount/files/publish.h"

#include <sys/file.h>

static void leave_queue(struct request *r, int error)
{
    (void)error;
    r->handle->lock.asker = NULL;
    lock_release(r->handle);
}

static void await_grant(struct request *r)
{
    struct handle *handle = r->handle;

    if (handle->lock.state == LOCK_NONE) {
        request_reply(r, handle->lock.error);
    } else if (lock_try_accept(handle)) {
        handle->lock.asker = NULL;
        handle_refresh(handle); /* It was opened before its predecessor had written. */
        request_reply(r, 0);
    } else {
        request_wait(r);
    }
}

static void take_lock(struct request *r)
{
    struct handle *handle = r->handle;
    bool shared = r->flags & LOCK_SH, no_wait = r->flags & LOCK_NB;

    if (!request_may_write(r) || !publish_birth(r, r->inode))
        return;
    if (handle->lock.state == LOCK_HELD && handle->lock.shared == shared) {
        request_reply(r, 0);
        return;
    }
    if (handle->lock.state == LOCK_HELD && !publish(r, handle))
        return;
    /* `exec 9>lockfile` asks to empty a file that is empty already: no reason for a commit. */
    if (draft_is_bare(handle) && r->inode->node->stat.size == 0)
        draft_discard(handle, 0);
    handle->lock.asker = r;
    lock_ask(handle, shared, no_wait, r->caller.pid);
    r->patience = no_wait ? PATIENCE_NORMAL : PATIENCE_LOCK;
    r->failing = leave_queue;
    request_run(r, await_grant);
}

static void await_unlock(struct request *r)
{
    if (r->mount->unlocks_confirmed >= r->unlocks_due ||
        mount_status(r->mount)->state != COORD_CONNECTED)
        request_reply(r, 0); /* The lock is gone here, and the session sees to the rest. */
    else
        request_wait_until(r, INT64_MAX);
}

static void unlock_anyway(struct request *r, int error)
{
    publish_give_up(r->handle, error);
    lock_release(r->handle);
}

/* What was written under the lock is published first, for its next holder to see. */
static void unlock(struct request *r)
{
    struct mount *m = r->mount;

    r->failing = unlock_anyway;
    if (r->handle->lock.state == LOCK_HELD && !publish(r, r->handle))
        return;
    lock_release(r->handle);
    r->unlocks_due = m->unlocks_confirmed + m->unlocks_unconfirmed;
    request_run(r, await_unlock);
}

void call_flock(struct request *r)
{
    paging_unhold(r->inode, &r->handle->hold);
    if (r->handle->status)
        request_reply(r, -ENOLCK);
    else if (r->handle->lock.asker)
        request_wait(r);
    else if (r->flags & LOCK_UN)
        unlock(r);
    else
        take_lock(r);
}
