/* Each lock is a queue in the order of serial numbers. Its holders are the front of it: one
 * exclusive, or a run of shared ones. */
#include "server/tree/state.h"

#include <inttypes.h>
#include <stdio.h>

static const struct lock_record *lock_by_serial(const struct tree *t, uint64_t serial)
{
    return serial ? &row_by_key(t, RECORD_LOCK, serial)->lock : NULL;
}

static const struct lock_record *first_of(const struct tree *t, const struct pairs *p, uint64_t key)
{
    return lock_by_serial(t, pairs_next(p, key, 0));
}

static const struct lock_record *lock_by_name(const struct tree *t, uint64_t node, uint64_t session,
                                              uint64_t token)
{
    uint64_t hash = lock_name_hash(node, session, token);
    const struct lock_record *l = first_of(t, &t->lock_names, hash);

    while (l && (l->node != node || l->session != session || l->token != token))
        l = lock_by_serial(t, pairs_next(&t->lock_names, hash, l->serial));
    return l;
}

static bool holders_admit(const struct tree *t, uint64_t node, bool shared)
{
    const struct lock_record *holder = first_of(t, &t->holders, node);
    return !holder || (holder->shared && shared);
}

static void grant_waiters(struct tree *t, uint64_t node)
{
    const struct lock_record *next;

    while ((next = first_of(t, &t->waiters, node)) && holders_admit(t, node, next->shared)) {
        struct record granted = {.table = RECORD_LOCK, .lock = *next};
        granted.lock.fence = t->counters.zxid;
        granted.lock.since_ns = t->now_ns;
        journal_put(t, &granted);
    }
}

void lock_leave(struct tree *t, uint64_t session, uint64_t node, uint64_t token)
{
    const struct lock_record *place = lock_by_name(t, node, session, token);

    if (place) {
        journal_remove(t, RECORD_LOCK, place->serial);
        grant_waiters(t, node);
    }
}

int lock_join(struct tree *t, uint64_t session, uint64_t node, const struct coord_op *op,
              uint64_t *fence)
{
    const struct lock_record *place = lock_by_name(t, node, session, op->lock_token);
    bool shared = op->flags & COORD_SHARED;

    if (place && place->shared == shared) {
        *fence = place->fence;
        return 0;
    }
    lock_leave(t, session, node, op->lock_token);
    bool at_once = !first_of(t, &t->waiters, node) && holders_admit(t, node, shared);
    if (!at_once && op->flags & COORD_NO_WAIT)
        return -EWOULDBLOCK;
    if (t->row_count[RECORD_LOCK] >= TREE_LOCKS_MAX)
        return -ENOLCK;
    *fence = at_once ? t->counters.zxid : 0;
    struct lock_record joined = {.serial = t->counters.next_serial++,
                                 .node = node,
                                 .session = session,
                                 .token = op->lock_token,
                                 .pid = op->pid,
                                 .shared = shared,
                                 .fence = *fence,
                                 .since_ns = t->now_ns};
    journal_put(t, &(struct record){.table = RECORD_LOCK, .lock = joined});
    return 0;
}

/* All of its places go before any lock is passed on, so that none is passed to it. */
void locks_end_session(struct tree *t, uint64_t session)
{
    struct set nodes = {0};

    for (const struct lock_record *l; (l = first_of(t, &t->session_locks, session));) {
        set_add(&nodes, l->node);
        journal_remove(t, RECORD_LOCK, l->serial);
    }
    for (uint64_t node = 0; set_seek(&nodes, &node); set_remove(&nodes, node))
        grant_waiters(t, node);
    set_free(&nodes);
}

bool lock_has_fence(const struct tree *t, uint64_t node, uint64_t fence)
{
    const struct lock_record *l = first_of(t, &t->holders, node);

    while (l && l->fence != fence)
        l = lock_by_serial(t, pairs_next(&t->holders, node, l->serial));
    return l != NULL;
}

const struct lock_record *tree_next_session_lock(const struct tree *t, uint64_t session,
                                                 uint64_t after)
{
    return lock_by_serial(t, pairs_next(&t->session_locks, session, after));
}

static const struct lock_record *next_in_queue(const struct tree *t, uint64_t node, uint64_t after)
{
    uint64_t holder = pairs_next(&t->holders, node, after);
    return lock_by_serial(t, holder ? holder : pairs_next(&t->waiters, node, after));
}

static void describe(const struct tree *t, const struct lock_record *l, int64_t wall_ns,
                     struct buffer *out)
{
    struct bytes host = tree_session(t, l->session)->host;
    uint64_t age_ms =
        wall_ns > l->since_ns ? ((uint64_t)wall_ns - (uint64_t)l->since_ns) / NS_PER_MS : 0;
    char text[200];

    int len = snprintf(text, sizeof text, "%s %s host=", l->fence ? "holder" : "waiter",
                       l->shared ? "shared" : "exclusive");
    buffer_put(out, text, (size_t)len);
    for (size_t i = 0; i < host.len; i++)
        buffer_u8(out, host.at[i] <= ' ' || host.at[i] == 0x7f ? '?' : host.at[i]);
    len = snprintf(text, sizeof text,
                   " pid=%" PRIu64 " age=%" PRIu64 ".%" PRIu64 "s session=%" PRIu64
                   " fence=%" PRIu64 "\n",
                   l->pid, age_ms / 1000, age_ms % 1000 / 100, l->session, l->fence);
    buffer_put(out, text, (size_t)len);
}

void tree_describe_lock(const struct tree *t, uint64_t node, int64_t wall_ns, struct buffer *out)
{
    size_t start = out->len;

    for (const struct lock_record *l = next_in_queue(t, node, 0);
         l && out->len - start < COORD_DATA_BYTES_MAX; l = next_in_queue(t, node, l->serial))
        describe(t, l, wall_ns, out);
}
