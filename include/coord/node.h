/* node.h: what a client can learn about a znode, and how it hears of changes.
 * The numbers of kinds and lives are sent and stored: never change one. */
#pragma once

#include <coord/bytes.h>
#include <coord/limits.h>

/* A node's id is its inode number: equal on all hosts, never reused, and below 2^56. */
enum { COORD_ROOT_ID = 1, COORD_ID_BITS = 56 };

enum coord_kind { COORD_FILE, COORD_DIRECTORY, COORD_SYMLINK };

enum coord_life {
    COORD_PERSISTENT,
    COORD_REGISTRATION, /* Ephemeral. A later registration of its name takes it over. */
    COORD_CLAIM,        /* Ephemeral, and never taken over. ZooKeeper's ephemerals are claims. */
    COORD_TIMED,        /* Removed ttl_ms after its last write, if it has no children. */
    COORD_CONTAINER,    /* Removed once it has had children and has none. */
};

struct coord_stat {
    uint64_t id, parent;   /* The root's parent is 0. */
    uint64_t czxid, mzxid; /* The zxids of its creation, and of the last change of its data. */
    uint64_t pzxid;        /* The last change of its list of children. */
    uint64_t rewrite_zxid; /* The last change of its data that was not an append. */
    uint64_t owner;        /* An ephemeral's session. */
    uint64_t ttl_ms; /* A COORD_TIMED node's time to live. 0 in results under the first rules. */
    int64_t birth_ns, atime_ns, mtime_ns, ctime_ns; /* Reading does not move atime. */
    uint32_t version, cversion; /* Count the changes of its data, and of its list of children. */
    uint32_t size, children, subdirectories;
    uint32_t uid, gid, mode; /* Permission bits only, as mounts must enforce them. */
    uint8_t kind, life;
    bool in_zk_subtree; /* It is the root of the ZooKeeper port's subtree, or below it. */
};

struct coord_entry {
    struct coord_stat stat;
    struct bytes name; /* Empty for the root. */
    struct bytes data; /* See has_data. A symlink's data is its target. */
    /* Whether `data` was sent. It always is for symlinks and small values. It is also sent for a
     * subscribed node, except in the events that leave data alone: COORD_ATTRIBUTED and
     * COORD_TOUCHED. */
    bool has_data;
};

/* A connection hears of a node's changes if it subscribes to the node or to its parent. */
enum coord_event_kind {
    COORD_CREATED,
    COORD_WRITTEN,
    COORD_APPENDED,   /* entry.data is only the new tail. */
    COORD_ATTRIBUTED, /* Mode, owner, times or ACL. */
    COORD_REMOVED,    /* Ends the subscriptions to the node. */
    COORD_MOVED,      /* For either parent's subscribers. It replaces what had the new name. */
    COORD_TOUCHED,    /* A directory's children changed its stat. Only for its own subscribers. */
    COORD_GRANTED,    /* For the session that waited for a lock. */
};

struct coord_event {
    uint8_t kind;
    uint64_t zxid;
    struct coord_entry entry; /* After the change; for COORD_REMOVED, before. */
    uint64_t from_parent;     /* COORD_MOVED. */
    struct bytes from_name;   /* COORD_MOVED. */
    uint64_t lock_token;      /* COORD_GRANTED, which fills in only entry.stat.id besides. */
    uint64_t fence;           /* COORD_GRANTED. */
};

/* A holder of a node's lock, or a waiter for it. */
struct coord_lock {
    uint64_t session, token;
    uint64_t fence; /* 0 for a waiter. */
    uint32_t pid;
    bool shared, is_range;
    uint64_t owner, start, end; /* If is_range: the range's owner, and its first and last byte. */
    int64_t since_ns;           /* When it began to wait, or to hold. */
    struct bytes host;
};

/* Returns 0, -ENAMETOOLONG, or -EINVAL: empty, "." or "..", reserved, or containing '/' or NUL. */
int coord_name_check(struct bytes name);

/* Returns 0, or -EINVAL for a name that ZooKeeper cannot represent. */
int coord_name_check_zk(struct bytes name);

/* Whether a user whose groups are listed has all of `want` (R_OK, W_OK, X_OK). Root always has. */
bool coord_stat_permits(const struct coord_stat *stat, uint32_t uid, const uint32_t *groups,
                        size_t group_count, int want);
