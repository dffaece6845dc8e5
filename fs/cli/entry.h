/* entry.h: a held, sequential file that stands for this process in a directory, and the line that
 * such entries form. An entry vanishes with its process, however that ends. */
#pragma once

#include <coord/bytes.h>

#include <limits.h>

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

/* These two belong in a look (see waiter.h). */

/* Creates the entry, unless that has been done. */
int entry_create(struct entry *entry, struct bytes data);
/* Returns 0 if it is still there; else -ENOENT, or why that is not known. */
int entry_check(const struct entry *entry);

/* Why it has vanished: -EDEPOSED or -ELAPSED. */
int entry_loss(const struct entry *entry);

/* It is gone on return, unless the mount is cut off; then it goes as soon as it can. */
void entry_remove(struct entry *entry);

/* A list of sequence numbers. All zeroes is an empty one. */
struct numbers {
    struct buffer store;
    const uint64_t *at;
    size_t count;
};

/* Lists, in rising order, the numbers of the children of dir that are named PREFIX and a number. */
int numbers_list(struct numbers *numbers, int dir, const char *prefix);
/* How many are lower than `number`. */
size_t numbers_below(const struct numbers *numbers, uint64_t number);
bool numbers_contain(const struct numbers *numbers, uint64_t number);

struct numbered_name {
    char text[NAME_MAX + 1];
};

struct numbered_name numbered_name(const char *prefix, uint64_t number);

/* A look that ends once fewer than `places` entries are ahead of this one. It watches only the
 * `places` nearest: one of those must go first. When one does, the rest are counted again, since it
 * may have died while waiting itself. -ENOENT if this entry has vanished.
 * If `nearest` is not NULL, it keeps a descriptor there of the last entry that was next ahead. */
int entry_look_ahead(const struct entry *entry, size_t places, int *nearest);
