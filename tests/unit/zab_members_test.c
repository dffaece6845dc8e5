/* Membership changes and observers, in scripted runs of the simulator. */
#include "tests/unit/sim_script.h"

static void every_founder_can_be_replaced_under_load(void **state)
{
    struct sim *sim = cluster(3, 1);

    (void)state;
    add_server(sim, MEMBER_VOTER);
    add_server(sim, MEMBER_VOTER);
    for (unsigned i = 3; i-- > 0;) { /* The leader is among them. */
        add_server(sim, MEMBER_VOTER);
        sim->servers[i].may_be_removed = true;
        assert_int_equal(change_members(sim, server_member(i), true), 0);
        assert_writes_go_on(sim);
        assert_null(sim->servers[i].core);
    }
    assert_int_equal(members_voter_count(zab_members(sim_leader(sim)->core->zab)), 5);
    assert_int_equal(sim->tallies[TALLY_EXPIRIES], 0);
    finish(sim);
}

static void observers_and_learners_make_no_quorum(void **state)
{
    struct sim *sim = cluster(3, 1);

    (void)state;
    assert_int_equal(add_server(sim, MEMBER_OBSERVER)->status.role, ZAB_OBSERVER);
    assert_int_equal(change_members(sim, server_member(4), false), 0); /* It never starts. */
    server_crash(&sim->servers[0], false);
    assert_writes_go_on(sim);
    server_crash(&sim->servers[1], false);
    sim_run(sim, 2 * SECONDS);
    assert_null(sim_leader(sim));
    sim_free(sim);
}

/* Its flags name it as a voter, and after a restart it has applied no list yet. */
static void a_restarted_observer_never_leads(void **state)
{
    struct sim *sim = cluster_without_clients();
    struct server *observer = add_server(sim, MEMBER_OBSERVER);

    (void)state;
    for (unsigned i = 0; i < sim->server_count; i++)
        server_crash(&sim->servers[i], false);
    for (unsigned i = 0; i < 3; i++) /* The voters hear only the observer. */
        for (unsigned j = 0; j < 3; j++)
            sim->blocked[i][j] = true;
    start_all(sim);
    sim_run(sim, SECONDS);
    assert_int_equal(observer->status.epoch, 1);
    sim_free(sim);
}

static void unsound_changes_are_refused(void **state)
{
    struct sim *sim = cluster(3, 1);
    struct server *down = follower(sim, 0);

    (void)state;
    assert_int_equal(change_members(sim, (struct member){1, MEMBER_VOTER, "s9"}, false), -EEXIST);
    assert_int_equal(change_members(sim, (struct member){1, MEMBER_OBSERVER, "s1"}, false),
                     -EEXIST);
    assert_int_equal(change_members(sim, (struct member){9, MEMBER_VOTER, "s1"}, false),
                     -EADDRINUSE);
    assert_int_equal(change_members(sim, (struct member){0, MEMBER_VOTER, "s9"}, false), -EINVAL);
    server_crash(down, false);
    assert_int_equal(change_members(sim, server_member(follower(sim, 1)->host.index), true),
                     -EDEADLK);
    assert_int_equal(change_members(sim, server_member(down->host.index), true), 0);
    sim_free(sim);

    sim = cluster(1, 1);
    assert_int_equal(change_members(sim, server_member(0), true), -EDEADLK);
    sim_free(sim);
}

/* Its first batch names it alone, and it must not take that for a cluster to found. */
static void a_wiped_founder_of_a_grown_cluster_founds_nothing(void **state)
{
    struct sim *sim = cluster(1, 1);
    struct server *founder = &sim->servers[0];

    (void)state;
    add_server(sim, MEMBER_VOTER);
    add_server(sim, MEMBER_VOTER);
    server_set_flags(founder, zab_members(founder->core->zab));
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

static void a_server_that_speaks_older_rules_gets_no_place(void **state)
{
    struct sim *sim = cluster(3, 1);
    struct server *old = server_deploy(sim, zab_members(sim_leader(sim)->core->zab));

    (void)state;
    old->is_old = true;
    server_start(old);
    sim_run(sim, SECONDS);
    assert_int_equal(change_members(sim, server_member(3), false), -EPROTO);

    server_crash(old, false); /* One that has yet to start is taken on trust, and then not fed. */
    sim_run(sim, SECONDS);
    assert_int_equal(change_members(sim, server_member(3), false), 0);
    server_start(old);
    assert_writes_go_on(sim);
    assert_int_equal(old->status.last_zxid, 0);
    server_upgrade(old);
    await(sim, sim_is_in_step);
    finish(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_founder_can_be_replaced_under_load),
        cmocka_unit_test(observers_and_learners_make_no_quorum),
        cmocka_unit_test(a_restarted_observer_never_leads),
        cmocka_unit_test(a_server_that_speaks_older_rules_gets_no_place),
        cmocka_unit_test(unsound_changes_are_refused),
        cmocka_unit_test(a_wiped_founder_of_a_grown_cluster_founds_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
