/* ticket.h: a sequential file, made through @held, that stands for this process in a directory.
 * Tickets form a line in the order of their numbers. A ticket vanishes with its process, however
 * that ends. */
#pragma once

#include "fs/cli/read/sequence.h"

/* Before the first use, set `dir` and `prefix`, and set `fd` to -1. */
struct ticket {
    int dir; /* Borrowed. */
    const char *prefix;
    int fd; /* -1 while there is no ticket. */
    uint64_t id, number, session;
    char name[NAME_MAX + 1];
};

/* "HOST:PID", to tell people whose a ticket is. */
const char *ticket_own_name(void);

/* Creates the ticket, unless that has been done. It belongs in a look (see waiter.h). */
int ticket_create(struct ticket *ticket, struct bytes data);

/* Returns 0 if the ticket is still there; else -ENOENT, or why that is not known. */
int ticket_check(const struct ticket *ticket);

/* Why the ticket has vanished: -EDEPOSED or -ELAPSED. */
int ticket_loss(const struct ticket *ticket);

/* Removes the ticket. If the mount is disconnected, that happens only once it has a server
 * again. */
void ticket_remove(struct ticket *ticket);

/* A look that ends once fewer than `slots` tickets are ahead of this one. It watches only the
 * `slots` nearest: one of those must go first. When one does, the rest are counted again, since it
 * may have died while waiting itself. -ENOENT if this ticket has vanished. */
int ticket_look_ahead(const struct ticket *ticket, size_t slots);
