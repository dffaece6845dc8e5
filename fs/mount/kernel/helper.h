/* helper.h: the process that makes the replays' system calls (replay/order.h).
 * It is given a detached clone of the mount, and never uses a path from outside that clone: so no
 * order of unmounting and killing can make it touch the files beneath the mount point. */
#pragma once

#define HELPER_NAME "coord-replay"

int helper_main(void);
