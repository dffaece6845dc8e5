/* operations.h: libfuse's callbacks. Each turns its arguments into a call (calls/call.h). */
#pragma once

#include "fs/mount/kernel/daemon.h"

/* A direct reader's buffer is faulted in up to this size for each read, however short the file. */
enum { READ_BYTES_MAX = 32768 };

/* Their user data is the struct daemon. */
extern const struct fuse_lowlevel_ops OPERATIONS;
