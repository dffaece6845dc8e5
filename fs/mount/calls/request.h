/* request.h: a call that we have not answered yet.
 * A step does what it can without blocking, and ends in exactly one of three ways: it replies,
 * which frees the request; it waits, and is run again from its start; or it commits. A function
 * that takes a request and returns false has ended the step. */
#pragma once

#include "fs/mount/calls/parts.h"

struct request;
typedef void request_step(struct request *r);
typedef void request_outcome(struct request *r, const struct coord_result *result);
typedef void request_answer(struct request *r, const struct coord_answer *answer);

/* What ends a wait, besides a signal that ends the caller. */
enum patience {
    PATIENCE_NORMAL,  /* Being disconnected for the session timeout. */
    PATIENCE_ENDLESS, /* Nothing. */
    PATIENCE_CONTROL, /* Being disconnected, or a signal with a handler. */
    PATIENCE_LOCK, /* Being disconnected, or any signal at once: waiting is the call's purpose. */
};

/* What a COORD_QUERY_ROOM has told. */
struct room {
    bool is_known, is_read_only;
    /* The tightest quota above the node, and its directory; or 0. */
    uint64_t directory, quota_bytes, used_bytes;
};

struct request {
    struct mount *mount;
    struct call call; /* Owns its names and data. Its token is NULL once the kernel has a reply. */
    request_step *step;
    /* Runs before a failure is replied, whatever its cause. */
    void (*failing)(struct request *r, int error);

    /* What the call names. The request has a reference to each, except to `file`. */
    struct inode *inode, *to_dir;
    struct file *file; /* The inode's file, as of this step. */
    struct handle *handle;
    struct walk *walk; /* The lookups that led to the call. Owned, and may be NULL. */

    /* What its steps have got done. */
    struct file
        *subject; /* Referenced: the file that it finds, makes or moves, or its directory. */
    struct file *occupant; /* Referenced: what has the name that it creates, removes or replaces. */
    struct inode *pinned;  /* Referenced and pinned. */
    struct room room;
    struct ask *ask;
    struct sharer_search *search;
    struct call_inspection *inspection;
    /* draft->changes that publish() waits for, and draft->closes when the search for sharers
     * began. */
    uint64_t changes_due, closes_seen;
    unsigned advances_due; /* inode->advances at which a getattr may be answered. */
    bool has_caught_up, has_refreshed, has_reserved;
    bool is_route_confirmed;
    bool judges_open; /* It asks for a lock, and its file's path has yet to be confirmed. */
    /* How many of its commit's operations check the route. The number stays if a check fails. */
    uint32_t route_checks;
    request_outcome *route_outcome;
    bool may_apply;  /* Its change may commit even if it gives up waiting. */
    bool is_exiting; /* No signal can end the caller any more. */

    /* Owned by request.c. */
    GList link;
    struct waiter waiter;
    enum patience patience;
    int64_t began_ms;
    uint64_t lock_losses, handles_opened;
    bool began_disconnected, watches_signals, was_interrupted;
    enum { ROOT_UNCHECKED, ROOT_ASKED, ROOT_CHECKED } root_check;
    struct coord_call *sent;
    bool sent_changes;
    request_outcome *outcome;
    request_answer *answer;
};

struct request *request_new(struct mount *m, const struct call *call);
void request_run(struct request *r, request_step *step);

/* Has every request that waits look again at whether it should. */
void requests_wake_all(struct mount *m);

static inline struct host *request_host(const struct request *r)
{
    return r->mount->cluster.host;
}

pid_t request_process(const struct request *r);

/* Keeps an inode, and its bytes, until the request ends. */
void request_pin(struct request *r, struct inode *inode);

void request_send(struct request *r, const struct reply *reply);
/* Replies with 0 or a negative errno. */
void request_reply(struct request *r, int error);
void request_reply_bytes(struct request *r, struct bytes bytes);
/* Replies to the kernel now. The request goes on, for as long as it takes. */
void request_detach(struct request *r, int error);

void request_wait(struct request *r, struct waitlist *list);
/* Waits for news of the mirror, a connection or the guard. */
void request_wait_for_news(struct request *r);

/* Takes what mirror_list() or mirror_fetch() returned; true if that was 0. */
bool request_await(struct request *r, int mirror_result);

/* Whether the request may do anything at all, read the cache, change a draft, or start a commit. */
bool request_may_go_on(struct request *r);
bool request_may_read(struct request *r);
bool request_may_edit(struct request *r);
bool request_may_write(struct request *r);

/* True once all that was committed before this request came has reached the cache. */
bool request_catch_up(struct request *r);
/* True once the mount's root is known to be the directory that -o root names. */
bool request_check_root(struct request *r);

static inline struct subjects request_subjects(const struct request *r)
{
    return (struct subjects){{r->file->node, r->to_dir ? r->to_dir->file->node : NULL}};
}

/* True once r->inspection tells about the caller's system call. */
bool request_inspect(struct request *r);

/* True once r->search tells who else has the draft open. `access` is that of a sharer_search. */
bool request_search(struct request *r, const struct draft *draft, int access);
void request_drop_search(struct request *r);

/* The outcome is a step too, and is given successes and refusals. If the session ends first, the
 * request's step runs again instead. */
void request_commit(struct request *r, const struct coord_txn *txn, request_outcome *outcome);

/* A transaction of one operation that the kernel has allowed. It borrows from `r` and `op`. */
struct coord_txn request_txn(const struct request *r, const struct coord_op *op);

/* Asks the server about the request's file, unless query.at names another node. The answer is a
 * step too, and is given a success. */
void request_query(struct request *r, struct coord_query query, request_answer *answer);

/* As request_query(), but asks the history. Fills in the query's caller. */
void request_ask_past(struct request *r, struct coord_past_query *query, request_answer *answer);

/* Returns the caller for a transaction. Its groups are stored in `groups`. */
struct coord_caller request_caller(const struct request *r, uint32_t groups[COORD_GROUPS_MAX]);
