/* fleet.c: the lists of sessions and of locks, for an administrator. */
#include "lib/base.h"
#include "server/native/state.h"
#include "server/zab/zab.h"

#include <stdio.h>

enum { ROWS_PER_SLICE = 20000, LOCKS_PER_SLICE = 1000, NS_PER_MS = 1000000 };

static void add_contact(struct native *n, struct wire_session *row, char *address, size_t size)
{
    struct service_contact contact = service_contact(n->service, row->id);

    row->has_heartbeat = contact.silent_ms >= 0;
    row->heartbeat_ms = (uint64_t)MAX(contact.silent_ms, 0);
    if (!contact.connection)
        return;
    const char *host = connection_remote(contact.connection);
    bool is_ipv6 = strchr(host, ':');
    snprintf(address, size, "%s%s%s:%u", is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "",
             connection_remote_port(contact.connection));
    row->address = bytes_of_text(*host ? address : "local");
    row->server = zab_status(service_zab(n->service)).id;
    row->release = bytes_of_text(contact.release);
    if (row->key.len == 0)
        row->key = connection_key(contact.connection).name;
}

/* Returns how many rows it read. */
static uint64_t send_session(struct native *n, const struct session_record *session)
{
    const struct tree *tree = service_tree(n->service);
    struct wire_session row = {.id = session->id,
                               .timeout_ms = (uint32_t)session->timeout_ms,
                               .host = session->host,
                               .key = session->key};
    struct node_record node = {0};
    char address[WIRE_TEXT_BYTES_MAX];

    while (tree_next_ephemeral(tree, session->id, node.id, &node))
        row.ephemerals++;
    for (const struct lock_record *lock = tree_next_session_lock(tree, session->id, 0); lock;
         lock = tree_next_session_lock(tree, session->id, lock->serial))
        row.locks++;
    add_contact(n, &row, address, sizeof address);
    native_send(n, &(struct wire_frame){.type = WIRE_SESSION, .session = row});
    return 1 + row.ephemerals + row.locks;
}

bool native_list_sessions(struct native *n)
{
    for (uint64_t rows = 0; rows < ROWS_PER_SLICE;) {
        const struct session_record *session =
            tree_next_session(service_tree(n->service), n->listed.session);

        if (!session)
            return true;
        n->listed.session = session->id;
        rows += send_session(n, session);
    }
    return false;
}

static void send_lock(struct native *n, const struct lock_record *lock, struct bytes host)
{
    const struct tree *tree = service_tree(n->service);
    int64_t wall_ns = service_wall_ns(n->service);
    struct buffer path = {0};
    struct node_record node;

    if (tree_node(tree, lock->node, &node))
        tree_path(tree, &node, COORD_ROOT_ID, &path);
    struct wire_lock row = {
        .node = lock->node,
        .serial = lock->serial,
        .path = buffer_bytes(&path),
        .session = lock->session,
        .pid = lock->pid,
        .age_ms = wall_ns > lock->since_ns
                      ? ((uint64_t)wall_ns - (uint64_t)lock->since_ns) / NS_PER_MS
                      : 0,
        .fence = lock->fence,
        .host = host,
        .shared = lock->shared,
        .is_range = lock->kind != LOCK_OF_FILE,
        .start = lock->range_start,
        .end = lock->range_end,
    };
    native_send(n, &(struct wire_frame){.type = WIRE_LOCK, .lock = row});
    buffer_free(&path);
}

/* While a session is half listed, listed.session is its id less one. If the next session has
 * another id, the half-listed one has ended, and listed.lock means nothing. */
bool native_list_locks(struct native *n)
{
    const struct tree *tree = service_tree(n->service);

    for (unsigned rows = 0; rows < LOCKS_PER_SLICE && !connection_is_congested(n->connection);
         rows++) {
        const struct session_record *session = tree_next_session(tree, n->listed.session);

        if (!session)
            return true;
        if (session->id != n->listed.session + 1)
            n->listed.lock = 0;
        const struct lock_record *lock = tree_next_session_lock(tree, session->id, n->listed.lock);
        n->listed.session = lock ? session->id - 1 : session->id;
        n->listed.lock = lock ? lock->serial : 0;
        if (lock)
            send_lock(n, lock, session->host);
    }
    return false;
}
