/* set_key.c: TREE_SET_KEY issues a host's key, changes its grants or revokes it, and takes from the
 * key's sessions what they may no longer have. A key's record is never removed, because a
 * revocation must be remembered. */
#include "server/tree/keys/private.h"
#include "server/tree/locks/locks.h"
#include "server/tree/ops/ops.h"

static bool may_keep(const struct tree *t, const struct key_rights *rights, uint64_t node,
                     struct bytes path, enum key_level needed)
{
    return !node_by_id(t, node) || key_level_below(t, rights, node, path) >= needed;
}

/* Withdraws the session's waiting requests that its key no longer allows. Returns whether the
 * session holds a lock that the key no longer allows. */
static bool leave_queues(struct tree *t, uint64_t session, const struct key_rights *rights)
{
    const struct lock_record *lock;
    bool holds = false;

    for (uint64_t serial = 0; (lock = tree_next_session_lock(t, session, serial));) {
        serial = lock->serial;
        if (may_keep(t, rights, lock->node, (struct bytes){0}, needed_to_lock(lock->shared)))
            continue;
        if (lock->fence)
            holds = true;
        else if (lock->kind == LOCK_OF_FILE)
            queue_leave(t, lock);
        else
            journal_remove(t, RECORD_LOCK, serial);
    }
    return holds;
}

/* Removes what the session has where its key may no longer write or lock, except for the locks and
 * claims that it holds (keys.h, K3). Returns whether there are any such. */
static bool trim_session(struct tree *t, const struct session_record *session)
{
    uint64_t id = session->id;
    struct key_rights rights = key_rights_of_session(t, session);
    struct node_record node = {0};

    for (uint64_t serial = 0; (serial = pairs_next(&t->session_reservations, id, serial));) {
        const struct reservation_record *r =
            &row_by_key(t, RECORD_RESERVATION, serial)->reservation;
        if (!may_keep(t, &rights, r->parent, r->name, KEY_WRITE))
            journal_remove(t, RECORD_RESERVATION, serial);
    }
    bool holds = leave_queues(t, id, &rights);
    journal_commit(t);
    /* An ephemeral may stand for a lock, as in ZooKeeper's recipes, so a claim counts as one. */
    while (tree_next_ephemeral(t, id, node.id, &node)) {
        if (may_keep(t, &rights, node.id, (struct bytes){0}, KEY_WRITE))
            continue;
        holds |= node.life == COORD_CLAIM;
        if (node.life == COORD_REGISTRATION)
            edit_remove(t, &node);
        journal_commit(t);
    }
    return holds;
}

static bool is_shared(struct bytes name)
{
    return bytes_equal(name, bytes_of_text(KEY_NAME_SHARED));
}

static bool has_session(const struct tree *t, struct bytes name)
{
    for (const struct session_record *s = tree_next_session(t, 0); s;
         s = tree_next_session(t, s->id))
        if (bytes_equal(s->key, name))
            return true;
    return false;
}

/* Makes the directory of each writable grant, and any missing ones above it, which are root's. A
 * path that is taken is left as it is. */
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
        if (!key_depends_on(t, key_of_session(s), name) || key_rights_of_session(t, s).error != 0 ||
            !trim_session(t, s))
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

    if (!key_name_is_valid(name) || !key_grants_are_valid(change->grants))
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
