/* The raise of a cluster's rules, and what clients of each wire version are sent. */
#include "tests/unit/rig_user.h"

#include "lib/base.h"
#include "lib/codec/node_codec.h"
#include "server/native/native.h"

static void remove_old_server(struct rig *rig)
{
    const char *why;

    for (int i = 0;
         zab_remove_member(rig_leader(rig)->core->zab, (uint32_t)rig->server_count, &why) != 0;
         i++) {
        assert_in_range(i, 0, 100);
        rig_run(rig, 100);
    }
    rig_run(rig, 100);
}

static void lock_range(struct user *u, uint64_t owner, uint64_t start, uint64_t end)
{
    user_submit(u, (struct coord_op){.kind = COORD_OP_LOCK,
                                     .flags = COORD_RANGE,
                                     .lock_token = owner,
                                     .pid = 42,
                                     .lock_owner = owner,
                                     .range_start = start,
                                     .range_end = end});
}

static void a_new_cluster_starts_with_the_newest_rules(void **state)
{
    struct user *u = user_new(rig_follower(users_rig(state, 3, (struct service_options){0})), 0);

    assert_int_equal(u->status->rules, COORD_RULES_NEWEST);
}

static void a_stat_has_its_extras_in_results_and_answers(void **state)
{
    struct user *u = user_new(users_rig(state, 1, (struct service_options){0})->servers, 0);

    user_submit(u, (struct coord_op){COORD_OP_CREATE, .path = bytes_of_text("f"),
                                     .life = COORD_TIMED, .ttl_ms = 5000});
    rig_run(u->rig, 0);
    assert_int_equal(u->stat.ttl_ms, 5000);
    u->stat.ttl_ms = 0;
    user_query(u, (struct coord_query){.path = bytes_of_text("f")});
    rig_run(u->rig, 0);
    assert_int_equal(u->stat.ttl_ms, 5000);
}

static void what_needs_newer_rules_is_refused_in_order_and_not_logged(void **state)
{
    struct rig *rig = users_rig_with_old_server(state, 3);
    struct user *u = user_new(rig->servers, 0);
    uint64_t zxid = u->status->zxid;

    assert_int_equal(u->status->rules, COORD_RULES_FIRST);
    user_create(u, "f", COORD_PERSISTENT);
    lock_range(u, 1, 0, 0);
    user_set(u, "f", 1);
    user_submit(u, (struct coord_op){.kind = COORD_OP_SET, .flags = COORD_ADMITTED});
    user_submit(u, (struct coord_op){.kind = COORD_OP_RESERVE, .flags = COORD_SEQUENTIAL});
    user_submit(u,
                (struct coord_op){COORD_OP_CREATE, .flags = COORD_RESERVED | COORD_OPEN_EXISTING});
    rig_run(rig, 1000);
    assert_story(u, "r!r!!!");
    assert_int_equal(u->error, -COORD_ERULES);
    assert_int_equal(u->status->zxid, zxid + 2);

    remove_old_server(rig);
    assert_int_equal(u->status->rules, COORD_RULES_NEWEST);
    lock_range(u, 1, 0, 0);
    rig_run(rig, 0);
    assert_story(u, "r");
}

static void a_refusal_that_was_lost_is_given_again(void **state)
{
    struct rig *rig = users_rig_with_old_server(state, 3);
    struct user *u = user_new(rig->servers, 0);

    lock_range(u, 1, 0, 0);
    user_create(u, "f", COORD_PERSISTENT);
    u->client->pipe->deaf = true;
    rig_run(rig, 0);
    u->client->frozen = true;
    rig_break(u->client->pipe);
    remove_old_server(rig);
    u->client->frozen = false;
    rig_run(rig, 3000);
    assert_story(u, "DC!r");
    assert_int_equal(tree_usage(service_tree(rig_service(rig->servers))).locks, 0);
}

static void locks_are_answered_as_fields(void **state)
{
    struct user *u = user_new(users_rig(state, 1, (struct service_options){0})->servers, 0);
    struct coord_query query = {.kind = COORD_QUERY_LOCK};

    lock_range(u, 1, 3, 5);
    lock_range(u, 2, 5, 7);
    rig_run(u->rig, 0);
    user_query(u, query);
    rig_run(u->rig, 0);
    assert_int_equal(u->lock_count, 2);
    assert_true(u->lock.session == u->status->session && u->lock.token == 2 && u->lock.owner == 2 &&
                u->lock.fence == 0 && u->lock.pid == 42 && u->lock.is_range && !u->lock.shared &&
                u->lock.start == 5 && u->lock.end == 7 && u->lock.since_ns > 0 &&
                u->lock.host.len == 3);

    query.lock_flags = COORD_RANGE | COORD_SHARED;
    query.range_end = 3;
    user_query(u, query);
    rig_run(u->rig, 0);
    assert_true(u->lock_count == 1 && u->lock.owner == 1 && u->lock.fence != 0);
    uint64_t fence = u->lock.fence;
    query.lock_owner = 1;
    user_query(u, query);
    user_submit(
        u, (struct coord_op){
               .kind = COORD_OP_UNLOCK, .flags = COORD_RANGE, .lock_owner = 1, .range_end = 9});
    rig_run(u->rig, 0);
    assert_int_equal(u->lock_count, 0);
    assert_true(u->fence > fence);
}

static struct rig_pipe *greet_as_old(struct rig_server *server, struct wire_frame request)
{
    struct rig_pipe *pipe = rig_connect(server, &native_front_end, true);

    wire_put(&pipe->to_server,
             &(struct wire_frame){.type = WIRE_HELLO, .version = WIRE_VERSION_FIRST});
    wire_put(&pipe->to_server, &request);
    rig_run(server->rig, 0);
    return pipe;
}

/* The last that has come. All must be of the first version. */
static struct wire_frame frame_of_type(const struct rig_pipe *pipe, uint8_t type)
{
    struct wire_frame frame, found = {0};

    for (struct bytes rest = buffer_bytes(&pipe->from_server); wire_take(&rest, &frame) == 0;) {
        assert_in_range(frame.type, WIRE_HELLO, WIRE_DONE);
        if (frame.type == type)
            found = frame;
    }
    assert_int_equal(found.type, type);
    return found;
}

static void an_old_mount_gets_its_fence_where_it_expects_it(void **state)
{
    struct rig *rig = users_rig(state, 1, (struct service_options){0});
    struct user *u = user_new(rig->servers, 0);
    struct rig_pipe *old = greet_as_old(
        rig->servers, (struct wire_frame){WIRE_OPEN, .open = {.client = 1, .timeout_ms = 60000}});
    struct coord_op waits[] = {{COORD_OP_LOCK, COORD_SHARED, COORD_ROOT_ID, .lock_token = 1},
                               {COORD_OP_LOCK, COORD_SHARED, COORD_ROOT_ID, .lock_token = 2}};
    struct buffer bytes = {0};
    struct coord_answer answer;
    struct coord_event event;

    user_submit(u, (struct coord_op){.kind = COORD_OP_LOCK});
    rig_run(rig, 0);
    coord_txn_encode(&bytes, &(struct coord_txn){.op_count = COUNT(waits), .ops = waits});
    wire_put(&old->to_server,
             &(struct wire_frame){WIRE_TXN,
                                  .session_id = frame_of_type(old, WIRE_OPENED).session_id,
                                  .number = 1, .payload = buffer_bytes(&bytes)});
    rig_run(rig, 0);
    user_submit(u, (struct coord_op){.kind = COORD_OP_UNLOCK});
    wire_put(&old->to_server,
             &(struct wire_frame){WIRE_QUERY, .query = {COORD_QUERY_LOCK, COORD_ROOT_ID}});
    rig_run(rig, 0);

    struct reader r = reader_of(frame_of_type(old, WIRE_EVENT).payload);
    coord_event_decode(&r, &event);
    assert_true(event.lock_token == 2 && event.fence == 0 && event.zxid == u->status->zxid + 1);
    assert_int_equal(frame_of_type(old, WIRE_COMMIT).zxid, u->status->zxid);
    user_submit(
        u, (struct coord_op){.kind = COORD_OP_CHECK, .flags = COORD_IF_FENCE, .fence = event.zxid});
    rig_run(rig, 0);
    assert_story(u, "rrr");
    assert_int_equal(wire_answer_decode(frame_of_type(old, WIRE_ANSWER).payload, &bytes, &answer),
                     0);
    assert_true(answer.lock_count == 0 && answer.text.len > 0);
    buffer_free(&bytes);
}

static void an_old_administrator_gets_no_backup_that_it_cannot_store(void **state)
{
    struct rig *rig = users_rig_with_old_server(state, 3);
    struct wire_frame backup = {.type = WIRE_ASK_BACKUP};

    assert_int_equal(frame_of_type(greet_as_old(rig->servers, backup), WIRE_DONE).error, 0);
    remove_old_server(rig);
    assert_int_equal(frame_of_type(greet_as_old(rig->servers, backup), WIRE_DONE).error,
                     -EPROTONOSUPPORT);
    struct rig_pipe *pipe =
        greet_as_old(rig->servers, (struct wire_frame){.type = WIRE_ASK_STATUS});
    assert_int_equal(frame_of_type(pipe, WIRE_STATUS).status.rules, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_new_cluster_starts_with_the_newest_rules),
        RIG_TEST(a_stat_has_its_extras_in_results_and_answers),
        RIG_TEST(what_needs_newer_rules_is_refused_in_order_and_not_logged),
        RIG_TEST(a_refusal_that_was_lost_is_given_again),
        RIG_TEST(locks_are_answered_as_fields),
        RIG_TEST(an_old_mount_gets_its_fence_where_it_expects_it),
        RIG_TEST(an_old_administrator_gets_no_backup_that_it_cannot_store),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
