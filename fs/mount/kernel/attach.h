/* attach.h: the mount point. It is used through a descriptor, and checked by device before any
 * unmount, so that we never act on a mount that is not ours. Failures at start-up exit. */
#pragma once

#include "fs/mount/kernel/daemon.h"

/* Clears dead mounts from the mount point, and returns a descriptor for what is beneath. A mount
 * that waits for a successor counts as dead only if `is_orphan` is NULL. */
int attach_prepare(const char *mountpoint, bool *is_orphan);

/* Goes on with a mount that waits for a successor, and closes its descriptor. Call it before the
 * daemon has connected. If it returns false, that mount is dead. */
bool attach_to_orphan(struct daemon *d, int mount);

/* Makes the file system, puts it on the target, and starts the replay helper and the guard. Sets
 * d->fuse and d->device. */
void attach(struct daemon *d, int target);

/* Whether the mount point still has this mount. */
bool attach_is_in_place(struct daemon *d);

/* Both return 0 or a negative errno. attach_children() starts the helper, the guard and the
 * caretaker. */
int attach_children(struct daemon *d);
int attach_helper_again(struct daemon *d);

/* Unmounts lazily, if the mount point still has this mount. */
void detach(const struct daemon *d);
