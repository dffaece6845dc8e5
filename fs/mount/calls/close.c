/* close.c: decides when a draft is whole.
 * The kernel sends FLUSH for every close of every descriptor, and RELEASE only after the last
 * close() has returned. One `echo x > f` flushes twice, the first time before it has written. */
#include "fs/mount/caller.h"
#include "fs/mount/calls/calls.h"
#include "fs/mount/files/publish.h"

static void give_up(struct request *r, int error)
{
    publish_give_up(r->handle, error);
}

static bool publish_unless_doomed(struct request *r)
{
    if (r->handle->draft.doomed && !r->handle->draft.call)
        draft_discard(r->handle, 0);
    return publish(r, r->handle);
}

static void publish_at_close(struct request *r)
{
    if (publish_unless_doomed(r))
        request_reply(r, 0);
}

/* Under dash the shell opens the file and its child fills it, so a killed child counts too. */
static void note_killed(struct handle *handle, bool was_writer)
{
    if (handle->draft.call)
        return;
    if (!was_writer)
        handle->draft.doomed = !handle->draft.written;
    else
        draft_discard(handle, handle->inode->final_name ? 0 : -ECANCELED);
}

void call_flush(struct request *r)
{
    struct handle *handle = r->handle;
    struct findings found;

    if (guard_is_caller(r->mount->guard, r->caller.pid)) {
        request_reply(r, 0);
        return;
    }
    if (handle)
        handle->flushed = true;
    if (!handle || !handle->draft.dirty) {
        request_reply(r, handle ? handle->error : 0);
        return;
    }
    bool opener = caller_same_process(r->caller.pid, handle->opener);
    bool writer = opener || draft_has_writer(handle, r->caller.pid);
    if (!writer && handle->draft.written) {
        request_reply(r, 0);
        return;
    }
    if (!caller_inspect(r, opener, &found))
        return;
    if (found.killed) {
        note_killed(handle, writer);
        request_reply(r, 0);
    } else if (found.last_descriptor || (r->inode->boxes & BOX_HELD && handle->draft.written)) {
        r->patience = PATIENCE_CLOSE;
        r->exiting = found.exiting;
        r->failing = give_up;
        request_run(r, publish_at_close);
    } else {
        request_reply(r, 0);
    }
}

/* Its removal must not follow, and undo, a takeover from this same mount. */
static void finish_release(struct request *r)
{
    const struct node *node = r->inode->node;

    if (!publish_unless_doomed(r))
        return;
    if (r->inode->boxes & BOX_HELD && node->parent &&
        publish_is_dropping(r->mount, node->parent, node->name))
        request_wait(r);
    else
        request_reply(r, 0);
}

void call_release(struct request *r)
{
    struct handle *handle = r->handle;

    fuse_reply_err(g_steal_pointer(&r->fuse), 0);
    if (!handle) {
        request_end(r);
        return;
    }
    handle_release(handle); /* The kernel's hold; the request has its own. */
    paging_unhold(r->inode, &handle->hold);
    /* Never closed means never opened: the kernel failed the call after we had answered it. */
    handle->draft.doomed |= !handle->flushed && !handle->draft.written;
    if (!handle->draft.call)
        handle->draft.late = true;
    r->patience = PATIENCE_CLOSE;
    r->exiting = true;
    r->failing = give_up;
    request_run(r, finish_release);
}

static void publish_for_fsync(struct request *r)
{
    if (publish(r, r->handle))
        request_reply(r, 0);
}

/* On a directory, or a file with nothing to publish, this is `sync /coord`. */
void call_fsync(struct request *r)
{
    if (!request_may_write(r))
        return;
    if (r->handle && (r->handle->draft.dirty || r->handle->error != 0))
        request_run(r, publish_for_fsync);
    else if (request_sync(r))
        request_reply(r, 0);
}
