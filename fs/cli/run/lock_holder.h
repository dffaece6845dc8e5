/* lock_holder.h: running a command under a claim, which is what lock and elect have in common. */
#pragma once

#include "fs/cli/wait/ticket.h"

struct holder {
    const char *path;      /* For messages. */
    int locked;            /* A descriptor that holds a flock. */
    uint64_t session;      /* In which it was granted. */
    struct ticket *ticket; /* If not NULL, the claim also ends with this. */

    /* The outcome. */
    bool was_lost; /* The claim ended before the command did, or SIGTERM ended both. */
};

/* Runs the command with COORD_FENCE set, ends it if the claim comes into doubt, and gives up the
 * lock and the ticket. Returns the exit status. */
int holder_run(struct holder *holder, char **argv);
