/* txn.h: the operations that change the tree. A transaction applies all of its operations in
 * order, or none, and has one zxid. Errors are negative errno values.
 * The numbers of kinds, flags and errors are sent and stored: never change one. */
#pragma once

#include <coord/node.h>

/* The errors that have a meaning of their own here. */
enum {
    COORD_ECHANGED = ESTALE,      /* A condition of the operation is not met. */
    COORD_EEXPIRED = EKEYEXPIRED, /* Not applied: its session had ended. */
    COORD_EUNKNOWN = ETIMEDOUT,   /* Applied once or never; nobody remembers which. */
    COORD_ERULES = ENOPKG,        /* Not applied: it needs newer rules than are in force. */
};

/* What to tell a user about COORD_ERULES. */
#define COORD_ERULES_TEXT "that needs every server to be upgraded: see coordd status"

enum coord_op_kind {
    /* Changes nothing; fails unless its conditions are met. */
    COORD_OP_CHECK,
    /* Makes the node at path, from id, kind, life, ttl_ms, data and the attributes. Any name that
     * exists or is reserved gives -EEXIST, but see COORD_OPEN_EXISTING and COORD_RESERVED.
     * A registration takes over an earlier one, if the caller could have removed it:
     * same id, new data, owner and attributes. Under a set-group-id directory the node inherits
     * as on a disk. */
    COORD_OP_CREATE,
    /* Replaces the data of a file or directory, or appends to it, then applies the attributes.
     * -EFBIG past COORD_DATA_BYTES_MAX; -ENOSPC if it grows past the quota. */
    COORD_OP_SET,
    COORD_OP_SET_ATTRIBUTES,
    COORD_OP_REMOVE, /* -ENOTEMPTY if it has children or reserved names. */
    /* As rename(2). -EPERM if either node is ephemeral; -EXDEV for a directory in, into or out of
     * the ZooKeeper subtree. */
    COORD_OP_RENAME,
    /* Keeps a free name for this session, until it creates it, unreserves it or ends. The
     * directory cannot be removed meanwhile. From rules 2 on there are two more kinds:
     *   COORD_OPEN_EXISTING  shares the name with any reservation but a claim's (-EEXIST). If
     *       another user made the first, only root may (-EACCES). With life COORD_REGISTRATION the
     *       name may be a registration's. Each RESERVE counts, and outlasts what others publish.
     *   COORD_SEQUENTIAL     keeps only the directory, for one sequential CREATE. */
    COORD_OP_RESERVE,
    /* Gives up one of the session's reservations, of the kind that the flags name. Without flags it
     * gives up an exclusive one, or else a shared one. */
    COORD_OP_UNRESERVE,
    /* Joins the queue of the lock on node `at`, which outlives that node's removal. The result's
     * fence is 0 while it waits, and COORD_GRANTED follows. (session, lock_token) names the
     * holder: asking again in the same mode only reports its state, and asking in the other mode
     * first leaves the queue, as flock(2) does. A grant is lost with its connection, so after
     * each reconnect a waiter asks again, even if it has had no result yet.
     * From rules 2 on, each grant has a fence of its own, above all before it, and asking again
     * with another pid changes the one that is shown. See also COORD_RANGE. */
    COORD_OP_LOCK,
    COORD_OP_UNLOCK, /* Leaves the queue, holding or waiting. Succeeds if not in it. */
    /* Hands out COORD_ID_BLOCK ids for later creates, from the result's stat.id on. A mount must
     * give the kernel a file's inode number before the file is published. */
    COORD_OP_TAKE_IDS,
    COORD_OP_SET_ACL, /* From the ZooKeeper port only. */
    /* Limits what is below a directory to quota_bytes, or lifts the limit with 0. Only for root,
     * with a key that may write above the directory. What grows past it gives -EDQUOT. */
    COORD_OP_SET_QUOTA,
    /* Removes the node and all below it, as `rm -r` would. -E2BIG past COORD_STAGED_OPS_MAX. */
    COORD_OP_REMOVE_TREE,
    /* Forgets the past values at and below a path, which need not exist. It is for root, and for
     * the owner of the node or else of the last directory on the way to it. */
    COORD_OP_PURGE,
    /* STAGE, APPLY_STAGED and UNSTAGE make one commit out of many requests. Each must be the first
     * operation of its transaction, and has no result. `stage_token` names the set of stages within
     * the session.
     * STAGE stores the operations that follow it, which may be CHECK to RENAME, and runs none.
     * -E2BIG past a limit; -ENOBUFS while other sessions have staged too much. */
    COORD_OP_STAGE,
    /* Runs all the staged operations as its own caller, and frees the stages if they succeed.
     * failed_op counts among those operations. -COORD_ECHANGED unless there are `stage_count`
     * stages. */
    COORD_OP_APPLY_STAGED,
    COORD_OP_UNSTAGE,
    COORD_OP_KINDS,
};

enum coord_op_flag {
    /* Conditions, for any operation on an existing node. A false one gives -COORD_ECHANGED. */
    COORD_IF_VERSION = 1 << 0,
    COORD_IF_MZXID = 1 << 1,
    COORD_IF_ID = 1 << 2,    /* The path leads to node `id`. */
    COORD_IF_OWNED = 1 << 3, /* The node is an ephemeral of this session. */
    /* `fence` is that of a present holder of the node's lock. */
    COORD_IF_FENCE = 1 << 4,
    COORD_IF_ABSENT = 1 << 5, /* CHECK: -EEXIST if the path exists. */

    /* Attributes to apply. A CREATE always applies mode, uid and gid. */
    COORD_SET_MODE = 1 << 6,
    COORD_SET_UID = 1 << 7,
    COORD_SET_GID = 1 << 8,
    COORD_SET_ATIME = 1 << 9,
    COORD_SET_MTIME = 1 << 10,

    COORD_APPEND = 1 << 11,     /* SET, and a CREATE that finds a file. Empty data: no change. */
    COORD_SEQUENTIAL = 1 << 12, /* CREATE: the last name of path is a prefix, and may be empty. */
    /* CREATE of a persistent file, as open(O_CREAT) without O_EXCL. If a file has the name, and the
     * caller may write it (read it, for an empty append), this is a SET of its data. It also
     * passes another's reservation, unless that is for a claim (-EEXIST) or the caller is neither
     * root nor the user who reserved (-EACCES); so does a RENAME. A directory gives -EISDIR. */
    COORD_OPEN_EXISTING = 1 << 13,
    /* CREATE: uses up this session's reservation of the name, and then acts as OPEN_EXISTING.
     * A file that the user who reserved does not own gives -EEXIST. Without such a reservation it
     * is an exclusive create.
     * With COORD_OPEN_EXISTING or COORD_SEQUENTIAL it uses up a reservation of that kind if there
     * is one, and is otherwise as without this flag. */
    COORD_RESERVED = 1 << 14,
    /* CREATE of a registration: exclusive, and -COORD_ECHANGED unless node `restores` was a
     * registration of this client when its session expired. */
    COORD_RESTORE = 1 << 15,
    COORD_ONLY_DIRECTORY = 1 << 16, /* REMOVE, as rmdir(2). Data counts as content. */
    COORD_NOT_DIRECTORY = 1 << 17,  /* REMOVE, as unlink(2). */
    COORD_NO_REPLACE = 1 << 18,     /* RENAME. */
    COORD_SHARED = 1 << 19,         /* LOCK. */
    COORD_NO_WAIT = 1 << 20,        /* LOCK: fail with -EWOULDBLOCK rather than wait. */

    /* From rules 2 on. */

    /* CREATE of a file, and SET: the mount has accepted the writes, so neither the quota nor the
     * depth refuses them. Such a file may be one level past COORD_PATH_DEPTH_MAX. */
    COORD_ADMITTED = 1 << 21,
    /* LOCK and UNLOCK of the bytes range_start to range_end, as fcntl(2) does for the owner
     * (session, lock_owner). A grant replaces, splits and merges the owner's ranges, and a merged
     * range has the new fence. Only the ranges that others hold are in its way; whole-file locks
     * are not. lock_token names the request: asking again only reports its state. -EDEADLK if
     * waiting would close a circle; -ENOLCK past COORD_SESSION_RANGES_MAX. UNLOCK with lock_token 0
     * frees the range. With another it only withdraws that request: if the result has a fence, the
     * request had been granted, and the grant stands. */
    COORD_RANGE = 1 << 22,
    COORD_OPEN_FILE_LOCK = 1 << 23, /* An OFD lock: no process owns it, so it cannot deadlock. */
    /* A condition: the node's name, data and attributes have not changed after `unchanged_since`,
     * and it has `child_count` children that are not ephemeral. */
    COORD_IF_UNCHANGED = 1 << 26,

    /* Any other gives -EINVAL, so that a later version's condition is never taken for met. */
    COORD_OP_FLAGS = ((1 << 24) - 1) | COORD_IF_UNCHANGED,
};

/* As in the *at() calls, the subject is `path` below node `at`, or `at` itself if path is empty.
 * Paths are names joined by single slashes. Servers follow no symlinks. */
struct coord_op {
    uint8_t kind;
    uint32_t flags;
    uint64_t at;
    struct bytes path;
    struct bytes data;

    uint64_t id; /* CREATE: one from COORD_OP_TAKE_IDS, or 0 for any. Also COORD_IF_ID. */
    uint8_t node_kind, life; /* CREATE; life also for RESERVE. */
    uint64_t ttl_ms, restores;
    uint32_t mode, uid, gid;
    int64_t atime_ns, mtime_ns;
    struct bytes acl; /* From the ZooKeeper port only. */

    uint64_t to; /* RENAME. */
    struct bytes to_path;

    /* The kind and the flags say which member of each union is in use. A union is encoded as one
     * number, so an operation cannot use two of its members. */
    union {
        uint32_t version;       /* COORD_IF_VERSION: the version that the data must have. */
        uint32_t acl_version;   /* COORD_IF_VERSION on SET_ACL: the version of the ACL. */
        uint32_t child_count;   /* COORD_IF_UNCHANGED. */
        uint32_t stage_count;   /* APPLY_STAGED. */
        uint32_t refusal_errno; /* The ZooKeeper port's ZK_OP_REFUSED. */
    };
    union {
        uint64_t mzxid;           /* COORD_IF_MZXID. */
        uint64_t unchanged_since; /* COORD_IF_UNCHANGED: a zxid. */
    };
    union {
        uint64_t lock_token;  /* LOCK and UNLOCK: names the request within its session. */
        uint64_t stage_token; /* STAGE, APPLY_STAGED and UNSTAGE. */
    };
    uint64_t fence; /* COORD_IF_FENCE. */
    /* The process that asks. For a LOCK it is shown to whoever lists the holders. For REMOVE,
     * RENAME, RESERVE and CREATE it lets a process replace a ZooKeeper client's node and keep the
     * ACL. */
    uint32_t pid;
    uint64_t lock_owner, range_start, range_end;

    uint64_t quota_bytes;
};

enum coord_caller_kind {
    /* The mount's kernel has checked this call. Servers check only a node that it cannot have
     * seen: the one that a CREATE finds in its place. */
    COORD_CALLER_VOUCHED,
    COORD_CALLER_USER, /* Servers check everything from `at` down, as the kernel would. */
    COORD_CALLER_ZK,   /* From the ZooKeeper port only. */
};

struct coord_caller {
    uint8_t kind;
    uint32_t uid;
    uint32_t group_count;
    const uint32_t *groups;  /* The primary group too. */
    struct bytes identities; /* COORD_CALLER_ZK. */
};

struct coord_txn {
    struct coord_caller caller;
    uint32_t op_count;
    const struct coord_op *ops;
};

struct coord_op_result {
    struct coord_stat stat; /* The subject after the operation. Zeroes if it is gone. */
    struct bytes name;      /* CREATE: the final name. */
    /* The operation says which member is in use. */
    union {
        uint64_t fence;           /* LOCK and UNLOCK: the grant's fence, or 0 without a grant. */
        uint64_t quota_directory; /* RESERVE: the directory with the tightest quota above, or 0. */
        uint64_t acl_version;     /* Any operation of a COORD_CALLER_ZK. */
    };
};

struct coord_result {
    int error;
    uint32_t failed_op; /* If an operation caused the error. */
    uint64_t zxid;
    uint32_t op_count; /* 0 after an error. */
    const struct coord_op_result *ops;
};

void coord_txn_encode(struct buffer *out, const struct coord_txn *txn);
void coord_result_encode(struct buffer *out, const struct coord_result *result);

/* What these decode borrows from the input and from scratch, whose earlier content they discard.
 * They return 0, -EBADMSG, or -E2BIG past a limit. */
int coord_txn_decode(struct bytes input, struct buffer *scratch, struct coord_txn *txn);
int coord_result_decode(struct bytes input, struct buffer *scratch, struct coord_result *result);

/* As the two above, but with up to COORD_ZK_TXN_OPS_MAX operations. */
int coord_txn_decode_large(struct bytes input, struct buffer *scratch, struct coord_txn *txn);
int coord_result_decode_large(struct bytes input, struct buffer *scratch,
                              struct coord_result *result);

/* Decodes as a server whose newest rules are these would. */
int coord_txn_decode_under(uint32_t rules, struct bytes input, struct buffer *scratch,
                           struct coord_txn *txn);
/* The flags that these rules know. */
uint32_t coord_op_flags_under(uint32_t rules);
/* Whether the transaction has an operation, a field or a flag that only newer rules know. */
bool coord_txn_needs_newer_rules(uint32_t rules, struct bytes input, struct buffer *scratch);
