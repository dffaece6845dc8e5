/* Queries of the past on a server whose history is slow: the test is the lane's driver. */
#include "lib/base.h"
#include "tests/unit/rig_user.h"

static void on_answer(void *error, const struct coord_answer *answer)
{
    *(int *)error = answer->error;
}

static struct past_lane *drive_lane(const struct rig_server *server)
{
    struct past_lane *lane = &server->core->replica.past;

    lane->has_driver = true;
    return lane;
}

static void ask(struct user *u, const char *path, int *error)
{
    struct coord_past_query query = {
        .at = COORD_ROOT_ID, .path = bytes_of_text(path), .moment.kind = COORD_AT_AGO};

    *error = -EINPROGRESS;
    coord_session_ask_past(u->session, &query, on_answer, error);
}

static void finish_job(struct past_lane *lane)
{
    wire_answer_put_head(&lane->running->output, &(struct coord_answer){0}, WIRE_VERSION);
    wire_answer_put_end(&lane->running->output, &(struct coord_answer){0}, false, WIRE_VERSION);
    past_lane_finish(lane);
}

static void a_query_of_the_past_holds_up_nothing_on_its_connection(void **state)
{
    struct rig *rig = users_rig(state, 1, (struct service_options){0});
    struct past_lane *lane = drive_lane(rig->servers);
    struct user *u = user_new(rig->servers, 2000);
    int slow, malformed;

    ask(u, "f", &slow);
    ask(u, "a//b", &malformed);
    rig_run(rig, 0);
    assert_non_null(past_lane_begin(lane));
    user_create(u, "f", COORD_PERSISTENT);
    rig_run(rig, 5000);
    user_query(u, (struct coord_query){.at = COORD_ROOT_ID, .path = bytes_of_text("f")});
    rig_run(rig, 0);
    assert_story(u, "ra");
    assert_int_equal(slow, -EINPROGRESS);
    assert_int_equal(malformed, -EINPROGRESS);

    finish_job(lane);
    rig_run(rig, 0);
    assert_int_equal(slow, 0);
    assert_int_equal(malformed, -EINVAL);
}

static void a_connection_may_end_while_its_query_is_being_answered(void **state)
{
    struct rig *rig = users_rig(state, 1, (struct service_options){0});
    struct past_lane *lane = drive_lane(rig->servers);
    struct user *running = user_new(rig->servers, 2000), *queued = user_new(rig->servers, 2000);
    int errors[2];

    ask(running, "f", &errors[0]);
    ask(queued, "f", &errors[1]);
    rig_run(rig, 0);
    assert_non_null(past_lane_begin(lane));
    rig_break(running->client->pipe);
    rig_break(queued->client->pipe);
    finish_job(lane);
    rig_run(rig, 0);
    assert_false(past_lane_has_work(lane));
    assert_int_equal(errors[0], -ECONNRESET);
    assert_int_equal(errors[1], -ECONNRESET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_query_of_the_past_holds_up_nothing_on_its_connection),
        RIG_TEST(a_connection_may_end_while_its_query_is_being_answered),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
