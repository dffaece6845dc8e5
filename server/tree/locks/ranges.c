/* ranges.c: locks of byte ranges. A row is a range that an owner holds, or a request that waits.
 *   G1  Held ranges overlap only if they are shared, and have different owners.
 *   G2  An owner's ranges of one mode do not touch.
 *   G3  Every waiter has a held range in its way. Waiters are in nobody's way. */
#include "server/tree/locks/locks.h"

/* How many rows the search for a deadlock may visit. Past that it reports none, as Linux does. */
enum { DEADLOCK_STEPS_MAX = 10000 };

static bool same_owner(const struct lock_record *a, const struct lock_record *b)
{
    return a->session == b->session && a->owner == b->owner;
}

static bool covers(struct span outer, struct span inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static struct span hull(struct span a, struct span b)
{
    return (struct span){MIN(a.start, b.start), MAX(a.end, b.end)};
}

struct search {
    const struct tree *t;
    const struct lock_record *request;
    struct set found;
    int steps;
};

/* Calls `accept` for the held ranges whose mode and bytes clash with the request's, whoever owns
 * them, until it returns true. Returns the serial of that range, or 0. */
static uint64_t find_clash(struct search *s, bool (*accept)(void *search, uint64_t serial))
{
    const struct lock_index *index = &s->t->locks;
    const struct lock_record *r = s->request;
    uint64_t serial = spans_find(&index->exclusive_ranges, r->node, lock_span(r), accept, s);

    if (serial != 0 || r->shared)
        return serial;
    return spans_find(&index->shared_ranges, r->node, lock_span(r), accept, s);
}

static bool is_anothers(void *search, uint64_t serial)
{
    const struct search *s = search;
    return !same_owner(lock_by_serial(s->t, serial), s->request);
}

const struct lock_record *range_blocker(const struct tree *t, const struct lock_record *request)
{
    return lock_by_serial(t, find_clash(&(struct search){.t = t, .request = request}, is_anothers));
}

/* The next request that the owner of `l` has waiting, on any node. */
static const struct lock_record *next_wait(const struct tree *t, const struct lock_record *l,
                                           uint64_t after)
{
    const struct lock_record *wait;

    while ((wait = lock_next(t, &t->locks.owner_waits, lock_owner_hash(l), after)) &&
           !same_owner(wait, l))
        after = wait->serial;
    return wait;
}

static bool gather_blocker(void *search, uint64_t serial)
{
    struct search *s = search;

    if (is_anothers(s, serial))
        set_add(&s->found, serial);
    return ++s->steps >= DEADLOCK_STEPS_MAX;
}

/* Goes from the holders in the request's way to what they wait for, and so on. */
static bool would_deadlock(const struct tree *t, const struct lock_record *request)
{
    struct search s = {.t = t, .request = request};
    struct set followed = {0};
    bool circle = false;

    find_clash(&s, gather_blocker);
    for (uint64_t serial = 0; !circle && set_seek(&s.found, &serial); serial = 0) {
        const struct lock_record *holder = lock_by_serial(t, serial);

        set_remove(&s.found, serial);
        circle = same_owner(holder, request);
        for (s.request = next_wait(t, holder, 0);
             s.request && s.steps++ < DEADLOCK_STEPS_MAX && set_add(&followed, s.request->serial);
             s.request = next_wait(t, holder, s.request->serial)) {
            if (s.request->kind == LOCK_OF_RANGE)
                find_clash(&s, gather_blocker);
        }
    }
    set_free(&s.found);
    set_free(&followed);
    return circle;
}

static bool gather_own(void *search, uint64_t serial)
{
    struct search *s = search;
    const struct lock_record *l = lock_by_serial(s->t, serial);

    if (same_owner(l, s->request) && l->node == s->request->node)
        set_add(&s->found, serial);
    return false;
}

/* Leaves the parts of a held range that are outside `gap`. They keep its fence. */
static void punch_hole(struct tree *t, const struct lock_record *held, struct span gap)
{
    struct lock_record below = *held;
    struct lock_record above = *held;

    journal_remove(t, RECORD_LOCK, held->serial);
    below.serial = above.serial = 0;
    below.range_end = gap.start - 1;
    above.range_start = gap.end + 1;
    if (below.range_start < gap.start)
        lock_put(t, below);
    if (above.range_end > gap.end)
        lock_put(t, above);
}

/* What a change has made available to others. */
struct freed {
    bool any;
    struct span span;
};

static void note_freed(struct freed *freed, struct span span)
{
    *freed = (struct freed){true, freed->any ? hull(freed->span, span) : span};
}

/* Takes the request's bytes out of its owner's ranges. If the request is to be granted, it also
 * grows to absorb the owner's ranges of the same mode that it touches. */
static struct freed make_room(struct tree *t, struct lock_record *request, bool is_grant)
{
    struct span span = lock_span(request);
    struct span reach = {span.start - (span.start > 0), span.end + (span.end < UINT64_MAX)};
    struct search own = {.t = t, .request = request};
    struct freed freed = {0};

    spans_find(&t->locks.owned_ranges, lock_owned_hash(request), reach, gather_own, &own);
    for (uint64_t serial = 0; set_seek(&own.found, &serial); serial++) {
        const struct lock_record *held = lock_by_serial(t, serial);

        if (is_grant && held->shared == request->shared) {
            request->range_start = MIN(request->range_start, held->range_start);
            request->range_end = MAX(request->range_end, held->range_end);
            journal_remove(t, RECORD_LOCK, serial);
        } else if (spans_meet(lock_span(held), span)) {
            if (!is_grant || request->shared)
                note_freed(&freed, (struct span){MAX(span.start, held->range_start),
                                                 MIN(span.end, held->range_end)});
            punch_hole(t, held, span);
        }
    }
    set_free(&own.found);
    return freed;
}

void range_grant_waiters(struct tree *t, uint64_t node, struct span freed)
{
    const struct lock_record *waiter;

    for (uint64_t after = 0; (waiter = lock_next(t, &t->locks.range_waiters, node, after));) {
        after = waiter->serial;
        if (!spans_meet(lock_span(waiter), freed) || range_blocker(t, waiter))
            continue;
        struct lock_record granted = *waiter;
        struct freed more = make_room(t, &granted, true);

        lock_grant(t, granted);
        if (more.any) { /* Earlier waiters may have wanted what it has just made shared. */
            freed = hull(freed, more.span);
            after = 0;
        } else if (!granted.shared && covers(lock_span(&granted), freed) &&
                   !next_wait(t, &granted, 0)) {
            return; /* The new holder blocks every remaining waiter. */
        }
    }
}

/* Checks the limits on rows, then grants what the change has freed. A change that adds no row is
 * never refused, and a waiter's grant may add one past the limits. */
static int finish(struct tree *t, const struct lock_record *request, uint64_t rows_before,
                  struct freed freed)
{
    uint64_t rows = t->row_count[RECORD_LOCK];

    if (rows > rows_before &&
        (rows > TREE_LOCKS_MAX ||
         pairs_count(&t->locks.session_ranges, request->session) > COORD_SESSION_RANGES_MAX))
        return -ENOLCK;
    if (freed.any)
        range_grant_waiters(t, request->node, freed.span);
    return 0;
}

int range_join(struct tree *t, const struct lock_record *request, bool may_wait, uint64_t *fence)
{
    const struct lock_record *earlier = request->token ? lock_by_name(t, request) : NULL;
    uint64_t rows_before = t->row_count[RECORD_LOCK];
    struct lock_record lock = *request;
    struct freed freed = {0};

    if (earlier) {
        *fence = earlier->fence;
        return 0;
    }
    if (may_wait && request->token == 0)
        return -EINVAL;
    if (!range_blocker(t, request)) {
        freed = make_room(t, &lock, true);
        *fence = lock_grant(t, lock);
    } else if (!may_wait) {
        return -EWOULDBLOCK;
    } else if (request->kind == LOCK_OF_RANGE && would_deadlock(t, request)) {
        return -EDEADLK;
    } else {
        lock_put(t, lock);
    }
    return finish(t, request, rows_before, freed);
}

int range_leave(struct tree *t, const struct lock_record *request, uint64_t *fence)
{
    uint64_t rows_before = t->row_count[RECORD_LOCK];
    struct lock_record gap = *request;

    if (request->token == 0)
        return finish(t, request, rows_before, make_room(t, &gap, false));

    const struct lock_record *withdrawn = lock_by_name(t, request);
    if (withdrawn && withdrawn->fence == 0)
        journal_remove(t, RECORD_LOCK, withdrawn->serial);
    else if (withdrawn)
        *fence = withdrawn->fence;
    return 0;
}
