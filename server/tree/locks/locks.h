/* locks.h: what the files of this folder share. A node has two independent kinds of lock:
 *   queue.c   the lock of the whole file, as in flock(2)
 *   ranges.c  the locks of its byte ranges, as in fcntl(2)
 * locks.c has what is the same for both: names, fences, limits and the end of a session. */
#pragma once

#include "server/tree/rows/state.h"

static inline const struct lock_record *lock_by_serial(const struct tree *t, uint64_t serial)
{
    return serial ? &row_by_key(t, RECORD_LOCK, serial)->lock : NULL;
}

/* The row after serial number `after` that the index has for the key, or NULL. */
static inline const struct lock_record *lock_next(const struct tree *t, const struct pairs *index,
                                                  uint64_t key, uint64_t after)
{
    return lock_by_serial(t, pairs_next(index, key, after));
}

/* locks.c */

/* What the operation asks for, as a waiter that has no serial number yet. */
struct lock_record lock_request(const struct tree *t, uint64_t session, uint64_t node,
                                const struct coord_op *op);
/* The row that has the request's node, session and token, or NULL. */
const struct lock_record *lock_by_name(const struct tree *t, const struct lock_record *request);
/* Stores the row, and gives it a serial number if it has none. */
void lock_put(struct tree *t, struct lock_record lock);
/* Stores the row as a holder's, and returns its new fence. */
uint64_t lock_grant(struct tree *t, struct lock_record lock);

/* queue.c: lock_join() and lock_leave() for a whole file. */

int queue_join(struct tree *t, const struct lock_record *request, bool may_wait, uint64_t *fence);
void queue_leave(struct tree *t, const struct lock_record *request);
void queue_grant_waiters(struct tree *t, uint64_t node);

/* ranges.c: lock_join() and lock_leave() for a range. */

int range_join(struct tree *t, const struct lock_record *request, bool may_wait, uint64_t *fence);
int range_leave(struct tree *t, const struct lock_record *request, uint64_t *fence);
/* Call it after bytes within `freed` have been given up, or made shared. */
void range_grant_waiters(struct tree *t, uint64_t node, struct span freed);
/* A range that another owner holds, and that is in the request's way; or NULL. */
const struct lock_record *range_blocker(const struct tree *t, const struct lock_record *request);
