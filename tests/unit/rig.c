#include "tests/unit/rig.h"

#include "lib/base.h"
#include "server/native/native.h"

#include <stdio.h>
#include <stdlib.h>

enum { READ_BYTES = 64 << 10, FORMING_MS_MAX = 10000, NS_PER_MS = 1000000 };

/* One server's end of a link to another. */
struct end {
    struct rig_server *server;
    struct end *other;
    struct zab_link *link; /* NULL before it is accepted, and once it is closed. */
    bool closed;
    struct buffer arriving;
};

static void *dial(void *context, struct zab_link *link, uint32_t id, const char *address)
{
    struct rig_server *server = context;
    struct end *near = g_new0(struct end, 1), *far = g_new0(struct end, 1);

    (void)address;
    *near = (struct end){.server = server, .other = far, .link = link};
    *far = (struct end){.server = &server->rig->servers[id - 1], .other = near};
    g_ptr_array_add(server->rig->ends, near);
    g_ptr_array_add(server->rig->ends, far);
    return near;
}

static void send_bytes(void *context, void *handle, struct buffer *out)
{
    (void)context;
    buffer_put(&((struct end *)handle)->other->arriving, out->at, out->len);
    out->len = 0;
}

static void close_end(void *context, void *handle)
{
    (void)context;
    ((struct end *)handle)->closed = true;
}

static void write_log(void *context, const struct disk_log_write *write)
{
    (void)write;
    ((struct rig_server *)context)->log_busy = true;
}

static void run_tree_job(void *context, const struct disk_tree_job *job)
{
    (void)job;
    ((struct rig_server *)context)->tree_busy = true;
}

/* These return whether anything happened. */

static bool serve_end(struct end *end)
{
    struct rig_server *server = end->server;

    end->closed |= !server->core;
    if (end->closed || server->frozen || server->cut || end->other->server->cut)
        return false;
    if (!end->link)
        end->link = zab_link_accepted(server->core->zab, end);
    if (end->arriving.len > 0) {
        server->peer_reads++;
        zab_link_received(server->core->zab, end->link, buffer_bytes(&end->arriving));
        end->arriving.len = 0;
        return true;
    }
    if (end->other->closed) {
        zab_link_closed(server->core->zab, end->link);
        end->closed = true;
    }
    return end->closed;
}

static bool feed_pipe(struct rig_pipe *pipe)
{
    size_t fed = 0;

    while (pipe->connection && !pipe->server->frozen && fed < pipe->to_server.len &&
           connection_wants_input(pipe->connection)) {
        size_t len = MIN(pipe->to_server.len - fed, READ_BYTES);

        connection_receive(pipe->connection, bytes_of(pipe->to_server.at + fed, len));
        fed += len;
    }
    buffer_consume(&pipe->to_server, fed);
    return fed > 0;
}

static void close_pipe(struct rig_pipe *pipe)
{
    if (pipe->connection)
        connection_close(pipe->connection);
    pipe->connection = NULL;
}

static bool serve(struct rig_server *server)
{
    if (!server->core || server->frozen)
        return false;
    bool busy = core_flush(server->core) <= server->rig->now_ms;

    if (server->log_busy && !server->disk_held) {
        server->log_busy = false;
        zab_log_done(server->core->zab, 0);
        busy = true;
    }
    if (server->tree_busy) {
        server->tree_busy = false;
        zab_tree_done(server->core->zab, 0);
        busy = true;
    }
    for (struct connection *c; (c = connection_next_changed(rig_service(server))); busy = true) {
        struct rig_pipe *pipe = connection_owner(c);
        struct bytes output = connection_output(c);

        if (output.len > 0 && !pipe->deaf) {
            buffer_put(&pipe->from_server, output.at, output.len);
            connection_sent(c);
        }
        if (connection_is_finished(c))
            close_pipe(pipe);
    }
    return busy;
}

static bool drive(struct rig *rig, struct rig_client *c)
{
    bool busy = c->pipe && c->pipe->from_server.len > 0;

    if (busy) {
        coord_session_receive(c->session, c->link, buffer_bytes(&c->pipe->from_server),
                              rig->now_ms);
        c->pipe->from_server.len = 0;
    }
    if (c->pipe && !c->pipe->connection)
        coord_session_link_down(c->session, c->link, "closed", rig->now_ms);
    coord_session_advance(c->session, rig->now_ms);

    struct coord_link link = coord_session_link(c->session);
    if (link.number != c->link) {
        if (c->pipe)
            close_pipe(c->pipe);
        c->link = link.number;
        c->pipe = NULL;
        if (link.number != 0)
            c->pipe = rig_connect(&rig->servers[link.address[0] - '0'], &native_front_end, false);
        if (c->pipe && c->pipe->connection)
            coord_session_link_up(c->session, c->link, rig->now_ms);
        busy = true;
    }
    struct buffer *output = coord_session_output(c->session);
    if (output->len > 0) {
        buffer_put(&c->pipe->to_server, output->at, output->len);
        output->len = 0;
        busy = true;
    }
    return busy;
}

static bool step(struct rig *rig)
{
    bool busy = false;

    for (size_t i = 0; i < rig->server_count; i++)
        if (rig->servers[i].core && !rig->servers[i].frozen)
            zab_set_time(rig->servers[i].core->zab, rig->now_ms, rig->now_ms * NS_PER_MS);
    for (guint i = 0; i < rig->clients->len; i++)
        if (!((struct rig_client *)rig->clients->pdata[i])->frozen)
            busy |= drive(rig, rig->clients->pdata[i]);
    for (guint i = 0; i < rig->pipes->len; i++)
        busy |= feed_pipe(rig->pipes->pdata[i]);
    for (size_t i = 0; i < rig->server_count; i++)
        busy |= serve(&rig->servers[i]);
    for (guint i = 0; i < rig->ends->len; i++) /* Last, so that no send is left unnoticed. */
        busy |= serve_end(rig->ends->pdata[i]);
    return busy;
}

void rig_run(struct rig *rig, int64_t ms)
{
    for (int64_t end_ms = rig->now_ms + ms;; rig->now_ms++) {
        while (step(rig))
            continue;
        if (rig->now_ms == end_ms)
            return;
    }
}

struct service *rig_service(const struct rig_server *server)
{
    return server->core->service;
}

static struct rig_server *find_role(struct rig *rig, enum zab_role role)
{
    for (struct rig_server *s = rig->servers; s < rig->servers + rig->server_count; s++)
        if (s->core && !s->frozen && !s->cut && zab_status(s->core->zab).role == role)
            return s;
    return NULL;
}

struct rig_server *rig_leader(struct rig *rig)
{
    return find_role(rig, ZAB_LEADER);
}

struct rig_server *rig_follower(struct rig *rig)
{
    return find_role(rig, ZAB_FOLLOWER);
}

static struct rig *form(size_t servers, struct service_options options, uint32_t last_speaks)
{
    struct rig *rig = g_new0(struct rig, 1);
    struct members members = {.count = (uint32_t)servers};

    *rig = (struct rig){.now_ms = 1,
                        .server_count = servers,
                        .ends = g_ptr_array_new_with_free_func(g_free),
                        .pipes = g_ptr_array_new_with_free_func(g_free),
                        .clients = g_ptr_array_new_with_free_func(g_free)};
    for (uint32_t i = 0; i < servers; i++)
        members.at[i] = (struct member){.id = i + 1, .address = {(char)('0' + i)}};
    for (uint32_t i = 0; i < servers; i++) {
        struct rig_server *server = &rig->servers[i];

        server->rig = rig;
        server->core = core_new(&(struct core_options){
            .id = i + 1,
            .members = &members,
            .speaks = i == servers - 1 ? last_speaks : COORD_RULES_NEWEST,
            .seed = i + 1,
            .driver = {server, dial, send_bytes, close_end, write_log, run_tree_job},
            .service = &options});
        zab_set_time(server->core->zab, rig->now_ms, rig->now_ms * NS_PER_MS);
        INVARIANT(core_start(server->core, (struct disk_promise){0}) == 0);
    }
    for (rig_run(rig, 0); !rig_leader(rig) || find_role(rig, ZAB_ELECTING); rig_run(rig, 1))
        INVARIANT(rig->now_ms < FORMING_MS_MAX);
    return rig;
}

struct rig *rig_new(size_t servers, struct service_options options)
{
    return form(servers, options, COORD_RULES_NEWEST);
}

struct rig *rig_new_with_old_server(size_t servers)
{
    return form(servers, (struct service_options){0}, COORD_RULES_FIRST);
}

void rig_kill(struct rig_server *server)
{
    for (guint i = 0; i < server->rig->pipes->len; i++)
        if (((struct rig_pipe *)server->rig->pipes->pdata[i])->server == server)
            close_pipe(server->rig->pipes->pdata[i]);
    g_clear_pointer(&server->core, core_free);
}

void rig_free(struct rig *rig)
{
    for (size_t i = 0; i < rig->server_count; i++)
        rig_kill(&rig->servers[i]);
    for (guint i = 0; i < rig->clients->len; i++)
        coord_session_free(((struct rig_client *)rig->clients->pdata[i])->session);
    for (guint i = 0; i < rig->ends->len; i++)
        buffer_free(&((struct end *)rig->ends->pdata[i])->arriving);
    for (guint i = 0; i < rig->pipes->len; i++) {
        buffer_free(&((struct rig_pipe *)rig->pipes->pdata[i])->to_server);
        buffer_free(&((struct rig_pipe *)rig->pipes->pdata[i])->from_server);
    }
    g_ptr_array_unref(rig->clients);
    g_ptr_array_unref(rig->ends);
    g_ptr_array_unref(rig->pipes);
    g_free(rig);
}

struct rig_pipe *rig_connect_as(struct rig_server *server, struct connection_options options)
{
    struct rig_pipe *pipe = g_new0(struct rig_pipe, 1);

    pipe->server = server;
    options.remote = "127.0.0.1";
    options.owner = pipe;
    if (server->core)
        pipe->connection = connection_accept(rig_service(server), &options);
    g_ptr_array_add(server->rig->pipes, pipe);
    return pipe;
}

struct rig_pipe *rig_connect(struct rig_server *server, const struct front_end *front_end,
                             bool admin)
{
    return rig_connect_as(server,
                          (struct connection_options){.front_end = front_end, .admin = admin});
}

void rig_break(struct rig_pipe *pipe)
{
    close_pipe(pipe);
    pipe->from_server.len = 0;
}

static void start_session(struct rig_client *c, struct rig_server *server,
                          const struct coord_identity *identity)
{
    char address[] = {(char)('0' + (server - server->rig->servers)), '\0'};
    struct coord_session_options options = c->options;

    options.servers = (const char *[]){address};
    options.resume = identity;
    c->session = coord_session_new(&options, server->rig->now_ms);
}

struct rig_client *rig_client(struct rig_server *server, uint32_t timeout_ms,
                              const struct coord_handlers *handlers, void *context)
{
    struct rig_client *c = g_new0(struct rig_client, 1);

    c->options = (struct coord_session_options){.server_count = 1,
                                                .host = "rig",
                                                .timeout_ms = timeout_ms,
                                                .seed = server->rig->clients->len,
                                                .handlers = handlers,
                                                .context = context};
    start_session(c, server, NULL);
    g_ptr_array_add(server->rig->clients, c);
    return c;
}

void rig_hand_over(struct rig_client *c, struct rig_server *server,
                   const struct coord_identity *identity)
{
    rig_break(c->pipe);
    coord_session_free(c->session);
    *c = (struct rig_client){.options = c->options};
    c->options.seed = ~c->options.seed;
    c->options.timeout_ms = 0;
    start_session(c, server, identity);
}
