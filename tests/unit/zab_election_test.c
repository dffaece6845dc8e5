/* Forming a cluster and replacing a leader, in scripted runs of the simulator. Times are simulated.
 */
#include "server/zab/message.h"
#include "tests/unit/sim_script.h"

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
        assert_int_equal(zab_add_member(leader->core->zab, &observer, &why), -EINPROGRESS);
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
        cmocka_unit_test(a_cluster_forms_only_when_all_have_met),
        cmocka_unit_test(founders_must_agree_on_the_members),
        cmocka_unit_test(a_server_that_only_joins_founds_nothing),
        cmocka_unit_test(a_lost_leader_is_replaced_quickly),
        cmocka_unit_test(a_stalled_machine_holds_no_election),
        cmocka_unit_test(a_flapping_server_deposes_nobody),
        cmocka_unit_test(an_idle_cluster_does_little),
        cmocka_unit_test(a_write_costs_three_messages_a_follower),
        cmocka_unit_test(a_server_of_another_cluster_is_refused),
        cmocka_unit_test(bad_input_ends_only_its_link),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
