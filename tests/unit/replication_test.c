/* Scripted runs of the simulator: promises about time and cost that random faults do not check, and
 * cases that they do not reach. Times are simulated ones. */
#include "tests/sim/oracle.h"

#include "server/zab/batch.h"
#include "server/zab/message.h"

#include <setjmp.h>

#include <cmocka.h>

#define LIMIT_US (20 * SECONDS)

static void await(struct sim *sim, bool (*condition)(struct sim *sim))
{
    assert_true(sim_run_until(sim, condition, LIMIT_US));
}

static void start_all(struct sim *sim)
{
    for (unsigned i = 0; i < sim->server_count; i++)
        server_start(&sim->servers[i]);
}

static struct sim *cluster_with(struct sim_options options)
{
    struct sim *sim = sim_new(&options);

    start_all(sim);
    await(sim, sim_is_healthy);
    sim_run(sim, SECONDS + (int64_t)sim_below(sim, SECONDS));
    return sim;
}

static struct sim *cluster(unsigned servers, uint64_t seed)
{
    struct sim_options options = sim_default_options(seed);

    options.servers = servers;
    return cluster_with(options);
}

static struct sim *cluster_without_clients(void)
{
    struct sim_options options = sim_default_options(1);

    options.clients = 0;
    return cluster_with(options);
}

static void finish(struct sim *sim)
{
    sim_settle(sim);
    sim_free(sim);
}

static struct server *follower(struct sim *sim, unsigned nth)
{
    return &sim->servers[(sim_leader(sim)->host.index + 1 + nth) % sim->server_count];
}

static int64_t time_to_next_leader(struct sim *sim, uint32_t old_epoch)
{
    int64_t began_us = sim->now_us;

    while (!sim_leader(sim) || sim_leader(sim)->status.epoch == old_epoch) {
        assert_true(sim->now_us - began_us < LIMIT_US);
        sim_run(sim, MS);
    }
    return sim->now_us - began_us;
}

static void assert_writes_go_on(struct sim *sim)
{
    uint64_t writes = sim->tallies[TALLY_WRITES];

    sim_run(sim, 2 * SECONDS);
    assert_true(sim->tallies[TALLY_WRITES] > writes + 20);
}

static void random_faults_break_nothing(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) { /* The sanitized build runs these too. */
        struct sim_options options = faults_draw_options(seed);
        struct sim *sim = sim_new(&options);

        faults_run(sim);
        finish(sim);
    }
}

static unsigned steps_to_crash;

static void cut_all_power(void *subject, uint64_t unused)
{
    struct sim *sim = subject;

    (void)unused;
    for (unsigned i = 0; i < sim->server_count; i++)
        server_crash(&sim->servers[i], true);
    start_all(sim);
}

static void count_step(struct server *server, enum moment moment)
{
    (void)moment;
    if (steps_to_crash > 0 && --steps_to_crash == 0)
        sim_after(server->host.sim, 0,
                  (struct event){.run = cut_all_power, .subject = server->host.sim});
}

/* The steps are those of founding, writes, checkpoints, an election and a snapshot. */
static void a_power_cut_at_any_disk_step_loses_nothing(void **state)
{
    struct sim_options options = sim_default_options(1);

    (void)state;
    options.clients = 1;
    options.think_us = 20 * MS;
    options.tuning.chunk_bytes = 300;
    options.tuning.checkpoint_bytes = 1500;
    options.tuning.retain_bytes = 0;
    for (unsigned step = 1; steps_to_crash == 0; step++) {
        struct sim *sim = sim_new(&options);

        steps_to_crash = step;
        sim->on_moment = count_step;
        start_all(sim);
        sim_run(sim, 100 * MS);
        for (unsigned i = 0; i < 2; i++) /* The third server leads. */
            sim->blocked[2][i] = sim->blocked[i][2] = true;
        sim_run(sim, 1500 * MS);
        network_heal(sim);
        sim_run(sim, 100 * MS);
        sim->on_moment = NULL;
        if (steps_to_crash > 0)
            assert_true(step > 200 && sim->tallies[TALLY_SNAPSHOTS] > 0);
        finish(sim);
    }
}

static void a_cluster_forms_only_when_all_have_met(void **state)
{
    struct sim_options options = sim_default_options(1);
    struct sim *sim = sim_new(&options);

    (void)state;
    server_start(&sim->servers[0]);
    server_start(&sim->servers[1]);
    sim_run(sim, 5 * SECONDS);
    assert_int_equal(sim->tallies[TALLY_LEADERS], 0);
    start_all(sim);
    assert_in_range(time_to_next_leader(sim, 0), 0, 10 * MS);
    finish(sim);
}

static void founders_must_agree_on_the_members(void **state)
{
    struct sim_options options = sim_default_options(1);
    struct sim *sim = sim_new(&options);

    (void)state;
    members_remove(&sim->servers[0].flags, 2);
    start_all(sim);
    sim_run(sim, 5 * SECONDS);
    assert_int_equal(sim->tallies[TALLY_LEADERS], 0);
    sim_free(sim);
}

static void a_server_that_only_joins_founds_nothing(void **state)
{
    struct sim_options options = sim_default_options(1);
    struct sim *sim = sim_new(&options);

    (void)state;
    sim->servers[1].joins_only = true;
    start_all(sim);
    sim_run(sim, 5 * SECONDS);
    assert_int_equal(sim->tallies[TALLY_LEADERS], 0);
    sim_free(sim);
}

static void a_lost_leader_is_replaced_quickly(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct sim *sim = cluster(seed % 2 ? 3 : 5, seed);
        struct server *old = sim_leader(sim);
        uint32_t epoch = old->status.epoch;

        server_crash(old, false);
        assert_in_range(time_to_next_leader(sim, epoch), 0, 5 * MS);
        server_start(old);
        await(sim, sim_is_healthy);

        old = sim_leader(sim);
        old->host.paused = true;
        assert_in_range(time_to_next_leader(sim, old->status.epoch), 300 * MS, 420 * MS);
        host_resume(&old->host);
        await(sim, sim_is_healthy);

        old = sim_leader(sim);
        epoch = old->status.epoch;
        server_retire(old);
        assert_in_range(time_to_next_leader(sim, epoch), 0, 5 * MS);
        sim_run(sim, 5 * MS);
        assert_null(old->core);
        assert_int_equal(sim->tallies[TALLY_EXPIRIES], 0);
        sim_free(sim);
    }
}

static void a_stalled_machine_holds_no_election(void **state)
{
    struct sim *sim = cluster(3, 1);
    uint64_t leaders = sim->tallies[TALLY_LEADERS];

    (void)state;
    for (int stall = 0; stall < 50; stall++) {
        struct server *leader = sim_leader(sim);

        for (unsigned i = 0; i < sim->server_count; i++)
            sim->servers[i].host.paused = true;
        sim_run(sim, (int64_t)sim_below(sim, 3 * SECONDS));
        host_resume(&follower(sim, 0)->host);
        host_resume(&follower(sim, 1)->host);
        sim_run(sim, 100 * MS); /* The leader is the last to run again. */
        host_resume(&leader->host);
        sim_run(sim, 200 * MS + (int64_t)sim_below(sim, 100 * MS));
    }
    assert_int_equal(sim->tallies[TALLY_LEADERS], leaders);
    finish(sim);
}

static void a_flapping_server_deposes_nobody(void **state)
{
    struct sim *sim = cluster(3, 1);
    uint64_t leaders = sim->tallies[TALLY_LEADERS];

    (void)state;
    for (int flap = 0; flap < 24; flap++) {
        struct server *flapping = follower(sim, 0);

        if (flap % 4 == 0)
            server_crash(flapping, flap % 8 == 0);
        else
            network_isolate(&flapping->host, flap & 1, flap & 2);
        sim_run(sim, (int64_t)sim_below(sim, 3 * SECONDS));
        network_heal(sim);
        start_all(sim);
        sim_run(sim, (int64_t)sim_below(sim, SECONDS));
    }
    assert_int_equal(sim->tallies[TALLY_LEADERS], leaders);
    finish(sim);
}

static void an_idle_cluster_does_little(void **state)
{
    struct sim *sim = cluster_without_clients();
    uint64_t turns = sim->tallies[TALLY_TURNS], writes = sim->tallies[TALLY_LOG_WRITES];

    (void)state;
    sim_run(sim, 10 * SECONDS);
    assert_in_range(sim->tallies[TALLY_TURNS] - turns, 1, 10 * 3 * 30);
    assert_int_equal(sim->tallies[TALLY_LOG_WRITES], writes);
    sim_free(sim);
}

/* Adding an observer that never comes is one batch, with no client's traffic around it. */
static void a_write_costs_three_messages_a_follower(void **state)
{
    struct sim *sim = cluster_without_clients();
    struct server *leader = sim_leader(sim);
    uint64_t fewest_sends = UINT64_MAX;
    const char *why;

    (void)state;
    for (unsigned i = 0; i < 3; i++) { /* At most one meets a heartbeat, and one a redial. */
        struct member observer = server_member(3 + i);
        uint64_t sends = sim->tallies[TALLY_PEER_SENDS], writes = sim->tallies[TALLY_LOG_WRITES];
        uint64_t dials = sim->ends->len;

        observer.kind = MEMBER_OBSERVER;
        server_begin_turn(leader);
        assert_int_equal(core_add_member(leader->core, &observer, &why), -EINPROGRESS);
        server_end_turn(leader);
        sim_run(sim, MS);
        for (unsigned s = 0; s < 3; s++)
            assert_int_equal(sim->servers[s].status.applied_zxid, leader->status.last_zxid);
        assert_int_equal(sim->tallies[TALLY_LOG_WRITES] - writes, 3);
        sends = sim->tallies[TALLY_PEER_SENDS] - sends - (sim->ends->len - dials);
        fewest_sends = MIN(fewest_sends, sends);
    }
    assert_int_equal(fewest_sends, 2 * 3);
    sim_free(sim);
}

static void an_empty_disk_has_no_vote(void **state)
{
    struct sim *sim = cluster(3, 1);
    struct server *leader = sim_leader(sim), *stale = follower(sim, 0), *wiped = follower(sim, 1);

    (void)state;
    server_crash(stale, false);
    assert_writes_go_on(sim);
    server_crash(leader, false);
    server_crash(wiped, false);
    disk_wipe(&wiped->disk);
    server_start(stale);
    server_start(wiped);
    sim_run(sim, 10 * SECONDS);
    assert_null(sim_leader(sim));
    server_start(leader);
    finish(sim);
}

static void two_empty_disks_found_no_second_cluster(void **state)
{
    struct sim *sim = cluster(3, 1);
    uint64_t leaders = sim->tallies[TALLY_LEADERS];

    (void)state;
    for (unsigned i = 0; i < 3; i++)
        server_crash(&sim->servers[i], false);
    disk_wipe(&sim->servers[1].disk);
    disk_wipe(&sim->servers[2].disk);
    start_all(sim);
    sim_run(sim, 10 * SECONDS);
    assert_int_equal(sim->tallies[TALLY_LEADERS], leaders);
    sim_free(sim);
}

static void a_server_of_another_cluster_is_refused(void **state)
{
    struct sim *other = cluster(3, 2);
    struct disk foreign = other->servers[0].disk;

    (void)state;
    disk_init(&other->servers[0].disk, 0);
    sim_free(other);
    foreign.log_job = NULL;
    foreign.promise.epoch = 9;

    struct sim *sim = cluster(3, 1);
    struct server *stranger = &sim->servers[0];
    server_crash(stranger, false);
    disk_free(&stranger->disk);
    stranger->disk = foreign;
    server_start(stranger);
    assert_writes_go_on(sim);
    assert_int_equal(stranger->status.role, ZAB_ELECTING);
    assert_int_equal(stranger->status.last_zxid, foreign.last_zxid);
    assert_int_equal(sim_leader(sim)->status.epoch, 1);
    sim_free(sim);
}

static struct sim *busy_cluster_with_small_bounds(void)
{
    struct sim_options options = sim_default_options(1);

    options.think_us = MS;
    options.tuning.window_bytes = options.tuning.retain_bytes = 4000;
    options.tuning.checkpoint_bytes = 10000;
    options.tuning.backlog_bytes = 30000;
    options.disk_us = 2 * MS; /* Each write then adds several batches. */
    options.tuning.batch_bytes = options.tuning.trim_bytes = 1;
    return cluster_with(options);
}

static void the_log_stays_bounded_behind_a_stuck_checkpoint(void **state)
{
    struct sim *sim = busy_cluster_with_small_bounds();
    struct server *stuck = follower(sim, 0);

    (void)state;
    stuck->disk.checkpoint_extra_us = 10 * SECONDS;
    assert_writes_go_on(sim);
    assert_writes_go_on(sim);
    assert_in_range(stuck->status.log_bytes, 0, 160000);
    stuck->disk.checkpoint_extra_us = 0;
    finish(sim);
}

static void the_log_stays_bounded_behind_a_stuck_follower(void **state)
{
    struct sim *sim = busy_cluster_with_small_bounds();
    struct server *stuck = follower(sim, 0), *leader = sim_leader(sim);
    uint64_t began_zxid = leader->status.last_zxid;

    (void)state;
    stuck->disk.latency_us = 10 * SECONDS;
    for (int i = 0; i < 400; i++) {
        sim_run(sim, 10 * MS);
        assert_in_range(leader->status.log_bytes, 0, 60000);
        assert_in_range(disk_log_bytes(&leader->disk), 0, 60000);
        assert_in_range(stuck->status.log_bytes, 0, 30000);
    }
    assert_true(leader->status.last_zxid > began_zxid + 2000);
    stuck->disk.latency_us = sim->options.disk_us;
    await(sim, sim_is_healthy);
    assert_true(stuck->status.snapshots_installed > 0);
    finish(sim);
}

static void a_leader_with_a_bad_disk_steps_aside(void **state)
{
    struct sim *sim = cluster(3, 1);
    struct server *full = sim_leader(sim);

    (void)state;
    full->disk.error = -ENOSPC;
    assert_writes_go_on(sim);
    assert_int_equal(full->status.role, ZAB_ELECTING);
    assert_int_equal(full->status.disk_error, -ENOSPC);
    full->disk.error = 0;
    await(sim, sim_is_healthy);

    struct server *stalled = sim_leader(sim);
    stalled->disk.latency_us = 20 * SECONDS;
    assert_writes_go_on(sim);
    assert_in_range(time_to_next_leader(sim, stalled->status.epoch), 0, 4 * SECONDS);
    stalled->disk.latency_us = MS;
    finish(sim);
}

static void a_damaged_server_stops_and_is_refilled(void **state)
{
    struct sim *sim = cluster(3, 1);
    struct server *damaged = sim_leader(sim);

    (void)state;
    damaged->disk.error = -EBADMSG;
    assert_writes_go_on(sim);
    assert_null(damaged->core);
    disk_wipe(&damaged->disk);
    damaged->joins_only = true;
    server_start(damaged);
    finish(sim);
}

static void a_tree_that_differs_stops_its_server(void **state)
{
    struct sim *sim = cluster(3, 1);
    struct server *astray = follower(sim, 0);

    (void)state;
    assert_true(astray->status.digests_compared > 0);
    astray->may_diverge = true;
    oracle_corrupt(sim->oracle, astray);
    assert_writes_go_on(sim);
    assert_null(astray->core);
    sim_free(sim);
}

static int change(struct sim *sim, struct member member, bool removes)
{
    int error = -EREMOTE;
    const char *why;

    for (int i = 0; i < 1000 && (error == -EREMOTE || error == -EINPROGRESS); i++) {
        struct server *leader = sim_leader(sim);

        if (leader) {
            server_begin_turn(leader);
            error = removes ? core_remove_member(leader->core, member.id, &why)
                            : core_add_member(leader->core, &member, &why);
            server_end_turn(leader);
        }
        sim_run(sim, 5 * MS);
    }
    return error;
}

static struct server *add_server(struct sim *sim, enum member_kind kind)
{
    struct server *server = server_deploy(sim, core_members(sim_leader(sim)->core));
    struct member member = server_member(server->host.index);

    member.kind = kind;
    server_start(server);
    assert_int_equal(change(sim, member, false), 0);
    await(sim, sim_is_healthy);
    return server;
}

static void every_founder_can_be_replaced_under_load(void **state)
{
    struct sim *sim = cluster(3, 1);

    (void)state;
    add_server(sim, MEMBER_VOTER);
    add_server(sim, MEMBER_VOTER);
    for (unsigned i = 3; i-- > 0;) { /* The leader is among them. */
        add_server(sim, MEMBER_VOTER);
        sim->servers[i].may_be_removed = true;
        assert_int_equal(change(sim, server_member(i), true), 0);
        assert_writes_go_on(sim);
        assert_null(sim->servers[i].core);
    }
    assert_int_equal(members_voter_count(core_members(sim_leader(sim)->core)), 5);
    assert_int_equal(sim->tallies[TALLY_EXPIRIES], 0);
    finish(sim);
}

static void observers_and_learners_make_no_quorum(void **state)
{
    struct sim *sim = cluster(3, 1);

    (void)state;
    assert_int_equal(add_server(sim, MEMBER_OBSERVER)->status.role, ZAB_OBSERVER);
    assert_int_equal(change(sim, server_member(4), false), 0); /* It never starts. */
    server_crash(&sim->servers[0], false);
    assert_writes_go_on(sim);
    server_crash(&sim->servers[1], false);
    sim_run(sim, 2 * SECONDS);
    assert_null(sim_leader(sim));
    sim_free(sim);
}

static void unsound_changes_are_refused(void **state)
{
    struct sim *sim = cluster(3, 1);
    struct server *down = follower(sim, 0);

    (void)state;
    assert_int_equal(change(sim, (struct member){1, MEMBER_VOTER, "s9"}, false), -EEXIST);
    assert_int_equal(change(sim, (struct member){1, MEMBER_OBSERVER, "s1"}, false), -EEXIST);
    assert_int_equal(change(sim, (struct member){9, MEMBER_VOTER, "s1"}, false), -EADDRINUSE);
    assert_int_equal(change(sim, (struct member){0, MEMBER_VOTER, "s9"}, false), -EINVAL);
    server_crash(down, false);
    assert_int_equal(change(sim, server_member(follower(sim, 1)->host.index), true), -EDEADLK);
    assert_int_equal(change(sim, server_member(down->host.index), true), 0);
    sim_free(sim);

    sim = cluster(1, 1);
    assert_int_equal(change(sim, server_member(0), true), -EDEADLK);
    sim_free(sim);
}

static void a_backup_may_be_restored_on_some_or_all(void **state)
{
    (void)state;
    for (unsigned restored = 1; restored <= 3; restored++) {
        struct sim_options options = sim_default_options(restored);
        struct sim *sim = sim_new(&options);

        for (unsigned i = 0; i < restored; i++)
            disk_restore(&sim->servers[i], WALL_ORIGIN_NS + i);
        start_all(sim);
        await(sim, sim_is_healthy);
        assert_int_equal(sim->tallies[TALLY_SNAPSHOTS], 2);
        finish(sim);
    }
}

static void a_second_restore_does_not_join_the_first(void **state)
{
    struct sim_options options = sim_default_options(1);

    (void)state;
    options.clients = 0;

    struct sim *sim = sim_new(&options);
    struct server *again = &sim->servers[0];
    disk_restore(again, WALL_ORIGIN_NS);
    start_all(sim);
    await(sim, sim_is_healthy);
    server_crash(again, false);
    disk_restore(again, WALL_ORIGIN_NS + 60 * SECONDS * 1000);

    uint64_t restored_zxid = again->disk.checkpoint_zxid;
    server_start(again);
    sim_run(sim, 5 * SECONDS);
    assert_non_null(sim_leader(sim));
    assert_int_equal(again->status.role, ZAB_ELECTING);
    assert_int_equal(again->status.last_zxid, restored_zxid);
    sim_free(sim);
}

static uint64_t restored_at(uint64_t zxid, int64_t seconds)
{
    struct buffer meta = {0};

    assert_int_equal(core_restore_position(&zxid, &meta, WALL_ORIGIN_NS + seconds * SECONDS * 1000),
                     0);
    buffer_free(&meta);
    return zxid;
}

static void a_later_restore_has_later_zxids(void **state)
{
    const uint64_t elections = zxid_of(2, 0), backup = zxid_of(7, 100);
    const uint64_t recent_backup = restored_at(backup, 0) + elections;

    (void)state;
    assert_true(restored_at(backup, 0) > backup + 1000 * elections);
    assert_true(restored_at(recent_backup, 0) > recent_backup + 1000 * elections);
    for (int64_t s = 5; s < 10000; s += 10) {
        assert_true(restored_at(backup, s + 10) > restored_at(backup, s) + elections);
        assert_true(restored_at(recent_backup, s + 10) > restored_at(recent_backup, s) + elections);
    }
}

/* Its first batch names it alone, and it must not take that for a cluster to found. */
static void a_wiped_founder_of_a_grown_cluster_founds_nothing(void **state)
{
    struct sim *sim = cluster(1, 1);
    struct server *founder = &sim->servers[0];

    (void)state;
    add_server(sim, MEMBER_VOTER);
    add_server(sim, MEMBER_VOTER);
    server_set_flags(founder, core_members(founder->core));
    server_crash(founder, false);
    g_ptr_array_set_size(founder->disk.rows, 1);
    founder->disk.promise = (struct disk_promise){0};
    network_isolate(&founder->host, true, true);
    server_start(founder);
    sim_run(sim, SECONDS);
    assert_int_equal(founder->status.leader, 0);
    network_heal(sim);
    finish(sim);
}

static void stalled_disks_expire_no_session(void **state)
{
    struct sim *sim = cluster(3, 1);

    (void)state;
    follower(sim, 0)->disk.latency_us = follower(sim, 1)->disk.latency_us = 15 * SECONDS;
    sim_run(sim, SECONDS);
    for (unsigned i = 0; i < 3; i++)
        sim->servers[i].disk.latency_us = MS;
    sim_run(sim, 25 * SECONDS);
    assert_writes_go_on(sim);
    assert_int_equal(sim->tallies[TALLY_EXPIRIES], 0);
    finish(sim);
}

static void ignore_bytes(struct end *end, struct bytes bytes)
{
    (void)end;
    (void)bytes;
}

static void ignore_close(struct end *end)
{
    (void)end;
}

static void assert_hung_up_on(struct sim *sim, struct bytes bytes, int64_t within_us)
{
    static const struct end_handlers handlers = {.received = ignore_bytes, .closed = ignore_close};
    struct end *end = network_dial(&sim->servers[SERVERS_MAX - 1].host, sim_leader(sim)->host.name,
                                   &handlers, NULL);

    network_send(end, bytes);
    sim_run(sim, within_us);
    assert_true(end->is_closed);
}

static void bad_input_ends_only_its_link(void **state)
{
    struct sim *sim = cluster(3, 1);
    struct message hello = {MESSAGE_HELLO, .hello = {MESSAGE_MAGIC, MESSAGE_VERSION + 1, 9, 1}};
    struct buffer frames = {0};

    (void)state;
    assert_hung_up_on(sim, bytes_of_text("GET / HTTP/1.1\r\n\r\n"), MS);
    assert_hung_up_on(sim, bytes_of("\0\0", 2), 3 * SECONDS);
    message_encode(&frames, &hello);
    assert_hung_up_on(sim, buffer_bytes(&frames), MS);
    frames.len = 0;
    hello.hello.version = MESSAGE_VERSION;
    message_encode(&frames, &hello);
    buffer_u32(&frames, MESSAGE_BYTES_MAX + 1);
    assert_hung_up_on(sim, buffer_bytes(&frames), MS);
    buffer_free(&frames);
    assert_int_equal(sim->tallies[TALLY_LEADERS], 1);
    finish(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_faults_break_nothing),
        cmocka_unit_test(a_power_cut_at_any_disk_step_loses_nothing),
        cmocka_unit_test(a_cluster_forms_only_when_all_have_met),
        cmocka_unit_test(founders_must_agree_on_the_members),
        cmocka_unit_test(a_server_that_only_joins_founds_nothing),
        cmocka_unit_test(a_lost_leader_is_replaced_quickly),
        cmocka_unit_test(a_stalled_machine_holds_no_election),
        cmocka_unit_test(a_flapping_server_deposes_nobody),
        cmocka_unit_test(an_idle_cluster_does_little),
        cmocka_unit_test(a_write_costs_three_messages_a_follower),
        cmocka_unit_test(an_empty_disk_has_no_vote),
        cmocka_unit_test(two_empty_disks_found_no_second_cluster),
        cmocka_unit_test(a_server_of_another_cluster_is_refused),
        cmocka_unit_test(the_log_stays_bounded_behind_a_stuck_checkpoint),
        cmocka_unit_test(the_log_stays_bounded_behind_a_stuck_follower),
        cmocka_unit_test(a_leader_with_a_bad_disk_steps_aside),
        cmocka_unit_test(a_damaged_server_stops_and_is_refilled),
        cmocka_unit_test(a_tree_that_differs_stops_its_server),
        cmocka_unit_test(every_founder_can_be_replaced_under_load),
        cmocka_unit_test(observers_and_learners_make_no_quorum),
        cmocka_unit_test(unsound_changes_are_refused),
        cmocka_unit_test(a_backup_may_be_restored_on_some_or_all),
        cmocka_unit_test(a_second_restore_does_not_join_the_first),
        cmocka_unit_test(a_later_restore_has_later_zxids),
        cmocka_unit_test(a_wiped_founder_of_a_grown_cluster_founds_nothing),
        cmocka_unit_test(stalled_disks_expire_no_session),
        cmocka_unit_test(bad_input_ends_only_its_link),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
