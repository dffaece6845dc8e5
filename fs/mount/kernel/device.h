/* device.h: libfuse's session over a /dev/fuse descriptor that we have mounted ourselves, and the
 * thread that answers it. There is one such thread, so calls are taken in the kernel's order. */
#pragma once

#include "fs/mount/kernel/daemon.h"

/* Sets d->fuse, or exits. */
void device_open(struct daemon *d, int fuse_fd);

/* Call on the main thread, whose signal mask the answerer inherits. */
void device_start_answerer(struct daemon *d);

/* Call without the lock, once no job is left: one that waits in the kernel keeps the connection
 * open. Aborts every call; replies go nowhere from now on. */
void device_close(struct daemon *d);
