/* loop.h: the mount's main thread. It waits for the timer, the child processes, signals, and
 * the mount's disappearance. */
#pragma once

#include "fs/mount/kernel/daemon.h"

/* Call before any thread is started. */
void loop_block_signals(void);

/* Call all of these without the lock. */

/* Runs the timer until the condition is met, or until the deadline or a signal; returns which. */
bool loop_await(struct daemon *d, bool (*condition)(const struct daemon *d), int64_t deadline_ms);

/* Fails the calls that wait, and lets the last jobs end. */
void loop_stop(struct daemon *d);

/* Serves until the mount is gone or a signal says to stop, and calls `usable` once it answers.
 * Then ends the session. Returns the exit status. */
int loop_serve(struct daemon *d, void (*usable)(void));
