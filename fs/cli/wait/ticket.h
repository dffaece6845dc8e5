/* ticket.h: a held, sequential file that stands for this process in a directory, and the line that
 * such tickets form. A ticket vanishes with its process, however that ends. */
#pragma once

#include "fs/cli/read/sequence.h"

/* Set dir and prefix, and fd to -1. */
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

/* Returns 0 if it is still there; else -ENOENT, or why that is not known. */
int ticket_check(const struct ticket *ticket);

/* Why it has vanished: -EDEPOSED or -ELAPSED. */
int ticket_loss(const struct ticket *ticket);

/* It is gone on return, unless the mount is cut off; then it goes as soon as it can. */
void ticket_remove(struct ticket *ticket);

/* A look that ends once fewer than `places` tickets are ahead of this one. It watches only the
 * `places` nearest: one of those must go first. When one does, the rest are counted again, since it
 * may have died while waiting itself. -ENOENT if this ticket has vanished. */
int ticket_look_ahead(const struct ticket *ticket, size_t places);
