/* device.h: libfuse's session over a /dev/fuse descriptor that we have mounted ourselves, and the
 * thread that answers it. There is one such thread, so calls are taken in the kernel's order. */
#pragma once

#include "fs/mount/kernel/daemon.h"

/* Sets d->fuse, or exits. */
void device_open(struct daemon *d, int fuse_fd);

/* Answers the first call of a new file system. */
void device_greet(struct daemon *d);

/* The calls that wait for a lock, one after another. The caller frees them. */
struct buffer device_unanswered_calls(const struct daemon *d);
/* Goes on with a connection that another process image has greeted, and with the calls that it has
 * read and not answered. */
void device_resume(struct daemon *d, struct bytes calls);

/* Returns a second descriptor of the connection, with its own calls under way; or -1. */
int device_clone(const struct daemon *d);

/* Call from a job. Runs notify(d, data), which sends notices that take the kernel's locks. */
void device_notify_apart(struct daemon *d, void (*notify)(struct daemon *d, void *data),
                         void *data);

/* The answerer inherits the caller's signal mask. */
void device_start_answerer(struct daemon *d);
/* Call without the lock. New calls wait in the kernel from now on. */
void device_stop_answerer(struct daemon *d);

/* Call without the lock, once no job is left: one that waits in the kernel keeps the connection
 * open. Aborts every call; replies go nowhere from now on. */
void device_close(struct daemon *d);
