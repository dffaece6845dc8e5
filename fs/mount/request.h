/* request.h: a system call that we have not answered yet.
 * A step does what it can without blocking, and ends in exactly one of three ways: it replies,
 * which frees the request; it waits, and is run again from its start when anything has changed;
 * or it commits. A function that takes a request and returns false has ended the step. */
#pragma once

#include "fs/mount/inode.h"

struct request;
typedef void request_step(struct request *r);
typedef void request_outcome(struct request *r, const struct coord_result *result);
typedef void request_answer(struct request *r, const struct coord_answer *answer);

enum patience {
    PATIENCE_NORMAL, /* Fails when the mount is cut off, and yields to a signal after a moment. */
    PATIENCE_CLOSE,  /* Outlasts any outage, unless the caller is exiting or gets a signal. */
    PATIENCE_LOCK,   /* Yields to any signal at once: waiting is its purpose. */
};

struct request {
    struct mount *mount;
    fuse_req_t fuse; /* NULL once the kernel has its answer, and only our part goes on. */
    struct fuse_ctx caller;
    request_step *step;
    /* Runs before a failure is replied, whatever its cause. */
    void (*failing)(struct request *r, int error);

    /* The call's arguments. The inodes and the handle are held. */
    struct inode *inode, *to_dir;
    struct handle *handle;
    char *name, *to_name;
    struct fuse_file_info file;
    struct buffer data;
    size_t size, offset;
    struct stat attributes;
    unsigned flags;

    /* What its steps have got done. */
    struct inode *subject, *victim; /* Held. */
    struct inspection *inspection;
    uint64_t unlocks_due;
    bool synced;
    bool counted; /* By paging_lookup(). */
    bool applied; /* Its change may commit even if it gives up waiting. */
    bool exiting; /* No signal can reach the caller. */

    enum patience patience;
    int64_t began_ms;
    uint64_t lock_losses;
    bool began_cut_off, interrupted;
    struct coord_call *call;
    bool call_changes; /* It is a transaction. */
    request_outcome *outcome;
    request_answer *answer;
    GList link;
};

/* `file` may be NULL. */
struct request *request_new(fuse_req_t fuse, fuse_ino_t id, const struct fuse_file_info *file);
void request_run(struct request *r, request_step *step);

/* Whether the caller is the replay helper. */
bool request_is_replay(const struct request *r);

/* Call after replying through libfuse. */
void request_end(struct request *r);
/* Replies with 0 or a negative errno. */
void request_reply(struct request *r, int error);
void request_reply_bytes(struct request *r, struct bytes bytes);
void request_reply_entry(struct request *r, struct inode *inode);

void request_wait(struct request *r);
/* Also has the step run again at when_ms. */
void request_wait_until(struct request *r, int64_t when_ms);

/* Takes what mirror_list() or mirror_fetch() returned; true if that was 0. */
bool request_await(struct request *r, int mirror_result);

/* Whether the mount may answer from its cache, or start a change, now. */
bool request_may_read(struct request *r);
bool request_may_write(struct request *r);

/* True once all that was committed before this request first asked has reached the cache. */
bool request_sync(struct request *r);

/* The outcome is a step too, and is given successes and refusals. If the session ends first, the
 * request's step runs again instead. */
void request_commit(struct request *r, const struct coord_op *op, request_outcome *outcome);
void request_commit_txn(struct request *r, const struct coord_txn *txn, request_outcome *outcome);

/* Asks the server about r->inode. The answer is a step too, and is given only a success. */
void request_query(struct request *r, enum coord_query_kind kind, request_answer *answer);

/* Fills in the caller with its groups, which go into the array. */
struct coord_caller request_caller(const struct request *r, uint32_t groups[COORD_GROUPS_MAX]);

void requests_run_waiting(struct mount *m);
void requests_check_committing(struct mount *m);
