/* znode.h: one version of a node, packed into one allocation. A version never changes: a write
 * makes the next one, so undoing it is putting the old one back.
 * A field that has its usual value takes no room. Kind, owner, mode and ACL are shared between all
 * nodes that agree on them, and a large value between the versions of its node. */
#pragma once

#include <coord/node.h>

#include "server/tree/maps.h"
#include "server/tree/records/record.h"

struct znode_attributes {
    struct znode_attributes *next; /* The next with the same hash in the pool. */
    uint64_t hash, users;
    uint64_t owner, ttl_ms;
    uint32_t uid, gid, mode, acl_len, long_name_len;
    uint32_t id_high, parent_high; /* The ids' upper 32 bits, which most nodes share. */
    uint8_t kind, life, flags;
    uint8_t acl[]; /* The ACL and then the long name, so that neither is copied for each version. */
};

struct __attribute__((packed)) znode {
    uint32_t id_low, parent_low;
    uint64_t czxid;
    int64_t birth_ns;
    struct znode_attributes *attributes;
    uint32_t version;
    /* `unusual` has a bit for each field that is stored in `rest`. */
    uint32_t size : 21, unusual : 11;
    uint8_t name_len;
    uint8_t rest[]; /* The unusual fields, the data, the name. */
};

/* Whether a record from disk or from a peer fits a znode's narrower fields. */
bool znode_fits(const struct node_record *record);

/* The new version's data is the record's, then `tail`. If the record's data is that of `previous`,
 * which must be the latest version, the cost is that of the tail. `pool` has the attributes. */
struct znode *znode_pack(struct map *pool, const struct node_record *record, struct bytes tail,
                         const struct znode *previous);
void znode_free(struct map *pool, struct znode *z);

/* The record borrows from z. */
void znode_unpack(const struct znode *z, struct node_record *record);
struct bytes znode_name(const struct znode *z);

/* Hashes every field of the node, in a time that does not depend on a large value's size.
 * Checkpoints store the sum of these, so the way it is computed must never change. */
uint64_t znode_hash(const struct znode *z, const struct node_record *r);

static inline struct bytes znode_acl(const struct znode *z)
{
    return bytes_of(z->attributes->acl, z->attributes->acl_len);
}

static inline struct bytes znode_long_name(const struct znode *z)
{
    return bytes_of(z->attributes->acl + z->attributes->acl_len, z->attributes->long_name_len);
}

static inline uint64_t znode_id(const struct znode *z)
{
    return (uint64_t)z->attributes->id_high << 32 | z->id_low;
}

static inline uint64_t znode_parent(const struct znode *z)
{
    return (uint64_t)z->attributes->parent_high << 32 | z->parent_low;
}

static inline bool znode_is_directory(const struct znode *z)
{
    return z->attributes->kind == COORD_DIRECTORY;
}
