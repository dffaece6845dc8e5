/* tree.h: the replicated state: znodes, sessions, locks and the results of transactions.
 * Equal entries build equal trees: no clock, no I/O, no chance. One thread at a time may use it.
 *   T1  Only the root lacks a parent, and only a directory has children.
 *   T2  Every ephemeral, lock and reservation belongs to a live session.
 *   T3  A transaction that fails changes no node, lock or reservation, and tells the observer
 *       nothing.
 * Whatever a read returns is borrowed until the next tree_apply().
 *
 * Each folder includes only those below it here:
 *   saving/   cuts of the state, and loading it back
 *   ops/      judges and carries out operations, as a local disk or ZooKeeper would
 *   keys/     what each host's key may see
 *   zk/       what ZooKeeper's clients may see: ACLs, long names, and their subtree
 *   locks/    the locks of whole files and of byte ranges
 *   past/     tells the history what each commit replaces
 *   rows/     the state in memory, and the journal of its changes
 *   records/  the formats in which the state and its past are stored */
#pragma once

#include "server/tree/entry.h"
#include "server/tree/records/record.h"

#define TREE_QUOTA_BYTES_DEFAULT (UINT64_C(2) << 30)
#define TREE_TTL_MS_MAX ((UINT64_C(1) << 40) - 1) /* As ZooKeeper's. */

enum {
    TREE_ROW_BYTES = 128, /* What the quota counts for a node, besides name, data and ACL. */
    /* How far COORD_ADMITTED may pass the quota. Only a client that ignores quotas gets there. */
    TREE_ADMITTED_BYTES_MAX = 1 << 30,
    TREE_SESSIONS_MAX = 100000,
    TREE_ENDING_STEP_DEFAULT = 1024, /* The most ephemerals that a session loses in one entry. */
    TREE_LOCKS_MAX = 1 << 20,        /* Holders and waiters: -ENOLCK. */
    TREE_RESERVATIONS_MAX = 1 << 20, /* -ENOSPC. */
    TREE_STAGES_MAX = 4096, /* Both limits on stages are for all sessions together: -ENOBUFS. */
    TREE_STAGED_BYTES_MAX = 256 << 20,
    /* Past any of the next three limits, the oldest items are forgotten. */
    TREE_RESULT_BYTES_MAX = 1792 << 10, /* One client's results. */
    TREE_RESTORABLE_MAX = 100000,       /* One client's expired registrations. */
    TREE_CLIENT_BYTES_MAX = 256 << 20,  /* All that is kept of all clients. */
    TREE_CLIENT_MEMORY_MS = 86400000,   /* How long a client is known after its session expires. */
    TREE_CLOSED_MEMORY_MS = 60000,      /* How long it is known after a clean close. */
    TREE_CONTAINER_PATIENCE_MS = 10000, /* Until TREE_CONTAINER_PATIENCE is set. */
};

static inline bool life_is_valid(uint8_t life, uint64_t ttl_ms)
{
    return life == COORD_TIMED ? ttl_ms > 0 && ttl_ms <= TREE_TTL_MS_MAX : life <= COORD_CONTAINER;
}

/* The timeout that a session gets when it asks for this one. */
uint32_t tree_allowed_timeout(uint32_t timeout_ms);

struct tree_change {
    /* event.entry always has data: the whole value, or for COORD_APPENDED the new tail. */
    struct coord_event event;
    const struct node_record *node; /* What event.entry was made from; NULL for COORD_GRANTED. */
    /* The node's previous version, or NULL. Only server/tree can read it. */
    const struct znode *before;
    uint64_t session;                  /* COORD_GRANTED: the new holder's session. */
    uint64_t replaced;                 /* COORD_MOVED: the node that had the new name, or 0. */
    struct coord_entry replaced_entry; /* That node, as it was. */
    struct bytes from_long_name;       /* COORD_MOVED: the long name that the node had, if any. */
    /* A COORD_REMOVED or COORD_CREATED that is half of a change of kind, which gives a ZooKeeper
     * client's node a new id. To those clients nothing has happened. */
    bool reshaped;
    /* On a reshaped COORD_CREATED: the data was set too, which clients do hear of. */
    bool rewritten;
};

/* Called from inside tree_apply(), in order, with the tree readable and as that operation left it.
 * Any may be NULL. */
struct tree_observer {
    void (*changed)(void *context, const struct tree_change *change);
    /* Also called when a session moves to a new connection. */
    void (*session_opened)(void *context, const struct session_record *session);
    /* Comes before the changes that the end causes. For an end that takes several steps it comes
     * before the first, with is_last_step false, and again before the last. */
    void (*session_ended)(void *context, const struct session_record *session, bool is_last_step);
    void (*setting_changed)(void *context, enum tree_setting setting, struct bytes value);
    /* The named key's rights have changed. Comes before the changes that this causes. */
    void (*key_changed)(void *context, struct bytes name);
};

struct tree_outcome {
    /* For every kind of entry. A repeated transaction has the zxid of its first result. */
    struct coord_result result;
    struct bytes encoded; /* TREE_TXN: the result, as coord_result_encode() gives. */
    uint64_t session;     /* The session that the entry named or opened. */
};

/* A tree at zxid 0 that has only its root. */
struct tree *tree_new(void);
void tree_free(struct tree *t);

void tree_observe(struct tree *t, const struct tree_observer *observer, void *context);

/* Applies the next committed entry; wall_ns is the time that its leader gave it. The outcome is
 * valid until the next call. Returns 0, also for a malformed entry or one that is refused, or
 * -EPROTO for an entry of a newer version: then the server must stop. */
int tree_apply(struct tree *t, uint64_t zxid, int64_t wall_ns, struct bytes encoded,
               struct tree_outcome *outcome);

uint64_t tree_zxid(const struct tree *t);

/* The rules in force: COORD_RULES_FIRST until a TREE_RAISE_RULES. */
uint32_t tree_rules(const struct tree *t);

/* A hash of the nodes, sessions, locks, reservations and settings. It is kept up to date, so asking
 * costs nothing. */
uint64_t tree_digest(const struct tree *t);

/* The wall time from which a TREE_SWEEP has work to do, or INT64_MAX. */
int64_t tree_sweep_due_ns(const struct tree *t);

/* What is in the ZooKeeper subtree, and that port's sessions. `bytes` counts names and data. */
struct tree_zk_usage {
    uint64_t nodes, ephemerals, sessions, bytes;
};

struct tree_usage {
    uint64_t used_bytes, quota_bytes;
    uint64_t nodes, ephemerals, sessions, locks, clients, directory_quotas;
    struct tree_zk_usage zk;
};

struct tree_usage tree_usage(const struct tree *t);

/* Empty if it was never set. */
struct bytes tree_setting(const struct tree *t, enum tree_setting setting);

/* False if no node has the id. */
bool tree_node(const struct tree *t, uint64_t id, struct node_record *node);

/* Finds `path` below node `at`, checking no permission.
 * Returns 0, -ENOENT, -ENOTDIR, -ENAMETOOLONG or -EINVAL. */
int tree_resolve(const struct tree *t, uint64_t at, struct bytes path, struct node_record *node);

/* Finds the child whose name is the first after `after` in byte order; empty finds the first.
 * So a name is a cursor that survives any change, on any server. False at the end. */
bool tree_next_child(const struct tree *t, uint64_t parent, struct bytes after,
                     struct node_record *child);

/* Visits the names of all the children in byte order, much faster than tree_next_child(). */
void tree_each_child_name(const struct tree *t, uint64_t parent,
                          void (*visit)(void *context, struct bytes name), void *context);

/* The node as clients see it. It has data if with_data, or if that is small or a link's target. */
struct coord_entry tree_entry_of(const struct node_record *node, bool with_data);

/* Whether nothing about the node or its children has changed after zxid. */
bool tree_unchanged_since(const struct tree *t, const struct node_record *node, uint64_t zxid);

/* Appends the node's path below its ancestor `top`, with a slash before each name. */
void tree_path(const struct tree *t, const struct node_record *node, uint64_t top,
               struct buffer *out);

/* Appends the path from the root to `path` below node `at`, which exists. It has no first slash. */
void tree_put_path_below_root(const struct tree *t, uint64_t at, struct bytes path,
                              struct buffer *out);

/* Returns NULL unless the session is live. */
const struct session_record *tree_session(const struct tree *t, uint64_t id);

/* Iterators: pass 0 as `after` for the first item, then the previous item's id or serial. They give
 * NULL or false at the end. */
const struct session_record *tree_next_session(const struct tree *t, uint64_t after);
bool tree_next_ephemeral(const struct tree *t, uint64_t session, uint64_t after,
                         struct node_record *node);
const struct lock_record *tree_next_session_lock(const struct tree *t, uint64_t session,
                                                 uint64_t after);

/* Visits the holders of the node's locks, then the waiters, while `visit` returns true. */
void tree_each_lock(const struct tree *t, uint64_t node,
                    bool (*visit)(void *context, const struct coord_lock *lock), void *context);
/* Finds a range that would be in the way of this COORD_RANGE operation, were the session to ask. */
bool tree_range_blocker(const struct tree *t, uint64_t session, uint64_t node,
                        const struct coord_op *op, struct coord_lock *blocker);
/* Appends the text of a COORD_QUERY_LOCK: a line for each holder, then for each waiter, until it
 * has COORD_DATA_BYTES_MAX. */
void tree_describe_lock(const struct tree *t, uint64_t node, int64_t wall_ns, struct buffer *out);
