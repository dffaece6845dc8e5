/* order.h: what the replay helper is told to do. It answers each order with an int: 0, or the errno
 * of the call that failed. */
#pragma once

#include <coord/limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum replay_kind {
    REPLAY_CREATE,
    REPLAY_WRITE, /* MODIFY and CLOSE_WRITE. */
    REPLAY_MODIFY,
    REPLAY_ATTRIB,
    REPLAY_REMOVE,
    REPLAY_MOVE,
    REPLAY_KINDS,
};

enum { ORDER_PATH_BYTES_MAX = (COORD_PATH_DEPTH_MAX + 2) * (COORD_NAME_BYTES_MAX + 1) };

struct order {
    enum replay_kind kind;
    mode_t type;
    bool written;       /* CREATE: with bytes in it. */
    bool ends_in_limbo; /* The subject is left under a name that nobody else will look up. */
    uint64_t dirs[2];   /* The inode ids of the two paths' directories, or 0. */
    /* The subject's path, and then a rename's target. Each ends in NUL. */
    char paths[2 * ORDER_PATH_BYTES_MAX];
};
