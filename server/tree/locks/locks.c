/* locks.c: what the locks of whole files and of ranges have in common. */
#include "server/tree/locks/locks.h"

struct lock_record lock_request(const struct tree *t, uint64_t session, uint64_t node,
                                const struct coord_op *op)
{
    struct lock_record request = {.node = node,
                                  .session = session,
                                  .token = op->lock_token,
                                  .pid = op->pid,
                                  .shared = (op->flags & COORD_SHARED) != 0,
                                  .since_ns = t->now_ns};

    if (op->flags & COORD_RANGE) {
        request.kind = op->flags & COORD_OPEN_FILE_LOCK ? LOCK_OF_OPEN_FILE_RANGE : LOCK_OF_RANGE;
        request.owner = op->lock_owner;
        request.range_start = op->range_start;
        request.range_end = op->range_end;
    }
    return request;
}

const struct lock_record *lock_by_name(const struct tree *t, const struct lock_record *request)
{
    uint64_t hash = lock_name_hash(request);
    const struct lock_record *l = lock_next(t, &t->locks.by_name, hash, 0);

    while (l && (l->node != request->node || l->session != request->session ||
                 l->token != request->token ||
                 (l->kind == LOCK_OF_FILE) != (request->kind == LOCK_OF_FILE)))
        l = lock_next(t, &t->locks.by_name, hash, l->serial);
    return l;
}

void lock_put(struct tree *t, struct lock_record lock)
{
    if (lock.serial == 0)
        lock.serial = t->counters.next_serial++;
    journal_put(t, &(struct record){.table = RECORD_LOCK, .lock = lock});
}

/* A fence is never below the zxid of its grant. That keeps it above the fences of the first rules,
 * which were zxids. A restore starts a later epoch, so it also keeps it above any fence that the
 * old cluster gave out after the backup. */
uint64_t lock_grant(struct tree *t, struct lock_record lock)
{
    lock.fence = MAX(t->counters.zxid, t->counters.last_fence + 1);
    lock.since_ns = t->now_ns;
    if (tree_rules(t) >= 2)
        t->counters.last_fence = lock.fence;
    lock_put(t, lock);
    return lock.fence;
}

int lock_join(struct tree *t, uint64_t session, uint64_t node, const struct coord_op *op,
              uint64_t *fence)
{
    struct lock_record request = lock_request(t, session, node, op);
    bool may_wait = !(op->flags & COORD_NO_WAIT);

    if (request.range_start > request.range_end)
        return -EINVAL;
    return request.kind == LOCK_OF_FILE ? queue_join(t, &request, may_wait, fence)
                                        : range_join(t, &request, may_wait, fence);
}

int lock_leave(struct tree *t, uint64_t session, uint64_t node, const struct coord_op *op,
               uint64_t *fence)
{
    struct lock_record request = lock_request(t, session, node, op);

    if (request.range_start > request.range_end)
        return -EINVAL;
    if (request.kind != LOCK_OF_FILE)
        return range_leave(t, &request, fence);
    queue_leave(t, &request);
    return 0;
}

/* All of the session's requests go before any lock is passed on, so that none is passed to it. */
void locks_end_session(struct tree *t, uint64_t session)
{
    struct set nodes = {0};

    for (const struct lock_record *l; (l = tree_next_session_lock(t, session, 0));) {
        set_add(&nodes, l->node);
        journal_remove(t, RECORD_LOCK, l->serial);
    }
    for (uint64_t node = 0; set_seek(&nodes, &node); set_remove(&nodes, node)) {
        queue_grant_waiters(t, node);
        range_grant_waiters(t, node, (struct span){0, UINT64_MAX});
    }
    set_free(&nodes);
}

bool lock_has_fence(const struct tree *t, uint64_t node, uint64_t fence)
{
    const struct lock_record *l = lock_next(t, &t->locks.by_fence, fence, 0);

    while (l && l->node != node)
        l = lock_next(t, &t->locks.by_fence, fence, l->serial);
    return l != NULL;
}

const struct lock_record *tree_next_session_lock(const struct tree *t, uint64_t session,
                                                 uint64_t after)
{
    return lock_next(t, &t->locks.by_session, session, after);
}
