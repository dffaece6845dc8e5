/* command.h: runs a user's command in a process group of its own, and waits for its end.
 *   C1  The command gets coord's environment and descriptors, and the signals that coord is sent.
 *   C2  If coord dies, even of SIGKILL, the command's whole job is killed.
 *   C3  If the command was stopped, by a signal or by its guard, its whole job is gone on return.
 *       What a command that ends by itself leaves in the background is its own business.
 * The job is the command's process group. Under a lock it is every descendant, daemons too. */
#pragma once

#include "fs/cli/wait/waiter.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

struct command {
    /* What to run: a program, a line for /bin/sh, or else a function that returns a status. */
    char **argv;
    const char *script;
    int (*function)(void *context);

    int input;     /* The command's stdin. 0 leaves coord's. */
    bool is_quiet; /* The command's stdin and stdout are /dev/null. */
    /* If set, collects the command's stdout until its end, as $(...) does. */
    struct buffer *output;
    size_t output_bytes_max;
    /* A locked descriptor for the command to inherit, or 0. The lock then outlasts every process
     * that could act under it, and the mount can find them all. */
    int locked;
    int64_t time_limit_ms; /* If not 0, the job is killed after that long. */

    /* If set, this look (see waiter.h) runs before the command and after each change that it
     * watches. An error from it ends the command, or keeps it from starting. */
    waiter_look *guard;
    /* If set, runs at the first SIGINT, SIGQUIT or SIGTERM. The command gets that signal
     * stop_delay_ms later, or when a second one comes. */
    void (*before_stop)(void *context);
    int64_t stop_delay_ms;
    void *context;

    /* The outcome. */
    int status; /* As a shell would give it. */
    bool has_started, was_killed, has_timed_out;
    int stop_signal;  /* The last SIGHUP, SIGINT, SIGQUIT or SIGTERM that coord got. */
    int guard_error;  /* The guard's error. */
    int output_error; /* -EFBIG past output_bytes_max. */
};

void command_run(struct command *command);

/* Whether it exited 0 without having been told to stop, so that its work is whole. */
bool command_succeeded(const struct command *command);

/* The status to exit with if it has not succeeded. It is never 0. */
int command_failure_status(const struct command *command);

/* Whether a command may have had a SIGINT that was meant for coord too. */
bool command_was_interrupted(void);

/* Sets an environment variable for the commands that are run from now on. */
void command_export(const char *variable, uint64_t number);
