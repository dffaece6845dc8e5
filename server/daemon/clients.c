/* clients.c: joins clients' links to the connections of connection.h. */
#include "server/daemon/server.h"

#include <coord/wire.h>

#include "lib/base.h"
#include "server/daemon/poller.h"
#include "server/native/native.h"

#include <stdlib.h>

enum { CLIENTS_AHEAD_OF_PEERS = 4 };

struct client {
    struct server *server;
    struct link *link;
    struct connection *connection;
    struct cadence cadence;
    LIST_ENTRY(client) in_server;
};

static void client_free(struct client *c)
{
    connection_close(c->connection);
    LIST_REMOVE(c, in_server);
    free(c);
}

static void on_accepted(void *context, struct link *link)
{
    const struct port *port = context;
    struct client *c = allocated(malloc(sizeof *c));
    struct connection_options options = {
        .front_end = port->front_end,
        .admin = port == &port->server->native && link_is_privileged(link),
        .remote = port->is_socket ? "" : link_peer(link),
        .remote_port = link_peer_port(link),
        .key = link_key(link),
        .owner = c,
    };

    *c = (struct client){
        .server = port->server,
        .link = link,
        .connection = connection_accept(server_core(port->server)->service, &options),
    };
    if (!c->connection) {
        listener_log_refusal(port->listener, link_peer(link), "there are too many connections");
        link_close(link);
        free(c);
        return;
    }
    link_set_context(link, c);
    LIST_INSERT_HEAD(&port->server->clients, c, in_server);
}

static size_t on_received(void *client, struct link *link, struct bytes input)
{
    struct client *c = client;

    server_core(c->server);
    poller_note_input(&c->cadence);
    connection_receive(c->connection, input);
    link_pause(link, !connection_wants_input(c->connection));
    return input.len;
}

static void on_drained(void *client, struct link *link)
{
    struct client *c = client;

    (void)link;
    connection_sent(c->connection);
}

static void on_closed(void *client, struct link *link, const char *why)
{
    (void)link, (void)why;
    client_free(client);
}

static void serve(struct client *c)
{
    struct bytes output = connection_output(c->connection);

    if (output.len > 0 && link_send_now(c->link, output)) {
        connection_sent(c->connection);
        poller_note_output(&c->cadence, output.len, metrics_now_ns());
    }
    if (connection_is_finished(c->connection)) {
        link_close(c->link);
        client_free(c);
    } else {
        link_pause(c->link, !connection_wants_input(c->connection));
    }
}

/* A few clients are served ahead of the other servers. A crowd is not, since those servers have
 * crowds of their own, which wait for the same commit. */
void clients_serve(struct server *s)
{
    size_t served = 0;

    for (struct connection *changed; (changed = connection_next_changed(s->core->service));) {
        serve(connection_owner(changed));
        if (++served == CLIENTS_AHEAD_OF_PEERS)
            hub_send_early(s->hub);
    }
}

static bool open_port(struct port *port, const struct address *address, char **error)
{
    static const struct link_handlers handlers = {on_accepted, on_received, on_drained, on_closed};
    struct listener_options options = {
        .address = address,
        .keys = port->has_keys ? port->server->keys : NULL,
        .role = TLS_ACCEPT_ANY,
        .handlers = &handlers,
        .context = port,
        .last_words = buffer_bytes(&port->last_words),
    };

    port->is_socket = address_is_socket(address);
    port->listener = listener_new(port->server->hub, &options, error);
    return port->listener;
}

bool clients_listen(struct server *s, char **error)
{
    const struct settings *settings = s->settings;

    s->native = (struct port){
        .server = s,
        .front_end = &native_front_end,
        .has_keys = s->keys && !address_is_socket(&settings->clients),
    };
    wire_put(&s->native.last_words,
             &(struct wire_frame){.type = WIRE_BYE,
                                  .error = -EACCES,
                                  .text = bytes_of_text("this server needs keys")});
    s->zk_port =
        zk_port_new(&(struct zk_port_options){.timeout_ms_min = settings->zk_timeout_ms_min,
                                              .timeout_ms_max = settings->zk_timeout_ms_max,
                                              .describe_host = host_describe,
                                              .context = s},
                    clock_now_ms());
    s->zk = (struct port){
        .server = s,
        .front_end = zk_port_front_end(s->zk_port),
        .has_keys = s->keys && !settings->zk_insecure && settings->zk.port != 0,
    };
    return open_port(&s->native, &settings->clients, error) &&
           (settings->zk.port == 0 || open_port(&s->zk, &settings->zk, error));
}

void clients_dismiss(struct server *s)
{
    if (s->native.listener)
        listener_close(s->native.listener);
    if (s->zk.listener)
        listener_close(s->zk.listener);
    for (struct client *c = LIST_FIRST(&s->clients), *next; c; c = next) {
        next = LIST_NEXT(c, in_server);
        link_close(c->link);
        client_free(c);
    }
}
