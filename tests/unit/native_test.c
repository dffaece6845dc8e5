/* The native port's limits and administrative requests, against clients that send raw frames. */
#include "tests/unit/rig_user.h"

#include "lib/base.h"
#include "server/native/native.h"
#include "server/zk/protocol.h"
#include "server/zk/zk.h"

enum { MIB = 1 << 20, SHORT_MS = 1000 };

static struct rig *one_server(void **state)
{
    return users_rig(state, 1, (struct service_options){0});
}

static void put(struct rig_pipe *pipe, struct wire_frame frame)
{
    wire_put(&pipe->to_server, &frame);
}

static struct rig_pipe *greeted(struct rig_server *server, bool admin)
{
    struct rig_pipe *pipe = rig_connect(server, &native_front_end, admin);

    put(pipe, (struct wire_frame){.type = WIRE_HELLO, .version = WIRE_VERSION});
    return pipe;
}

/* Runs, and returns the last frame that has come. It is valid until the rig runs again. */
static struct wire_frame last_frame(struct rig_pipe *pipe)
{
    struct wire_frame frame = {0};

    rig_run(pipe->server->rig, 0);
    for (struct bytes rest = buffer_bytes(&pipe->from_server); rest.len > 0;)
        assert_int_equal(wire_take(&rest, &frame), 0);
    pipe->from_server.len = 0;
    return frame;
}

static struct rig_pipe *opened(struct rig_server *server, uint64_t *session)
{
    struct rig_pipe *pipe = greeted(server, false);

    put(pipe,
        (struct wire_frame){.type = WIRE_OPEN,
                            .open = {.client = server->rig->pipes->len, .timeout_ms = 60000}});
    struct wire_frame frame = last_frame(pipe);
    assert_int_equal(frame.type, WIRE_OPENED);
    *session = frame.session_id;
    return pipe;
}

static void assert_refused(struct rig_pipe *pipe, int error)
{
    struct wire_frame frame = last_frame(pipe);

    assert_int_equal(frame.type, WIRE_BYE);
    assert_int_equal(frame.error, error);
    assert_true(frame.text.len > 0);
    assert_null(pipe->connection);
}

static uint64_t buffered(const struct rig_server *server)
{
    return service_counters(rig_service(server)).buffered_bytes;
}

static void strangers_are_told_why_they_are_refused(void **state)
{
    struct rig_server *server = one_server(state)->servers;
    struct rig_pipe *pipe = rig_connect(server, &native_front_end, false);

    buffer_put(&pipe->to_server, "GET / HTTP/1.1\r\n", 16);
    assert_refused(pipe, -EMSGSIZE);

    pipe = rig_connect(server, &native_front_end, false);
    put(pipe, (struct wire_frame){.type = WIRE_HELLO, .version = WIRE_VERSION + 1});
    assert_refused(pipe, -EPROTONOSUPPORT);

    pipe = rig_connect(server, &native_front_end, false);
    put(pipe, (struct wire_frame){.type = WIRE_ASK_STATUS});
    assert_refused(pipe, -EPROTO);

    pipe = greeted(server, false);
    put(pipe, (struct wire_frame){.type = WIRE_OPEN, .open = {.client = 1, .timeout_ms = 999}});
    assert_refused(pipe, -EPROTO);
}

static void a_frame_past_the_limit_is_refused_from_its_length(void **state)
{
    uint64_t session;
    struct rig_pipe *pipe = opened(one_server(state)->servers, &session);

    buffer_u32(&pipe->to_server, WIRE_FRAME_BYTES_MAX + 1);
    assert_refused(pipe, -EMSGSIZE);
}

static void oversized_calls_fail_and_leave_the_session_alone(void **state)
{
    struct user *u = user_new(one_server(state)->servers, 0);
    static char path[2 * WIRE_FRAME_BYTES_MAX];

    user_create(u, "f", COORD_PERSISTENT);
    user_set(u, "f", COORD_DATA_BYTES_MAX);
    user_set(u, "f", COORD_DATA_BYTES_MAX + 1);
    rig_run(u->rig, 0);
    assert_story(u, "rr!");
    assert_int_equal(u->error, -EFBIG);

    user_set(u, "f", COORD_TXN_BYTES_MAX);
    rig_run(u->rig, 0);
    assert_story(u, "!");
    assert_int_equal(u->error, -E2BIG);

    user_query(u,
               (struct coord_query){.path = bytes_of(memset(path, 'x', sizeof path), sizeof path)});
    rig_run(u->rig, 0);
    assert_story(u, "!");
    assert_int_equal(u->error, -ENAMETOOLONG);
}

static void a_client_cannot_write_in_anothers_session(void **state)
{
    struct rig_server *server = one_server(state)->servers;
    uint64_t victim, own;

    opened(server, &victim);
    struct rig_pipe *pipe = opened(server, &own);
    put(pipe, (struct wire_frame){.type = WIRE_TXN, .session_id = victim, .number = 1});
    assert_refused(pipe, -EPROTO);
}

static void connections_are_limited_and_silent_ones_dropped(void **state)
{
    struct rig *rig = users_rig(state, 1, (struct service_options){.connections_max = 2});
    struct user *u = user_new(rig->servers, 0);
    struct rig_pipe *silent = greeted(rig->servers, false);

    assert_null(greeted(rig->servers, false)->connection);
    assert_non_null(greeted(rig->servers, true)->connection);
    rig_run(rig, CONNECTION_GREETING_MS - 1);
    assert_non_null(silent->connection);
    rig_run(rig, 1001);
    assert_null(silent->connection);
    assert_non_null(greeted(rig->servers, false)->connection);
    assert_story(u, "");
}

static void flood(struct rig_pipe *pipe, uint64_t session, size_t len, uint64_t count)
{
    static uint8_t zeroes[MIB];
    struct buffer txn = {0};
    struct coord_op op = {.kind = COORD_OP_SET, .at = COORD_ROOT_ID, .data = bytes_of(zeroes, len)};

    coord_txn_encode(&txn, &(struct coord_txn){.op_count = 1, .ops = &op});
    for (uint64_t number = 1; number <= count; number++)
        put(pipe, (struct wire_frame){.type = WIRE_TXN,
                                      .session_id = session,
                                      .number = number,
                                      .acknowledged = number - 1,
                                      .payload = buffer_bytes(&txn)});
    buffer_free(&txn);
}

static void a_flood_of_writes_waits_in_the_senders_memory(void **state)
{
    enum { WRITES = 80000 };
    struct rig_server *server = one_server(state)->servers;
    uint64_t session;
    struct rig_pipe *pipe = opened(server, &session);

    server->disk_held = true;
    flood(pipe, session, 100, WRITES);
    rig_run(server->rig, 0);
    assert_int_equal(service_counters(rig_service(server)).pending, SERVICE_PENDING_MAX);
    assert_true(pipe->to_server.len > 0);
    assert_in_range(buffered(server), 1, 9 * MIB);

    server->disk_held = false;
    assert_int_equal(last_frame(pipe).number, WRITES);
}

static void a_heartbeat_passes_the_requests_that_wait(void **state)
{
    struct rig_server *server = one_server(state)->servers;
    struct user *u = user_new(server, SHORT_MS);
    uint64_t session = u->status->session;
    struct rig_pipe *pipe = u->client->pipe;

    user_set(u, "", MIB);
    rig_run(u->rig, 0);
    u->client->frozen = pipe->deaf = true;
    for (int i = 0; i < WIRE_WINDOW_QUERIES; i++)
        put(pipe, (struct wire_frame){.type = WIRE_QUERY, .query.at = COORD_ROOT_ID});
    for (uint64_t ping = 1; ping <= 10; ping++) {
        put(pipe, (struct wire_frame){.type = WIRE_PING, .number = ping});
        rig_run(u->rig, SHORT_MS / 2);
    }
    assert_non_null(tree_session(service_tree(rig_service(server)), session));
    assert_in_range(buffered(server), 1, 8 * MIB); /* Room for two answers, not for all. */
}

static void a_watcher_that_never_reads_is_dropped(void **state)
{
    struct rig_server *server = one_server(state)->servers;
    struct user *writer = user_new(server, 0), *watcher = user_new(server, 0);
    struct rig_pipe *pipe = watcher->client->pipe;
    size_t writes = 0;

    user_subscribe(watcher, "");
    for (pipe->deaf = true; pipe->connection; writes++) {
        assert_true(writes <= CONNECTION_BACKLOG_BYTES_MAX / MIB);
        user_set(writer, "", MIB);
        rig_run(writer->rig, 0);
    }
    assert_int_equal(user_count(writer, 'r'), writes);
    assert_in_range(buffered(server), 0, 4 * MIB);
    rig_run(writer->rig, 10);
    assert_story(watcher, "DC");
}

static void floods_share_one_budget_and_spare_the_well_behaved(void **state)
{
    enum { BUDGET = 8 * MIB };
    struct rig *rig = users_rig(state, 3, (struct service_options){.buffer_bytes_max = BUDGET});
    struct rig_server *server = rig_follower(rig);
    struct user *u = user_new(server, SHORT_MS);

    user_set(u, "", MIB);
    for (int i = 0; i < 20; i++) {
        uint64_t session;
        struct rig_pipe *pipe = opened(server, &session);

        pipe->deaf = true;
        for (int n = 0; n < 20000; n++)
            put(pipe, (struct wire_frame){.type = WIRE_QUERY, .query.at = COORD_ROOT_ID});
        rig_run(rig, 100);
        assert_in_range(buffered(server), 0, BUDGET);
        assert_true(u->status->lease_until_ms > rig->now_ms + SHORT_MS / 2);
    }
    assert_true(service_counters(rig_service(server)).dropped > 10);
    assert_story(u, "r");
}

static void all_but_the_status_needs_the_administrators_right(void **state)
{
    struct rig_server *server = one_server(state)->servers;
    struct rig_pipe *pipe = greeted(server, false);

    put(pipe, (struct wire_frame){.type = WIRE_ASK_STATUS});
    struct wire_frame done = last_frame(pipe);
    assert_int_equal(done.type, WIRE_DONE);
    assert_int_equal(done.error, 0);
    for (int type = WIRE_ASK_SESSIONS; type <= WIRE_PROPOSE; type++) {
        pipe = greeted(server, false);
        put(pipe, (struct wire_frame){.type = (uint8_t)type});
        assert_int_equal(last_frame(pipe).error, -EACCES);
    }
}

static void an_administrator_lists_and_ends_sessions(void **state)
{
    struct rig *rig = users_rig(state, 3, (struct service_options){0});
    struct user *u = user_new(rig_leader(rig), 0);
    struct rig_pipe *pipe = greeted(rig_follower(rig), true);
    struct wire_frame row;

    user_create(u, "one", COORD_CLAIM);
    user_create(u, "two", COORD_REGISTRATION);
    user_submit(u, (struct coord_op){.kind = COORD_OP_LOCK, .path = bytes_of_text("one")});
    rig_run(rig, 0);
    put(pipe, (struct wire_frame){.type = WIRE_ASK_SESSIONS});
    rig_run(rig, 0);
    struct bytes rows = buffer_bytes(&pipe->from_server);
    assert_int_equal(wire_take(&rows, &row), 0);
    assert_int_equal(row.session.id, u->status->session);
    assert_int_equal(row.session.ephemerals, 2);
    assert_int_equal(row.session.locks, 1);
    assert_true(bytes_equal(row.session.host, bytes_of_text("rig")));

    struct wire_frame expire = {.type = WIRE_EXPIRE, .number = u->status->session};
    put(pipe, expire);
    assert_int_equal(last_frame(pipe).error, 0);
    assert_story(u, "rrrXD");
    put(pipe, expire);
    assert_int_equal(last_frame(pipe).error, -COORD_EEXPIRED);
}

static void an_entry_that_would_stop_the_servers_is_refused(void **state)
{
    struct rig_pipe *pipe = greeted(one_server(state)->servers, true);

    put(pipe, (struct wire_frame){.type = WIRE_PROPOSE, .payload = bytes_of_text("\xff")});
    assert_refused(pipe, -EINVAL);
}

static void a_backup_loads_into_an_equal_tree(void **state)
{
    struct rig_server *server = one_server(state)->servers;
    struct user *u = user_new(server, 0);
    struct rig_pipe *pipe = greeted(server, true);
    struct tree *copy = tree_new();
    struct wire_frame frame;

    for (char name[] = "a"; name[0] <= 'h'; name[0]++) {
        user_create(u, name, COORD_PERSISTENT);
        user_set(u, name, MIB / 2);
    }
    rig_run(u->rig, 0);
    uint64_t digest = tree_digest(service_tree(rig_service(server)));
    put(pipe, (struct wire_frame){.type = WIRE_ASK_BACKUP});
    rig_run(u->rig, 0);

    for (struct bytes rest = buffer_bytes(&pipe->from_server); wire_take(&rest, &frame) == 0;)
        if (frame.type == WIRE_CHUNK)
            assert_int_equal(tree_load_run(copy, frame.payload), 0);
    assert_int_equal(frame.type, WIRE_DONE);
    assert_int_equal(tree_load_finish(copy), 0);
    assert_int_equal(tree_digest(copy), digest);
    assert_int_equal(tree_zxid(copy), frame.zxid);
    tree_free(copy);
}

static void an_administrator_that_stops_reading_is_dropped_in_the_end(void **state)
{
    struct rig_pipe *pipe = greeted(one_server(state)->servers, true);

    pipe->deaf = true;
    put(pipe, (struct wire_frame){.type = WIRE_ASK_BACKUP});
    rig_run(*state, CONNECTION_IDLE_MS - 1);
    assert_non_null(pipe->connection);
    rig_run(*state, 1001);
    assert_null(pipe->connection);
}

static int logged_lines;

static void count_line(const char *line)
{
    logged_lines += strstr(line, "the client at") != NULL;
}

static void a_client_that_keeps_being_refused_cannot_fill_the_log(void **state)
{
    struct rig_server *server = one_server(state)->servers;

    log_sink = count_line;
    for (int i = 0; i < 200; i++) {
        struct rig_pipe *pipe = rig_connect(server, &native_front_end, false);

        put(pipe, (struct wire_frame){.type = WIRE_HELLO});
        assert_refused(pipe, -EPROTONOSUPPORT);
    }
    assert_in_range(logged_lines, 1, 20);
}

static void nor_can_a_zookeeper_client_that_keeps_sending_too_much(void **state)
{
    struct rig_server *server = one_server(state)->servers;
    struct zk_port *port = zk_port_new(&(struct zk_port_options){0}, 0);

    log_sink = count_line;
    logged_lines = 0;
    for (int i = 0; i < 200; i++) {
        struct rig_pipe *pipe = rig_connect(server, zk_port_front_end(port), false);

        zk_put_connect(&pipe->to_server, &(struct zk_connect){0}, true);
        buffer_u32(&pipe->to_server, 2 * MIB);
        rig_run(server->rig, 0);
        assert_null(pipe->connection);
    }
    assert_in_range(logged_lines, 1, 20);
    zk_port_free(port);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(strangers_are_told_why_they_are_refused),
        RIG_TEST(a_frame_past_the_limit_is_refused_from_its_length),
        RIG_TEST(oversized_calls_fail_and_leave_the_session_alone),
        RIG_TEST(a_client_cannot_write_in_anothers_session),
        RIG_TEST(connections_are_limited_and_silent_ones_dropped),
        RIG_TEST(a_flood_of_writes_waits_in_the_senders_memory),
        RIG_TEST(a_heartbeat_passes_the_requests_that_wait),
        RIG_TEST(a_watcher_that_never_reads_is_dropped),
        RIG_TEST(floods_share_one_budget_and_spare_the_well_behaved),
        RIG_TEST(all_but_the_status_needs_the_administrators_right),
        RIG_TEST(an_administrator_lists_and_ends_sessions),
        RIG_TEST(an_entry_that_would_stop_the_servers_is_refused),
        RIG_TEST(a_backup_loads_into_an_equal_tree),
        RIG_TEST(an_administrator_that_stops_reading_is_dropped_in_the_end),
        RIG_TEST(a_client_that_keeps_being_refused_cannot_fill_the_log),
        RIG_TEST(nor_can_a_zookeeper_client_that_keeps_sending_too_much),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
