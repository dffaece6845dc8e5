/* Crashes, bad disks, restores and the bounds on the log, in scripted runs of the simulator. */
#include "server/zab/batch.h"
#include "tests/unit/sim_script.h"

static void random_faults_break_nothing(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 50; seed++) { /* The sanitized build runs these too. */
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
    sim_run(sim, 12 * SECONDS); /* The write that it is stuck in has to end first. */
    assert_true(stuck->status.snapshots_installed > 0);
    assert_in_range(leader->status.last_zxid - stuck->status.applied_zxid, 0, 50);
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

static uint64_t restored_at(uint64_t zxid, int64_t ms)
{
    struct buffer meta = {0};

    assert_int_equal(
        zab_restore_position(&zxid, &meta, WALL_ORIGIN_NS, WALL_ORIGIN_NS + ms * MS * 1000), 0);
    buffer_free(&meta);
    return zxid;
}

static void a_later_restore_has_later_zxids(void **state)
{
    const uint64_t elections = zxid_of(2, 0);
    uint64_t backup = zxid_of(7, 100);

    (void)state;
    /* Each next backup is of the cluster that the last one has just been restored to. */
    for (int restores = 0; restores < 3; restores++, backup = restored_at(backup, 0) + elections) {
        assert_true(restored_at(backup, 0) > backup + 1000 * elections);
        for (int64_t ms = 0; ms < 20000000; ms += 997) {
            uint64_t first = restored_at(backup, ms);

            assert_true(restored_at(backup, ms + 10000) > first + elections);
            assert_true(zxid_epoch(restored_at(backup, ms + ZAB_RESTORE_APART_MS)) >
                        zxid_epoch(first));
        }
    }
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_faults_break_nothing),
        cmocka_unit_test(a_power_cut_at_any_disk_step_loses_nothing),
        cmocka_unit_test(an_empty_disk_has_no_vote),
        cmocka_unit_test(two_empty_disks_found_no_second_cluster),
        cmocka_unit_test(the_log_stays_bounded_behind_a_stuck_checkpoint),
        cmocka_unit_test(the_log_stays_bounded_behind_a_stuck_follower),
        cmocka_unit_test(a_leader_with_a_bad_disk_steps_aside),
        cmocka_unit_test(a_damaged_server_stops_and_is_refilled),
        cmocka_unit_test(a_tree_that_differs_stops_its_server),
        cmocka_unit_test(a_backup_may_be_restored_on_some_or_all),
        cmocka_unit_test(a_second_restore_does_not_join_the_first),
        cmocka_unit_test(a_later_restore_has_later_zxids),
        cmocka_unit_test(stalled_disks_expire_no_session),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
