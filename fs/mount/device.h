/* device.h: libfuse's session over a /dev/fuse descriptor that we have mounted ourselves. */
#pragma once

#include "fs/mount/mount.h"

/* Exits if libfuse refuses. */
struct fuse_session *device_open_session(struct mount *m, int fuse_fd);
