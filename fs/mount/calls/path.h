/* path.h: makes a change act on what its path names during the call, although the kernel found that
 * from a cache that may trail. If the route turns out to be false, the kernel is made to walk the
 * path again, and by then the cache has caught up. */
#pragma once

#include "fs/mount/calls/request.h"

/* True once the route has been seen to stand after a catch-up. */
bool path_confirm(struct request *r);

/* Commits only if the route stands. For root that is mostly checked in the same transaction, at no
 * cost. The outcome sees only the given operations. */
void path_commit(struct request *r, const struct coord_txn *txn, request_outcome *outcome);

/* For the lookup of a directory. One that begins a path at the working directory, in a process with
 * no directory open, shows that nothing rests on the trail's false hops. True once that is judged.
 */
bool path_review_trail(struct request *r);

/* Whether an ESTALE would make the kernel open the path again, and not reach the program. */
bool path_may_reopen(const struct request *r);

/* Replies ESTALE, and prepares for the kernel's second walk. */
void path_retry(struct request *r);

/* Whether an open(2) with these flags may change the file, and whether it needs the file's
 * bytes. */
bool open_writes(int flags);
bool open_needs_bytes(int flags);
