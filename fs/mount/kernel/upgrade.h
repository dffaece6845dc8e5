/* upgrade.h: makes the daemon the program that is now installed, by execve.
 *   U1  The program first proves, as a process of its own, that it can load the daemon's state. The
 *       daemon serves meanwhile, and carries on if the proof or anything else fails.
 *   U2  To come to rest, the daemon leaves new calls in the kernel, where they only wait. */
#pragma once

#include "fs/mount/kernel/daemon.h"

#include <signal.h>

/* Asks as SIGUSR2 does, and its sender gets the answer with a value: 1 for success. A stray answer
 * harms no process. */
#define UPGRADE_ASK_SIGNAL SIGRTMIN
#define UPGRADE_ANSWER_SIGNAL SIGURG

/* Call before any thread is started, and before the working directory changes. */
void upgrade_prepare(char **argv);
/* Call once the answerer runs. Starts the thread that waits for the signals. */
void upgrade_allow(struct daemon *d);
/* Call without the lock. From its return no upgrade is under way, and none will be. */
void upgrade_forbid(void);

/* Ignores an asker of 0. */
void upgrade_answer(pid_t asker, bool has_succeeded);
