/* state.h: takes a mount's logic from one process image to the next.
 *   H1  The mount is saved only at rest: no change is on its way, the helper is idle, and the only
 *       unanswered calls are those that wait in a lock's queue.
 *   H2  The loaded mount is the saved one just after it has lost its connection.
 *   H3  The host makes the unanswered calls again, and they find their turns in the queues. */
#pragma once

#include "fs/mount/calls/mount.h"
#include "fs/mount/handover/carrier.h"

/* Pauses the replays, so that the helper gets no order; or resumes them. Returns whether the helper
 * is idle. */
bool mount_pause_replays(struct mount *m, bool pauses);

/* The host must also see that no job is running, and that every transaction has its result. */
bool mount_is_at_rest(const struct mount *m);

/* Saving changes nothing. Load into a mount that has only been started, and before its first
 * mount_settle(). The work is done by carrier_finish(). */
void mount_carry(struct carrier *c, struct mount *m);
