/* znode.c: packs a node_record into one small allocation, unpacks it, and hashes it. */
#include "server/tree/rows/znode.h"

#include "lib/base.h"

#include <stdlib.h>
#include <xxhash.h>

enum {
    INLINE_BYTES_MAX = 512,
    HASH_CHUNK_BYTES = 1024, /* An append hashes one old chunk again. */
    UNUSUAL_FIELDS_MAX = 11,
};

/* Data that is too large to be inline. Versions of a node share it, and each sees only its own
 * size, so the latest version can append without a copy. */
struct large_value {
    uint32_t users, capacity;
    uint8_t bytes[];
};

struct large_reference {
    struct large_value *value;
    uint64_t hash;
};

static uint64_t hash_numbers(uint64_t *numbers, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = htole64(numbers[i]);
    return XXH3_64bits_withSeed(numbers, count * sizeof *numbers, seed);
}

/* Sums the hashes of the data's chunks, from the chunk that contains byte `from`. */
static uint64_t hash_data(struct bytes data, size_t from)
{
    uint64_t sum = 0;

    for (size_t at = from - from % HASH_CHUNK_BYTES; at < data.len; at += HASH_CHUNK_BYTES)
        sum += XXH3_64bits_withSeed(data.at + at, MIN(data.len - at, (size_t)HASH_CHUNK_BYTES), at);
    return sum;
}

static uint8_t *copy(uint8_t *to, struct bytes from)
{
    return from.len > 0 ? mempcpy(to, from.at, from.len) : to;
}

static bool has_attributes(const struct node_record *r, const struct znode_attributes *a)
{
    return a->owner == r->owner && a->ttl_ms == r->ttl_ms && a->uid == r->uid && a->gid == r->gid &&
           a->mode == r->mode && a->id_high == r->id >> 32 && a->parent_high == r->parent >> 32 &&
           a->kind == r->kind && a->life == r->life && a->flags == r->flags &&
           bytes_equal(bytes_of(a->acl, a->acl_len), r->acl) &&
           bytes_equal(bytes_of(a->acl + a->acl_len, a->long_name_len), r->long_name);
}

static struct znode_attributes *intern_attributes(struct map *pool, const struct node_record *r)
{
    uint64_t numbers[] = {r->owner,    r->ttl_ms,       r->uid,  r->gid,  r->mode,
                          r->id >> 32, r->parent >> 32, r->kind, r->life, r->flags};
    uint64_t hash = hash_numbers(numbers, COUNT(numbers), XXH3_64bits(r->acl.at, r->acl.len));

    if (r->long_name.len > 0)
        hash = XXH3_64bits_withSeed(r->long_name.at, r->long_name.len, hash);
    for (struct znode_attributes *a = map_get(pool, hash); a; a = a->next)
        if (has_attributes(r, a))
            return a;

    struct znode_attributes *a = allocated(malloc(sizeof *a + r->acl.len + r->long_name.len));
    *a = (struct znode_attributes){.hash = hash,
                                   .owner = r->owner,
                                   .ttl_ms = r->ttl_ms,
                                   .uid = (uint32_t)r->uid,
                                   .gid = (uint32_t)r->gid,
                                   .mode = (uint32_t)r->mode,
                                   .acl_len = (uint32_t)r->acl.len,
                                   .long_name_len = (uint32_t)r->long_name.len,
                                   .id_high = (uint32_t)(r->id >> 32),
                                   .parent_high = (uint32_t)(r->parent >> 32),
                                   .kind = (uint8_t)r->kind,
                                   .life = (uint8_t)r->life,
                                   .flags = (uint8_t)r->flags};
    copy(copy(a->acl, r->acl), r->long_name);
    a->next = map_put(pool, hash, a);
    return a;
}

static void release_attributes(struct map *pool, struct znode_attributes *a)
{
    if (--a->users > 0)
        return;
    struct znode_attributes *first = map_get(pool, a->hash);
    struct znode_attributes **link = &first;
    while (*link != a)
        link = &(*link)->next;
    *link = a->next;
    map_put(pool, a->hash, first);
    free(a);
}

static const uint8_t *data_field(const struct znode *z)
{
    return z->rest + sizeof(uint64_t) * (size_t)__builtin_popcount(z->unusual);
}

static size_t data_field_len(size_t size)
{
    return size > INLINE_BYTES_MAX ? sizeof(struct large_reference) : size;
}

/* The reference's `value` is NULL if the data is inline. */
static struct large_reference large_of(const struct znode *z)
{
    struct large_reference large = {0};

    if (z && z->size > INLINE_BYTES_MAX)
        memcpy(&large, data_field(z), sizeof large);
    return large;
}

static struct large_reference large_new(struct bytes head, struct bytes tail,
                                        const struct znode *previous)
{
    struct large_reference large = large_of(previous);
    bool continues = large.value && head.at == large.value->bytes && head.len == previous->size;
    size_t size = head.len + tail.len;

    if (!continues || size > large.value->capacity) {
        size_t capacity = continues ? MIN(size + size / 2, (size_t)COORD_DATA_BYTES_MAX) : size;
        large.value = allocated(malloc(sizeof *large.value + capacity));
        *large.value = (struct large_value){.capacity = (uint32_t)capacity};
        copy(large.value->bytes, head);
    }
    large.value->users++;
    copy(large.value->bytes + head.len, tail);

    struct bytes whole = bytes_of(large.value->bytes, size);
    if (!continues)
        large.hash = hash_data(whole, 0);
    else if (tail.len > 0)
        large.hash += hash_data(whole, head.len) - hash_data(head, head.len);
    return large;
}

/* Each field that may be left out, with its usual value, which depends only on those before it. */
#define USUAL_FIELDS(FIELD, r)           \
    FIELD(0, mzxid, (r)->czxid)          \
    FIELD(1, written_ns, (r)->birth_ns)  \
    FIELD(2, rewrite_zxid, (r)->mzxid)   \
    FIELD(3, mtime_ns, (r)->written_ns)  \
    FIELD(4, ctime_ns, (r)->mtime_ns)    \
    FIELD(5, atime_ns, (r)->birth_ns)    \
    FIELD(6, pzxid, (r)->czxid)          \
    FIELD(7, attribute_zxid, (r)->czxid) \
    FIELD(8, sequence, 0)
enum { CHILD_COUNTS_BIT = 9, VERSIONS_BIT = 10 };

struct unusual_fields {
    uint64_t values[UNUSUAL_FIELDS_MAX];
    size_t count;
    uint32_t bits;
};

static void keep_if_unusual(struct unusual_fields *u, int bit, uint64_t value, uint64_t usual)
{
    if (value != usual) {
        u->values[u->count++] = value;
        u->bits |= 1U << bit;
    }
}

static void find_unusual(struct unusual_fields *u, const struct node_record *r)
{
    u->count = u->bits = 0;
#define KEEP(bit, field, usual) keep_if_unusual(u, bit, (uint64_t)r->field, (uint64_t)(usual));
    USUAL_FIELDS(KEEP, r)
    keep_if_unusual(u, CHILD_COUNTS_BIT, r->children << 32 | r->subdirectories, 0);
    keep_if_unusual(u, VERSIONS_BIT, r->cversion << 32 | (uint32_t)r->acl_version, 0);
}

bool znode_fits(const struct node_record *r)
{
    uint64_t words = r->uid | r->gid | r->version | r->cversion | r->acl_version | r->children |
                     r->subdirectories | r->acl.len | r->long_name.len;

    return (r->id | r->parent) >> COORD_ID_BITS == 0 && words <= UINT32_MAX && r->mode <= 07777 &&
           r->kind <= COORD_SYMLINK && r->life <= COORD_CONTAINER &&
           r->flags <= (NODE_IN_ZK | NODE_NULL_DATA) && r->name.len <= COORD_NAME_BYTES_MAX &&
           r->data.len <= COORD_DATA_BYTES_MAX;
}

struct znode *znode_pack(struct map *pool, const struct node_record *r, struct bytes tail,
                         const struct znode *previous)
{
    struct unusual_fields unusual;
    size_t size = r->data.len + tail.len;

    INVARIANT(size <= COORD_DATA_BYTES_MAX && r->name.len <= COORD_NAME_BYTES_MAX);
    find_unusual(&unusual, r);
    struct bytes fields = bytes_of(unusual.values, unusual.count * sizeof(uint64_t));
    struct znode *z =
        allocated(malloc(sizeof *z + fields.len + data_field_len(size) + r->name.len));
    bool same_attributes = previous && has_attributes(r, previous->attributes);

    *z = (struct znode){
        .id_low = (uint32_t)r->id,
        .parent_low = (uint32_t)r->parent,
        .name_len = (uint8_t)r->name.len,
        .czxid = r->czxid,
        .birth_ns = r->birth_ns,
        .attributes = same_attributes ? previous->attributes : intern_attributes(pool, r),
        .version = (uint32_t)r->version,
        .size = size & 0x1fffff,
        .unusual = unusual.bits & 0x7ff,
    };
    z->attributes->users++;

    uint8_t *at = copy(z->rest, fields);
    if (size > INLINE_BYTES_MAX) {
        struct large_reference large = large_new(r->data, tail, previous);
        at = copy(at, bytes_of(&large, sizeof large));
    } else {
        at = copy(copy(at, r->data), tail);
    }
    copy(at, r->name);
    return z;
}

void znode_free(struct map *pool, struct znode *z)
{
    struct large_value *large = large_of(z).value;

    if (large && --large->users == 0)
        free(large);
    release_attributes(pool, z->attributes);
    free(z);
}

struct bytes znode_name(const struct znode *z)
{
    return bytes_of(data_field(z) + data_field_len(z->size), z->name_len);
}

static uint64_t take_field(const uint8_t **next)
{
    uint64_t value;

    memcpy(&value, *next, sizeof value);
    *next += sizeof value;
    return value;
}

void znode_unpack(const struct znode *z, struct node_record *r)
{
    const uint8_t *next = z->rest;
    const struct large_value *large = large_of(z).value;

    r->id = znode_id(z);
    r->parent = znode_parent(z);
    r->name = znode_name(z);
    r->data = bytes_of(large ? large->bytes : data_field(z), z->size);
    r->kind = z->attributes->kind;
    r->life = z->attributes->life;
    r->flags = z->attributes->flags;
    r->uid = z->attributes->uid;
    r->gid = z->attributes->gid;
    r->mode = z->attributes->mode;
    r->owner = z->attributes->owner;
    r->ttl_ms = z->attributes->ttl_ms;
    r->acl = znode_acl(z);
    r->long_name = znode_long_name(z);
    r->czxid = z->czxid;
    r->birth_ns = z->birth_ns;
    r->version = z->version;
#define NEXT_OR(bit, usual) (z->unusual >> (bit)&1 ? take_field(&next) : (uint64_t)(usual))
#define RESTORE(bit, field, usual) r->field = (typeof(r->field))NEXT_OR(bit, usual);
    USUAL_FIELDS(RESTORE, r)
    uint64_t child_counts = NEXT_OR(CHILD_COUNTS_BIT, 0);
    uint64_t versions = NEXT_OR(VERSIONS_BIT, 0);
    r->children = child_counts >> 32;
    r->subdirectories = (uint32_t)child_counts;
    r->cversion = versions >> 32;
    r->acl_version = (uint32_t)versions;
}

uint64_t znode_hash(const struct znode *z, const struct node_record *r)
{
    struct large_reference large = large_of(z);
    uint64_t numbers[] = {
        r->id,
        r->parent,
        r->version,
        r->czxid,
        r->mzxid,
        r->pzxid,
        r->rewrite_zxid,
        r->attribute_zxid,
        (uint64_t)r->birth_ns,
        (uint64_t)r->atime_ns,
        (uint64_t)r->mtime_ns,
        (uint64_t)r->ctime_ns,
        (uint64_t)r->written_ns,
        r->sequence,
        r->children << 32 | r->subdirectories,
        r->cversion << 32 | r->acl_version,
    };
    uint64_t data = large.value ? large.hash : hash_data(r->data, 0);
    uint64_t named = XXH3_64bits_withSeed(r->name.at, r->name.len, data + z->attributes->hash);

    return hash_numbers(numbers, COUNT(numbers), named);
}
