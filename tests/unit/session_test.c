/* The promises of <coord/session.h> and of the service, between real sessions and servers. */
#include "tests/unit/rig_user.h"

#include "lib/base.h"

#include <stdio.h>

enum { SHORT_MS = 1000, LONG_MS = 10000, RENEWAL_MS = 500 };

static struct rig *three_servers(void **state)
{
    return users_rig(state, 3, (struct service_options){0});
}

/* Runs until the deadline, checking that the session stays the same and its lease never lapses. */
static void run_under_lease(struct user *u, int64_t ms)
{
    uint64_t session = u->status->session;

    for (; ms > 0; ms--) {
        rig_run(u->rig, 1);
        assert_int_equal(u->status->session, session);
        assert_true(u->status->lease_until_ms > u->rig->now_ms);
    }
}

static void events_come_before_their_result(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *writer = user_new(rig_follower(rig), 0), *watcher = user_new(rig_leader(rig), 0);

    user_subscribe(writer, "");
    user_subscribe(watcher, "");
    user_create(writer, "f", COORD_PERSISTENT);
    user_set(writer, "f", 1);
    user_set(writer, "missing", 1);
    rig_run(rig, 0);
    assert_story(writer, "eerer!"); /* The creation also touches the directory. */
    assert_int_equal(writer->error, -ENOENT);
    assert_story(watcher, "eee");
    assert_int_equal(watcher->status->zxid, writer->stat.mzxid);

    coord_session_unsubscribe(watcher->session, COORD_ROOT_ID);
    rig_run(rig, 0);
    user_set(writer, "f", 1);
    rig_run(rig, 0);
    assert_story(watcher, "");
}

static void half_a_transaction_is_never_delivered(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *writer = user_new(rig_leader(rig), 0), *watcher = user_new(rig_leader(rig), 0);

    user_subscribe(watcher, "");
    watcher->client->frozen = true;
    user_create(writer, "f", COORD_PERSISTENT);
    rig_run(rig, 0);
    struct buffer *arriving = &watcher->client->pipe->from_server;
    size_t whole = arriving->len;
    rig_break(watcher->client->pipe);
    arriving->len = whole - 1;
    watcher->client->frozen = false;
    rig_run(rig, 10);
    assert_story(watcher, "DC");
}

static void a_lost_result_is_fetched_and_not_applied_again(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *u = user_new(rig_leader(rig), 0);

    user_create(u, "f", COORD_PERSISTENT);
    user_set(u, "f", 1);
    u->client->pipe->deaf = true;
    rig_run(rig, 0);
    assert_int_equal(version_on(rig_leader(rig), "f"), 1);

    u->holds_back = true;
    rig_break(u->client->pipe);
    uint64_t zxid = u->status->zxid;
    rig_run(rig, 100);
    assert_story(u, "DC");
    assert_int_equal(u->status->zxid, zxid);
    coord_session_resume(u->session);
    rig_run(rig, 0);
    assert_story(u, "rr");
    assert_int_equal(version_on(rig_leader(rig), "f"), 1);
}

static void on_large_result(void *successes, const struct coord_result *result)
{
    *(int *)successes += result->error == 0;
}

static void no_more_is_in_flight_than_servers_remember(void **state)
{
    enum { TXNS = 200 };
    static struct coord_op checks[COORD_TXN_OPS_MAX];
    struct rig *rig = users_rig(state, 1, (struct service_options){0});
    struct user *u = user_new(rig->servers, 0);
    int successes = 0;

    user_create(u, "f", COORD_PERSISTENT);
    for (size_t i = 0; i < COUNT(checks); i++)
        checks[i] = (struct coord_op){.at = COORD_ROOT_ID, .path = bytes_of_text("f")};
    for (int i = 0; i < TXNS; i++)
        coord_session_submit(u->session,
                             &(struct coord_txn){.op_count = COUNT(checks), .ops = checks},
                             on_large_result, &successes);
    u->client->pipe->deaf = true;
    rig_run(rig, 20);
    assert_in_range(service_counters(rig_service(rig->servers)).transactions, 2,
                    WIRE_WINDOW_OPS / COORD_TXN_OPS_MAX);
    rig_break(u->client->pipe);
    rig_run(rig, 20);
    assert_int_equal(successes, TXNS);
}

static void a_quick_election_keeps_connections_and_subscriptions(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *u = user_new(rig_follower(rig), SHORT_MS);

    user_create(u, "f", COORD_CLAIM);
    user_subscribe(u, "");
    rig_run(rig, 0);
    g_string_truncate(u->story, 0);
    rig_leader(rig)->frozen = true; /* It will never read these. */
    user_set(u, "f", 1);
    user_set(u, "f", 2);
    rig_run(rig, 0);
    for (size_t i = 0; i < rig->server_count; i++)
        if (rig->servers[i].frozen)
            rig_kill(&rig->servers[i]);
    run_under_lease(u, 3 * SHORT_MS);
    assert_story(u, "erer");
    assert_int_equal(u->stat.size, 2);
    assert_int_equal(version_on(rig_leader(rig), "f"), 2);
}

static void the_shortest_lease_outlasts_the_loss_of_its_server(void **state)
{
    for (int fault = 0; fault < 6; fault++) {
        for (int64_t phase_ms = 0; phase_ms < 200; phase_ms += 66) {
            if (*state)
                users_tear_down(state);
            struct rig *rig = three_servers(state);
            struct rig_server *server = fault % 2 ? rig_leader(rig) : rig_follower(rig);
            struct user *u = user_new(server, SHORT_MS);

            rig_run(rig, phase_ms);
            server->frozen = fault / 2 == 0;
            server->cut = fault / 2 == 1;
            if (fault / 2 == 2)
                rig_kill(server);
            run_under_lease(u, 2 * SHORT_MS);
            assert_int_equal(u->status->state, COORD_CONNECTED);
            assert_ptr_not_equal(u->client->pipe->server, server);
        }
    }
}

static void a_deposed_leader_renews_nothing(void **state)
{
    struct rig *rig = three_servers(state);
    struct rig_server *leader = rig_leader(rig);
    struct user *u = user_new(leader, SHORT_MS);

    rig_run(rig, 199); /* A ping is due before the leader can notice. */
    int64_t lease_ms = u->status->lease_until_ms;
    leader->cut = true;
    while (u->client->pipe && u->client->pipe->server == leader) {
        assert_int_equal(u->status->lease_until_ms, lease_ms);
        rig_run(rig, 1);
    }
}

static void nothing_is_renewed_once_expiry_is_proposed(void **state)
{
    struct rig *rig = three_servers(state);
    struct rig_server *leader = rig_leader(rig);
    struct user *u = user_new(leader, SHORT_MS);
    int64_t lease_ms = u->status->lease_until_ms;

    u->client->frozen = true;
    rig_run(rig, SHORT_MS - 1);
    for (size_t i = 0; i < rig->server_count; i++)
        rig->servers[i].disk_held = true;
    while (service_counters(rig_service(leader)).expiries == 0)
        rig_run(rig, 1);
    u->client->frozen = false;
    rig_run(rig, 100);
    assert_int_equal(u->status->lease_until_ms, lease_ms);
    for (size_t i = 0; i < rig->server_count; i++)
        rig->servers[i].disk_held = false;
    rig_run(rig, 10);
    assert_story(u, "XDC");
}

static void a_silent_session_ends_after_its_lease(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *u = user_new(rig_follower(rig), SHORT_MS);

    user_create(u, "mine", COORD_CLAIM);
    rig_run(rig, 700);
    int64_t lease_ms = u->status->lease_until_ms;
    u->client->frozen = true;
    while (version_on(rig_leader(rig), "mine") >= 0)
        rig_run(rig, 1);
    assert_in_range(rig->now_ms, lease_ms + 1, lease_ms + 60);
}

static void a_sync_at_a_follower_among_three_needs_no_round(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *u = user_new(rig_follower(rig), 0);
    size_t reads = rig_leader(rig)->peer_reads;

    user_sync(u);
    rig_run(rig, 0);
    assert_story(u, "s");
    assert_int_equal(rig_leader(rig)->peer_reads, reads + 1);
}

static void two_of_five_servers_answer_no_sync(void **state)
{
    struct rig *rig = users_rig(state, 5, (struct service_options){0});
    struct rig_server *leader = rig_leader(rig), *follower = rig_follower(rig);
    struct user *u = user_new(follower, 0);

    for (struct rig_server *s = rig->servers; s < rig->servers + rig->server_count; s++)
        s->frozen = s != leader && s != follower;
    user_sync(u);
    rig_run(rig, 10);
    assert_story(u, "");
    for (struct rig_server *s = rig->servers; s < rig->servers + rig->server_count; s++)
        s->frozen = false;
    rig_run(rig, 10);
    assert_story(u, "s");
}

static void an_expired_sessions_transactions_get_their_true_results(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *u = user_new(rig_follower(rig), SHORT_MS);
    uint64_t first = u->status->session;

    u->client->pipe->deaf = true;
    user_create(u, "applied", COORD_PERSISTENT);
    rig_run(rig, 0);
    u->client->frozen = true;
    user_create(u, "too late", COORD_PERSISTENT);
    user_sync(u);
    rig_run(rig, 2 * SHORT_MS);
    u->client->frozen = false;
    rig_run(rig, SHORT_MS);

    assert_story(u, "DXCr!s");
    assert_true(u->status->session > first);
    assert_int_equal(version_on(rig_leader(rig), "applied"), 0);
    assert_int_equal(version_on(rig_leader(rig), "too late"), -1);
}

static void sessions_outlast_a_loss_of_quorum(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *u = user_new(rig_leader(rig), SHORT_MS);
    uint64_t session = u->status->session;

    for (size_t i = 0; i < rig->server_count; i++)
        rig->servers[i].cut = true;
    user_create(u, "f", COORD_CLAIM);
    rig_run(rig, 8 * SHORT_MS);
    assert_int_equal(u->status->state, COORD_SUSPENDED);
    assert_non_null(strstr(u->status->trouble, "no leader"));
    for (size_t i = 0; i < rig->server_count; i++)
        rig->servers[i].cut = false;
    rig_run(rig, 4 * SHORT_MS);
    assert_story(u, "DCr");
    assert_int_equal(u->status->session, session);
}

static void the_trouble_is_the_lost_quorum_while_any_server_says_so(void **state)
{
    struct rig *rig = three_servers(state);
    const struct user *u = user_new(&rig->servers[0], SHORT_MS);

    rig_kill(&rig->servers[1]);
    rig_kill(&rig->servers[2]);
    rig_run(rig, SHORT_MS);
    for (int ms = 0; ms < 8 * SHORT_MS; ms++) {
        assert_string_equal(u->status->trouble, "0: it has no leader");
        rig_run(rig, 1);
    }
    rig_kill(&rig->servers[0]);
    rig_run(rig, SHORT_MS);
    assert_null(strstr(u->status->trouble, "no leader"));
}

static void a_stalled_disk_costs_only_dead_clients_their_sessions(void **state)
{
    for (size_t servers = 1; servers <= 3; servers += 2) {
        if (*state)
            users_tear_down(state);
        struct rig *rig = users_rig(state, servers, (struct service_options){0});
        struct user *live = user_new(rig->servers, SHORT_MS);
        struct user *dead = user_new(rig->servers, SHORT_MS);

        user_create(dead, "dead", COORD_CLAIM);
        rig_run(rig, 0);
        dead->client->frozen = true;
        for (size_t i = 0; i < servers; i++)
            rig->servers[i].disk_held = true;
        user_create(live, "live", COORD_CLAIM);
        rig_run(rig, 4 * SHORT_MS);
        for (size_t i = 0; i < servers; i++)
            rig->servers[i].disk_held = false;
        rig_run(rig, SHORT_MS);
        assert_int_equal(user_count(live, 'X'), 0);
        assert_int_equal(version_on(rig->servers, "live"), 0);
        assert_int_equal(version_on(rig->servers, "dead"), -1);
    }
}

static void abandoned_calls_stay_silent(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *u = user_new(rig_follower(rig), 0);

    assert_true(coord_session_abandon(u->session, user_create(u, "unsent", COORD_PERSISTENT)));
    struct coord_call *lost = user_create(u, "lost", COORD_PERSISTENT);
    user_create(u, "kept", COORD_PERSISTENT);
    user_query(u, (struct coord_query){0});
    struct rig_server *server = u->client->pipe->server;
    server->frozen = true;
    rig_run(rig, 0);
    assert_false(coord_session_abandon(u->session, lost));
    rig_kill(server);
    rig_run(rig, 100);

    assert_story(u, "!DCr");
    assert_int_equal(version_on(rig_leader(rig), "unsent"), -1);
    assert_int_equal(version_on(rig_leader(rig), "lost"), -1);
    assert_int_equal(version_on(rig_leader(rig), "kept"), 0);
}

static void closing_applies_what_was_submitted_and_ends_the_session(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *u = user_new(rig_follower(rig), LONG_MS);

    user_create(u, "stays", COORD_PERSISTENT);
    user_create(u, "goes", COORD_CLAIM);
    coord_session_close(u->session);
    assert_false(coord_session_is_closed(u->session));
    rig_run(rig, 0);
    assert_true(coord_session_is_closed(u->session));
    assert_story(u, "");
    assert_int_equal(version_on(rig_leader(rig), "stays"), 0);
    assert_int_equal(version_on(rig_leader(rig), "goes"), -1);
}

static void the_leader_removes_a_timed_node(void **state)
{
    struct rig *rig = three_servers(state);
    struct user *u = user_new(rig_follower(rig), LONG_MS);

    user_submit(u, (struct coord_op){.kind = COORD_OP_CREATE,
                                     .path = bytes_of_text("timed"),
                                     .life = COORD_TIMED,
                                     .ttl_ms = 1500});
    rig_run(rig, 1499);
    assert_int_equal(version_on(rig_follower(rig), "timed"), 0);
    rig_run(rig, 5);
    assert_int_equal(version_on(rig_follower(rig), "timed"), -1);
}

static void a_huge_session_is_listed_in_pages_and_its_end_drops_no_watcher(void **state)
{
    enum { EPHEMERALS = 100000 };
    struct rig *rig = users_rig(state, 1, (struct service_options){0});
    struct user *owner = user_new(rig->servers, 0), *watcher = user_new(rig->servers, 0);
    char name[16];

    for (int i = 0; i < EPHEMERALS; i++) {
        snprintf(name, sizeof name, "%d", i);
        user_create(owner, name, COORD_CLAIM);
    }
    rig_run(rig, 0);
    assert_int_equal(user_count(owner, 'r'), EPHEMERALS);

    user_query(watcher, (struct coord_query){.kind = COORD_QUERY_LIST, .subscribe = true});
    rig_run(rig, 0);
    assert_story(watcher, "a");
    assert_int_equal(watcher->children, EPHEMERALS);
    assert_true(watcher->pages > 20);
    user_query(watcher,
               (struct coord_query){.kind = COORD_QUERY_LIST, .since_zxid = watcher->status->zxid});
    rig_run(rig, 0);
    assert_true(watcher->unchanged);
    assert_int_equal(watcher->children, EPHEMERALS);

    coord_session_close(owner->session);
    rig_run(rig, 0);
    assert_true(user_count(watcher, 'e') >= EPHEMERALS);
    assert_int_equal(user_count(watcher, 'D'), 0);
}

static void heartbeats_reach_the_leader_in_batches(void **state)
{
    enum { SESSIONS = 200, BATCHES_PER_SECOND = 100 };
    struct rig *rig = three_servers(state);
    struct rig_server *leader = rig_leader(rig);

    for (int i = 0; i < SESSIONS; i++) {
        user_new(rig_follower(rig), SHORT_MS);
        rig_run(rig, 1); /* Their heartbeats fall in different milliseconds. */
    }
    uint64_t zxid = service_zxid(rig_service(leader));
    leader->peer_reads = 0;
    rig_run(rig, 1000);
    /* A batch is a question, and two followers' parts in its round. */
    assert_in_range(leader->peer_reads, 1, 4 * BATCHES_PER_SECOND);
    assert_int_equal(service_zxid(rig_service(leader)), zxid);
}

static void a_client_never_goes_back_to_an_earlier_history(void **state)
{
    struct rig *rig = users_rig(state, 1, (struct service_options){0});
    struct user *u = user_new(rig->servers, 0);
    struct rig *wiped = rig_new(1, (struct service_options){0});

    user_create(u, "f", COORD_PERSISTENT);
    rig_run(rig, 0);
    rig_kill(rig->servers);
    rig->servers[0].core = wiped->servers[0].core;
    wiped->servers[0].core = NULL;
    rig_run(rig, 100);
    assert_story(u, "rD");
    assert_non_null(strstr(u->status->trouble, "not the cluster"));
    rig_kill(rig->servers);
    rig_free(wiped);
}

/* The guard stops a holder an eighth of the timeout before the lease ends. */
static void hold_through_outage(struct user *u, unsigned frozen, unsigned thawed)
{
    struct rig *rig = u->rig;

    for (int ms = 0; ms < 7000 + RENEWAL_MS; ms++) {
        for (unsigned i = 0; i < rig->server_count; i++)
            rig->servers[i].frozen = (ms < 7000 ? frozen : frozen & ~thawed) >> i & 1;
        rig_run(rig, 1);
        assert_true(u->status->lease_until_ms - LONG_MS / 8 > rig->now_ms);
    }
    assert_int_equal(u->status->state, COORD_CONNECTED);
    assert_true(u->status->lease_until_ms > rig->now_ms + LONG_MS / 2);
    for (unsigned i = 0; i < rig->server_count; i++)
        rig->servers[i].frozen = false;
}

static void a_holder_outlasts_seven_seconds_without_a_quorum(void **state)
{
    struct user *u = user_new(rig_leader(three_servers(state)), LONG_MS);

    coord_session_renew_often(u->session, true);
    for (unsigned round = 0; round < 9; round++) {
        unsigned spared = round % 3;
        unsigned thawed = round / 3; /* One of the two, or both. */

        rig_run(u->rig, 1000 + 57 * round);
        hold_through_outage(u, 7 & ~(1U << spared), thawed == spared ? 7 : 1U << thawed);
    }
}

static void hand_over(struct user *u, struct rig_server *server)
{
    struct coord_identity identity;

    assert_true(coord_session_identity(u->session, &identity));
    rig_hand_over(u->client, server, &identity);
    u->session = u->client->session;
    u->status = coord_session_status(u->session);
}

static void a_new_process_image_continues_the_session(void **state)
{
    struct rig *rig = three_servers(state);
    struct rig_server *lost = rig_follower(rig);
    struct user *u = user_new(lost, SHORT_MS);

    user_create(u, "f", COORD_CLAIM);
    assert_false(coord_session_identity(u->session, &(struct coord_identity){0}));
    rig_run(rig, 0);
    struct coord_status before = *u->status;
    hand_over(u, lost);
    rig_kill(lost);
    assert_int_equal(u->status->lease_until_ms, before.lease_until_ms);
    assert_int_equal(u->status->zxid, before.zxid);
    assert_int_equal(u->status->timeout_ms, SHORT_MS);
    user_set(u, "f", 1);
    run_under_lease(u, 3 * SHORT_MS);
    assert_story(u, "rCr");
    assert_int_equal(u->stat.owner, before.session);
    assert_int_equal(version_on(rig_leader(rig), "f"), 1);

    hand_over(u, rig_leader(rig));
    u->client->frozen = true;
    rig_run(rig, 2 * SHORT_MS);
    u->client->frozen = false;
    rig_run(rig, 100);
    assert_story(u, "XC");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(events_come_before_their_result),
        RIG_TEST(half_a_transaction_is_never_delivered),
        RIG_TEST(a_lost_result_is_fetched_and_not_applied_again),
        RIG_TEST(no_more_is_in_flight_than_servers_remember),
        RIG_TEST(a_quick_election_keeps_connections_and_subscriptions),
        RIG_TEST(the_shortest_lease_outlasts_the_loss_of_its_server),
        RIG_TEST(a_deposed_leader_renews_nothing),
        RIG_TEST(nothing_is_renewed_once_expiry_is_proposed),
        RIG_TEST(a_silent_session_ends_after_its_lease),
        RIG_TEST(a_sync_at_a_follower_among_three_needs_no_round),
        RIG_TEST(two_of_five_servers_answer_no_sync),
        RIG_TEST(an_expired_sessions_transactions_get_their_true_results),
        RIG_TEST(sessions_outlast_a_loss_of_quorum),
        RIG_TEST(the_trouble_is_the_lost_quorum_while_any_server_says_so),
        RIG_TEST(a_stalled_disk_costs_only_dead_clients_their_sessions),
        RIG_TEST(abandoned_calls_stay_silent),
        RIG_TEST(closing_applies_what_was_submitted_and_ends_the_session),
        RIG_TEST(the_leader_removes_a_timed_node),
        RIG_TEST(a_huge_session_is_listed_in_pages_and_its_end_drops_no_watcher),
        RIG_TEST(heartbeats_reach_the_leader_in_batches),
        RIG_TEST(a_holder_outlasts_seven_seconds_without_a_quorum),
        RIG_TEST(a_new_process_image_continues_the_session),
        RIG_TEST(a_client_never_goes_back_to_an_earlier_history),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
