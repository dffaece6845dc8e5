/* record.h: the tree as rows of tables, for checkpoints, snapshots and backups.
 *   R1  A cut is the state at one zxid, however many entries are applied while it is read.
 *   R2  A cut gives each (table, key) at most once, in no useful order.
 *   R3  A column that is added to a table is 0 or empty until newer rules fill it. Until then its
 *       row has the bytes and the hash that it always had.
 * record_schema describes the columns, so a store needs no code for any one table. */
#pragma once

#include <coord/bytes.h>

struct tree;

/* The numbers are stored: never change one. */
enum record_table {
    RECORD_NODE,        /* Key: its id. */
    RECORD_SESSION,     /* Key: its id. */
    RECORD_LOCK,        /* A holder or a waiter. Key: a serial number, which orders the queue. */
    RECORD_RESERVATION, /* Key: a serial number. */
    RECORD_SETTING,     /* Key: an enum tree_setting. */
    RECORD_CLIENT,      /* Key: its incarnation, which may use all 64 bits. */
    RECORD_COUNTERS,    /* Key: 1. Every cut has this row. */
    RECORD_KEY,         /* A host's key. Key: a serial number. */
    RECORD_QUOTA,       /* Key: the directory's id. */
    RECORD_STAGE,       /* Part of a transaction that is yet to be applied. Key: a serial number. */
    RECORD_TABLES,
    RECORD_ORIGINAL_TABLES = RECORD_COUNTERS + 1, /* Only newer rules put rows in the rest. */
};

enum node_flag {
    NODE_IN_ZK = 1 << 0,     /* The root of the ZooKeeper subtree, or below it. */
    NODE_NULL_DATA = 1 << 1, /* To ZooKeeper, null data differs from empty data. */
};

struct node_record {
    uint64_t id, parent;
    struct bytes name, data;
    uint64_t kind, life, flags;
    uint64_t uid, gid, mode;
    uint64_t owner; /* The session of an ephemeral node, or 0. */
    uint64_t ttl_ms;
    struct bytes acl; /* Not empty if ZooKeeper's rules govern it, rather than its mode. */
    uint64_t czxid, mzxid, pzxid, rewrite_zxid;
    uint64_t attribute_zxid; /* The last change of its name, mode, owner, times or ACL. */
    int64_t birth_ns, atime_ns, mtime_ns, ctime_ns;
    int64_t written_ns; /* The time of mzxid, which is ZooKeeper's mtime. */
    uint64_t version, cversion, acl_version;
    uint64_t children, subdirectories;
    uint64_t sequence;      /* Children ever made, before the jumps of restores. */
    struct bytes long_name; /* Empty unless `name` is a short form: see zk/names.h. */
};

struct session_record {
    uint64_t id, client, timeout_ms;
    uint64_t moved_zxid; /* The zxid that opened the session, or last moved it. */
    int64_t opened_ns;
    struct bytes host, password;
    /* With `lineage`, names the host's key that owns the session. Empty without TLS, or until
     * TREE_BIND_SESSION. */
    struct bytes key;
    uint64_t lineage;
    /* Not 0 if the session holds a lock that its key no longer allows. It can then do nothing more,
     * and is left to expire. */
    uint64_t ousted;
    /* The ZooKeeper clients' nodes that it lately removed or renamed: see ops/heirs.h. */
    struct bytes vacancies;
    /* Not 0 while its ephemerals are being removed in steps: TREE_CLOSE_SESSION or
     * TREE_EXPIRE_SESSION, whichever began that. It can then do nothing more. */
    uint64_t ending;
};

/* The numbers of both enums are stored: never change one. */
enum lock_kind { LOCK_OF_FILE, LOCK_OF_RANGE, LOCK_OF_OPEN_FILE_RANGE };
enum reservation_kind { RESERVED_ALONE, RESERVED_SHARED, RESERVED_SEQUENTIAL };

struct lock_record {
    uint64_t serial, node, session, token, pid, shared;
    uint64_t fence;   /* 0 while it waits. */
    int64_t since_ns; /* When it began to wait, or to hold. */
    uint64_t kind, owner, range_start, range_end;
};

struct reservation_record {
    uint64_t serial, parent, session, uid, life;
    struct bytes name; /* Empty if it is sequential. */
    uint64_t kind;
};

struct stage_record {
    uint64_t serial, session, token, op_count;
    struct bytes txn; /* Encoded, with its COORD_OP_STAGE. */
};

struct setting_record {
    uint64_t setting, zxid;
    struct bytes value;
};

struct client_record {
    uint64_t id;
    uint64_t session;          /* Its live session, or 0. */
    uint64_t first_session;    /* The session with which this record began. */
    uint64_t last_number;      /* The number of its last transaction that was applied. */
    uint64_t forgotten_number; /* Results up to this number are no longer kept. */
    int64_t forget_ns;         /* When it will be forgotten, if it has no session. */
    struct bytes results;
    struct bytes registrations; /* The expired registrations that it may restore. */
    uint64_t digest;            /* A hash of the other fields. */
    struct bytes id_blocks;     /* The first ids of the last blocks that it took with a key. */
};

struct counters_record {
    uint64_t one; /* Always 1: the row's key. */
    uint64_t zxid, digest;
    uint64_t next_id, next_serial;
    uint64_t zk_root; /* The root of the ZooKeeper subtree, or 0. */
    /* The number of client rows. They are not in the digest, so this shows a lost one. */
    uint64_t clients;
    uint64_t jump_zxid, jump; /* What restores added to the sequence counters of older nodes. */
    uint64_t rules;           /* The rules in force. 0 until the first raise. */
    uint64_t last_fence;
};

struct host_key_record {
    uint64_t serial;
    struct bytes name;
    uint64_t lineage;      /* The zxid at which it was issued first, or first after a revocation. */
    uint64_t revoked_zxid; /* The last revocation, which ended all lineages before it. */
    uint64_t changed_zxid; /* The last change of its rights. */
    uint64_t is_bound, uid, gid;
    struct bytes grants; /* As server/tree/keys/grants.h stores them. */
};

struct quota_record {
    uint64_t node, bytes;
};

struct record {
    uint8_t table;
    bool deleted; /* A deletion, of which only the key counts. The store may not have that row. */
    union {
        uint64_t key; /* The first field of every kind of record. */
        struct node_record node;
        struct session_record session;
        struct lock_record lock;
        struct reservation_record reservation;
        struct setting_record setting;
        struct stage_record stage;
        struct client_record client;
        struct counters_record counters;
        struct host_key_record host_key;
        struct quota_record quota;
    };
};

/* A number has 64 bits, and may be stored as signed. Text is bytes that people can mostly read: it
 * need not be UTF-8, and must come back unchanged. */
enum record_type { RECORD_NUMBER, RECORD_TEXT, RECORD_BLOB };
enum { RECORD_COLUMNS_MAX = 32, RECORD_BYTES_MAX = 3584 << 10 /* Encoded. */ };

struct record_column {
    const char *name;
    enum record_type type;
    size_t offset;
};

struct record_schema {
    const char *name;
    size_t column_count;
    size_t original_count; /* How many columns the table was first released with (R3). */
    const struct record_column *columns; /* The first is the key. */
};

extern const struct record_schema record_schema[RECORD_TABLES];

uint64_t record_number(const struct record *r, const struct record_column *column);
struct bytes record_bytes(const struct record *r, const struct record_column *column);
void record_set_number(struct record *r, const struct record_column *column, uint64_t value);
void record_set_bytes(struct record *r, const struct record_column *column, struct bytes value);

/* How many columns the row encodes: the original ones, and added ones up to the last that is
 * filled. */
size_t record_width(const struct record *r);

/* A run is encoded records, end to end. Runs may be joined. */
void record_encode(struct buffer *run, const struct record *r);
/* Takes the next record, which borrows from the run. False at the end, or if run->failed. */
bool record_decode(struct reader *run, struct record *r);

struct tree_cut;

/* These two start a cut at tree_zxid(), in constant time. Any number may be open at once.
 * The first has the rows that changed since the last such cut began, or since the load. */
struct tree_cut *tree_cut_changes(struct tree *t);
struct tree_cut *tree_cut_all(struct tree *t);

/* Appends a run of about `bytes` bytes, and less than one record more. 256 KiB take about a
 * millisecond. Returns true once the cut is complete. */
bool tree_cut_step(struct tree_cut *cut, struct buffer *run, size_t bytes);

/* Frees the cut; do so before freeing its tree. Unless a cut of changes was `stored`, the next one
 * has its rows too. */
void tree_cut_end(struct tree_cut *cut, bool stored);

/* Fills a tree from tree_new() with the runs of a whole state, in any order, copying them.
 * Each returns 0, or -EBADMSG: then the tree can only be freed. Finishing checks the structure and
 * the digest. If no row was given, the tree is a new one. */
int tree_load_run(struct tree *t, struct bytes run);
int tree_load_finish(struct tree *t);
