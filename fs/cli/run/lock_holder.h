/* lock_holder.h: runs a command while a lock is held, for lock, elect and once. */
#pragma once

#include "fs/cli/wait/ticket.h"

struct holder {
    const char *path;      /* For messages. */
    int locked;            /* A descriptor that holds a flock. */
    uint64_t session;      /* The session in which the lock was granted. */
    struct ticket *ticket; /* If not NULL, losing this ticket counts as losing the lock. */

    /* The outcome. */
    bool was_lost; /* The lock was lost before the command ended, or coord got SIGTERM. */
};

/* Runs the command with COORD_FENCE set, ends it if the lock may have been lost, and gives up the
 * lock and the ticket. Returns the exit status. */
int holder_run(struct holder *holder, char **argv);
