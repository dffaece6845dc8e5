/* lock_index.h: the indexes of lock rows. Each leads from some key to rows' serial numbers. */
#pragma once

#include "server/tree/records/record.h"
#include "server/tree/spans.h"

struct lock_index {
    struct pairs by_name; /* By lock_name_hash(). */
    struct pairs by_session, by_fence;
    struct pairs holders, waiters; /* Whole-file locks, by node. */

    struct spans exclusive_ranges, shared_ranges; /* Held ranges, by node. */
    struct spans owned_ranges;                    /* Held ranges, by lock_owned_hash(). */
    struct pairs range_waiters;                   /* Awaited ranges, by node. */
    struct pairs owner_waits;                     /* Awaited ranges, by lock_owner_hash(). */
    struct pairs session_ranges;                  /* Held and awaited ranges, by session. */
};

static inline struct span lock_span(const struct lock_record *l)
{
    return (struct span){l->range_start, l->range_end};
}

/* Hashes can collide, so whoever looks one up must check the rows that it leads to. */
uint64_t lock_name_hash(const struct lock_record *l);  /* Hashes node, session and token. */
uint64_t lock_owner_hash(const struct lock_record *l); /* Hashes session and owner. */
uint64_t lock_owned_hash(const struct lock_record *l); /* Hashes session, owner and node. */

/* `sign` is 1 for a row that comes and -1 for one that goes. */
void lock_index_note(struct lock_index *index, const struct lock_record *l, int sign);
void lock_index_free(struct lock_index *index);
