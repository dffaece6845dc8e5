/* sessions.c: opening, moving and ending sessions. When one is due to expire is the leader's
 * business. */
#include "server/tree/keys/keys.h"
#include "server/tree/ops/edit.h"

uint32_t tree_allowed_timeout(uint32_t timeout_ms)
{
    return MIN(MAX(timeout_ms, (uint32_t)COORD_SESSION_TIMEOUT_MS_MIN),
               (uint32_t)COORD_SESSION_TIMEOUT_MS_MAX);
}

static void put_session(struct tree *t, const struct session_record *session)
{
    uint64_t id = session->id;

    if (session->client)
        client_begin_session(t, session->client, id);
    journal_put(t, &(struct record){.table = RECORD_SESSION, .session = *session});
    journal_commit(t);
    if (t->observer.session_opened)
        t->observer.session_opened(t->observer_context, tree_session(t, id));
}

int session_open(struct tree *t, const struct tree_entry *entry, uint64_t *session)
{
    int err = key_rights_of(t, entry->key).error;

    if (err != 0)
        return err;
    *session = client_session(client_by_id(t, entry->client));
    if (*session)
        return 0;
    if (t->row_count[RECORD_SESSION] >= TREE_SESSIONS_MAX)
        return -EUSERS;
    *session = t->counters.zxid;
    put_session(
        t, &(struct session_record){
               .id = *session,
               .client = entry->client,
               .timeout_ms = tree_allowed_timeout(entry->timeout_ms),
               .moved_zxid = *session,
               .opened_ns = t->now_ns,
               .host = bytes_of(entry->host.at, MIN(entry->host.len, (size_t)TREE_HOST_BYTES_MAX)),
               .password = entry->password,
               .key = entry->key.name,
               .lineage = entry->key.lineage,
           });
    return 0;
}

/* A server that has not yet heard of the rules in force leaves the key out. */
static int check_key(const struct tree *t, struct key_id key, const struct session_record *session)
{
    int err = key_rights_of(t, key).error;

    if (err != 0 || key_may_use_session(t, key, session))
        return err;
    return key.name.len > 0 ? -EACCES : -ENOKEY;
}

int session_bind(struct tree *t, const struct tree_entry *entry)
{
    const struct session_record *present = tree_session(t, entry->session);

    if (!present)
        return -COORD_EEXPIRED;
    if (present->key.len > 0)
        return check_key(t, entry->key, present);

    struct record bound = {.table = RECORD_SESSION, .session = *present};
    bound.session.key = entry->key.name;
    bound.session.lineage = entry->key.lineage;
    journal_put(t, &bound);
    return 0;
}

int session_move(struct tree *t, const struct tree_entry *entry)
{
    const struct session_record *present = tree_session(t, entry->session);

    if (!present)
        return -COORD_EEXPIRED;
    if (present->client || !bytes_equal(present->password, entry->password))
        return -EACCES;
    int err = check_key(t, entry->key, present);
    if (err != 0)
        return err;

    struct session_record moved = *present;
    moved.moved_zxid = t->counters.zxid;
    if (entry->timeout_ms)
        moved.timeout_ms = tree_allowed_timeout(entry->timeout_ms);
    put_session(t, &moved);
    return 0;
}

static bool has_more_ephemerals(const struct tree *t, uint64_t id, uint64_t count)
{
    uint64_t node = pairs_next(&t->ephemerals, id, 0);

    for (; node != 0 && count > 0; count--)
        node = pairs_next(&t->ephemerals, id, node);
    return node != 0;
}

/* Nothing here can fail, so each node is committed by itself and the journal stays short. */
static void remove_ephemerals(struct tree *t, uint64_t id, uint64_t count)
{
    struct node_record node;

    for (; count > 0 && tree_next_ephemeral(t, id, 0, &node); count--) {
        edit_remove(t, &node);
        journal_commit(t);
    }
}

static void announce_end(const struct tree *t, uint64_t id, bool is_last_step)
{
    if (t->observer.session_ended)
        t->observer.session_ended(t->observer_context, tree_session(t, id), is_last_step);
}

static void take_early_step(struct tree *t, uint64_t id, bool expired, uint64_t step)
{
    struct record row = {.table = RECORD_SESSION, .session = *tree_session(t, id)};

    if (!row.session.ending) {
        row.session.ending = expired ? TREE_EXPIRE_SESSION : TREE_CLOSE_SESSION;
        journal_put(t, &row);
        journal_commit(t);
        announce_end(t, id, false);
    }
    if (expired)
        client_remember_registrations(t, row.session.client, step);
    remove_ephemerals(t, id, step);
}

static void take_last_step(struct tree *t, uint64_t id, bool expired)
{
    announce_end(t, id, true);
    client_end_session(t, tree_session(t, id)->client, expired);
    for (uint64_t serial; (serial = pairs_next(&t->session_reservations, id, 0));)
        journal_remove(t, RECORD_RESERVATION, serial);
    for (uint64_t serial; (serial = pairs_next(&t->session_stages, id, 0));)
        journal_remove(t, RECORD_STAGE, serial);
    remove_ephemerals(t, id, UINT64_MAX);
    /* Last, so that a lock's next holder hears first that this one's ephemerals are gone. */
    locks_end_session(t, id);
    journal_remove(t, RECORD_SESSION, id);
}

/* A session with very many ephemerals loses them in steps, between which other entries apply. From
 * the first step on it can do nothing; it keeps its locks, and stays, until the last. */
int session_end(struct tree *t, uint64_t id, bool expired)
{
    const struct session_record *session = tree_session(t, id);
    uint64_t step = setting_ending_step(t);

    if (!session)
        return -COORD_EEXPIRED;
    if (session->ending)
        expired = session->ending == TREE_EXPIRE_SESSION;
    if (has_more_ephemerals(t, id, step))
        take_early_step(t, id, expired, step);
    else
        take_last_step(t, id, expired);
    return 0;
}

const struct session_record *tree_session(const struct tree *t, uint64_t id)
{
    const struct record *row = row_by_key(t, RECORD_SESSION, id);
    return row ? &row->session : NULL;
}

const struct session_record *tree_next_session(const struct tree *t, uint64_t after)
{
    const struct record *row = ++after ? map_seek(&t->rows[RECORD_SESSION], &after) : NULL;
    return row ? &row->session : NULL;
}

bool tree_next_ephemeral(const struct tree *t, uint64_t session, uint64_t after,
                         struct node_record *node)
{
    return tree_node(t, pairs_next(&t->ephemerals, session, after), node);
}
