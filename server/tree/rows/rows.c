/* rows.c: the tables, and the indexes and totals that follow from them. No index needs another row
 * to exist, so rows may come and go in any order. */
#include "server/tree/rows/state.h"

#include <stdlib.h>
#include <xxhash.h>

const struct znode *node_by_name(const struct tree *t, uint64_t parent, struct bytes name)
{
    const struct directory *d = map_get(&t->directories, parent);
    uint64_t id = d ? names_get(&d->children, name) : 0;
    return id ? node_by_id(t, id) : NULL;
}

/* A session of 0 stands for any session and any kind. */
static uint64_t reservation_hash(const struct reservation_record *r, uint64_t session)
{
    uint64_t numbers[] = {r->parent, session, session ? r->kind : 0};
    return XXH3_64bits_withSeed(r->name.at, r->name.len, XXH3_64bits(numbers, sizeof numbers));
}

const struct reservation_record *reservation_like(const struct tree *t,
                                                  const struct reservation_record *like)
{
    if (pairs_are_empty(&t->reservation_names))
        return NULL;
    uint64_t hash = reservation_hash(like, like->session);
    for (uint64_t serial = 0; (serial = pairs_next(&t->reservation_names, hash, serial)) != 0;) {
        const struct reservation_record *r =
            &row_by_key(t, RECORD_RESERVATION, serial)->reservation;

        if (r->parent == like->parent && bytes_equal(r->name, like->name) &&
            (like->session == 0 || (r->session == like->session && r->kind == like->kind)))
            return r;
    }
    return NULL;
}

const struct reservation_record *reservation_by_name(const struct tree *t, uint64_t parent,
                                                     struct bytes name)
{
    return name.len > 0
               ? reservation_like(t, &(struct reservation_record){.parent = parent, .name = name})
               : NULL;
}

uint64_t key_name_hash(struct bytes name)
{
    return XXH3_64bits(name.at, name.len);
}

uint64_t due_key(int64_t from_ns, uint64_t after_ms)
{
    uint64_t from = (uint64_t)MAX(from_ns, 0);
    return after_ms < (INT64_MAX - from) / NS_PER_MS ? from + after_ms * NS_PER_MS : INT64_MAX;
}

void *row_new(struct tree *t, const struct record *r)
{
    const struct record_schema *schema = &record_schema[r->table];
    size_t size = sizeof *r;

    if (r->table == RECORD_NODE)
        return znode_pack(&t->attributes, &r->node, (struct bytes){0}, NULL);
    for (size_t i = 0; i < schema->column_count; i++)
        if (schema->columns[i].type != RECORD_NUMBER)
            size += record_bytes(r, &schema->columns[i]).len;

    struct record *row = allocated(malloc(size));
    struct buffer rest = {.at = (uint8_t *)row, .len = sizeof *r, .capacity = size};
    *row = *r;
    for (size_t i = 0; i < schema->column_count; i++) {
        if (schema->columns[i].type == RECORD_NUMBER)
            continue;
        struct bytes value = record_bytes(r, &schema->columns[i]);
        record_set_bytes(row, &schema->columns[i], bytes_of(rest.at + rest.len, value.len));
        buffer_put(&rest, value.at, value.len);
    }
    return row;
}

void row_free(struct tree *t, int table, void *row)
{
    if (row && table == RECORD_NODE)
        znode_free(&t->attributes, row);
    else
        free(row);
}

void row_read(int table, const void *row, struct record *r)
{
    r->table = (uint8_t)table;
    r->deleted = false;
    if (table == RECORD_NODE)
        znode_unpack(row, &r->node);
    else if (table == RECORD_CLIENT)
        client_read(row, r);
    else
        *r = *(const struct record *)row;
}

uint64_t record_hash(const struct record *r)
{
    const struct record_schema *schema = &record_schema[r->table];
    uint64_t hash = r->table;

    for (size_t i = 0, width = record_width(r); i < width; i++) {
        const struct record_column *column = &schema->columns[i];
        uint64_t number = htole64(record_number(r, column));
        struct bytes value = column->type == RECORD_NUMBER ? bytes_of(&number, sizeof number)
                                                           : record_bytes(r, column);
        hash = XXH3_64bits_withSeed(value.at, value.len, hash);
    }
    return hash;
}

uint64_t row_hash(int table, const void *row)
{
    struct node_record node;

    if (!row)
        return 0;
    if (table != RECORD_NODE)
        return record_hash(row);
    znode_unpack(row, &node);
    return znode_hash(row, &node);
}

static struct directory *directory_get_or_make(struct tree *t, uint64_t id)
{
    struct directory *d = map_get(&t->directories, id);

    if (!d) {
        d = allocated(calloc(1, sizeof *d));
        map_put(&t->directories, id, d);
    }
    return d;
}

static void directory_free(void *directory)
{
    struct directory *d = directory;

    names_free(&d->children);
    free(d);
}

static void directory_free_if_unused(struct tree *t, uint64_t id, const struct directory *d)
{
    if (names_are_empty(&d->children) && d->reservation_count == 0)
        directory_free(map_put(&t->directories, id, NULL));
}

/* In the functions below, `sign` is 1 for a row that is added and -1 for one that is removed. */

static void index_name(struct tree *t, const struct znode *z, int sign)
{
    if (!z || znode_parent(z) == 0)
        return;
    struct directory *d = directory_get_or_make(t, znode_parent(z));
    names_put(&d->children, znode_name(z), sign > 0 ? znode_id(z) : 0);
    d->child_count += (uint32_t)sign;
    d->subdirectory_count += znode_is_directory(z) ? (uint32_t)sign : 0;
    directory_free_if_unused(t, znode_parent(z), d);
}

static void count_in_zk(struct tree_zk_usage *usage, const struct znode *z, int sign)
{
    size_t name_len = z->attributes->long_name_len ? z->attributes->long_name_len : z->name_len;

    usage->nodes += (uint64_t)sign;
    usage->ephemerals += z->attributes->owner ? (uint64_t)sign : 0;
    usage->bytes += (uint64_t)sign * (name_len + z->size);
}

/* Counts the node in the totals, and indexes it by its session or by when it is due for removal. */
static void index_life(struct tree *t, const struct znode *z, int sign)
{
    struct node_record n;

    if (!z)
        return;
    t->used_bytes += (uint64_t)sign * node_cost(z);
    if (z->attributes->flags & NODE_IN_ZK)
        count_in_zk(&t->zk_usage, z, sign);
    if (z->attributes->life == COORD_PERSISTENT)
        return;
    znode_unpack(z, &n);
    if (n.owner) {
        pairs_note(&t->ephemerals, n.owner, n.id, sign);
        t->ephemeral_count += (uint64_t)sign;
    } else if (n.life == COORD_TIMED && n.children == 0) {
        pairs_note(&t->due_nodes, due_key(n.written_ns, n.ttl_ms), n.id, sign);
    } else if (n.life == COORD_CONTAINER && n.children == 0 && n.sequence > 0) {
        pairs_note(&t->empty_containers, due_key(n.ctime_ns, 0), n.id, sign);
    }
}

static void index_node(struct tree *t, const struct znode *before, const struct znode *after)
{
    if (!before || !after || znode_parent(before) != znode_parent(after) ||
        before->attributes->kind != after->attributes->kind ||
        !bytes_equal(znode_name(before), znode_name(after))) {
        index_name(t, before, -1);
        index_name(t, after, 1);
    }
    index_life(t, before, -1);
    index_life(t, after, 1);
    quotas_index_node(t, before, after);
    if (after && znode_parent(after)) {
        struct directory *d = map_get(&t->directories, znode_parent(after));
        uint64_t zxid = t->counters.zxid;
        if (t->loading) {
            struct node_record n;
            znode_unpack(after, &n);
            zxid = MAX(MAX(n.mzxid, n.pzxid), n.attribute_zxid);
        }
        d->changed_zxid = MAX(d->changed_zxid, zxid);
    }
}

static void index_reservation(struct tree *t, const struct reservation_record *r, int sign)
{
    struct directory *d = directory_get_or_make(t, r->parent);

    d->reservation_count += (uint32_t)sign;
    directory_free_if_unused(t, r->parent, d);
    pairs_note(&t->reservation_names, reservation_hash(r, 0), r->serial, sign);
    pairs_note(&t->reservation_names, reservation_hash(r, r->session), r->serial, sign);
    pairs_note(&t->directory_reservations, r->parent, r->serial, sign);
    pairs_note(&t->session_reservations, r->session, r->serial, sign);
}

static void index_stage(struct tree *t, const struct stage_record *stage, int sign)
{
    pairs_note(&t->session_stages, stage->session, stage->serial, sign);
    t->staged_bytes += (uint64_t)sign * stage->txn.len;
}

static void index_record(struct tree *t, const struct record *r, int sign)
{
    if (!r)
        return;
    if (r->table == RECORD_SESSION && r->session.client == 0)
        t->zk_usage.sessions += (uint64_t)sign;
    if (r->table == RECORD_SESSION && r->session.ending)
        (sign > 0 ? set_add : set_remove)(&t->ending_sessions, r->key);
    if (r->table == RECORD_LOCK)
        lock_index_note(&t->locks, &r->lock, sign);
    else if (r->table == RECORD_STAGE)
        index_stage(t, &r->stage, sign);
    else if (r->table == RECORD_RESERVATION)
        index_reservation(t, &r->reservation, sign);
    else if (r->table == RECORD_KEY)
        map_put(&t->key_names, key_name_hash(r->host_key.name),
                sign > 0 ? (void *)&r->host_key : NULL);
    else if (r->table == RECORD_QUOTA)
        quotas_index_quota(t, &r->quota, sign);
    else if (r->table == RECORD_SETTING && r->key == TREE_QUOTA)
        t->quota_bytes = sign > 0 ? number_from_text(r->setting.value) : TREE_QUOTA_BYTES_DEFAULT;
}

void *row_swap(struct tree *t, int table, uint64_t key, void *row)
{
    void *before = map_put(&t->rows[table], key, row);

    t->row_count[table] += (uint64_t)((row != NULL) - (before != NULL));
    if (table == RECORD_NODE) {
        index_node(t, before, row);
    } else {
        index_record(t, before, -1);
        index_record(t, row, 1);
    }
    if (table == RECORD_SETTING)
        past_read_settings(t);
    return before;
}

void rows_free(struct tree *t)
{
    struct pairs *indexes[] = {&t->ephemerals,           &t->due_nodes,
                               &t->empty_containers,     &t->due_clients,
                               &t->reservation_names,    &t->directory_reservations,
                               &t->session_reservations, &t->session_stages};
    struct znode *z;

    for (uint64_t id = 0; (z = map_seek(&t->rows[RECORD_NODE], &id)); id++)
        znode_free(&t->attributes, z);
    map_free(&t->rows[RECORD_NODE], NULL);
    map_free(&t->rows[RECORD_CLIENT], client_free);
    set_free(&t->ending_sessions);
    for (int table = 0; table < RECORD_TABLES; table++) {
        map_free(&t->rows[table], free);
        set_free(&t->changed[table]);
    }
    map_free(&t->directories, directory_free);
    lock_index_free(&t->locks);
    map_free(&t->quota_uses, free);
    map_free(&t->key_names, NULL);
    for (size_t i = 0; i < COUNT(indexes); i++)
        pairs_free(indexes[i]);
}
