/* leader.c: what only the leader does: it keeps every session's lease, answers the servers'
 * questions (see rounds.c), and proposes expiries, sweeps and newer rules.
 * Leases are not replicated. A new leader starts them all afresh, and a renewal counts only if a
 * quorum round shows that there was no newer leader yet; so none ends before its client expects. */
#include "server/service/state.h"
#include "server/tree/past/past.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    NEW_LEADER_GRACE_MS = 1000, /* Clients must first find a server that has found the leader. */
    SCAN_GAP_MS = 20,
    STALL_MS = 200,
    WALL_CLOCK_CHECK_MS = 1000, /* The wall clock may be stepped while a sweep is awaited. */
    NS_PER_MS = 1000000,
};

struct lease {
    uint64_t session;
    int64_t timeout_ms, until_ms; /* On the lease clock. */
    int64_t heard_ms;             /* On the service's clock, or -1. */
    bool expiring;
};

struct question {
    STAILQ_ENTRY(question) in_queue;
    uint32_t from;
    uint64_t round;
    struct buffer answer;
};

/* While a commit is stalled, as by a disk, clients' renewals wait behind it through no fault of
 * theirs. So this clock stands still then. It is never faster than a real one. */
static int64_t lease_clock_ms(struct service *s)
{
    struct leadership *l = &s->leadership;
    int64_t awake_ms = zab_awake_ms(s->zab);
    uint64_t applied = zab_applied_zxid(s->zab);

    if (l->awaited_zxid != 0 && awake_ms > l->stalls_ms) {
        l->paused_ms += awake_ms - l->stalls_ms;
        l->stalls_ms = awake_ms;
    }
    if (applied >= l->awaited_zxid) {
        uint64_t barrier = zab_barrier_zxid(s->zab);

        l->awaited_zxid = barrier > applied ? barrier : 0;
        l->stalls_ms = awake_ms + STALL_MS;
    }
    return awake_ms - l->paused_ms;
}

static void extend(struct service *s, struct lease *lease, int64_t grace_ms)
{
    struct leadership *l = &s->leadership;

    lease->until_ms = MAX(lease->until_ms, lease_clock_ms(s) + lease->timeout_ms + grace_ms);
    l->scan_ms = MIN(l->scan_ms, lease->until_ms);
}

static void start_lease(struct service *s, const struct session_record *session, int64_t grace_ms)
{
    struct lease *lease = g_hash_table_lookup(s->leadership.leases, &session->id);

    if (!lease) {
        lease = allocated(malloc(sizeof *lease));
        *lease = (struct lease){.session = session->id, .until_ms = INT64_MIN, .heard_ms = -1};
        g_hash_table_insert(s->leadership.leases, &lease->session, lease);
    }
    lease->timeout_ms = (int64_t)session->timeout_ms;
    lease->expiring |= session->ending != 0; /* So its client gets no new one before it is gone. */
    extend(s, lease, grace_ms);
}

static void raise_rules_if_due(struct service *s)
{
    struct leadership *l = &s->leadership;

    if (l->proposed_rules == COORD_RULES_NEWEST)
        return;
    uint32_t rules = zab_rules_spoken_by_all(s->zab, tree_zxid(service_tree(s)) == 0);
    if (rules <= l->proposed_rules)
        return;
    l->proposed_rules = rules;
    service_submit_own(s, &(struct tree_entry){.kind = TREE_RAISE_RULES, .rules = rules});
}

void leader_begin(struct service *s)
{
    struct leadership *l = &s->leadership;
    const struct tree *tree = service_tree(s);

    *l = (struct leadership){.leases =
                                 g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free),
                             .scan_ms = INT64_MAX,
                             .aged_ms = service_now_ms(s),
                             .proposed_rules = tree_rules(tree)};
    STAILQ_INIT(&l->questions);
    for (const struct session_record *session = tree_next_session(tree, 0); session;
         session = tree_next_session(tree, session->id))
        start_lease(s, session, NEW_LEADER_GRACE_MS);
    raise_rules_if_due(s); /* First of all, so that no client of a new cluster meets old rules. */
}

static void drop_first_question(struct leadership *l)
{
    struct question *q = STAILQ_FIRST(&l->questions);

    STAILQ_REMOVE_HEAD(&l->questions, in_queue);
    buffer_free(&q->answer);
    free(q);
}

void leader_end(struct service *s)
{
    struct leadership *l = &s->leadership;

    while (!STAILQ_EMPTY(&l->questions))
        drop_first_question(l);
    g_clear_pointer(&l->leases, g_hash_table_unref);
}

void leader_on_session(struct service *s, const struct session_record *session)
{
    if (s->leadership.leases)
        start_lease(s, session, 0);
}

void leader_on_session_end(struct service *s, uint64_t session)
{
    if (s->leadership.leases)
        g_hash_table_remove(s->leadership.leases, &session);
}

/* Returns false if the session's expiry has been proposed. A session without a lease counts as
 * renewed: either it has ended, which the asking server sees before it reaches the barrier, or it
 * has yet to open here, which will start a later lease than this would. */
static bool renew(struct service *s, uint64_t session)
{
    struct lease *lease = g_hash_table_lookup(s->leadership.leases, &session);

    if (lease && lease->expiring)
        return false;
    if (lease) {
        lease->heard_ms = service_now_ms(s);
        extend(s, lease, 0);
    }
    return true;
}

int64_t leader_heard_ms(const struct service *s, uint64_t session)
{
    const struct lease *lease =
        s->leadership.leases ? g_hash_table_lookup(s->leadership.leases, &session) : NULL;

    return lease ? lease->heard_ms : -1;
}

void leader_on_question(struct service *s, uint32_t from, struct bytes message)
{
    struct reader r = reader_of(message);

    if (!s->leadership.leases)
        return;
    struct buffer answer = {0};
    buffer_u64(&answer, reader_u64(&r));
    buffer_u64(&answer, zab_barrier_zxid(s->zab));
    while (reader_has_more(&r))
        buffer_u8(&answer, !renew(s, reader_u64(&r)));
    if (zab_is_quorum_with(s->zab, from)) {
        zab_tell_server(s->zab, from, buffer_bytes(&answer));
        buffer_free(&answer);
        return;
    }
    struct question *q = allocated(malloc(sizeof *q));
    *q = (struct question){.from = from, .round = zab_begin_round(s->zab), .answer = answer};
    STAILQ_INSERT_TAIL(&s->leadership.questions, q, in_queue);
}

void leader_on_round(struct service *s, uint64_t round)
{
    struct leadership *l = &s->leadership;

    for (struct question *q; (q = STAILQ_FIRST(&l->questions)) && q->round <= round;) {
        zab_tell_server(s->zab, q->from, buffer_bytes(&q->answer));
        drop_first_question(l);
    }
}

static void expire(struct service *s, struct lease *lease)
{
    struct bytes host = tree_session(service_tree(s), lease->session)->host;

    log_line("session %" PRIu64 " of %.*s expires: no heartbeat for %" PRId64 " ms", lease->session,
             (int)host.len, host.len ? (const char *)host.at : "", lease->timeout_ms);
    lease->expiring = true;
    s->counters.expiries++;
    service_submit_own(
        s, &(struct tree_entry){.kind = TREE_EXPIRE_SESSION, .session = lease->session});
}

/* Healthy leases never come near their end, so this runs about once in the shortest timeout. */
static void scan_leases(struct service *s, int64_t clock_ms)
{
    struct leadership *l = &s->leadership;
    int64_t first_ms = INT64_MAX;
    GHashTableIter walk;
    void *value;

    g_hash_table_iter_init(&walk, l->leases);
    while (g_hash_table_iter_next(&walk, NULL, &value)) {
        struct lease *lease = value;

        if (lease->expiring)
            continue;
        if (lease->until_ms <= clock_ms)
            expire(s, lease);
        else
            first_ms = MIN(first_ms, lease->until_ms);
    }
    l->scan_ms = MAX(first_ms, clock_ms + SCAN_GAP_MS);
}

static int64_t sweep_if_due(struct service *s)
{
    int64_t due_ns = tree_sweep_due_ns(service_tree(s)), wall_ns = service_wall_ns(s);

    if (s->leadership.sweeping || due_ns == INT64_MAX)
        return INT64_MAX;
    if (due_ns > wall_ns)
        return service_now_ms(s) + MIN((due_ns - wall_ns) / NS_PER_MS + 1, WALL_CLOCK_CHECK_MS);
    s->leadership.sweeping = true;
    service_submit_own(s, &(struct tree_entry){.kind = TREE_SWEEP});
    return INT64_MAX;
}

/* The history of an idle cluster must age too. */
static int64_t age_history_if_due(struct service *s)
{
    struct leadership *l = &s->leadership;
    struct past_limits limits = tree_past_limits(service_tree(s));
    int64_t step_ms = (int64_t)past_aging_step_ms(limits);

    if (limits.bytes == 0)
        return INT64_MAX;
    if (service_now_ms(s) - l->aged_ms >= step_ms) {
        l->aged_ms = service_now_ms(s);
        service_submit_own(s, &(struct tree_entry){.kind = TREE_SWEEP});
    }
    return l->aged_ms + step_ms;
}

int64_t leader_flush(struct service *s)
{
    struct leadership *l = &s->leadership;

    if (!l->leases)
        return INT64_MAX;
    raise_rules_if_due(s);
    int64_t clock_ms = lease_clock_ms(s);
    if (clock_ms >= l->scan_ms)
        scan_leases(s, clock_ms);
    int64_t aging_ms = age_history_if_due(s), sweep_ms = sweep_if_due(s);
    sweep_ms = MIN(sweep_ms, aging_ms);
    if (l->scan_ms == INT64_MAX)
        return sweep_ms;
    return MIN(sweep_ms, service_now_ms(s) + MAX(l->scan_ms - clock_ms, SCAN_GAP_MS));
}
