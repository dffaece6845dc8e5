/* What a mount's open() reserves, and that its publish is then not refused. */
#include "tests/unit/tree_fixture.h"

enum {
    SHARED = COORD_OPEN_EXISTING,
    AS_SHARER = COORD_RESERVED | COORD_OPEN_EXISTING,
    AS_SEQUENTIAL = COORD_RESERVED | COORD_SEQUENTIAL,
};

#define SHARE(where, ...) OP(RESERVE, where, .flags = SHARED, __VA_ARGS__)
#define PUBLISH(where, text, ...) MKFILE(where, .flags = AS_SHARER, .data = TEXT(text), __VA_ARGS__)

TEST(each_share_of_a_name_counts)
{
    OK(&f.a, MKDIR("d"), SHARE("d/f"), SHARE("d/f"));
    OK(&f.b, SHARE("d/f"));
    reload_tree(NULL);
    FAILS(EEXIST, &f.b, MKDIR("d/f"));
    FAILS(EEXIST, &f.b, OP(RESERVE, "d/f"));
    OK(&f.a, PUBLISH("d/f", "first"));
    FAILS(EEXIST, &f.b, SHARE("d/f"));
    OK(&f.b, PUBLISH("d/f", "second"));
    assert_text(node_at("d/f").data, "second");

    OK(&f.b, OP(REMOVE, "d/f"), OP(UNRESERVE, "d/f", .flags = SHARED));
    FAILS(ENOTEMPTY, &f.b, OP(REMOVE, "d"));
    FAILS(EEXIST, &f.b, MKFILE("d/f"));
    OK(&f.a, OP(UNRESERVE, "d/f"), OP(REMOVE, "d"));
}

TEST(a_share_passes_an_exclusive_reservation_but_not_a_claim)
{
    OK(&f.a, OP(RESERVE, "f"), OP(RESERVE, "claim", .life = COORD_CLAIM));
    FAILS(EEXIST, &f.b, SHARE("claim"));
    FAILS(EINVAL, &f.b, SHARE("other", .life = COORD_CLAIM));
    OK(&f.a, SHARE("f"), PUBLISH("f", "shared"));
    OK(&f.a, MKFILE("f", .flags = COORD_RESERVED, .data = TEXT("alone")));
    assert_text(node_at("f").data, "alone");
    FAILS(EEXIST, &f.a, MKFILE("f", .flags = COORD_RESERVED));
    OK(&f.b, PUBLISH("f", "without a reservation"));
}

TEST(only_root_shares_another_users_name)
{
    f.a.caller.uid = 5;
    f.b.caller.uid = 6;
    OK(&f.a, SHARE("f"));
    FAILS(EACCES, &f.b, SHARE("f"));
    FAILS(EACCES, &f.b, PUBLISH("f", "", .uid = 6));
    f.b.caller.uid = 0;
    OK(&f.b, SHARE("f"));
    OK(&f.a, PUBLISH("f", "user", .uid = 5));
    OK(&f.b, PUBLISH("f", "root"));
    assert_int_equal(node_at("f").uid, 5);
}

TEST(a_registration_is_reserved_for_a_takeover)
{
    OK(&f.a, MKFILE("r", .life = COORD_REGISTRATION), MKFILE("p"),
       MKFILE("c", .life = COORD_CLAIM));
    FAILS(EEXIST, &f.b, SHARE("r"));
    FAILS(EEXIST, &f.b, SHARE("p", .life = COORD_REGISTRATION));
    FAILS(EEXIST, &f.b, SHARE("c", .life = COORD_REGISTRATION));
    OK(&f.b, SHARE("r", .life = COORD_REGISTRATION));
    OK(&f.a, MKFILE("r", .life = COORD_REGISTRATION), SHARE("r", .life = COORD_REGISTRATION));
    OK(&f.b, PUBLISH("r", "b", .life = COORD_REGISTRATION));
    assert_int_equal(node_at("r").owner, f.b.session);

    OK(&f.a, CHMOD("", 01777), OP(UNRESERVE, "r", .flags = SHARED));
    f.a.caller.uid = 6;
    FAILS(EPERM, &f.a, SHARE("r", .life = COORD_REGISTRATION));
}

TEST(a_sequential_reservation_keeps_only_the_directory)
{
    char too_long[COORD_NAME_BYTES_MAX] = "d/";

    OK(&f.a, MKDIR("d"), OP(RESERVE, "d/job-", .flags = COORD_SEQUENTIAL),
       OP(RESERVE, "d/", .flags = COORD_SEQUENTIAL));
    reload_tree(NULL);
    OK(&f.b, MKDIR("d/job-"), OP(REMOVE, "d/job-"));
    OK(&f.a, MKFILE("d/job-", .flags = AS_SEQUENTIAL), OP(REMOVE, "d/job-0000000001"));
    OK(&f.b, OP(UNRESERVE, "d/job-", .flags = COORD_SEQUENTIAL));
    FAILS(ENOTEMPTY, &f.b, OP(REMOVE, "d"));
    memset(too_long + 2, 'x', sizeof too_long - 3);
    FAILS(ENAMETOOLONG, &f.a, OP(RESERVE, too_long, .flags = COORD_SEQUENTIAL));
    OK(&f.a, OP(UNRESERVE, "d/job-", .flags = COORD_SEQUENTIAL), OP(REMOVE, "d"));
}

TEST(reservations_end_with_their_session_or_their_timed_directory)
{
    OK(&f.a, MKDIR("d"), SHARE("d/f"), SHARE("d/f"), OP(RESERVE, "d/", .flags = COORD_SEQUENTIAL));
    OK(&f.b, MKDIR("t", .life = COORD_TIMED, .ttl_ms = 1), SHARE("t/f"), SHARE("t/f"),
       OP(RESERVE, "t/", .flags = COORD_SEQUENTIAL));
    end_session(&f.a, TREE_EXPIRE_SESSION);
    OK(&f.b, OP(REMOVE, "d"));
    f.now_ns += SECONDS(1);
    assert_int_equal(apply((struct tree_entry){.kind = TREE_SWEEP}), 0);
    assert_false(exists("t"));
    reload_tree(NULL);
}

TEST(an_admitted_publish_passes_the_quota)
{
    OK(&f.a, MKFILE("f"));
    assert_int_equal(set_setting(TREE_QUOTA, "1"), 0);
    FAILS(ENOSPC, &f.a, SHARE("g"));
    OK(&f.a, MKFILE("g", .flags = COORD_ADMITTED),
       OP(SET, "f", .flags = COORD_ADMITTED, .data = TEXT("more")));
    FAILS(ENOSPC, &f.a, MKDIR("d", .flags = COORD_ADMITTED));
    FAILS(ENOSPC, &f.a, MKFILE("h", .flags = COORD_ADMITTED), MKFILE("i"));
}

TEST(an_admitted_file_may_be_one_level_too_deep)
{
    struct coord_op op = MKDIR("d");

    for (int depth = 0; depth < COORD_PATH_DEPTH_MAX; depth++) {
        OK(&f.a, op);
        op.at = f.outcome.result.ops[0].stat.id;
    }
    op.flags = COORD_ADMITTED;
    FAILS(ENAMETOOLONG, &f.a, op);
    op.node_kind = COORD_FILE;
    OK(&f.a, op);
    uint64_t deepest = f.outcome.result.ops[0].stat.id;

    reload_tree(NULL);
    OK(&f.a, MOVE("d", "e"), MKDIR("above"));
    FAILS(ENAMETOOLONG, &f.a, MOVE("e", "above/e"));
    OK(&f.a, {.kind = COORD_OP_SET, .at = deepest}, {.kind = COORD_OP_REMOVE, .at = deepest});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(each_share_of_a_name_counts),
        CASE(a_share_passes_an_exclusive_reservation_but_not_a_claim),
        CASE(only_root_shares_another_users_name),
        CASE(a_registration_is_reserved_for_a_takeover),
        CASE(a_sequential_reservation_keeps_only_the_directory),
        CASE(reservations_end_with_their_session_or_their_timed_directory),
        CASE(an_admitted_publish_passes_the_quota),
        CASE(an_admitted_file_may_be_one_level_too_deep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
