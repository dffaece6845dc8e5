/* past.h: the files at and below DIR/@at. Each has a node of its own, which is in no cache and
 * never changes, so that its one inode needs none of the care that present files do. */
#pragma once

#include "fs/mount/inodes/file.h"

enum past_kind {
    PAST_GATE, /* @at itself, the gate to the past. */
    PAST_NOW,  /* The symlink @at/now. */
    PAST_NODE, /* A node as it was, or in ROLE_DATA its @data. */
};

/* What a file of the past stands for. */
struct past_subject {
    enum past_kind kind;
    enum role role;
    struct coord_stat stat; /* A gate's has the id of its directory. */
    uint64_t zxid;
    const char *path; /* Below the tree's root. */
};

struct past {
    struct node node;
    enum past_kind kind;
    uint64_t zxid;
    char *path;
    GHashTable *table; /* NULL once another file has its key. */
    char *key;
};

/* Finds files by the inode and the name that they were looked up under. The table has no references
 * to them. */
GHashTable *pasts_new(void);

/* Returns a reference to the file that the name has had so far, if that is of the same subject; or
 * else to a new one. The kernel needs a directory to keep its inode. */
struct file *past_ref(struct cluster *c, GHashTable *pasts, uint64_t dir_inode, const char *name,
                      const struct past_subject *subject);
void past_free(struct past *past);

/* The st_ino of a path at a moment: equal on all hosts, and unlike that of any present file.
 * diff(1) takes equal numbers for equal content, so a directory has one for each moment. A file has
 * one for each value, since cp(1) skips it if `now` or an age moves on to another number. */
uint64_t past_number(uint64_t zxid, const char *path, const char *name,
                     const struct coord_stat *stat);
