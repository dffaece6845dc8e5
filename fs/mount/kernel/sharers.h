/* sharers.h: finds out from /proc whether any process can still write to an inode. base/host.h
 * describes both functions.
 * A process gets a descriptor by opening it or by being forked, so only the known users and the
 * processes that are younger than the open are searched. One that was sent the descriptor over a
 * socket is known from its first write. */
#pragma once

#include "fs/mount/kernel/daemon.h"

struct fork_mark sharers_mark_forks(struct host *host);
void sharers_search(struct host *host, struct sharer_search *search);
