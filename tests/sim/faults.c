/* faults.c: what goes wrong, and when. Each seed enables a random few kinds of fault, since a run
 * with all of them seldom lets any one go deep. Faults come at random times, and at the moments
 * when they do most harm. */
#include "tests/sim/oracle.h"

#define TORMENT_US (4 * SECONDS)
#define ADMIN_PAUSE_US (10 * MS)

enum { FAULT_KINDS_MAX = 32 };

struct faults {
    bool is_over;
    uint32_t enabled[FAULT_KINDS_MAX], enabled_count;
    int64_t pause_us;       /* Between faults. */
    uint64_t odds[MOMENTS]; /* One such moment in this many brings a fault; 0 for none. */
    struct server *subject; /* Of the membership change under way, or NULL. */
    uint64_t changed_zxid;  /* As of the last one; UINT64_MAX if that may yet commit. */
    bool removes, is_impatient;
    enum member_kind kind;
};

static int64_t pick(struct sim *sim, int64_t a, int64_t b, int64_t c)
{
    const int64_t choices[] = {a, b, c};

    return choices[sim_below(sim, COUNT(choices))];
}

/* Some outages end unnoticed, some outlast the wait for a leader, and some a session. */
static int64_t outage_us(struct sim *sim)
{
    return 1 + (int64_t)sim_below(sim, (uint64_t)pick(sim, 20 * MS, 700 * MS, 2500 * MS));
}

static void later(struct sim *sim, int64_t delay_us, void (*run)(void *, uint64_t), void *subject,
                  uint64_t argument)
{
    sim_after(sim, delay_us, (struct event){.run = run, .subject = subject, .argument = argument});
}

static struct server *any_server(struct sim *sim)
{
    return &sim->servers[sim_below(sim, sim->server_count)];
}

static struct client *any_client(struct sim *sim)
{
    return sim->clients[sim_below(sim, sim->options.clients)];
}

enum repair { REPAIR_START, REPAIR_DISK };

static void repair(void *subject, uint64_t what)
{
    struct server *server = subject;

    if (what == REPAIR_START) {
        server_start(server);
    } else {
        server->disk.error = 0;
        server->disk.checkpoint_extra_us = 0;
        server->disk.latency_us = server->host.sim->options.disk_us;
    }
}

static void resume(void *host, uint64_t unused)
{
    (void)unused;
    host_resume(host);
}

static void unblock(void *subject, uint64_t pair)
{
    struct sim *sim = subject;

    sim->blocked[pair / HOSTS_MAX][pair % HOSTS_MAX] = false;
    sim_release(sim);
}

static void block(struct sim *sim, unsigned from, unsigned to, int64_t duration_us)
{
    if (from == to || sim->blocked[from][to])
        return;
    sim->blocked[from][to] = true;
    later(sim, duration_us, unblock, sim, from * HOSTS_MAX + to);
}

/* Blocks traffic between the hosts in a set of bits and the others. */
static void split(struct sim *sim, uint64_t side, bool inward, bool outward)
{
    int64_t duration_us = outage_us(sim);

    sim_trace(sim, "cut off hosts %#" PRIx64 "%s%s for %" PRId64 " ms", side,
              inward ? " inward" : "", outward ? " outward" : "", duration_us / MS);
    for (unsigned a = 0; a < HOSTS_MAX; a++) {
        for (unsigned b = 0; b < HOSTS_MAX; b++) {
            bool exist = (a < sim->server_count || a >= SERVERS_MAX) &&
                         (b < sim->server_count || b >= SERVERS_MAX);

            if (exist && (side >> a & 1) != (side >> b & 1) && (side >> a & 1 ? outward : inward))
                block(sim, a, b, duration_us);
        }
    }
}

static void crash(struct sim *sim, struct server *server)
{
    server_crash(server, sim_one_in(sim, 2));
    later(sim, outage_us(sim), repair, server, REPAIR_START);
}

static void bounce(struct sim *sim, struct server *server)
{
    server_crash(server, false);
    later(sim, sim_delay(sim, 2 * MS), repair, server, REPAIR_START);
}

static void crash_all(struct sim *sim, struct server *server)
{
    for (unsigned i = 0; i < sim->server_count; i++)
        (&sim->servers[i] == server ? crash : bounce)(sim, &sim->servers[i]);
}

static void retire(struct sim *sim, struct server *server)
{
    if (!server->core || server->host.paused)
        return;
    server_retire(server);
    later(sim, outage_us(sim), repair, server, REPAIR_START);
}

static bool all_have_votes(const struct sim *sim, const struct members *members)
{
    for (uint32_t i = 0; i < members->count; i++)
        if (!sim->servers[members->at[i].id - 1].disk.promise.has_vote)
            return false;
    return true;
}

/* Within what a cluster can bear: three voters or more, and one empty disk at a time. */
static void wipe(struct sim *sim, struct server *server)
{
    struct server *leader = sim_leader(sim);
    struct members members = leader ? *zab_members(leader->core->zab) : (struct members){0};

    if (members_voter_count(&members) < 3 || !all_have_votes(sim, &members) ||
        sim->tallies[TALLY_WRITES] == 0 || sim->faults->subject ||
        leader->status.applied_zxid < sim->faults->changed_zxid)
        return;
    (sim_one_in(sim, 2) ? crash : bounce)(sim, server);
    sim_trace(sim, "wipe %s", server->host.name);
    sim->tallies[TALLY_WIPES]++;
    disk_wipe(&server->disk);
    server_set_flags(server, &members);
    server->joins_only = sim_one_in(sim, 2);
}

static void pause_host(struct sim *sim, struct machine *host, int64_t duration_us)
{
    sim_trace(sim, "pause %s for %" PRId64 " ms", host->name, duration_us / MS);
    host->paused = true;
    later(sim, duration_us, resume, host, 0);
}

static void pause_server(struct sim *sim, struct server *server)
{
    if (server->core)
        pause_host(sim, &server->host, outage_us(sim));
}

static void isolate(struct sim *sim, struct server *server)
{
    split(sim, UINT64_C(1) << server->host.index, true, true);
}

static void isolate_one_way(struct sim *sim, struct server *server)
{
    bool inward = sim_one_in(sim, 2);

    split(sim, UINT64_C(1) << server->host.index, inward, !inward);
}

/* Its clients can still reach it. */
static void isolate_from_peers(struct sim *sim, struct server *server)
{
    int64_t duration_us = outage_us(sim);

    sim_trace(sim, "cut %s off from its peers for %" PRId64 " ms", server->host.name,
              duration_us / MS);
    for (unsigned other = 0; other < sim->server_count; other++) {
        block(sim, server->host.index, other, duration_us);
        block(sim, other, server->host.index, duration_us);
    }
}

static void hide_successor(void *subject, uint64_t unused)
{
    struct server *deposed = subject;
    struct sim *sim = deposed->host.sim;
    struct server *successor = sim_leader(sim), *voter = any_server(sim);

    (void)unused;
    if (!sim->faults->is_over && successor && successor != deposed) {
        if (voter != deposed && voter != successor)
            wipe(sim, voter);
        isolate_from_peers(sim, successor);
    }
    host_resume(&deposed->host);
}

/* A leader sleeps through an election. When it wakes, its successor is out of reach, and a server
 * that voted may have forgotten it. */
static void depose_unawares(struct sim *sim, struct server *server)
{
    if (!server->core)
        return;
    sim_trace(sim, "pause %s through an election", server->host.name);
    server->host.paused = true;
    later(sim, 700 * MS, hide_successor, server, 0);
}

static void partition(struct sim *sim, struct server *server)
{
    split(sim, sim_below(sim, 1 << HOSTS_MAX) | UINT64_C(1) << server->host.index, true, true);
}

static void cut_one_link(struct sim *sim, struct server *server)
{
    struct server *other = any_server(sim);
    int64_t duration_us = outage_us(sim);

    sim_trace(sim, "cut %s from %s for %" PRId64 " ms", server->host.name, other->host.name,
              duration_us / MS);
    block(sim, server->host.index, other->host.index, duration_us);
    if (sim_one_in(sim, 2))
        block(sim, other->host.index, server->host.index, duration_us);
}

static void reset_connections(struct sim *sim, struct server *server)
{
    sim_trace(sim, "reset some connections of %s", server->host.name);
    for (unsigned i = 0; i < sim->ends->len; i++) {
        struct end *end = g_ptr_array_index(sim->ends, i);

        if ((end->host == &server->host || end->far->host == &server->host) && !end->is_closed &&
            sim_one_in(sim, 2))
            network_reset(end);
    }
}

static void fail_disk(struct sim *sim, struct server *server)
{
    sim_trace(sim, "fail the disk of %s", server->host.name);
    server->disk.error = sim_one_in(sim, 2) ? -ENOSPC : -EIO;
    later(sim, outage_us(sim), repair, server, REPAIR_DISK);
}

static void slow_disk(struct sim *sim, struct server *server)
{
    sim_trace(sim, "slow the disk of %s", server->host.name);
    *(sim_one_in(sim, 3) ? &server->disk.checkpoint_extra_us : &server->disk.latency_us) =
        pick(sim, 10 * MS, 100 * MS, SECONDS);
    later(sim, outage_us(sim), repair, server, REPAIR_DISK);
}

static void step_wall_clock(struct sim *sim, struct server *server)
{
    server->host.wall_offset_ns = ((int64_t)sim_below(sim, 7200) - 3600) * SECONDS * 1000;
}

static void harm_client(struct sim *sim, struct server *unused)
{
    struct client *client = any_client(sim);

    (void)unused;
    if (sim_one_in(sim, 3))
        client_restart(client);
    else if (sim_one_in(sim, 2))
        pause_host(sim, client_host(client), outage_us(sim));
    else
        split(sim, UINT64_C(1) << client_host(client)->index, true, sim_one_in(sim, 2));
}

/* As `coordd member` does: asks whoever leads, until it has an answer. */
static void press_change(void *subject, uint64_t unused)
{
    struct sim *sim = subject;
    struct faults *f = sim->faults;
    struct server *asked = any_server(sim);
    struct member member = server_member(f->subject->host.index);
    const char *why = "done";
    int error = -EREMOTE;

    (void)unused;
    member.kind = f->kind;
    if (asked->core && !asked->host.paused) {
        server_begin_turn(asked);
        uint64_t last_zxid = zab_status(asked->core->zab).last_zxid;
        error = f->removes ? zab_remove_member(asked->core->zab, member.id, &why)
                           : zab_add_member(asked->core->zab, &member, &why);
        if (zab_status(asked->core->zab).last_zxid > last_zxid)
            server_on_moment(asked, MOMENT_NEW_MEMBERS);
        server_end_turn(asked);
    }
    if (error == -EINPROGRESS && f->is_impatient && sim_one_in(sim, 3)) {
        sim_trace(sim, "stop waiting for the change");
        f->changed_zxid = UINT64_MAX;
        f->subject = NULL;
        return;
    }
    if (error == -EREMOTE || error == -EINPROGRESS) {
        later(sim, sim_delay(sim, ADMIN_PAUSE_US), press_change, sim, 0);
        return;
    }
    sim_trace(sim, "%s %s: %s", f->removes ? "remove" : "add", member.address,
              error ? why : "done");
    sim->tallies[f->removes ? TALLY_REMOVALS : TALLY_ADDITIONS] += error == 0;
    f->changed_zxid = error == 0 ? asked->status.applied_zxid : UINT64_MAX;
    f->subject = NULL;
}

static void change_members(struct sim *sim, struct server *server)
{
    struct faults *f = sim->faults;
    struct server *leader = sim_leader(sim);

    if (f->subject || !leader)
        return;
    f->removes = sim->server_count == SERVERS_MAX || sim_one_in(sim, 2);
    f->is_impatient = sim_one_in(sim, 2);
    f->kind = sim_one_in(sim, 4) ? MEMBER_OBSERVER : MEMBER_VOTER;
    f->subject = f->removes ? server : server_deploy(sim, zab_members(leader->core->zab));
    f->subject->may_be_removed |= f->removes;
    sim_trace(sim, "begin to %s %s", f->removes ? "remove" : "add", f->subject->host.name);
    later(sim, sim_one_in(sim, 4) ? outage_us(sim) : 0, repair, f->subject, REPAIR_START);
    press_change(sim, 0);
}

static void (*const kinds[])(struct sim *sim, struct server *server) = {
    crash,
    bounce,
    crash_all,
    retire,
    wipe,
    wipe,
    pause_server,
    isolate,
    isolate_one_way,
    isolate_from_peers,
    partition,
    cut_one_link,
    reset_connections,
    fail_disk,
    slow_disk,
    depose_unawares,
    step_wall_clock,
    harm_client,
    harm_client,
    change_members,
    change_members,
};

static void strike(void *subject, uint64_t unused)
{
    struct server *server = subject;
    struct sim *sim = server->host.sim;
    struct faults *f = sim->faults;

    (void)unused;
    if (!f->is_over)
        kinds[f->enabled[sim_below(sim, f->enabled_count)]](sim, server);
}

static void on_moment(struct server *server, enum moment moment)
{
    struct sim *sim = server->host.sim;
    uint64_t odds = sim->faults->odds[moment];

    if (odds == 0 || !sim_one_in(sim, odds))
        return;
    int64_t step_us = sim->options.network_us + sim->options.disk_us;
    later(sim, (int64_t)sim_below(sim, (uint64_t)pick(sim, 1, step_us, 4 * step_us)), strike,
          sim_one_in(sim, 4) ? any_server(sim) : server, 0);
}

struct sim_options faults_draw_options(uint64_t seed)
{
    struct sim dice = {.random = ~seed}, *d = &dice;
    struct sim_options options = sim_default_options(seed);
    struct zab_tuning *tuning = &options.tuning;

    options.servers = sim_one_in(d, 10) ? 1 : (unsigned)pick(d, 3, 3, 5);
    options.clients = (unsigned)pick(d, 2, 2, 3);
    options.has_reader = sim_one_in(d, 3);
    options.addresses = SERVERS_MAX;
    options.network_us = pick(d, 50, 300, 3 * MS);
    options.disk_us = pick(d, 100, MS, 5 * MS);
    options.think_us = pick(d, 15 * MS, 40 * MS, 100 * MS);
    options.session_timeout_ms = (uint32_t)pick(d, 1000, 1000, 2000);
    /* Small bounds, so that a few hundred writes reach them all. */
    tuning->disk_stall_ms = (uint32_t)pick(d, 500, 500, 5000);
    tuning->counter_max = sim_one_in(d, 10) ? 50 : tuning->counter_max;
    tuning->batch_bytes = (size_t)pick(d, 1, 500, 100000);
    tuning->window_bytes = (size_t)pick(d, 300, 2000, 100000);
    tuning->chunk_bytes = (size_t)pick(d, 200, 1000, 100000);
    tuning->checkpoint_bytes = (size_t)pick(d, 1500, 6000, 100000);
    tuning->retain_bytes = (size_t)pick(d, 0, 1000, 10000);
    tuning->trim_bytes = (size_t)pick(d, 1, 1000, 100000);
    tuning->backlog_bytes = (size_t)pick(d, 3000, 20000, 100000);
    options.ending_step = (uint64_t)pick(d, 0, 1, 1);
    return options;
}

static bool is_change_done(struct sim *sim)
{
    for (unsigned i = 0; i < sim->server_count; i++)
        server_start(&sim->servers[i]);
    for (unsigned i = 0; i < sim->server_count; i++)
        if (sim->servers[i].core && sim->servers[i].is_retiring)
            return false;
    return !sim->faults->subject;
}

static void upgrade(void *server, uint64_t unused)
{
    (void)unused;
    server_upgrade(server);
}

/* The founders begin as an old release, and each is upgraded while the faults go on. */
static void plan_upgrade(struct sim *sim)
{
    for (unsigned i = 0; i < sim->server_count; i++) {
        sim->servers[i].is_old = true;
        later(sim, (int64_t)sim_below(sim, TORMENT_US * 3 / 4), upgrade, &sim->servers[i], 0);
    }
}

static bool has_newest_rules(struct sim *sim)
{
    return oracle_rules(sim->oracle) == COORD_RULES_NEWEST;
}

static void repair_all(struct sim *sim)
{
    sim_trace(sim, "repair everything");
    sim->faults->is_over = true;
    sim->is_rough = false;
    sim->on_moment = NULL;
    network_heal(sim);
    for (unsigned i = 0; i < sim->server_count; i++) {
        repair(&sim->servers[i], REPAIR_DISK);
        host_resume(&sim->servers[i].host);
    }
    for (unsigned i = 0; i < sim->options.clients; i++)
        host_resume(client_host(sim->clients[i]));
    CHECK(sim, sim_run_until(sim, is_change_done, 60 * SECONDS),
          "a membership change or a shutdown does not end");
    CHECK(sim, sim_run_until(sim, has_newest_rules, 60 * SECONDS), "the rules are never raised");
}

void faults_run(struct sim *sim)
{
    struct faults *f = sim->faults = g_new0(struct faults, 1);

    sim->on_moment = on_moment;
    sim->is_rough = !sim_one_in(sim, 4);
    f->enabled_count = (uint32_t)pick(sim, 2, 4, 8);
    for (uint32_t i = 0; i < f->enabled_count; i++)
        f->enabled[i] = (uint32_t)sim_below(sim, COUNT(kinds));
    f->pause_us = pick(sim, 60 * MS, 200 * MS, 600 * MS);
    f->odds[MOMENT_DISK_STEP] = (uint64_t)pick(sim, 0, 40, 200);
    f->odds[MOMENT_VOTE] = (uint64_t)pick(sim, 0, 4, 10);
    f->odds[MOMENT_NEW_LEADER] = (uint64_t)pick(sim, 0, 2, 4);
    f->odds[MOMENT_SNAPSHOT] = (uint64_t)pick(sim, 0, 2, 5);
    f->odds[MOMENT_NEW_MEMBERS] = (uint64_t)pick(sim, 0, 1, 2);
    for (uint64_t left = sim_one_in(sim, 4) ? 1 + sim_below(sim, 3) : 0; left > 0; left--)
        disk_restore(any_server(sim), WALL_ORIGIN_NS - (int64_t)sim_below(sim, UINT32_MAX));
    if (sim_one_in(sim, 3))
        plan_upgrade(sim);
    for (unsigned i = 0; i < sim->server_count; i++)
        later(sim, sim_delay(sim, 5 * MS), repair, &sim->servers[i], REPAIR_START);
    while (sim->now_us < TORMENT_US) {
        sim_run(sim, sim_delay(sim, f->pause_us));
        struct server *leader = sim_leader(sim);
        strike(leader && sim_one_in(sim, 2) ? leader : any_server(sim), 0);
    }
    repair_all(sim);
}
