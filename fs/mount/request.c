#include "fs/mount/request.h"
#include "fs/mount/caller.h"
#include "fs/mount/files/handle.h"
#include "fs/mount/files/locks.h"

/* A disk is not interrupted by signals, so neither is a commit that is merely under way. */
enum { SIGNAL_GRACE_MS = 100 };

struct request *request_new(fuse_req_t fuse, fuse_ino_t id, const struct fuse_file_info *file)
{
    struct mount *m = fuse_req_userdata(fuse);
    struct request *r = g_new(struct request, 1);
    int64_t now_ms = clock_now_ms();

    *r = (struct request){
        .mount = m,
        .fuse = fuse,
        .caller = *fuse_req_ctx(fuse),
        .inode = inode_hold(inode_of(m, id)),
        .began_ms = now_ms,
        .began_cut_off = now_ms >= m->fresh_until_ms,
        .lock_losses = m->lock_losses,
        .link.data = r,
    };
    if (file)
        r->file = *file;
    thread_seen(m, r->caller.pid);
    return r;
}

bool request_is_replay(const struct request *r)
{
    return r->caller.pid != 0 && r->caller.pid == r->mount->replays.helper.pid;
}

void request_run(struct request *r, request_step *step)
{
    r->step = step;
    step(r);
}

void request_end(struct request *r)
{
    inspection_release(r->inspection);
    handle_release(r->handle);
    inode_release(r->inode);
    inode_release(r->to_dir);
    inode_release(r->subject);
    inode_release(r->victim);
    buffer_free(&r->data);
    g_free(r->name);
    g_free(r->to_name);
    g_free(r);
}

void request_reply(struct request *r, int error)
{
    if (error != 0 && r->failing)
        r->failing(r, error);
    if (r->fuse)
        fuse_reply_err(r->fuse, -error);
    request_end(r);
}

void request_reply_bytes(struct request *r, struct bytes bytes)
{
    fuse_reply_buf(r->fuse, (const char *)bytes.at, bytes.len);
    request_end(r);
}

void request_reply_entry(struct request *r, struct inode *inode)
{
    struct fuse_entry_param entry = paging_entry(r, inode);

    fuse_reply_entry(r->fuse, &entry);
    request_end(r);
}

static void on_interrupt(fuse_req_t fuse, void *context)
{
    struct request *r = context;

    (void)fuse;
    r->interrupted = true;
    mount_wake_at(r->mount, clock_now_ms());
}

/* Returns why the request should end, or 0 after arranging to be asked again in time. */
static int reason_to_give_up(struct request *r)
{
    struct mount *m = r->mount;
    int64_t now_ms = clock_now_ms(), deadline_ms = m->fresh_until_ms;

    if (r->interrupted) {
        if (r->patience == PATIENCE_LOCK ||
            (now_ms >= r->began_ms + SIGNAL_GRACE_MS && caller_is_signalled(r->caller.pid)))
            return -EINTR;
        mount_wake_at(m, now_ms + SIGNAL_GRACE_MS); /* The kernel tells of the first one only. */
    }
    if (r->patience == PATIENCE_CLOSE && !r->exiting)
        return 0;
    if (!r->began_cut_off || r->patience == PATIENCE_CLOSE)
        deadline_ms = MAX(deadline_ms, r->began_ms + mount_status(m)->timeout_ms);
    if (now_ms >= deadline_ms)
        return -EHOSTDOWN;
    mount_wake_at(m, deadline_ms);
    return 0;
}

static void enqueue(GQueue *queue, struct request *r)
{
    g_queue_push_tail_link(queue, &r->link);
    if (r->fuse && !r->interrupted)
        fuse_req_interrupt_func(r->fuse, on_interrupt, r);
}

void request_wait(struct request *r)
{
    int error = reason_to_give_up(r);

    if (error != 0)
        request_reply(r, error == -EHOSTDOWN && r->applied ? -ETIMEDOUT : error);
    else
        enqueue(&r->mount->waiting, r);
}

void request_wait_until(struct request *r, int64_t when_ms)
{
    mount_wake_at(r->mount, when_ms);
    enqueue(&r->mount->waiting, r);
}

bool request_await(struct request *r, int mirror_result)
{
    if (mirror_result == -EAGAIN)
        request_wait(r);
    else if (mirror_result != 0)
        request_reply(r, mirror_result);
    return mirror_result == 0;
}

static bool admit(struct request *r, bool even_if_cut_off)
{
    struct mount *m = r->mount;
    bool cut_off = mount_is_cut_off(m);

    if (cut_off)
        locks_check_lease(m);
    if (guard_is_stopping(m->guard))
        enqueue(&m->waiting, r);
    else if (cut_off && !even_if_cut_off)
        request_wait(r);
    else
        return true;
    return false;
}

bool request_may_read(struct request *r)
{
    return admit(r, r->mount->options->stale_reads);
}

bool request_may_write(struct request *r)
{
    if (!admit(r, false))
        return false;
    if (r->lock_losses == r->mount->lock_losses)
        return true;
    request_reply(r, -EHOSTDOWN); /* It may have begun under a lock that is lost. */
    return false;
}

static void on_result(void *context, const struct coord_result *result)
{
    struct request *r = context;

    g_queue_unlink(&r->mount->committing, &r->link);
    r->call_changes = false;
    if (result->error == -COORD_EEXPIRED)
        request_wait(r);
    else
        r->outcome(r, result);
}

static void check_committing(struct request *r)
{
    int error = reason_to_give_up(r);

    if (error == 0)
        return;
    bool unsent = coord_session_abandon(r->mount->session, r->call);
    g_queue_unlink(&r->mount->committing, &r->link);
    request_reply(r, error == -EHOSTDOWN && !unsent && r->call_changes ? -ETIMEDOUT : error);
}

static void await_result(struct request *r, struct coord_call *call, request_outcome *outcome)
{
    r->call = call;
    r->outcome = outcome;
    enqueue(&r->mount->committing, r);
    check_committing(r);
}

static void on_synced(struct request *r, const struct coord_result *result)
{
    r->synced = true;
    if (result->error != 0)
        request_reply(r, result->error);
    else
        r->step(r);
}

bool request_sync(struct request *r)
{
    if (r->synced)
        return true;
    await_result(r, coord_session_sync(r->mount->session, on_result, r), on_synced);
    return false;
}

void request_commit_txn(struct request *r, const struct coord_txn *txn, request_outcome *outcome)
{
    r->call_changes = true;
    await_result(r, coord_session_submit(r->mount->session, txn, on_result, r), outcome);
}

void request_commit(struct request *r, const struct coord_op *op, request_outcome *outcome)
{
    uint32_t gid = r->caller.gid;
    struct coord_txn txn = {{COORD_CALLER_VOUCHED, r->caller.uid, 1, &gid, {0}}, 1, op};

    request_commit_txn(r, &txn, outcome);
}

static void on_answer(void *context, const struct coord_answer *answer)
{
    struct request *r = context;

    g_queue_unlink(&r->mount->committing, &r->link);
    if (answer->error == -ECONNRESET)
        request_wait(r);
    else if (answer->error != 0)
        request_reply(r, answer->error);
    else
        r->answer(r, answer);
}

void request_query(struct request *r, enum coord_query_kind kind, request_answer *answer)
{
    struct coord_query query = {.kind = kind, .at = r->inode->node->stat.id};

    r->answer = answer;
    await_result(r, coord_session_query(r->mount->session, &query, on_answer, r), NULL);
}

struct coord_caller request_caller(const struct request *r, uint32_t groups[COORD_GROUPS_MAX])
{
    int more =
        r->caller.uid == 0 ? 0 : fuse_req_getgroups(r->fuse, COORD_GROUPS_MAX - 1, groups + 1);

    groups[0] = r->caller.gid;
    return (struct coord_caller){.kind = COORD_CALLER_VOUCHED,
                                 .uid = r->caller.uid,
                                 .group_count = 1 + (uint32_t)CLAMP(more, 0, COORD_GROUPS_MAX - 1),
                                 .groups = groups};
}

void requests_run_waiting(struct mount *m)
{
    GQueue due = m->waiting;

    g_queue_init(&m->waiting);
    for (GList *link; (link = g_queue_pop_head_link(&due));) {
        struct request *r = link->data;
        r->step(r);
    }
}

void requests_check_committing(struct mount *m)
{
    for (GList *link = m->committing.head, *next; link; link = next) {
        next = link->next;
        check_committing(link->data);
    }
}
