/* stop.h: ends processes and all their descendants, with SIGTERM and later SIGKILL. It never
 * blocks, and reads nobody's descriptors.
 * A process whose parent exits loses every visible tie to its ancestors. So before any signal is
 * sent, each victim is branded with a value of RLIMIT_LOCKS, which Linux ignores but every later
 * child inherits. What a victim starts after its SIGTERM is its cleanup, and gets only SIGKILL. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct stop;

/* The daemon and its children are spared, as are pid 1 and the guard. */
struct stop *stop_new(pid_t daemon);

/* The pidfd is copied, and so is `cause`, which the log gives for the process and its descendants.
 * All victims of one stop get SIGKILL at the earliest kill_ms. */
void stop_add(struct stop *s, pid_t process, int pidfd, const char *cause, int64_t kill_ms);

/* Sends the signals that are due. Returns when to call again, or 0 once no victim can run. */
int64_t stop_step(struct stop *s, int64_t now_ms);

/* Logs each process that was signalled, and frees the stop. The log may block, so it comes last. */
void stop_finish(struct stop *s);
