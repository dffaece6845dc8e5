/* keys.c: finds a key's record, and from it the rights of the key or of a session. */
#include "server/tree/keys/private.h"

const struct host_key_record *key_by_hash(const struct tree *t, struct bytes name)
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

static bool is_client_key_name(struct bytes name)
{
    return name.len > 0 && name.at[0] != '@';
}

static const struct host_key_record *record_for(const struct tree *t, struct key_id key)
{
    if (!is_client_key_name(key.name))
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

struct key_id key_of_session(const struct session_record *session)
{
    return (struct key_id){session->key, session->lineage};
}

struct key_rights key_rights_of_session(const struct tree *t, const struct session_record *session)
{
    struct key_rights rights =
        session->ousted ? no_rights(-EKEYREVOKED) : key_rights_of(t, key_of_session(session));

    return session->client ? rights : key_rights_for_zk(rights);
}

/* A session that was opened under older rules has no key, until its client's server binds it. */
bool key_may_use_session(const struct tree *t, struct key_id key,
                         const struct session_record *session)
{
    return (session->key.len == 0 || bytes_equal(session->key, key.name)) &&
           key_rights_of_session(t, session).error == 0;
}

bool key_name_is_valid(struct bytes name)
{
    return is_client_key_name(name) && name.len <= KEY_NAME_BYTES_MAX &&
           !memchr(name.at, '\0', name.len);
}

bool key_record_is_sound(const struct tree *t, const struct host_key_record *key)
{
    return key_name_is_valid(key->name) && key_grants_are_valid(key->grants) &&
           !key_by_hash(t, key->name);
}
