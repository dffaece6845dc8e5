/* server.c: what coordd is to the core. */
#include "server/native/native.h"
#include "server/service/service.h"
#include "tests/sim/oracle.h"

static struct server *server_of(const struct end *end)
{
    return CONTAINER_OF(end->host, struct server, host);
}

void server_begin_turn(struct server *server)
{
    struct machine *host = &server->host;

    host->sim->running = host;
    zab_set_time(server->core->zab, host_now_ms(host),
                 WALL_ORIGIN_NS + host->sim->now_us * 1000 + host->wall_offset_ns);
}

void server_on_moment(struct server *server, enum moment moment)
{
    if (server->host.sim->on_moment)
        server->host.sim->on_moment(server, moment);
}

static void serve_connections(struct server *server)
{
    for (struct connection *c; (c = connection_next_changed(server->core->service));) {
        struct end *end = connection_owner(c);
        struct bytes output = connection_output(c);

        if (output.len > 0) {
            network_send(end, output);
            connection_sent(c);
        }
        if (connection_is_finished(c)) {
            network_close(end);
            connection_close(c);
        }
    }
}

static void note_status(struct server *server)
{
    struct sim *sim = server->host.sim;
    struct zab_status was = server->status, is = server->status = zab_status(server->core->zab);

    if (is.leader == is.id && (was.leader != is.id || was.epoch != is.epoch)) {
        oracle_on_leader(sim->oracle, server);
        server_on_moment(server, MOMENT_NEW_LEADER);
    }
    if (is.snapshots_sent > was.snapshots_sent)
        server_on_moment(server, MOMENT_SNAPSHOT);
    sim->tallies[TALLY_CUT_SNAPSHOTS] += is.snapshots_sent - was.snapshots_sent;
    sim->tallies[TALLY_CUT_SNAPSHOTS] -= is.snapshots_installed - was.snapshots_installed;
    sim->tallies[TALLY_SNAPSHOTS] += is.snapshots_installed - was.snapshots_installed;
    CHECK(sim, is.failure != ZAB_DIVERGED || server->may_diverge, "%s diverged", server->host.name);
    CHECK(sim, is.failure != ZAB_REMOVED || server->may_be_removed,
          "%s wrongly believes that it was removed", server->host.name);
}

static void flush(struct server *server)
{
    int64_t due_ms;

    server->host.sim->tallies[TALLY_TURNS]++;
    do {
        due_ms = core_flush(server->core);
        serve_connections(server);
    } while (service_has_work(server->core->service));
    note_status(server);
    host_wake_at(&server->host, due_ms);
}

static void on_stop(void *subject, uint64_t unused)
{
    (void)unused;
    server_crash(subject, false);
}

void server_end_turn(struct server *server)
{
    struct sim *sim = server->host.sim;

    if (sim->is_rough && sim_one_in(sim, 8)) { /* More input may come before the flush. */
        host_wake_in(&server->host, sim_delay(sim, sim->options.network_us));
        return;
    }
    flush(server);
    server->is_deployed &= server->status.failure != ZAB_REMOVED;
    if (server->status.retired || server->status.failure != ZAB_SOUND)
        sim_after(sim, MS,
                  (struct event){.run = on_stop, .subject = server, .host = &server->host});
}

static void on_turn(struct machine *host)
{
    struct server *server = CONTAINER_OF(host, struct server, host);

    server_begin_turn(server);
    server_end_turn(server);
}

static void on_received(struct end *end, struct bytes bytes)
{
    struct server *server = server_of(end);

    server_begin_turn(server);
    if (end->between_servers)
        zab_link_received(server->core->zab, end->owner, bytes);
    else
        connection_receive(end->owner, bytes);
    server_end_turn(server);
}

static void on_closed(struct end *end)
{
    struct server *server = server_of(end);

    server_begin_turn(server);
    if (end->between_servers)
        zab_link_closed(server->core->zab, end->owner);
    else
        connection_close(end->owner);
    server_end_turn(server);
}

static const struct end_handlers handlers = {.received = on_received, .closed = on_closed};

static void on_accept(struct machine *host, struct end *end)
{
    struct server *server = CONTAINER_OF(host, struct server, host);
    struct connection_options options = {
        .front_end = &native_front_end, .remote = "127.0.0.1", .owner = end};

    if (!server->core)
        return;
    server_begin_turn(server);
    if (end->between_servers)
        end->owner = zab_link_accepted(server->core->zab, end);
    else
        end->owner = connection_accept(server->core->service, &options);
    end->handlers = end->owner ? &handlers : NULL;
    server_end_turn(server);
}

static void *dial(void *context, struct zab_link *link, uint32_t id, const char *address)
{
    struct server *server = context;

    (void)id;
    return network_dial(&server->host, address, &handlers, link);
}

static void send_to_peer(void *context, void *end, struct buffer *out)
{
    struct server *server = context;

    server->host.sim->tallies[TALLY_PEER_SENDS]++;
    network_send(end, buffer_bytes(out));
}

static void close_peer(void *context, void *end)
{
    (void)context;
    network_close(end);
}

struct member server_member(unsigned index)
{
    return (struct member){index + 1, MEMBER_VOTER, {'s', (char)('1' + index)}};
}

void server_init(struct sim *sim, unsigned index)
{
    struct server *server = &sim->servers[index];

    host_init(&server->host, sim, index);
    server->host.turn = on_turn;
    server->host.accept = on_accept;
    server->id = index + 1;
}

void server_set_flags(struct server *server, const struct members *others)
{
    server->flags = (struct members){0};
    for (uint32_t i = 0; i <= others->count; i++) {
        struct member member =
            server_member((i < others->count ? others->at[i].id : server->id) - 1);

        members_put(&server->flags, &member);
    }
}

struct server *server_deploy(struct sim *sim, const struct members *others)
{
    struct server *server = &sim->servers[sim->server_count++];

    server_set_flags(server, others);
    disk_init(&server->disk, sim->options.disk_us);
    server->is_deployed = true;
    return server;
}

void server_start(struct server *server)
{
    struct sim *sim = server->host.sim;
    struct service_options service = {.seed = sim_below(sim, UINT64_MAX),
                                      .ending_step = sim->options.ending_step};
    struct core_options options = {
        .id = server->id,
        .members = &server->flags,
        .joins_only = server->joins_only,
        .speaks = server->is_old ? COORD_RULES_FIRST : COORD_RULES_NEWEST,
        .seed = sim_below(sim, UINT64_MAX),
        .driver = {server, dial, send_to_peer, close_peer, disk_write_log, disk_run_tree_job},
        .tuning = &sim->options.tuning,
        .service = &service,
    };

    if (server->core || !server->is_deployed)
        return;
    sim_trace(sim, "start %s", server->host.name);
    server->core = core_new(&options);
    disk_load(server);
    server_end_turn(server);
}

void server_upgrade(struct server *server)
{
    if (!server->is_old)
        return;
    sim_trace(server->host.sim, "upgrade %s", server->host.name);
    server->host.sim->tallies[TALLY_UPGRADES]++;
    server_crash(server, false);
    server->is_old = false;
    server_start(server);
}

void server_retire(struct server *server)
{
    struct sim *sim = server->host.sim;

    sim_trace(sim, "retire %s", server->host.name);
    sim->tallies[TALLY_HAND_OVERS] += server->status.role == ZAB_LEADER;
    server->is_retiring = true;
    server_begin_turn(server);
    zab_retire(server->core->zab);
    server_end_turn(server);
}

void server_crash(struct server *server, bool power_cut)
{
    struct sim *sim = server->host.sim;

    if (!server->core)
        return;
    sim_trace(sim, "%s %s", power_cut ? "cut the power of" : "kill", server->host.name);
    sim->tallies[TALLY_CRASHES]++;
    disk_crash(server);
    host_kill(&server->host, power_cut);
    core_free(g_steal_pointer(&server->core));
    server->status = (struct zab_status){0};
    server->is_retiring = false;
}
