/* caretaker.h: the process that keeps the kernel's mount alive after the daemon has crashed.
 * It has a clone of the FUSE descriptor. The connection lasts while either descriptor does, and the
 * kernel itself fails the calls that were read through the one that has closed.
 *   C1  The caretaker does nothing while the daemon lives.
 *   C2  Then new calls wait for a successor, but for no longer than the session timeout.
 *   C3  What a successor's start needs is answered at once, and so is what no successor could
 *       serve.
 *   C4  Calls that may be keeping the dead daemon from exiting fail.
 * A successor learns the caretaker's address by asking the mount itself. */
#pragma once

#include "fs/mount/kernel/daemon.h"

#define CARETAKER_NAME "coord-caretaker"

/* Starts the caretaker of d->fuse as d->caretaker. Returns 0 or a negative errno. */
int caretaker_start(struct daemon *d);
/* The process's main(), to be called after child_begin(). */
int caretaker_main(void);

/* Whether the mount that a descriptor leads to is waiting for a successor. */
bool caretaker_is_waiting(int mount);

struct inheritance {
    int fuse_fd, ledger_fd;
    struct buffer calls; /* The calls that the caretaker has read, for device_resume(). */
};

/* Returns false if the caretaker has given up, or cannot be reached. If it returns true, the
 * caretaker has ended. */
bool caretaker_take_over(int mount, struct inheritance *inheritance);
