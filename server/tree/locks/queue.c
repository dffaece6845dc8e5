/* queue.c: the lock of a whole file is a queue in the order of serial numbers. Its holders are the
 * front of it: one exclusive, or a run of shared ones. */
#include "server/tree/locks/locks.h"

static const struct lock_record *first_waiter(const struct tree *t, uint64_t node)
{
    return lock_next(t, &t->locks.waiters, node, 0);
}

static bool holders_admit(const struct tree *t, uint64_t node, bool shared)
{
    const struct lock_record *holder = lock_next(t, &t->locks.holders, node, 0);
    return !holder || (holder->shared && shared);
}

void queue_grant_waiters(struct tree *t, uint64_t node)
{
    const struct lock_record *next;

    while ((next = first_waiter(t, node)) && holders_admit(t, node, next->shared))
        lock_grant(t, *next);
}

void queue_leave(struct tree *t, const struct lock_record *request)
{
    const struct lock_record *queued = lock_by_name(t, request);

    if (queued) {
        journal_remove(t, RECORD_LOCK, queued->serial);
        queue_grant_waiters(t, request->node);
    }
}

static void update_pid(struct tree *t, struct lock_record queued, uint64_t pid)
{
    if (pid == 0 || pid == queued.pid || tree_rules(t) < 2)
        return;
    queued.pid = pid;
    lock_put(t, queued);
}

int queue_join(struct tree *t, const struct lock_record *request, bool may_wait, uint64_t *fence)
{
    const struct lock_record *queued = lock_by_name(t, request);

    if (queued && queued->shared == request->shared) {
        *fence = queued->fence;
        update_pid(t, *queued, request->pid);
        return 0;
    }
    queue_leave(t, request);
    bool at_once =
        !first_waiter(t, request->node) && holders_admit(t, request->node, request->shared);
    if (!at_once && !may_wait)
        return -EWOULDBLOCK;
    if (t->row_count[RECORD_LOCK] >= TREE_LOCKS_MAX)
        return -ENOLCK;
    if (at_once)
        *fence = lock_grant(t, *request);
    else
        lock_put(t, *request);
    return 0;
}
