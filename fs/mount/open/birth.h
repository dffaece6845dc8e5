/* birth.h: a new file, from its creation until it is published. It has an inode number from the
 * start, and its node is in the cache without a place. The servers reserve its name, and refuse to
 * remove its directory. This host lists it, unless it was made in a drop box; no other host
 * does. */
#pragma once

#include "fs/mount/inodes/inode.h"

struct births {
    struct cluster *cluster;
    uint64_t next_id, end_id;
    uint64_t spare_id; /* The first id of the next block, or 0. */
    struct coord_call *asking;
    uint64_t session, key_zxid; /* Of the last connection. */
    /* Called for a new file that does not exist after all, though watchers heard CREATE. */
    void (*vanished)(void *context, struct file *dir, const char *name, struct file *file);
    void *context;
};

/* What open(2) has asked for. */
struct creation {
    struct file *dir; /* Never a box. */
    const char *name;
    unsigned boxes; /* The drop boxes that its path went through, as bits of enum box. */
    bool is_exclusive;
    mode_t mode;
    pid_t process;
    struct coord_caller creator; /* Its first group is its primary one. */
};

struct birth {
    struct births *births;
    /* Has a reference to the directory, and owns the name and the groups. */
    struct creation creation;
    bool is_reserved;
};

void births_init(struct births *births, struct cluster *c, typeof(births->vanished) vanished,
                 void *context);
void births_destroy(struct births *births);

void births_connected(struct births *births);

/* Whether birth_begin() may be called. If not, wait for the cluster's news. */
bool births_have_id(struct births *births);

/* The operation that reserves the name, or that gives it up again. */
struct coord_op creation_reservation(const struct creation *creation, enum coord_op_kind kind);

/* Returns a reference to the new file. Copies the creation. */
struct file *birth_begin(struct births *births, const struct creation *creation, bool is_reserved);

/* Turns an operation that would set the file's bytes into one that creates the file. */
void birth_describe(const struct file *file, struct coord_op *op, struct coord_caller *caller);

/* The file has been published as that node, which may be one that a rival created first. Returns a
 * reference to the node's file, to which all inodes of the new file now belong. */
struct file *birth_complete(struct file *file, const struct coord_stat *stat);

/* The file will not be created, because a rival's has its name. Its inodes go over to that one. */
void birth_yield(struct file *file, struct node *rival);

/* The file will not be published. It is from now on a removed one. */
void birth_abort(struct file *file);
