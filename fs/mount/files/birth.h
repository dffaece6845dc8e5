/* birth.h: a new file, from its creation until it is published. It has an inode number from the
 * start, and its node is in the cache without a place. This host lists it under its name, unless
 * it was made in a drop box; no other host knows of it. */
#pragma once

#include "fs/mount/files/handle.h"

struct birth {
    struct inode *dir; /* Held. */
    char *name;
    bool reserved;
    GArray *groups; /* Of its creator. */
    uint32_t creator;
};

/* Asks for a block of node ids, unless one is spare or on its way. */
void birth_take_ids(struct mount *m);
/* Waits until birth_begin() can be called. */
bool birth_await_id(struct request *r);

/* Returns the held inode of the file that r creates, in a directory or in one of its boxes. */
struct inode *birth_begin(const struct request *r, bool reserved);

/* The life of a file made in those boxes, with those flags of open(2). */
enum coord_life birth_life(unsigned boxes, int open_flags);

/* That of its oldest draft. */
size_t birth_size(const struct inode *inode);

/* Turns the operation that would set the handle's draft into one that creates the file. */
void birth_describe(const struct handle *handle, struct coord_op *op, struct coord_caller *caller);

/* The file has been published as that node, which may be one that a rival created first. */
void birth_complete(struct inode *inode, struct value *draft, const struct coord_op_result *result);

/* The file will not be published. It is from now on a removed one. */
void birth_abort(struct inode *inode);
