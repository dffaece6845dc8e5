/* entry.h: a held, sequential file that stands for this process in a directory, and the line that
 * such entries form. An entry vanishes with its process, however that ends. */
#pragma once

#include "fs/cli/numbers.h"

/* Set dir and prefix, and fd to -1. */
struct entry {
    int dir; /* Borrowed. */
    const char *prefix;
    int fd; /* -1 while there is no entry. */
    uint64_t id, number, session;
    char name[NAME_MAX + 1];
};

/* "HOST:PID", to tell people whose an entry is. */
const char *entry_own_name(void);

/* Creates the entry, unless that has been done. It belongs in a look (see waiter.h). */
int entry_create(struct entry *entry, struct bytes data);

/* Returns 0 if it is still there; else -ENOENT, or why that is not known. */
int entry_check(const struct entry *entry);

/* Why it has vanished: -EDEPOSED or -ELAPSED. */
int entry_loss(const struct entry *entry);

/* It is gone on return, unless the mount is cut off; then it goes as soon as it can. */
void entry_remove(struct entry *entry);

/* A look that ends once fewer than `places` entries are ahead of this one. It watches only the
 * `places` nearest: one of those must go first. When one does, the rest are counted again, since it
 * may have died while waiting itself. -ENOENT if this entry has vanished. */
int entry_look_ahead(const struct entry *entry, size_t places);
