/* client.c: one connection's use of a session. Its phases:
 *   doubted   its key seems unfit; a quorum round, which renews nothing, will tell
 *   entering  an entry opens or moves the session; a native client that comes back skips this
 *   checking  a quorum round renews the lease, and brings this server up to date
 *   open      its requests are taken
 *   over      the session has ended, or another connection has it */
#include "server/service/state.h"

#include <stdlib.h>

enum {
    /* Limits on all pending entries. Past CROWDED_BYTES a client may have only one pending. Past
     * STARVED_BYTES no client may add any. */
    CROWDED_BYTES = 32 << 20,
    STARVED_BYTES = 64 << 20,
    TOUCHES_PER_TIMEOUT = 10,
};

static void begin_checking(struct service_client *c)
{
    c->phase = CLIENT_CHECKING;
    rounds_wish(c, (struct wish){.renew = true}, true);
}

static void begin_entering(struct service_client *c, const struct service_attachment *how)
{
    struct tree_entry entry = {.kind = how->session ? TREE_MOVE_SESSION : TREE_OPEN_SESSION,
                               .session = how->session,
                               .client = how->client,
                               .timeout_ms = how->timeout_ms,
                               .host = how->host,
                               .password = how->password,
                               .key = keys_to_record(c)};

    if (entry.key.name.len > 0)
        entry.kind = how->session ? TREE_MOVE_KEYED_SESSION : TREE_OPEN_KEYED_SESSION;
    c->phase = CLIENT_ENTERING;
    pending_add(c, PENDING_ENTER, 0, &entry, (struct bytes){0});
}

/* The key seems unfit, but this server may only trail the one that has just issued it. */
static void doubt(struct service_client *c)
{
    c->phase = CLIENT_DOUBTED;
    rounds_wish(c, (struct wish){.sync = 1}, true);
}

void client_turn_away(struct service_client *c)
{
    int error = keys_check_client(c, false);

    client_mark_ended(c, error != 0 ? error : -EAGAIN);
}

struct service_client *service_attach(struct service *s, const struct service_attachment *how)
{
    struct service_client *c = allocated(malloc(sizeof *c));

    *c = (struct service_client){.service = s,
                                 .connection = how->connection,
                                 .handlers = *how->handlers,
                                 .context = how->context,
                                 .session = how->session,
                                 .client = how->client,
                                 .attached_ms = zab_awake_ms(s->zab)};
    if (how->release.len > 0)
        memcpy(c->release, how->release.at, MIN(how->release.len, sizeof c->release - 1));
    TAILQ_INSERT_TAIL(&s->clients, c, in_all);
    s->counters.clients++;
    connection_establish(c->connection);

    if (how->sessionless)
        c->phase = CLIENT_OPEN;
    else if (keys_check_client(c, false) != 0)
        doubt(c);
    else if (how->session != 0 && how->client != 0)
        begin_checking(c);
    else
        begin_entering(c, how);
    return c;
}

static void let_go(struct service_client *c)
{
    if (c->phase == CLIENT_OPEN && c->session != 0)
        g_hash_table_remove(c->service->by_session, &c->session);
    c->phase = CLIENT_OVER;
}

void service_detach(struct service_client *c)
{
    struct service *s = c->service;

    INVARIANT(SLIST_EMPTY(&s->ending));
    let_go(c);
    rounds_forget(c);
    TAILQ_REMOVE(&s->clients, c, in_all);
    s->counters.clients--;
    c->connection = NULL;
    if (c->pending == 0)
        free(c);
}

void client_release(struct service_client *c, size_t entry_bytes)
{
    c->pending--;
    c->pending_bytes -= entry_bytes;
    if (!c->connection) {
        if (c->pending == 0)
            free(c);
    } else if (c->blocked) {
        c->blocked = false;
        connection_wake(c->connection);
    }
}

void client_mark_ended(struct service_client *c, int error)
{
    let_go(c);
    c->end_error = error;
    SLIST_INSERT_HEAD(&c->service->ending, c, in_ending);
}

void clients_end(struct service *s)
{
    for (struct service_client *c; (c = SLIST_FIRST(&s->ending));) {
        SLIST_REMOVE_HEAD(&s->ending, in_ending);
        if (c->handlers.ended)
            c->handlers.ended(c->context, c->end_error);
        connection_finish(c->connection);
    }
}

void client_applied(const struct pending *p, const struct tree_outcome *outcome)
{
    struct service_client *c = p->client;

    if (p->kind == PENDING_REQUEST && c->phase == CLIENT_OPEN && c->handlers.result) {
        c->handlers.result(c->context, p->number, outcome);
    } else if (p->kind == PENDING_ENTER && c->phase == CLIENT_ENTERING) {
        c->session = outcome->session;
        c->moved_zxid = outcome->result.zxid;
        int error = outcome->result.error ? outcome->result.error : keys_check_client(c, true);
        if (error != 0)
            client_mark_ended(c, error);
        else
            begin_checking(c);
    } else if (p->kind == PENDING_BIND && c->phase == CLIENT_OPEN && outcome->result.error != 0) {
        connection_drop(c->connection);
    }
    client_release(c, p->len);
}

static int become_open(struct service_client *c)
{
    struct service *s = c->service;
    const struct session_record *session = tree_session(service_tree(s), c->session);
    int error = keys_check_client(c, false);

    if (error != 0)
        return error;
    if (!session || session->ending || session->client != c->client)
        return -COORD_EEXPIRED;
    if (c->client == 0 && session->moved_zxid != c->moved_zxid)
        return -TREE_EMOVED;
    struct service_client *former = g_hash_table_lookup(s->by_session, &c->session);
    if (former)
        client_mark_ended(former, -TREE_EMOVED);
    g_hash_table_insert(s->by_session, &c->session, c);
    c->phase = CLIENT_OPEN;
    c->timeout_ms = (uint32_t)session->timeout_ms;
    keys_bind_session(c);
    return 0;
}

void client_renewed(struct service_client *c, uint64_t token)
{
    c->heard_ms = service_now_ms(c->service);
    if (c->phase == CLIENT_CHECKING) {
        int error = become_open(c);

        if (error != 0)
            client_mark_ended(c, error);
        else if (c->handlers.opened)
            c->handlers.opened(c->context);
    } else if (c->phase == CLIENT_OPEN && token != 0 && c->handlers.renewed) {
        c->handlers.renewed(c->context, token);
    }
    /* A client that has gone on to another server may leave a link behind that never closes. */
    if (c->phase == CLIENT_OPEN)
        connection_lease(c->connection, (int64_t)c->timeout_ms + SERVICE_PATIENCE_MS);
}

uint64_t service_session(const struct service_client *c)
{
    return c->session;
}

struct service_contact service_contact(struct service *s, uint64_t session)
{
    const struct service_client *c = g_hash_table_lookup(s->by_session, &session);
    int64_t heard_ms = c ? c->heard_ms : leader_heard_ms(s, session);

    return (struct service_contact){.connection = c ? c->connection : NULL,
                                    .release = c ? c->release : "",
                                    .silent_ms = heard_ms < 0 ? -1 : service_now_ms(s) - heard_ms};
}

bool service_needs_newer_rules(struct service *s, struct bytes encoded_txn)
{
    return coord_txn_needs_newer_rules(tree_rules(service_tree(s)), encoded_txn, &s->scratch);
}

void service_submit(struct service_client *c, const struct service_txn *txn)
{
    struct tree_entry entry = {.kind = TREE_TXN,
                               .session = txn->session ? txn->session : c->session,
                               .client = c->client,
                               .acked = txn->acknowledged};

    if (c->client != 0)
        entry.number = txn->number;
    else
        entry.moved_zxid = c->moved_zxid;

    c->service->counters.transactions++;
    pending_add(c, PENDING_REQUEST, txn->number, &entry, txn->encoded);
}

void service_propose(struct service_client *c, uint64_t number, struct bytes tree_entry)
{
    pending_add(c, PENDING_REQUEST, number, NULL, tree_entry);
}

void service_close(struct service_client *c)
{
    if (!c->closing)
        pending_add(c, PENDING_CLOSE, 0,
                    &(struct tree_entry){.kind = TREE_CLOSE_SESSION, .session = c->session},
                    (struct bytes){0});
    c->closing = true;
}

bool service_is_full(struct service_client *c)
{
    struct service *s = c->service;
    bool full;

    if (c->pending == 0) {
        full = pending_bytes(s) >= STARVED_BYTES;
        s->starved |= full;
    } else {
        full = c->pending >= SERVICE_PENDING_MAX || c->pending_bytes >= SERVICE_PENDING_BYTES_MAX ||
               pending_bytes(s) >= CROWDED_BYTES || zab_is_congested(s->zab);
    }
    c->blocked |= full;
    return full;
}

bool service_is_busy(struct service_client *c)
{
    c->blocked |= c->pending > 0;
    return c->pending > 0;
}

void clients_wake_starved(struct service *s)
{
    struct service_client *c;

    if (!s->starved || pending_bytes(s) >= CROWDED_BYTES)
        return;
    s->starved = false;
    TAILQ_FOREACH (c, &s->clients, in_all)
        if (c->blocked && c->pending == 0)
            connection_wake(c->connection);
}

void service_sync(struct service_client *c, uint64_t token)
{
    rounds_wish(c, (struct wish){.sync = token}, true);
}

void service_renew(struct service_client *c, uint64_t token)
{
    c->touched_ms = service_now_ms(c->service);
    rounds_wish(c, (struct wish){.renew = true, .renewal = token}, false);
}

void service_touch(struct service_client *c)
{
    if (service_now_ms(c->service) - c->touched_ms >= c->timeout_ms / TOUCHES_PER_TIMEOUT)
        service_renew(c, 0);
}
