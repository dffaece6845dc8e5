/* inode.h: what the kernel knows a node, or one of a directory's special names, by.
 * An inode holds its node, so the mirror follows everything that inotify could be watching. */
#pragma once

#include "fs/mount/mount.h"

enum role {
    ROLE_NODE,
    ROLE_ALIAS, /* One more for a node, which no lookup finds: made in a drop box, say. */
    ROLE_DATA,  /* This one and the next two belong to a directory. */
    ROLE_STATUS,
    ROLE_BOX,
};

enum box { BOX_EPHEMERAL = 1, BOX_HELD = 2, BOX_SEQUENTIAL = 4 };

struct inode {
    struct mount *mount;
    struct node *node;
    struct inode *next; /* Of the same node. */
    enum role role;
    unsigned boxes; /* A box's own, or those that a file was made in. */
    uint64_t holds; /* The kernel's lookups, and ours. */
    GQueue handles;
    struct paging paging;

    struct birth *birth;      /* Until a new file is published. */
    GTree *unborn;            /* A directory's new files, by name. */
    struct handle *publisher; /* One handle publishes at a time. */
    unsigned own_writes;      /* Commits for which this host's kernel raises events itself. */
    char *final_name;         /* For a file from a box to read back. */
    bool glimpsed;            /* Somebody has been shown the old version while a draft was open. */
    bool unlinked_here;

    GQueue replays; /* Those that are about this inode. */
    unsigned untold_removals;
};

/* These return a held inode. The first finds one if it can; never ask it for ROLE_ALIAS. */
struct inode *inode_hold_for(struct mount *m, struct node *node, enum role role, unsigned boxes);
struct inode *inode_new_alias(struct mount *m, struct node *node);
struct inode *inode_hold(struct inode *inode);
/* The inode that a name in a listed directory leads to, unborn ones too; or NULL. */
struct inode *inode_hold_child(struct inode *dir, const char *name);

/* Both take NULL. */
void inode_release(struct inode *inode);
void inode_forget(struct inode *inode, uint64_t holds);

/* Hands the caller's hold to *slot, and releases what was there. Either may be NULL. */
void inode_assign(struct inode **slot, struct inode *held);

/* Returns NULL if the node has no inode in that role. */
struct inode *inode_find(const struct node *node, enum role role, unsigned boxes);

/* Makes the inode an alias of another node, for those who have it open. */
void inode_rebind(struct inode *inode, struct node *node);

struct inode *inode_of(struct mount *m, fuse_ino_t id);
fuse_ino_t inode_id(const struct inode *inode);

uint64_t inode_number(const struct node *node, enum role role, unsigned boxes);
mode_t kind_type(enum coord_kind kind);
bool inode_is_directory(const struct inode *inode);

/* The attributes as committed, but for the size, which paging.h decides. */
struct stat inode_stat(const struct inode *inode, size_t size);

struct timespec timespec_of(int64_t ns);
/* Clamps to the years 1678 to 2262, as a disk clamps to its own range. */
int64_t timespec_ns(struct timespec time);

/* Drops the attributes that the kernel has cached for the node. */
void inodes_changed(const struct node *node);

/* The box that a name stands for, or 0. */
unsigned box_named(const char *name);
