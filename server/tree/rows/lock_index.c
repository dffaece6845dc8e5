/* lock_index.c: keeps the indexes of lock rows up to date as rows are added and removed. */
#include "server/tree/rows/lock_index.h"

#include "lib/base.h"

#include <xxhash.h>

uint64_t lock_name_hash(const struct lock_record *l)
{
    uint64_t name[] = {l->node, l->session, l->token, l->kind == LOCK_OF_FILE};
    return XXH3_64bits(name, sizeof name);
}

uint64_t lock_owner_hash(const struct lock_record *l)
{
    uint64_t owner[] = {l->session, l->owner};
    return XXH3_64bits(owner, sizeof owner);
}

uint64_t lock_owned_hash(const struct lock_record *l)
{
    uint64_t owned[] = {l->session, l->owner, l->node};
    return XXH3_64bits(owned, sizeof owned);
}

static void note_range(struct lock_index *index, const struct lock_record *l, int sign)
{
    typeof(spans_add) *change = sign > 0 ? spans_add : spans_remove;

    pairs_note(&index->session_ranges, l->session, l->serial, sign);
    if (l->fence == 0) {
        pairs_note(&index->range_waiters, l->node, l->serial, sign);
        pairs_note(&index->owner_waits, lock_owner_hash(l), l->serial, sign);
        return;
    }
    change(l->shared ? &index->shared_ranges : &index->exclusive_ranges, l->node, lock_span(l),
           l->serial);
    change(&index->owned_ranges, lock_owned_hash(l), lock_span(l), l->serial);
}

void lock_index_note(struct lock_index *index, const struct lock_record *l, int sign)
{
    pairs_note(&index->by_name, lock_name_hash(l), l->serial, sign);
    pairs_note(&index->by_session, l->session, l->serial, sign);
    if (l->fence != 0)
        pairs_note(&index->by_fence, l->fence, l->serial, sign);
    if (l->kind == LOCK_OF_FILE)
        pairs_note(l->fence ? &index->holders : &index->waiters, l->node, l->serial, sign);
    else
        note_range(index, l, sign);
}

void lock_index_free(struct lock_index *index)
{
    struct pairs *pairs[] = {&index->by_name,     &index->by_session,    &index->by_fence,
                             &index->holders,     &index->waiters,       &index->range_waiters,
                             &index->owner_waits, &index->session_ranges};

    for (size_t i = 0; i < COUNT(pairs); i++)
        pairs_free(pairs[i]);
    spans_free(&index->exclusive_ranges);
    spans_free(&index->shared_ranges);
    spans_free(&index->owned_ranges);
}
