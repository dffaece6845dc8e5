/* The records of keys, which are never removed: a revocation must be remembered. */
#include "server/tree/keys/private.h"

static const struct host_key_record *key_by_hash(const struct tree *t, struct bytes name)
{
    return map_is_empty(&t->key_names) ? NULL : map_get(&t->key_names, key_name_hash(name));
}

const struct host_key_record *tree_key(const struct tree *t, struct bytes name)
{
    const struct host_key_record *key = key_by_hash(t, name);
    return key && bytes_equal(key->name, name) ? key : NULL;
}

const struct host_key_record *tree_next_key(const struct tree *t, uint64_t after)
{
    const struct record *row = ++after ? map_seek(&t->rows[RECORD_KEY], &after) : NULL;
    return row ? &row->host_key : NULL;
}

static bool is_shared(struct bytes name)
{
    return bytes_equal(name, bytes_of_text(KEY_NAME_SHARED));
}

static bool is_clients(struct bytes name)
{
    return name.len > 0 && name.at[0] != '@';
}

static const struct host_key_record *record_for(const struct tree *t, struct key_id key)
{
    if (!is_clients(key.name))
        return NULL;
    const struct host_key_record *own = tree_key(t, key.name);
    return own || key.lineage ? own : tree_key(t, bytes_of_text(KEY_NAME_SHARED));
}

static struct key_rights no_rights(int error)
{
    return (struct key_rights){.error = error, .is_limited = true};
}

struct key_rights key_rights_of(const struct tree *t, struct key_id key)
{
    const struct host_key_record *record = record_for(t, key);

    if (!record)
        return key.lineage ? no_rights(-ENOKEY) : (struct key_rights){.grants = key_every_right()};
    if (record->revoked_zxid > key.lineage)
        return no_rights(-EKEYREVOKED);
    if (key.lineage && key.lineage != record->lineage)
        return no_rights(-ENOKEY);
    return (struct key_rights){
        .is_limited = record->is_bound || !bytes_equal(record->grants, key_every_right()),
        .is_bound = record->is_bound,
        .uid = (uint32_t)record->uid,
        .gid = (uint32_t)record->gid,
        .grants = record->grants,
        .zxid = record->changed_zxid,
    };
}

bool key_depends_on(const struct tree *t, struct key_id key, struct bytes name)
{
    const struct host_key_record *record = record_for(t, key);
    return record && bytes_equal(record->name, name);
}

bool key_reads_all(const struct key_rights *rights)
{
    return !rights->is_bound && key_level_of_path(rights, bytes_of_text("/")) >= KEY_READ;
}

static struct key_id key_of(const struct session_record *session)
{
    return (struct key_id){session->key, session->lineage};
}

struct key_rights key_rights_of_session(const struct tree *t, const struct session_record *session)
{
    struct key_rights rights =
        session->ousted ? no_rights(-EKEYREVOKED) : key_rights_of(t, key_of(session));

    return session->client ? rights : key_rights_for_zk(rights);
}

/* A session that was opened under older rules has no key, until its client's server binds it. */
bool key_may_use_session(const struct tree *t, struct key_id key,
                         const struct session_record *session)
{
    return (session->key.len == 0 || bytes_equal(session->key, key.name)) &&
           key_rights_of_session(t, session).error == 0;
}

static bool is_valid_name(struct bytes name)
{
    return is_clients(name) && name.len <= KEY_NAME_BYTES_MAX && !memchr(name.at, '\0', name.len);
}

bool key_record_is_sound(const struct tree *t, const struct host_key_record *key)
{
    return is_valid_name(key->name) && key_grants_are_valid(key->grants) &&
           !key_by_hash(t, key->name);
}

static bool has_session(const struct tree *t, struct bytes name)
{
    for (const struct session_record *s = tree_next_session(t, 0); s;
         s = tree_next_session(t, s->id))
        if (bytes_equal(s->key, name))
            return true;
    return false;
}

/* Those that are missing above a subtree are root's. A path that is taken is left as it is. */
static void make_subtrees(struct tree *t, const struct host_key_record *key)
{
    struct reader grants = reader_of(key->grants);
    struct node_record node;

    for (struct key_grant grant; key_grant_take(&grants, &grant);) {
        struct node_record model = {.uid = key->uid, .gid = key->gid};

        if (grant.level == KEY_WRITE)
            (void)make_directories(t, grant.path, &model, &node);
    }
}

static void apply_terms(struct host_key_record *key, const struct tree_key_change *change)
{
    if (change->grants.len > 0)
        key->grants = change->grants;
    if (change->binding == TREE_KEY_SAME_USER)
        return;
    key->is_bound = change->binding == TREE_KEY_ONE_USER;
    key->uid = key->is_bound ? change->uid : 0;
    key->gid = key->is_bound ? change->gid : 0;
}

static bool has_same_rights(const struct host_key_record *a, const struct host_key_record *b)
{
    return key_is_revoked(a) == key_is_revoked(b) && a->is_bound == b->is_bound &&
           a->uid == b->uid && a->gid == b->gid && bytes_equal(a->grants, b->grants);
}

/* A revoked key's sessions keep all that they have until they run out, as a dead host's do. */
static void trim_sessions(struct tree *t, struct bytes name)
{
    const struct session_record *s;

    for (uint64_t id = 0; (s = tree_next_session(t, id));) {
        id = s->id;
        if (!key_depends_on(t, key_of(s), name) || key_rights_of_session(t, s).error != 0 ||
            !key_trim_session(t, s))
            continue;
        struct record ousted = {.table = RECORD_SESSION, .session = *s};
        ousted.session.ousted = true;
        journal_put(t, &ousted);
        journal_commit(t);
    }
}

static int revise(const struct tree *t, const struct tree_key_change *change,
                  struct host_key_record *key)
{
    bool is_known = key->grants.len > 0 || key_is_revoked(key);

    if (change->action == TREE_KEY_REVOKE) {
        if (!key_is_revoked(key))
            key->revoked_zxid = t->counters.zxid;
        return is_known || has_session(t, key->name) ? 0 : -ENOKEY;
    }
    if (change->action == TREE_KEY_GRANT && key_is_revoked(key))
        return -EKEYREVOKED;
    if (change->action == TREE_KEY_ISSUE && (key->lineage == 0 || key_is_revoked(key)))
        key->lineage = t->counters.zxid;
    apply_terms(key, change);
    return key->grants.len > 0 ? 0 : -ENOKEY;
}

int key_put(struct tree *t, const struct tree_entry *entry)
{
    const struct tree_key_change *change = &entry->key_change;
    struct bytes name = entry->key.name;

    if (!is_valid_name(name) || !key_grants_are_valid(change->grants))
        return -EINVAL;
    const struct host_key_record *known = tree_key(t, name);
    if (!known && key_by_hash(t, name))
        return -EEXIST;
    if (!known && t->row_count[RECORD_KEY] >= TREE_KEYS_MAX && change->action != TREE_KEY_REVOKE)
        return -ENOSPC;
    struct host_key_record before =
        known ? *known
              : (struct host_key_record){.serial = t->counters.next_serial++,
                                         .name = name,
                                         .grants = is_shared(name) ? key_every_right()
                                                                   : (struct bytes){0}};
    struct record row = {.table = RECORD_KEY, .host_key = before};
    int err = revise(t, change, &row.host_key);
    if (err != 0)
        return err;

    bool has_changed = !has_same_rights(&before, &row.host_key);
    if (has_changed)
        row.host_key.changed_zxid = t->counters.zxid;
    journal_put(t, &row);
    journal_commit(t);
    /* First, so that the key's connections hear none of what follows under their old rights. */
    if (has_changed && t->observer.key_changed)
        t->observer.key_changed(t->observer_context, name);
    if (change->action != TREE_KEY_REVOKE && change->grants.len > 0)
        make_subtrees(t, tree_key(t, name));
    journal_commit(t);
    if (has_changed)
        trim_sessions(t, name);
    return 0;
}
