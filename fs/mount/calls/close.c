/* close.c: decides when a draft is whole: when the last process that shares it has closed it.
 * The kernel sends FLUSH for every close of every descriptor, and does not say which is the last.
 * RELEASE does, but comes after that close() has returned. So each FLUSH searches for other
 * sharers, and RELEASE publishes only what a search could not be sure of. */
#include "fs/mount/calls/steps.h"

#include <fcntl.h>
#include <sys/wait.h>

struct draft *own_draft(const struct request *r, const struct file *file)
{
    struct draft *own = NULL, *draft = draft_next_dirty(file, NULL);
    pid_t process = draft ? request_process(r) : 0;

    for (; draft && process != 0; draft = draft_next_dirty(file, draft))
        if (draft->opener == process)
            own = draft;
    return own;
}

bool publish(struct request *r, struct draft *draft, enum audience audience)
{
    if (r->changes_due == 0)
        r->changes_due = draft->changes;
    if (draft->changes_published < r->changes_due && draft->state == DRAFT_OPEN) {
        if (r->call.token)
            draft_note_user(draft, r->call.caller.thread);
        draft_publish(draft, audience);
    }
    if (draft->state == DRAFT_FAILED) {
        request_reply(r, draft->error);
        return false;
    }
    if (draft->changes_published >= r->changes_due) {
        r->changes_due = 0;
        return true;
    }
    r->may_apply = true;
    request_wait(r, &draft->ended);
    return false;
}

bool await_late_drafts(struct request *r, const struct file *file)
{
    /* Watchers have heard of the commit that created it, and its result is on the way. */
    bool is_arriving = r->call.kind == CALL_OPEN && file->birth && file->node->parent;

    for (const GList *link = r->mount->drafts.publishing.head; link; link = link->next) {
        struct draft *draft = link->data;

        if ((draft->audience == AUDIENCE_GONE || is_arriving) &&
            (!file || draft->inode->file == file)) {
            request_wait(r, &draft->ended);
            return false;
        }
    }
    return true;
}

/* A close that fails still ends its process's fcntl(2) locks. */
static void publish_at_close(struct request *r)
{
    struct draft *draft = r->handle->draft;

    if (draft->state == DRAFT_OPEN && r->changes_due == 0) {
        r->changes_due = draft->changes;
        draft_note_user(draft, r->call.caller.thread);
        draft_publish(draft, r->is_exiting ? AUDIENCE_DEAF : AUDIENCE_CALLER);
    }
    if (draft_is_publishing(draft))
        request_wait(r, &draft->ended);
    else
        finish_flush(r, draft->error);
}

static bool ends_a_lock(const struct request *r)
{
    const struct lock *lock = lock_find_ranges(r->file, r->call.lock.owner);

    return lock && lock->held->len > 0;
}

/* Whether the closer's exit shows that the draft is unfinished: the opener was killed, or has
 * failed after a writer was killed. Such a command has no status 0. Any other death may be a
 * helper's. */
static bool ends_unfinished(const struct request *r, struct draft *draft)
{
    int status = r->search->closer_status;
    pid_t closer = status != 0 ? request_process(r) : 0;

    draft->has_killed_user |= WIFSIGNALED(status) && draft_has_user(draft, closer);
    return closer != 0 && closer == draft->opener && draft->has_killed_user;
}

/* Through a bind of one file, all writers share one draft. A rewrite must not wait for a program
 * that merely keeps the file open, such as a logger, whose descriptor has other flags. */
static int access_of_sharers(const struct handle *handle)
{
    bool is_one_of_several = handle->draft->writers > 1 && handle->flags & O_TRUNC;

    return is_one_of_several ? handle->flags & (O_ACCMODE | O_APPEND) : 0;
}

static void judge_close(struct request *r)
{
    struct draft *draft = r->handle->draft;

    if (!request_search(r, draft, access_of_sharers(r->handle)))
        return;
    const struct sharer_search *found = r->search;

    r->is_exiting = found->closer_exits;
    if (draft->state != DRAFT_OPEN) {
        request_run(r, publish_at_close);
    } else if (ends_unfinished(r, draft)) {
        draft_discard(draft, -ECANCELED);
        finish_flush(r, 0);
    } else if (found->none_left && r->closes_seen != draft->closes) {
        /* The search may have missed a descriptor that its owner was moving. */
        r->closes_seen = draft->closes;
        request_drop_search(r);
        judge_close(r);
    } else if (found->none_left || ends_a_lock(r) ||
               (draft->boxes & BOX_HELD && draft->is_written)) {
        request_run(r, publish_at_close);
    } else {
        finish_flush(r, 0);
    }
}

void call_flush(struct request *r)
{
    struct draft *draft = r->handle->draft;

    r->handle->was_flushed = true;
    r->patience = PATIENCE_ENDLESS;
    if (draft && draft_is_dirty(draft)) {
        r->closes_seen = ++draft->closes;
        request_run(r, judge_close);
    } else {
        finish_flush(r, draft ? draft->error : 0);
    }
}

static void finish_release(struct request *r)
{
    struct mount *m = r->mount;
    struct handle *handle = r->handle;
    struct draft *draft = handle->draft;
    const struct node *node = r->file->node;

    if (draft && (draft->writers == 1 || handle->opening.locks.length > 0)) {
        /* Never closed means never opened: the kernel failed the call after we had answered it. */
        if (draft->state == DRAFT_OPEN && !handle->was_flushed && !draft->is_written)
            draft_discard(draft, 0);
        draft_publish(draft, AUDIENCE_GONE);
        draft->audience = AUDIENCE_GONE;
        if (draft_is_publishing(draft)) {
            request_wait(r, &draft->ended);
            return;
        }
    }
    if (handle->opening.locks.length > 0 &&
        !publish_holders_drafts(r, handle->opening.locks.head->data))
        return;
    /* The removal of a file from @held must not follow, and undo, a takeover from this same mount.
     */
    if (draft && draft->boxes & BOX_HELD && node->parent &&
        drafts_are_dropping(&m->drafts, node->parent, node->name))
        request_wait(r, &m->drafts.moved);
    else if ((handle->opening.locks.length > 0 || (draft && draft->boxes & BOX_HELD)) &&
             !request_host(r)->guard_may_unlock(request_host(r)))
        request_wait_for_news(r);
    else
        request_reply(r, 0);
}

void call_release(struct request *r)
{
    request_detach(r, 0);
    status_close(r->mount, r->handle);
    listing_close(r->handle);
    handle_unref(r->handle); /* The kernel's reference; the request has its own. */
    request_run(r, finish_release);
}

static void publish_for_fsync(struct request *r)
{
    if (publish(r, r->handle->draft, AUDIENCE_CALLER))
        request_reply(r, 0);
}

/* On a directory, or a file with nothing to publish, this is `sync /coord`. */
void call_fsync(struct request *r)
{
    const struct draft *draft = r->handle->draft;

    if (draft && draft->state != DRAFT_CLEAN) {
        r->patience = PATIENCE_ENDLESS;
        request_run(r, publish_for_fsync);
    } else if (request_may_write(r) && (r->has_caught_up || await_late_drafts(r, NULL)) &&
               request_catch_up(r)) {
        struct walk *walk = walk_of(&r->mount->walks, r->call.caller.thread);

        if (walk) {
            trail_note_sync(&walk->trail, cluster_now_ms(&r->mount->cluster));
            walk->gives_way = true; /* Its next path may begin with "..". */
        }
        request_reply(r, 0);
    }
}
