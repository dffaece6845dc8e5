/* load.c: builds a tree from rows that may be damaged. A tree that passes these checks is safe to
 * apply entries to. */
#include "server/tree/keys/private.h"
#include "server/tree/ops/edit.h"

static void begin(struct tree *t)
{
    t->loading = true;
    row_free(t, RECORD_NODE, row_swap(t, RECORD_NODE, COORD_ROOT_ID, NULL));
    set_free(&t->changed[RECORD_NODE]);
    t->counters = (struct counters_record){0};
}

static bool is_sound_node(const struct tree *t, const struct node_record *n)
{
    if (!znode_fits(n) || life_is_ephemeral(n->life) != (n->owner != 0))
        return false;
    if (n->id == COORD_ROOT_ID)
        return n->parent == 0 && n->name.len == 0 && n->kind == COORD_DIRECTORY &&
               n->life == COORD_PERSISTENT;
    return n->parent != 0 && !(n->owner && n->kind == COORD_DIRECTORY) &&
           coord_name_check(n->name) == 0 && !node_by_name(t, n->parent, n->name);
}

static bool is_sound(const struct tree *t, const struct record *r)
{
    switch (r->table) {
    case RECORD_NODE:
        return is_sound_node(t, &r->node);
    case RECORD_RESERVATION:
        if (r->reservation.kind == RESERVED_SEQUENTIAL)
            return r->reservation.name.len == 0;
        return r->reservation.kind < RESERVED_SEQUENTIAL &&
               coord_name_check(r->reservation.name) == 0;
    case RECORD_LOCK:
        return r->lock.kind <= LOCK_OF_OPEN_FILE_RANGE && r->lock.range_start <= r->lock.range_end;
    case RECORD_SETTING:
        return r->key < TREE_SETTING_END;
    case RECORD_KEY:
        return key_record_is_sound(t, &r->host_key);
    default:
        return true;
    }
}

/* The stored digest also covers the counters' own row, whose hash is taken out here. */
static int load_counters(struct tree *t, const struct record *r)
{
    struct record bare = *r;
    uint64_t rows_so_far = t->counters.digest;

    if (t->counters.one != 0 || r->key != 1)
        return -EBADMSG;
    bare.counters.digest = 0;
    t->stored_digest = r->counters.digest - record_hash(&bare);
    t->counters = r->counters;
    t->counters.digest = rows_so_far;
    return 0;
}

static int load_record(struct tree *t, const struct record *r)
{
    if (!t->loading)
        begin(t);
    if (r->deleted || r->table >= RECORD_TABLES || r->key == 0 ||
        map_get(&t->rows[r->table], r->key) || !is_sound(t, r))
        return -EBADMSG;
    if (r->table == RECORD_COUNTERS)
        return load_counters(t, r);
    if (r->table == RECORD_CLIENT)
        return client_load(t, r);

    void *row = row_new(t, r);
    row_swap(t, r->table, r->key, row);
    t->counters.digest += row_hash(r->table, row);
    return 0;
}

int tree_load_run(struct tree *t, struct bytes run)
{
    struct reader r = reader_of(run);
    struct record record;

    while (record_decode(&r, &record))
        if (load_record(t, &record) != 0)
            return -EBADMSG;
    return reader_finish(&r);
}

static bool is_sound_directory(const struct tree *t, uint64_t id, const struct directory *d)
{
    const struct znode *z = node_by_id(t, id);
    struct node_record n;

    if (!z || !znode_is_directory(z))
        return false;
    znode_unpack(z, &n);
    for (int depth = 0; z && znode_id(z) != COORD_ROOT_ID && depth < COORD_PATH_DEPTH_MAX; depth++)
        z = node_by_id(t, znode_parent(z));
    return z && znode_id(z) == COORD_ROOT_ID && n.children == d->child_count &&
           n.subdirectories == d->subdirectory_count;
}

static bool has_live_sessions(const struct tree *t, const struct pairs *by_session)
{
    for (uint64_t session = 0; pairs_seek(by_session, &session); session++)
        if (session == UINT64_MAX || !tree_session(t, session))
            return false;
    return true;
}

static bool has_keys_below(const struct tree *t, int table, uint64_t limit)
{
    return !map_seek(&t->rows[table], &limit);
}

static bool has_sound_counters(const struct tree *t)
{
    const struct counters_record *c = &t->counters;
    const struct znode *zk_root = node_by_id(t, c->zk_root);

    return c->one == 1 && c->digest == t->stored_digest &&
           c->clients == t->row_count[RECORD_CLIENT] && c->zxid < UINT64_MAX &&
           c->next_id <= NODE_ID_END && c->next_serial > 0 && c->rules <= COORD_RULES_NEWEST &&
           has_keys_below(t, RECORD_NODE, c->next_id) &&
           has_keys_below(t, RECORD_SESSION, c->zxid + 1) &&
           has_keys_below(t, RECORD_LOCK, c->next_serial) &&
           has_keys_below(t, RECORD_RESERVATION, c->next_serial) &&
           has_keys_below(t, RECORD_STAGE, c->next_serial) &&
           has_keys_below(t, RECORD_KEY, c->next_serial) &&
           (c->zk_root == 0 || (zk_root && znode_is_directory(zk_root)));
}

int tree_load_finish(struct tree *t)
{
    const struct directory *d;

    if (!t->loading)
        return 0;
    if (!has_sound_counters(t) || !node_by_id(t, COORD_ROOT_ID) ||
        !has_live_sessions(t, &t->ephemerals) || !has_live_sessions(t, &t->locks.by_session) ||
        !has_live_sessions(t, &t->session_reservations) ||
        !has_live_sessions(t, &t->session_stages))
        return -EBADMSG;
    for (uint64_t id = 0; (d = map_seek(&t->directories, &id)); id++)
        if (!is_sound_directory(t, id, d))
            return -EBADMSG;
    if (!quotas_finish_load(t))
        return -EBADMSG;
    t->loading = false;
    t->committed_counters = t->counters;
    return 0;
}
