/* past_stream.h: what a tree tells of its past, as it applies entries, for server/past to keep.
 * The tree has the present, so the stream carries only what each commit has replaced.
 *   P1  Equal entries give equal streams.
 *   P2  A stream stays within one process: it is neither stored nor sent. */
#pragma once

#include <coord/past.h>

#include "server/tree/records/record.h"

/* A name in a directory. Nodes come and go there, and the past is kept by place. */
struct past_place {
    uint64_t parent;
    struct bytes name;
};

/* The numbers are stored: never change one. */
enum past_flag {
    PAST_VACATED = 1 << 0, /* The commit left the place empty. */
    PAST_MOVED = 1 << 1,   /* The node lives on in another place. */
    /* The version contains its data. Otherwise the data is the start of the value that (id,
     * rewrite_zxid) names, so that an append, a chmod or a rename costs no copy. */
    PAST_INLINE = 1 << 2,
    PAST_OWNS_VALUE = 1 << 3, /* The value ended with this version, and is forgotten with it. */
    PAST_PURGED = 1 << 4,
    PAST_FORGOTTEN = 1 << 5, /* Stands for all that was in the place from `since` to `until`. */
    PAST_ARRIVAL = 1 << 6,   /* No node: only says when and by whom the directory gained a name. */
};

enum { PAST_VERSION_NUMBERS = 21, PAST_INLINE_BYTES_MAX = 1024 };

/* A node as it was in one place from zxid `since` on, and the commit that ended that. */
struct past_version {
    union {
        uint64_t numbers[PAST_VERSION_NUMBERS]; /* Their order is stored. */
        struct {
            /* The version lasted from commit `since` until commit `until`, at until_ns. */
            uint64_t until, until_ns, since, mzxid, rewrite_zxid, mtime_ns, ctime_ns;
            uint64_t version, size, flags, id, czxid, birth_ns, atime_ns;
            uint64_t uid, gid, mode, kind, life, ttl_ms, node_flags;
        };
    };
    struct bytes author; /* Who made commit `until`, as coord_author_put() encodes it. */
    struct bytes data;   /* With PAST_INLINE. In a stream, also with PAST_OWNS_VALUE. */
};

/* The last commit that changed the node itself, rather than its list of children. */
static inline uint64_t past_since(const struct node_record *node)
{
    return node->mzxid > node->attribute_zxid ? node->mzxid : node->attribute_zxid;
}

/* Fills in all of *v with a present node, as a version that has no end and no data. */
void past_version_of(const struct node_record *node, struct past_version *v);

/* How much is kept. Nothing is, while `bytes` is 0. */
struct past_limits {
    uint64_t age_ms, bytes;
};

enum past_item_kind {
    PAST_COMMIT,  /* Comes before the other items of its zxid. */
    PAST_VERSION, /* Its `until`, `until_ns` and `author` are the commit's, and not filled in. */
    PAST_PURGE,
};

struct past_commit {
    uint64_t zxid;
    int64_t wall_ns;
    struct past_limits limits;
    struct bytes author;
};

struct past_purge {
    struct bytes path; /* Below the tree's root. */
    /* The ids of the present directories, 64 bits each: those on the way from the root to the path,
     * and those at it and below it. */
    struct bytes way, below;
};

struct past_item {
    uint8_t kind;
    struct past_commit commit;
    struct past_place place;
    struct past_version version;
    struct past_purge purge;
};

void past_put_commit(struct buffer *stream, const struct past_commit *commit);
void past_put_version(struct buffer *stream, struct past_place place, const struct past_version *v);
void past_put_purge(struct buffer *stream, const struct past_purge *purge);

/* Fills in the fields of the next item's kind, which borrow from the stream. */
void past_take_item(struct reader *stream, struct past_item *item);
