/* lock.c: flock(2), and the locks of fcntl(2). */
#include "fs/mount/calls/climb.h"
#include "fs/mount/calls/steps.h"

bool holds_lock(const struct request *r, const struct handle *handle)
{
    const struct file *file = handle->inode->file;

    return file->locks.length > 0 && locks_are_held_by(file, &handle->opening, request_process(r));
}

static struct lock *find_lock(const struct request *r)
{
    return r->call.lock.is_flock ? lock_find_flock(&r->handle->opening)
                                 : lock_find_ranges(r->file, r->call.lock.owner);
}

static void leave_ask(struct request *r, int error)
{
    if (r->ask)
        ask_leave(g_steal_pointer(&r->ask), error == -EINTR && r->patience == PATIENCE_LOCK);
}

/* A failure does not keep the lock: the draft's writer hears of it at its next call. */
bool publish_holders_drafts(struct request *r, const struct lock *lock)
{
    for (struct draft *draft = NULL; (draft = draft_next_dirty(r->file, draft));) {
        bool is_holders = (r->handle && draft == r->handle->draft) ||
                          (draft->opener != 0 &&
                           (draft->opener == lock->locker || draft->opener == lock->opener) &&
                           (lock->kind == LOCK_OF_PROCESS || draft->is_written));

        if (is_holders && r->call.token)
            draft_note_user(draft, r->call.caller.thread);
        if (is_holders)
            draft_publish(draft, AUDIENCE_DEAF);
        if (is_holders && draft_is_publishing(draft)) {
            r->patience = PATIENCE_ENDLESS;
            request_wait(r, &draft->ended);
            return false;
        }
    }
    return true;
}

static bool await_guard(struct request *r)
{
    if (request_host(r)->guard_may_unlock(request_host(r)))
        return true;
    request_wait_for_news(r);
    return false;
}

/* The lock is gone here already, so without a connection the session sees to the rest. */
static void await_unlock(struct request *r)
{
    int error = r->ask ? r->ask->error : 0;

    if (r->ask && r->ask->state != ASK_ENDED && r->call.token &&
        cluster_status(&r->mount->cluster)->state == COORD_CONNECTED) {
        request_wait_for_news(r);
        return;
    }
    leave_ask(r, 0);
    request_reply(r, error);
}

static void unlock(struct request *r)
{
    struct lock *lock = find_lock(r);

    r->patience = PATIENCE_ENDLESS;
    if (lock && (!publish_holders_drafts(r, lock) || !await_guard(r)))
        return;
    r->ask = lock ? lock_unlock(lock, r->call.lock.range) : NULL;
    r->failing = leave_ask;
    if (r->call.kind == CALL_LOCK && r->handle->draft && r->handle->draft->state == DRAFT_FAILED)
        request_detach(r, r->handle->draft->error);
    request_run(r, await_unlock);
}

void finish_flush(struct request *r, int error)
{
    /* The guard may be waiting for this very process to end. */
    if (error != 0 || !request_host(r)->guard_may_unlock(request_host(r))) {
        request_detach(r, error);
        handle_unref(g_steal_pointer(&r->handle));
    }
    r->call.lock.range = WHOLE_FILE;
    r->failing = NULL;
    request_run(r, unlock);
}

/* flock(1) answers EIO by opening its path again, if a file has that name. */
static int doubt_error(const struct request *r)
{
    const struct node *node = r->file->node;
    const struct node *dir = cache_find(&r->mount->cluster.mirror.cache, node->stat.parent);
    bool is_simply_gone = node->removed && dir && !node_child(dir, node->name);

    return r->call.lock.is_flock && !r->call.lock.range.shared && !is_simply_gone ? -EIO : -ESTALE;
}

static void accept_grant(struct request *r)
{
    struct draft *draft = r->handle->draft;
    int error = ask_accept(g_steal_pointer(&r->ask), r->call.caller.thread);

    if (error == 0 && draft)
        draft_publish_at_pause(draft);
    request_reply(r, error);
}

/* The first answer comes after all that was committed before the file was opened. */
static bool judge_open(struct request *r)
{
    bool may_have_strayed = r->judges_open && r->mount->replays.has_reparented;

    handles_confirm(&r->mount->handles, r->handle->opening.id, INT64_MIN);
    if (may_have_strayed && !request_inspect(r))
        return false;
    if (may_have_strayed && climb_may_have_strayed(r, r->handle->opening.at_ms))
        handle_doubt(r->handle);
    r->judges_open = false;
    return true;
}

static void await_grant(struct request *r)
{
    struct ask *ask = r->ask;

    if (ask->state != ASK_SENT && ask->error != -ENOLCK && !judge_open(r))
        return;
    if (r->handle->certainty == OPEN_DOUBTFUL)
        request_reply(r, doubt_error(r));
    else if (ask->state == ASK_ENDED)
        request_reply(r, ask->error);
    else if (ask->state != ASK_GRANTED)
        request_wait(r, &ask->answered);
    else if (!ask_may_be_accepted(ask))
        request_wait_for_news(r);
    else if (refresh_holder(r))
        accept_grant(r);
}

static bool is_being_asked_for(const struct lock *lock)
{
    for (const GList *link = lock->asks.head; link; link = link->next)
        if (((struct ask *)link->data)->is_attended && !((struct ask *)link->data)->unlocks)
            return true;
    return false;
}

/* Prepares to ask again for a lock that exists. A change of mode can let others in, so it publishes
 * first. Returns false if the step has ended. */
static bool prepare_again(struct request *r, const struct lock *lock)
{
    bool is_held = lock->held->len > 0 && !lock->is_lost;

    if (lock->kind == LOCK_FLOCK && is_being_asked_for(lock))
        request_wait_for_news(r); /* One flock(2) at a time. */
    else if (lock->kind == LOCK_FLOCK && is_held &&
             range_at(lock->held, 0).shared == r->call.lock.range.shared)
        request_reply(r, 0);
    else
        return !is_held || (lock->kind != LOCK_FLOCK && !r->call.lock.range.shared) ||
               publish_holders_drafts(r, lock);
    return false;
}

static enum lock_kind kind_asked(const struct request *r)
{
    if (r->call.lock.is_flock)
        return LOCK_FLOCK;
    return r->inspection->locks_open_file ? LOCK_OF_OPEN_FILE : LOCK_OF_PROCESS;
}

static void take_lock(struct request *r)
{
    struct draft *draft = r->inode->draft;
    struct lock *lock = find_lock(r);

    if (!request_may_write(r) || !await_guard(r))
        return;
    if (r->handle->certainty == OPEN_UNCONFIRMED && !request_check_root(r))
        return;
    /* Only a file that the servers have can be locked. */
    if (r->file->birth && !publish(r, draft, AUDIENCE_CALLER))
        return;
    if (file_was_stillborn(r->file)) {
        request_reply(r, draft && draft->error != 0 ? draft->error : -ESTALE);
        return;
    }
    if (lock ? !prepare_again(r, lock) : !r->call.lock.is_flock && !request_inspect(r))
        return;
    /* `exec 9>lockfile` asks to empty a file that is empty already: no reason for a commit. */
    if (draft && draft_is_bare(draft) && r->file->node->stat.size == 0)
        draft_discard(draft, 0);
    if (!lock)
        lock = lock_new(&r->mount->locks, r->file, kind_asked(r), r->call.lock.owner);
    r->ask = lock_ask(lock, &r->handle->opening, r->call.caller.thread, r->call.lock.range,
                      r->call.lock.no_wait);
    r->patience =
        r->call.lock.no_wait || !ask_can_be_undone(r->ask) ? PATIENCE_NORMAL : PATIENCE_LOCK;
    r->may_apply = false;
    r->failing = leave_ask;
    request_run(r, await_grant);
}

/* Whether fcntl(2) can lock the file. */
static bool has_ranges(const struct request *r)
{
    if (cluster_has_newest_rules(&r->mount->cluster))
        return file_has_versions(r->file) && !sqlite_is_wal_index(r->file);
    log_line("refused an fcntl lock: " COORD_ERULES_TEXT);
    return false;
}

void call_lock(struct request *r)
{
    r->judges_open = r->handle->certainty == OPEN_UNCONFIRMED;
    if (r->call.lock.unlocks)
        request_run(r, unlock);
    else if (r->call.lock.is_flock ? !file_has_versions(r->file) : !has_ranges(r))
        request_reply(r, -ENOLCK);
    else if (r->handle->certainty == OPEN_DOUBTFUL)
        request_reply(r, doubt_error(r));
    else
        request_run(r, take_lock);
}

/* A pid of another host would name the wrong process here. */
static void on_conflict(struct request *r, const struct coord_answer *answer)
{
    const struct coord_lock *other = answer->lock_count > 0 ? answer->locks : NULL;
    struct reply reply = {REPLY_LOCK, .conflict.exists = other != NULL};

    if (other)
        reply.conflict.range = (struct range){other->start, other->end, other->shared};
    if (other && other->session == cluster_status(&r->mount->cluster)->session)
        reply.conflict.process = (pid_t)other->pid;
    request_send(r, &reply);
}

void call_test_lock(struct request *r)
{
    const struct lock *own = find_lock(r);
    struct range range = r->call.lock.range;
    struct coord_query query = {.kind = COORD_QUERY_LOCK,
                                .lock_flags = COORD_RANGE | (range.shared ? COORD_SHARED : 0U),
                                .lock_owner = own ? own->name : 0,
                                .range_start = range.start,
                                .range_end = range.end};

    if (!has_ranges(r))
        request_reply(r, -ENOLCK);
    else if (r->file->birth)
        request_send(r, &(struct reply){.kind = REPLY_LOCK});
    else if (request_may_write(r) && request_catch_up(r))
        request_query(r, query, on_conflict);
}
