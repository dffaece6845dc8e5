/* look.h: finds out what one process holds. Any of this can block for as long as a FUSE daemon is
 * frozen, because a process that closes a file in execve keeps most of its /proc locked. */
#pragma once

#include "fs/guard/holdings.h"

/* The holdings of one moment, indexed. It never changes, so threads share it. */
struct wanted;

struct wanted *wanted_new(const struct holdings *h);
struct wanted *wanted_hold(struct wanted *wanted);
void wanted_release(struct wanted *wanted);

/* Returns the process with its holdings, which may be none; or NULL if it cannot be seen. */
struct holder *look_at(const struct wanted *wanted, pid_t process, bool may_ask_daemon);

/* When the process began, on clock_now_ms() and rounded down to a tick; or -1. */
int64_t look_up_birth_ms(pid_t process);
