/* describe.c: lists a node's holders and waiters, as structs and as text. */
#include "server/tree/locks/locks.h"

#include <inttypes.h>
#include <stdio.h>

static struct coord_lock shown(const struct tree *t, const struct lock_record *l)
{
    return (struct coord_lock){.session = l->session,
                               .token = l->token,
                               .fence = l->fence,
                               .pid = (uint32_t)l->pid,
                               .shared = l->shared,
                               .is_range = l->kind != LOCK_OF_FILE,
                               .owner = l->owner,
                               .start = l->range_start,
                               .end = l->range_end,
                               .since_ns = l->since_ns,
                               .host = tree_session(t, l->session)->host};
}

bool tree_range_blocker(const struct tree *t, uint64_t session, uint64_t node,
                        const struct coord_op *op, struct coord_lock *blocker)
{
    struct lock_record request = lock_request(t, session, node, op);
    const struct lock_record *l = range_blocker(t, &request);

    if (l)
        *blocker = shown(t, l);
    return l != NULL;
}

struct tour {
    const struct tree *t;
    bool (*visit)(void *context, const struct coord_lock *lock);
    void *context;
};

/* Each show_ function returns true once the visitor has asked to stop. */
static bool show_row(void *tour, uint64_t serial)
{
    const struct tour *to = tour;
    struct coord_lock lock = shown(to->t, lock_by_serial(to->t, serial));

    return !to->visit(to->context, &lock);
}

static bool show_queue(struct tour *tour, const struct pairs *index, uint64_t node)
{
    uint64_t serial = 0;

    while ((serial = pairs_next(index, node, serial)) != 0 && !show_row(tour, serial))
        continue;
    return serial != 0;
}

static bool show_ranges(struct tour *tour, const struct spans *index, uint64_t node)
{
    return spans_find(index, node, (struct span){0, UINT64_MAX}, show_row, tour) != 0;
}

void tree_each_lock(const struct tree *t, uint64_t node,
                    bool (*visit)(void *context, const struct coord_lock *lock), void *context)
{
    struct tour tour = {t, visit, context};
    const struct lock_index *index = &t->locks;

    if (!show_queue(&tour, &index->holders, node) &&
        !show_ranges(&tour, &index->exclusive_ranges, node) &&
        !show_ranges(&tour, &index->shared_ranges, node) &&
        !show_queue(&tour, &index->waiters, node))
        show_queue(&tour, &index->range_waiters, node);
}

struct description {
    struct buffer *out;
    size_t full;
    int64_t wall_ns;
};

static void put_range(struct buffer *out, const struct coord_lock *l)
{
    char text[64];
    int len = l->end >= INT64_MAX
                  ? snprintf(text, sizeof text, " range=%" PRIu64 "-EOF", l->start)
                  : snprintf(text, sizeof text, " range=%" PRIu64 "-%" PRIu64, l->start, l->end);

    buffer_put(out, text, (size_t)len);
}

static bool describe(void *description, const struct coord_lock *l)
{
    const struct description *d = description;
    uint64_t age_ms =
        d->wall_ns > l->since_ns ? ((uint64_t)d->wall_ns - (uint64_t)l->since_ns) / NS_PER_MS : 0;
    char text[200];

    int len = snprintf(text, sizeof text, "%s %s host=", l->fence ? "holder" : "waiter",
                       l->shared ? "shared" : "exclusive");
    buffer_put(d->out, text, (size_t)len);
    for (size_t i = 0; i < l->host.len; i++)
        buffer_u8(d->out, l->host.at[i] <= ' ' || l->host.at[i] == 0x7f ? '?' : l->host.at[i]);
    len =
        snprintf(text, sizeof text,
                 " pid=%" PRIu32 " age=%" PRIu64 ".%" PRIu64 "s session=%" PRIu64 " fence=%" PRIu64,
                 l->pid, age_ms / 1000, age_ms % 1000 / 100, l->session, l->fence);
    buffer_put(d->out, text, (size_t)len);
    if (l->is_range)
        put_range(d->out, l);
    buffer_u8(d->out, '\n');
    return d->out->len < d->full;
}

void tree_describe_lock(const struct tree *t, uint64_t node, int64_t wall_ns, struct buffer *out)
{
    tree_each_lock(t, node, describe,
                   &(struct description){out, out->len + COORD_DATA_BYTES_MAX, wall_ns});
}
