/* clients.c: the words that list the port's connections and sessions. */
#include "server/zk/words/words.h"

#include "lib/base.h"

#include <stdio.h>

enum { DUMP_BYTES_MAX = 8 << 20 }; /* Bounds the paths, so that one word cannot stall the server. */

static const char *name_of_opcode(int32_t opcode)
{
    static const char *const names[] = {
        [ZK_CREATE] = "CREA",         [ZK_DELETE] = "DELE",
        [ZK_EXISTS] = "EXIS",         [ZK_GET_DATA] = "GETD",
        [ZK_SET_DATA] = "SETD",       [ZK_GET_ACL] = "GETA",
        [ZK_SET_ACL] = "SETA",        [ZK_GET_CHILDREN] = "GETC",
        [ZK_SYNC] = "SYNC",           [ZK_PING] = "PING",
        [ZK_GET_CHILDREN2] = "GETC",  [ZK_CHECK] = "CHEC",
        [ZK_MULTI] = "MULT",          [ZK_CREATE2] = "CREA",
        [ZK_RECONFIG] = "RECO",       [ZK_CHECK_WATCHES] = "CHKW",
        [ZK_REMOVE_WATCHES] = "REMW", [ZK_CREATE_CONTAINER] = "CREA",
        [ZK_CREATE_TTL] = "CREA",     [ZK_MULTI_READ] = "MLTR",
        [ZK_SET_WATCHES] = "SETW",    [ZK_GET_EPHEMERALS] = "GETE",
        [ZK_SET_WATCHES2] = "SETW",   [ZK_GET_ALL_CHILDREN_NUMBER] = "GETACN",
        [ZK_ADD_WATCH] = "ADDW",      [ZK_WHO_AM_I] = "HOMI",
    };

    if (opcode == ZK_CREATE_SESSION)
        return "SESS";
    return (size_t)opcode < COUNT(names) && names[opcode] ? names[opcode] : "NA";
}

static void say_session(struct zk_link *l, const struct zk_link *client)
{
    const struct zk_last_reply *last = &client->last_reply;
    const struct series *latency = &client->traffic.latency_ms;

    word_say(l,
             ",sid=0x%" PRIx64 ",lop=%s,est=%" PRId64 ",to=%" PRIu32 ",lcxid=0x%" PRIx32
             ",lzxid=0x%" PRIx64 ",lresp=%" PRId64,
             client->session, name_of_opcode(last->opcode), client->connected_ns / ZK_NS_PER_MS,
             client->timeout_ms, (uint32_t)last->xid, last->zxid, last->sent_ms);
    word_say(l, ",llat=%" PRId64 ",minlat=%" PRId64 ",avglat=%" PRId64 ",maxlat=%" PRId64,
             latency->last, latency->min, (int64_t)series_mean(latency), latency->max);
}

void word_say_connections(struct zk_link *l, bool with_sessions)
{
    const struct zk_link *client;

    TAILQ_FOREACH (client, &l->port->links, in_port) {
        const struct connection *c = client->connection;
        bool is_reading = client != l && connection_wants_input(c);

        word_say(l, " /%s:%u[%d](queued=%" PRIu32 ",recved=%" PRIu64 ",sent=%" PRIu64,
                 connection_remote(c), connection_remote_port(c), is_reading, client->queued,
                 client->traffic.received, client->traffic.sent);
        if (with_sessions && client->session != 0)
            say_session(l, client);
        word_say(l, ")\n");
    }
    word_say(l, "\n");
}

void word_cons(struct zk_link *l)
{
    word_say_connections(l, true);
}

void word_crst(struct zk_link *l)
{
    struct zk_link *client;

    TAILQ_FOREACH (client, &l->port->links, in_port) {
        client->traffic = (struct zk_traffic){0};
        client->last_reply = (struct zk_last_reply){0};
    }
    word_say(l, "Connection stats reset.\n");
}

/* A word comes without credentials, so it names only what getChildren would have named. */
static bool may_be_named(const struct zk_link *l, const struct node_record *node)
{
    const struct tree *t = service_tree(l->service);
    struct node_record above = *node;

    if (!(node->flags & NODE_IN_ZK))
        return false;
    while (above.id != zk_view_root(t) && tree_node(t, above.parent, &above))
        if (!zk_may(l, &above, ACL_READ))
            return false;
    return true;
}

/* Returns whether the session has any ephemeral to show. */
static bool put_ephemerals(const struct zk_link *l, uint64_t session, struct buffer *text)
{
    const struct tree *t = service_tree(l->service);
    struct node_record node = {0};
    bool has_any = false;

    while (text->len < DUMP_BYTES_MAX && tree_next_ephemeral(t, session, node.id, &node)) {
        if (!may_be_named(l, &node))
            continue;
        if (!has_any) {
            char head[sizeof "0x0123456789abcdef:\n"];
            buffer_put(text, head, (size_t)sprintf(head, "0x%" PRIx64 ":\n", session));
        }
        has_any = true;
        buffer_u8(text, '\t');
        zk_view_path(t, &node, text);
        buffer_u8(text, '\n');
    }
    return has_any;
}

void word_dump(struct zk_link *l)
{
    const struct tree *t = service_tree(l->service);
    struct buffer ephemerals = {0};
    uint64_t owners = 0;

    word_say(l, "SessionTracker dump:\nGlobal Sessions(%" PRIu64 "):\n", tree_usage(t).zk.sessions);
    for (const struct session_record *s = tree_next_session(t, 0); s;
         s = tree_next_session(t, s->id)) {
        if (s->client == 0)
            word_say(l, "0x%" PRIx64 "\t%" PRIu64 "ms\n", s->id, s->timeout_ms);
        owners += put_ephemerals(l, s->id, &ephemerals);
    }
    word_say(l, "ephemeral nodes dump:\nSessions with Ephemerals (%" PRIu64 "):\n", owners);
    buffer_put(connection_writer(l->connection), ephemerals.at, ephemerals.len);
    word_say(l, "%sConnections dump:\n", ephemerals.len >= DUMP_BYTES_MAX ? "\t...\n" : "");
    buffer_free(&ephemerals);
}
