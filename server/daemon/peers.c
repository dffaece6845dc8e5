/* peers.c: the links between servers. */
#include "server/daemon/server.h"

#include "lib/base.h"

#include <stdlib.h>

enum { COMPLAINT_MS = 60000 };

struct peer {
    struct server *server;
    struct link *link;
    struct zab_link *zab;
    uint32_t dialled_id; /* Until the link opens. */
    LIST_ENTRY(peer) in_server;
};

static struct peer *peer_new(struct server *s)
{
    struct peer *p = allocated(calloc(1, sizeof *p));

    p->server = s;
    LIST_INSERT_HEAD(&s->peers, p, in_server);
    return p;
}

static void peer_free(struct peer *p)
{
    LIST_REMOVE(p, in_server);
    free(p);
}

static void on_accepted(void *server, struct link *link)
{
    struct peer *p = peer_new(server);

    p->link = link;
    link_set_context(link, p);
    p->zab = zab_link_accepted(server_core(server)->zab, p);
}

static void on_dialled(void *peer, struct link *link)
{
    struct peer *p = peer;

    (void)link;
    p->dialled_id = 0;
}

static size_t on_received(void *peer, struct link *link, struct bytes input)
{
    struct peer *p = peer;

    (void)link;
    zab_link_received(server_core(p->server)->zab, p->zab, input);
    return input.len;
}

/* The core dials many times a second, so the cause is logged once in a while for each server. */
static void complain(struct peer *p, const char *why)
{
    int64_t *next_ms = &p->server->complaint_ms[p->dialled_id % COORD_SERVERS_MAX];

    if (clock_now_ms() < *next_ms)
        return;
    *next_ms = clock_now_ms() + COMPLAINT_MS;
    log_line("cannot reach server %u at %s: %s", p->dialled_id, link_peer(p->link), why);
}

static void on_closed(void *peer, struct link *link, const char *why)
{
    struct peer *p = peer;

    (void)link;
    if (p->dialled_id != 0)
        complain(p, why);
    zab_link_closed(server_core(p->server)->zab, p->zab);
    peer_free(p);
}

bool peers_listen(struct server *s, char **error)
{
    static const struct link_handlers handlers = {
        .opened = on_accepted, .received = on_received, .closed = on_closed};

    if (address_is_socket(&s->settings->clients))
        return true;

    struct address address = address_for_peers(s->settings->clients.text);
    struct listener_options options = {.address = &address,
                                       .keys = s->keys,
                                       .role = TLS_ACCEPT_SERVERS,
                                       .handlers = &handlers,
                                       .context = s};
    s->peer_listener = listener_new(s->hub, &options, error);
    return s->peer_listener;
}

void *peers_dial(void *server, struct zab_link *zab, uint32_t id, const char *address)
{
    static const struct link_handlers handlers = {
        .opened = on_dialled, .received = on_received, .closed = on_closed};
    struct server *s = server;
    struct peer *p = peer_new(s);
    struct address to = address_for_peers(address);

    p->zab = zab;
    p->dialled_id = id;
    p->link = link_dial(s->hub, to.text, s->keys, &handlers, p);
    return p;
}

void peers_send(void *server, void *peer, struct buffer *out)
{
    struct peer *p = peer;

    (void)server;
    link_send(p->link, out);
}

void peers_close(void *server, void *peer)
{
    struct peer *p = peer;

    (void)server;
    link_close(p->link);
    peer_free(p);
}

void peers_free(struct server *s)
{
    for (struct peer *p = LIST_FIRST(&s->peers), *next; p; p = next) {
        next = LIST_NEXT(p, in_server);
        free(p);
    }
}
