/* file.h: what users know as one file, directory or symlink, whichever version they have. A file
 * keeps its node in use, so the mirror follows everything that inotify could be watching. */
#pragma once

#include "fs/mount/base/cluster.h"

#include <sys/stat.h>

/* All roles but the first are the special names that every directory has. */
enum role { ROLE_NODE, ROLE_DATA, ROLE_STATUS, ROLE_BOX };

enum box { BOX_EPHEMERAL = 1, BOX_HELD = 2, BOX_SEQUENTIAL = 4 };

struct file {
    struct cluster *cluster;
    struct node *node;
    struct file *next; /* The next file of the same node, in another role. */
    enum role role;
    unsigned boxes; /* For ROLE_BOX: the boxes that it combines, as in @owned/@sequential. */
    unsigned refs;
    struct past *past; /* At or below @at; else NULL. Owned. */

    GArray *read_ahead; /* References to the neighbours that read_ahead.c has loaded with it. */

    /* Owned by inode.c, which takes no references for these. */
    GQueue inodes;
    struct inode *common;     /* The inode that lookups share, while it is up to date. */
    struct inode *last_found; /* The kernel's entry for the file's name has this inode. */

    /* Owned by open/. */
    struct birth *birth; /* Until a new file is published. */
    GTree *unborn;       /* A directory's new files, by name. */
    GQueue locks;
    bool was_locked;
    bool was_glimpsed; /* Somebody has been shown the old version while a draft was open. */
    bool was_unlinked; /* By a call on this host. */

    /* Owned by replay/. */
    GQueue replays;
    unsigned untold_removals;
    bool is_on_stage; /* The helper is raising its events. */
    /* When its last move to another parent was replayed, or 0. INT64_MAX until the helper is done.
     */
    int64_t reparented_ms;
};

/* Returns a reference to the node's file in that role. Makes one if need be. */
struct file *file_ref_for(struct cluster *c, struct node *node, enum role role, unsigned boxes);
/* Returns a reference to the file that a name in a listed directory leads to, unborn ones too; or
 * NULL. */
struct file *file_ref_child(const struct file *dir, const char *name);

/* These three accept NULL. file_assign() moves the caller's reference into *slot, and drops the one
 * that was there. */
struct file *file_ref(struct file *file);
void file_unref(struct file *file);
void file_assign(struct file **slot, struct file *owned);

/* Returns NULL if the node has no file in that role. */
struct file *file_find(const struct node *node, enum role role, unsigned boxes);

mode_t file_mode(const struct file *file);
/* Whether it is a regular file whose bytes the cluster stores. */
bool file_has_versions(const struct file *file);
/* Whether it is a new file whose creation has failed. It counts as removed, but nobody has removed
 * its name, so a write or a lock must not settle for it. */
bool file_was_stillborn(const struct file *file);

/* The path from the mount's root to a name in a directory, for people. The caller frees it. */
char *path_in(const struct cluster *c, const struct node *dir, const char *name);

/* The st_ino of a node's file in that role. */
uint64_t file_number(const struct node *node, enum role role, unsigned boxes);
mode_t kind_type(enum coord_kind kind);

/* The box that a name stands for, or 0. */
unsigned box_named(const char *name);
