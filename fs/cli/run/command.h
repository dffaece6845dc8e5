/* command.h: runs a user's command in a process group of its own, and sees it out.
 *   C1  It gets coord's environment and descriptors, and the signals that coord is sent.
 *   C2  If coord dies, even of SIGKILL, the kernel kills the whole group.
 *   C3  If it was stopped, by a signal or by its guard, the whole group is gone on return.
 *       What a command that ends by itself leaves in the background is its own business. */
#pragma once

#include "fs/cli/wait/waiter.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

struct command {
    char **argv;
    int input; /* Its stdin. 0 leaves coord's. */
    /* A locked descriptor for it to inherit, or 0. The lock then outlasts every process that could
     * act under it, and the mount can find them all. */
    int locked;
    /* If set, its error ends the command, or keeps it from starting. See waiter_check(). */
    waiter_look *guard;
    void *context;

    /* The outcome. */
    int status;      /* As a shell would give it. */
    int stop_signal; /* Of the signals that ask a process to end, the last that coord got. */
    int doubt;       /* The guard's error. */
};

void command_run(struct command *command);

/* Whether a command may have had a SIGINT that was meant for coord too. */
bool command_was_interrupted(void);

void command_export(const char *variable, uint64_t number);
