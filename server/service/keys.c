/* keys.c: which connection may have which session, and what becomes of a key's connections when
 * its rights change. They are ended: a client that comes back is checked and shown the tree
 * afresh, so no subscription and no answer outlives the rights that it was given under. */
#include "server/service/state.h"

struct key_id connection_key(const struct connection *c)
{
    return c->key;
}

struct key_rights connection_rights(const struct connection *c)
{
    return key_rights_of(service_tree(c->service), c->key);
}

bool connection_may_survey(const struct connection *c)
{
    struct key_rights rights = connection_rights(c);
    return c->admin || (rights.zxid != 0 && key_reads_all(&rights));
}

const char *connection_refuse_key(const struct connection *c, int error)
{
    const char *why = error == -EKEYREVOKED ? "is revoked" : "is not known to this cluster";
    struct service *s = c->service;

    g_snprintf(s->key_refusal, sizeof s->key_refusal, "the key %.*s %s", (int)c->key.name.len,
               (const char *)c->key.name.at, why);
    connection_log(c, "refused", s->key_refusal);
    return s->key_refusal;
}

static void dismiss(struct connection *c)
{
    if (c->front_end->dismiss && !c->finishing)
        c->front_end->dismiss(c->state);
    c->muted = true;
    connection_finish(c);
}

void keys_on_change(void *service, struct bytes name)
{
    struct service *s = service;
    struct connection *c;

    TAILQ_FOREACH (c, &s->connections, in_all)
        if (c->established && key_depends_on(service_tree(s), c->key, name))
            dismiss(c);
}

int keys_check_client(const struct service_client *c, bool is_new)
{
    const struct tree *t = service_tree(c->service);
    const struct session_record *session = tree_session(t, c->session);
    int error = connection_rights(c->connection).error;

    if (error != 0 || !session || key_may_use_session(t, c->connection->key, session))
        return error;
    return is_new ? -EBUSY : -COORD_EEXPIRED;
}

struct key_id keys_to_record(const struct service_client *c)
{
    return tree_rules(service_tree(c->service)) > COORD_RULES_FIRST ? c->connection->key
                                                                    : (struct key_id){0};
}

void keys_bind_session(struct service_client *c)
{
    const struct session_record *session = tree_session(service_tree(c->service), c->session);
    struct tree_entry bind = {
        .kind = TREE_BIND_SESSION, .session = c->session, .key = keys_to_record(c)};

    if (session && session->key.len == 0 && bind.key.name.len > 0)
        pending_add(c, PENDING_BIND, 0, &bind, (struct bytes){0});
}
