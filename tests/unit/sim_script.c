#include "tests/unit/sim_script.h"

#define LIMIT_US (20 * SECONDS)

void await(struct sim *sim, bool (*condition)(struct sim *sim))
{
    assert_true(sim_run_until(sim, condition, LIMIT_US));
}

void start_all(struct sim *sim)
{
    for (unsigned i = 0; i < sim->server_count; i++)
        server_start(&sim->servers[i]);
}

struct sim *cluster_with(struct sim_options options)
{
    struct sim *sim = sim_new(&options);

    start_all(sim);
    await(sim, sim_is_in_step);
    sim_run(sim, SECONDS + (int64_t)sim_below(sim, SECONDS));
    return sim;
}

struct sim *cluster(unsigned servers, uint64_t seed)
{
    struct sim_options options = sim_default_options(seed);

    options.servers = servers;
    return cluster_with(options);
}

struct sim *cluster_without_clients(void)
{
    struct sim_options options = sim_default_options(1);

    options.clients = 0;
    return cluster_with(options);
}

void finish(struct sim *sim)
{
    sim_settle(sim);
    sim_free(sim);
}

struct server *follower(struct sim *sim, unsigned nth)
{
    return &sim->servers[(sim_leader(sim)->host.index + 1 + nth) % sim->server_count];
}

int64_t time_to_next_leader(struct sim *sim, uint32_t old_epoch)
{
    int64_t began_us = sim->now_us;

    while (!sim_leader(sim) || sim_leader(sim)->status.epoch == old_epoch) {
        assert_true(sim->now_us - began_us < LIMIT_US);
        sim_run(sim, MS);
    }
    return sim->now_us - began_us;
}

void assert_writes_go_on(struct sim *sim)
{
    uint64_t writes = sim->tallies[TALLY_WRITES];

    sim_run(sim, 2 * SECONDS);
    assert_true(sim->tallies[TALLY_WRITES] > writes + 20);
}

int change_members(struct sim *sim, struct member member, bool removes)
{
    int error = -EREMOTE;
    const char *why;

    for (int i = 0; i < 1000 && (error == -EREMOTE || error == -EINPROGRESS); i++) {
        struct server *leader = sim_leader(sim);

        if (leader) {
            server_begin_turn(leader);
            error = removes ? zab_remove_member(leader->core->zab, member.id, &why)
                            : zab_add_member(leader->core->zab, &member, &why);
            server_end_turn(leader);
        }
        sim_run(sim, 5 * MS);
    }
    return error;
}

struct server *add_server(struct sim *sim, enum member_kind kind)
{
    struct server *server = server_deploy(sim, zab_members(sim_leader(sim)->core->zab));
    struct member member = server_member(server->host.index);

    member.kind = kind;
    server_start(server);
    assert_int_equal(change_members(sim, member, false), 0);
    await(sim, sim_is_healthy);
    return server;
}
