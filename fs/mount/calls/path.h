/* path.h: makes a change act on what its path names during the call, although the kernel found that
 * from a cache that may trail. If the route turns out to be false, the kernel is made to walk the
 * path again, and by then the cache has caught up. */
#pragma once

#include "fs/mount/calls/request.h"

/* True once the route has been seen to stand after a catch-up. */
bool path_confirm(struct request *r);

/* Commits only if the route stands. That is mostly checked in the same transaction, at no cost. The
 * outcome sees only the given operations. */
void path_commit(struct request *r, const struct coord_txn *txn, request_outcome *outcome);

/* Whether an ESTALE would make the kernel open the path again, and not reach the program. */
bool path_may_reopen(const struct request *r);

/* Replies ESTALE, and prepares for the kernel's second walk. */
void path_retry(struct request *r);

/* Whether an open(2) with these flags may change the file, and whether it needs the file's
 * bytes. */
bool open_writes(int flags);
bool open_needs_bytes(int flags);
