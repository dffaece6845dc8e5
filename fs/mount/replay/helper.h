/* helper.h: the process that makes the replays' system calls, and what it is told.
 * It is given a detached clone of the mount, and never uses a path from outside that clone: so no
 * order of unmounting and killing can make it touch the files beneath the mount point. */
#pragma once

#include "fs/mount/replay/queue.h"

#include <coord/limits.h>
#include <stdint.h>

#define HELPER_NAME "coord-replay"

enum { ORDER_PATH_BYTES_MAX = (COORD_PATH_DEPTH_MAX + 2) * (COORD_NAME_BYTES_MAX + 1) };

/* One message. The answer is an int: 0, or the errno of the call that failed. */
struct order {
    enum replay_kind kind;
    mode_t type;
    bool written;
    uint64_t dirs[2]; /* FUSE ids of the two paths' directories, or 0. */
    /* The subject's, then a rename's target; each ends in NUL. */
    char paths[2 * ORDER_PATH_BYTES_MAX];
};

int helper_main(void);
