/* look.h: finds out which locks one process holds. look_at() and look_up_birth_ms() can block for
 * as long as a FUSE daemon is frozen, because a process that closes a file in execve keeps most of
 * its /proc locked. */
#pragma once

#include "fs/guard/holdings.h"

/* The holdings that a scan looks for, indexed by inode and by process. It never changes, so threads
 * share it. */
struct wanted;

struct wanted *wanted_new(const struct holdings *h);
struct wanted *wanted_ref(struct wanted *wanted);
void wanted_unref(struct wanted *wanted);

/* Returns the process with its holdings, which may be none; or NULL if it cannot be seen. */
struct holder *look_at(const struct wanted *wanted, pid_t process, bool may_ask_daemon);

/* When the process began, on clock_now_ms() and rounded down to a tick; or -1. */
int64_t look_up_birth_ms(pid_t process);
