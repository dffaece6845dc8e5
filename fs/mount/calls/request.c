#include "fs/mount/calls/request.h"

#include <fcntl.h>

/* The kernel tells of a caller's first signal only, so later ones are looked for this often. The
 * first look waits as long, so that a commit which is merely under way is reported. */
enum { SIGNAL_CHECK_MS = 100 };

struct request_search {
    struct sharer_search search;
    struct request *request;
};

struct request_inspection {
    struct call_inspection inspection;
    struct request *request;
};

static void resume(struct waiter *waiter);

struct request *request_new(struct mount *m, const struct call *call)
{
    struct request *r = g_new(struct request, 1);

    *r = (struct request){
        .mount = m,
        .call = *call,
        .inode = inode_ref(inode_find(&m->inodes, call->inode)),
        .to_dir = inode_ref(inode_find(&m->inodes, call->to_dir)),
        .handle = handle_ref(handle_find(&m->handles, call->handle)),
        .began_ms = cluster_now_ms(&m->cluster),
        .lock_losses = m->locks.losses,
        .link.data = r,
    };
    INVARIANT(r->inode && !r->to_dir == !call->to_dir && !r->handle == !call->handle);
    r->began_disconnected = r->began_ms >= m->cluster.fresh_until_ms;
    r->call.name = g_strdup(call->name);
    r->call.to_name = g_strdup(call->to_name);
    r->call.data.at = g_memdup2(call->data.at, call->data.len);
    waiter_init(&r->waiter, &m->cluster.agenda, resume);
    g_queue_push_tail_link(&m->requests, &r->link);
    return r;
}

void request_run(struct request *r, request_step *step)
{
    r->step = step;
    r->file = r->inode->file;
    step(r);
}

pid_t request_process(const struct request *r)
{
    return request_host(r)->process_of(request_host(r), r->call.caller.thread);
}

void request_pin(struct request *r, struct inode *inode)
{
    if (inode)
        inode_pin(inode);
    if (r->pinned)
        inode_unpin(r->pinned);
    inode_assign(&r->pinned, inode_ref(inode));
}

void request_drop_search(struct request *r)
{
    if (r->search)
        g_array_unref(r->search->users);
    g_clear_pointer(&r->search, g_free);
}

void request_send(struct request *r, const struct reply *reply)
{
    INVARIANT(!r->sent && !r->ask);
    if (r->call.token)
        request_host(r)->reply(request_host(r), r->call.token, reply);
    waiter_cancel(&r->waiter);
    g_queue_unlink(&r->mount->requests, &r->link);
    request_pin(r, NULL);
    request_drop_search(r);
    walk_free(r->walk);
    handle_unref(r->handle);
    inode_unref(r->inode);
    inode_unref(r->to_dir);
    file_unref(r->subject);
    file_unref(r->occupant);
    g_free(r->inspection);
    g_free((char *)r->call.name);
    g_free((char *)r->call.to_name);
    g_free((uint8_t *)r->call.data.at);
    g_free(r);
}

void request_reply(struct request *r, int error)
{
    waiter_cancel(&r->waiter);
    if (error != 0 && r->failing)
        r->failing(r, error);
    request_send(r, &(struct reply){.error = error});
}

void request_reply_bytes(struct request *r, struct bytes bytes)
{
    request_send(r, &(struct reply){REPLY_BYTES, .bytes = bytes});
}

void request_detach(struct request *r, int error)
{
    if (r->call.token)
        request_host(r)->reply(request_host(r), g_steal_pointer(&r->call.token),
                               &(struct reply){.error = error});
}

/* A request that is waiting for a job must stay until that is done. */
static void wake(struct request *r)
{
    if (r->waiter.queue || r->sent)
        waiter_wake(&r->waiter);
}

void mount_interrupt(void *request)
{
    ((struct request *)request)->was_interrupted = true;
    wake(request);
}

void requests_wake_all(struct mount *m)
{
    for (const GList *link = m->requests.head; link; link = link->next)
        wake(link->data);
}

static bool is_stopped_by_signal(const struct request *r, int64_t now_ms)
{
    if (!r->was_interrupted || r->is_exiting)
        return false;
    if (r->patience == PATIENCE_LOCK)
        return true;
    return now_ms >= r->began_ms + SIGNAL_CHECK_MS &&
           request_host(r)->pending_signal(request_host(r), r->call.caller.thread) >=
               (r->patience == PATIENCE_CONTROL ? SIGNAL_HANDLED : SIGNAL_ENDING);
}

/* Returns why the request should end, or 0 after arranging to be asked again in time. */
static int reason_to_give_up(struct request *r)
{
    const struct cluster *c = &r->mount->cluster;
    int64_t now_ms = cluster_now_ms(c), due_ms = MAX(c->fresh_until_ms, c->awaited_until_ms);

    if (!r->call.token)
        return 0;
    if (c->is_stopped)
        return -ENOTCONN;
    if (c->is_revoked)
        return -EKEYREVOKED;
    if (!r->watches_signals)
        c->host->watch_signals(c->host, r->call.token, r);
    r->watches_signals = true;
    if (is_stopped_by_signal(r, now_ms))
        return -EINTR;
    if (r->patience == PATIENCE_ENDLESS)
        due_ms = INT64_MAX;
    else if (!r->began_disconnected)
        due_ms = MAX(due_ms, r->began_ms + cluster_status(c)->timeout_ms);
    if (now_ms >= due_ms)
        return -EHOSTDOWN;
    if (r->was_interrupted && !r->is_exiting)
        due_ms = MIN(due_ms, now_ms + SIGNAL_CHECK_MS);
    waiter_wait_until(&r->waiter, due_ms);
    return 0;
}

/* EHOSTDOWN and EKEYREVOKED promise that nothing was changed, so a change that may apply gives
 * ETIMEDOUT. */
static int error_for(const struct request *r, int reason)
{
    return r->may_apply && (reason == -EHOSTDOWN || reason == -EKEYREVOKED) ? -ETIMEDOUT : reason;
}

void request_wait(struct request *r, struct waitlist *list)
{
    int error = reason_to_give_up(r);

    if (error != 0)
        request_reply(r, error_for(r, error));
    else
        waiter_wait(&r->waiter, list);
}

void request_wait_for_news(struct request *r)
{
    request_wait(r, &r->mount->cluster.news);
}

bool request_await(struct request *r, int mirror_result)
{
    if (mirror_result == -EAGAIN)
        request_wait_for_news(r);
    else if (mirror_result != 0)
        request_reply(r, mirror_result);
    return mirror_result == 0;
}

bool request_may_go_on(struct request *r)
{
    struct cluster *c = &r->mount->cluster;

    if (cluster_is_disconnected(c))
        locks_check_lease(&r->mount->locks);
    if (c->is_stopped)
        request_reply(r, -ENOTCONN);
    else if (c->is_revoked)
        request_reply(r, -EKEYREVOKED);
    else if (c->host->guard_is_stopping(c->host))
        waiter_wait(&r->waiter, &c->news);
    else
        return true;
    return false;
}

static bool is_in_touch(struct request *r)
{
    if (!cluster_is_disconnected(&r->mount->cluster))
        return true;
    request_wait_for_news(r);
    return false;
}

static bool may_be_stale(const struct request *r)
{
    const struct mount *m = r->mount;
    enum call_kind kind = r->call.kind;
    const char *name = kind == CALL_LOOKUP ? r->call.name : kind == CALL_READLINK ? NULL : "";

    /* After a crash the cache is only an outline, until the servers or the kept copy fill it. */
    if (m->inherited_ids != 0 && m->cluster.fresh_until_ms == 0 &&
        !(m->keep && keep_is_restored(m->keep)))
        return false;
    if (!m->keep)
        return m->options.stale_reads;
    return (m->options.stale_reads && !keep_is_restored(m->keep)) ||
           (cluster_is_disconnected(&m->cluster) &&
            keep_covers(m->keep, r->file->node, kind == CALL_GETATTR ? NULL : name));
}

/* Until the mirror has been read again, it may hold what a narrower key has taken away. */
static bool knows_its_rights(struct request *r)
{
    const struct mount *m = r->mount;
    const struct mirror *mirror = &m->cluster.mirror;
    const struct coord_key *key = &cluster_status(&m->cluster)->key;

    if (mirror->state == MIRROR_IN_STEP ||
        (!key->has_changed && key->zxid <= mirror->in_step_zxid) ||
        (m->keep && keep_fits_key(m->keep)))
        return true;
    request_wait_for_news(r);
    return false;
}

bool request_may_read(struct request *r)
{
    const struct mount_options *options = &r->mount->options;

    return request_may_go_on(r) && knows_its_rights(r) && (may_be_stale(r) || is_in_touch(r)) &&
           (!options->fresh_reads || request_catch_up(r));
}

/* A call that waited for the guard would outlive its killed caller, and take effect without the
 * lock. */
bool request_may_edit(struct request *r)
{
    struct host *host = request_host(r);

    if (!host->guard_is_stopping(host) || !locks_cover(&r->mount->locks, r->call.caller.thread))
        return request_may_go_on(r);
    request_reply(r, -EHOSTDOWN);
    return false;
}

bool request_may_write(struct request *r)
{
    if (!request_may_edit(r) || !is_in_touch(r))
        return false;
    if (r->lock_losses == r->mount->locks.losses)
        return true;
    request_reply(r, -EHOSTDOWN); /* It may have begun under a lock that is lost. */
    return false;
}

static void check_sent(struct request *r)
{
    int error = reason_to_give_up(r);

    if (error == 0)
        return;
    bool never_left = coord_session_abandon(r->mount->cluster.session, g_steal_pointer(&r->sent));

    r->may_apply = !never_left && r->sent_changes;
    request_reply(r, error_for(r, error));
}

static void resume(struct waiter *waiter)
{
    struct request *r = CONTAINER_OF(waiter, struct request, waiter);

    if (r->sent)
        check_sent(r);
    else
        request_run(r, r->step);
}

static void await_server(struct request *r, struct coord_call *sent, bool changes)
{
    r->sent = sent;
    r->sent_changes = changes;
    r->handles_opened = r->mount->handles.last_id;
    check_sent(r);
}

static void end_wait_for_server(struct request *r)
{
    r->sent = NULL;
    r->file = r->inode->file;
    waiter_cancel(&r->waiter);
}

static void on_result(void *context, const struct coord_result *result)
{
    struct request *r = context;

    end_wait_for_server(r);
    if (result->error == -COORD_EEXPIRED)
        request_wait_for_news(r);
    else
        r->outcome(r, result);
}

static void on_caught_up(struct request *r, const struct coord_result *result)
{
    if (result->error != 0) {
        request_reply(r, result->error);
        return;
    }
    r->has_caught_up = true;
    r->step(r);
}

/* With -o root, no event tells that another directory has taken the root's path. */
static bool finish_catching_up(struct request *r)
{
    struct mirror *mirror = &r->mount->cluster.mirror;

    if (r->root_check == ROOT_CHECKED)
        return true;
    if (r->root_check == ROOT_UNCHECKED)
        mirror_check_root(mirror);
    r->root_check = ROOT_ASKED;
    if (!mirror_knows_root(mirror)) {
        request_wait_for_news(r);
        return false;
    }
    r->root_check = ROOT_CHECKED;
    handles_confirm(&r->mount->handles, r->handles_opened, INT64_MIN);
    return true;
}

bool request_catch_up(struct request *r)
{
    if (r->has_caught_up)
        return finish_catching_up(r);
    r->outcome = on_caught_up;
    await_server(r, coord_session_sync(r->mount->cluster.session, on_result, r), false);
    return false;
}

bool request_check_root(struct request *r)
{
    return !mirror_is_confined(&r->mount->cluster.mirror) || request_catch_up(r);
}

void request_commit(struct request *r, const struct coord_txn *txn, request_outcome *outcome)
{
    r->outcome = outcome;
    await_server(r, coord_session_submit(r->mount->cluster.session, txn, on_result, r), true);
}

struct coord_txn request_txn(const struct request *r, const struct coord_op *op)
{
    const struct caller *caller = &r->call.caller;

    return (struct coord_txn){{COORD_CALLER_VOUCHED, caller->uid, 1, &caller->gid, {0}}, 1, op};
}

static void on_answer(void *context, const struct coord_answer *answer)
{
    struct request *r = context;

    end_wait_for_server(r);
    if (answer->error == -ECONNRESET)
        request_wait_for_news(r);
    else if (answer->error != 0)
        request_reply(r, answer->error);
    else
        r->answer(r, answer);
}

void request_query(struct request *r, struct coord_query query, request_answer *answer)
{
    if (query.at == 0)
        query.at = r->file->node->stat.id;
    r->answer = answer;
    await_server(r, coord_session_query(r->mount->cluster.session, &query, on_answer, r), false);
}

void request_ask_past(struct request *r, struct coord_past_query *query, request_answer *answer)
{
    query->uid = r->call.caller.uid;
    query->group_count = request_caller(r, query->groups).group_count;
    r->answer = answer;
    await_server(r, coord_session_ask_past(r->mount->cluster.session, query, on_answer, r), false);
}

static void on_inspected(struct job *job)
{
    waiter_wake(&CONTAINER_OF(job, struct request_inspection, inspection.job)->request->waiter);
}

bool request_inspect(struct request *r)
{
    if (r->inspection)
        return true;
    struct request_inspection *own = g_new(struct request_inspection, 1);
    bool seeks_directory =
        r->call.kind == CALL_LOOKUP && r->subject && S_ISDIR(file_mode(r->subject));

    *own = (struct request_inspection){{.job = {on_inspected},
                                        .thread = r->call.caller.thread,
                                        .reads_path = r->call.kind == CALL_OPEN,
                                        .reads_descriptors = seeks_directory},
                                       r};
    r->inspection = &own->inspection;
    request_host(r)->inspect_call(request_host(r), r->inspection);
    return false;
}

static void on_searched(struct job *job)
{
    waiter_wake(&CONTAINER_OF(job, struct request_search, search.job)->request->waiter);
}

bool request_search(struct request *r, const struct draft *draft, int access)
{
    if (r->search)
        return true;
    struct request_search *own = g_new(struct request_search, 1);
    bool can_map = (r->handle->flags & O_ACCMODE) == O_RDWR;

    *own = (struct request_search){{.job = {on_searched},
                                    .inode = draft->inode->id,
                                    .closer = r->call.caller.thread,
                                    .access = access,
                                    .mappable = can_map ? inode_stat(draft->inode).st_ino : 0,
                                    .users = g_array_copy(draft->users),
                                    .opened = draft->opened},
                                   r};
    r->search = &own->search;
    request_host(r)->search_sharers(request_host(r), r->search);
    return false;
}

struct coord_caller request_caller(const struct request *r, uint32_t groups[COORD_GROUPS_MAX])
{
    struct host *host = request_host(r);
    uid_t uid = r->call.caller.uid;
    uint32_t more =
        uid == 0 ? 0 : host->groups_of(host, r->call.token, groups + 1, COORD_GROUPS_MAX - 1);

    groups[0] = r->call.caller.gid;
    return (struct coord_caller){
        .kind = COORD_CALLER_VOUCHED, .uid = uid, .group_count = 1 + more, .groups = groups};
}
