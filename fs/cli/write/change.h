/* change.h: turns a user's requests into one transaction. The verbs create, set and rm have a
 * single request, and txn has many. */
#pragma once

#include "fs/cli/io/args.h"
#include "fs/cli/write/batch.h"

/* All zeroes is an empty change. */
struct change {
    struct batch batch;     /* Until the commit its paths are absolute. */
    struct buffer requests; /* What to call each operation in messages. */
    /* The @status of the topmost anchor (see location.h) among its paths, or 0 so far. */
    int status_fd;
    uint64_t mount_id;
    size_t anchor_len;
    bool is_literal; /* Its paths are sent as they were written, without a catch-up. */
};

/* Each adds one operation. After an error, finish the change with it. */
typedef int change_adder(struct change *change, const struct args *args, struct bytes data);
change_adder change_create, change_put, change_set, change_rm;
change_adder change_check, change_mkdir, change_symlink, change_mv;

/* Reports the error; or, if it is 0, commits and prints what `create` made. Frees the change, and
 * returns the exit status. */
int change_finish(struct change *change, int error);

/* Adds one operation to a new change, and finishes that. */
int change_one(change_adder *add, const struct args *args, struct bytes data);

/* Reports that a transaction is too large, as bad usage. */
_Noreturn void change_refuse_size(void);
