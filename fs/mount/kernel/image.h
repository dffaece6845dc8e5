/* image.h: all that one process image of a daemon leaves for the next, and how the next one starts
 * from it. */
#pragma once

#include "fs/mount/kernel/daemon.h"

#include <spawn.h>

/* A new program is first run as a trial, with this one argument and the state as its input. */
#define TRIAL_FLAG "--try-state"
#define TRIAL_PASSED "ready\n"
/* In the environment of the new image: the number of the state's descriptor. */
#define STATE_VARIABLE "COORDFS_STATE"

/* Call with the lock, and with no answerer. Returns false unless the daemon is at rest. */
bool image_can_be_saved(const struct daemon *d);
/* Returns a descriptor, or -1. `asker` is the process that waits to hear the outcome, or 0. */
int image_save(struct daemon *d, pid_t asker);

/* Has the trial, or the next execve, inherit the descriptors that it needs. */
void image_lend(const struct daemon *d, posix_spawn_file_actions_t *trial);
void image_bequeath(const struct daemon *d, bool bequeaths);

/* Loads the state, and reaches the cluster if the daemon can. Exits with a reason, or passes. */
_Noreturn void image_try(struct daemon *d, struct options *options);
/* Makes d the daemon that saved the state, ready for loop_serve(). Returns the asker. */
pid_t image_resume(struct daemon *d, struct options *options, int state_fd);
