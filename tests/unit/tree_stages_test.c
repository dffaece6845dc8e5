/* What publish, revert and rm -r are made of: stages, COORD_IF_UNCHANGED and REMOVE_TREE. */
#include "tests/unit/tree_fixture.h"

#define STAGE(token)                                   \
    {                                                  \
        .kind = COORD_OP_STAGE, .stage_token = (token) \
    }
#define APPLY(token, stages)                                                           \
    {                                                                                  \
        .kind = COORD_OP_APPLY_STAGED, .stage_token = (token), .stage_count = (stages) \
    }
#define UNCHANGED(where, zxid, children)                                     \
    OP(CHECK, where, .flags = COORD_IF_UNCHANGED, .unchanged_since = (zxid), \
       .child_count = (children))

TEST(stages_apply_as_one_commit_also_after_a_restart)
{
    OK(&f.a, STAGE(1), MKDIR("d"), MKFILE("d/a"));
    OK(&f.a, STAGE(2), MKFILE("other"));
    OK(&f.b, STAGE(1), MKFILE("other"));
    OK(&f.a, STAGE(1), MKFILE("d/b", .data = TEXT("b")));
    assert_int_equal(f.changes, 0);
    reload_tree(NULL);
    FAILS(COORD_ECHANGED, &f.a, APPLY(1, 3));
    OK(&f.a, APPLY(1, 2));
    assert_int_equal(node_at("d/a").czxid, f.zxid);
    assert_text(node_at("d/b").data, "b");
    assert_false(exists("other"));
    FAILS(COORD_ECHANGED, &f.a, APPLY(1, 2));
}

TEST(a_failure_in_any_stage_changes_nothing)
{
    OK(&f.a, STAGE(1), MKDIR("d"), MKFILE("d/a"));
    OK(&f.a, STAGE(1), MKFILE("d/b"), MKFILE("d/a"));
    FAILS(EEXIST, &f.a, APPLY(1, 2));
    assert_int_equal(f.outcome.result.failed_op, 3);
    assert_false(exists("d"));
    FAILS(EINVAL, &f.a, STAGE(1), OP(LOCK, ""));
    FAILS(EINVAL, &f.a, MKFILE("f"), APPLY(1, 2));
}

static int stage_a_mib(struct party *party, uint64_t token)
{
    static uint8_t value[COORD_DATA_BYTES_MAX];

    return RUN(party, STAGE(token), MKFILE("f", .data = {value, sizeof value}));
}

TEST(stages_are_bounded_and_end_with_their_session)
{
    for (int i = 0; i < 255; i++)
        assert_int_equal(stage_a_mib(&f.a, (uint64_t)i / 95), 0);
    assert_int_equal(stage_a_mib(&f.a, 0), -E2BIG);
    assert_int_equal(stage_a_mib(&f.b, 0), -ENOBUFS);
    OK(&f.a, {.kind = COORD_OP_UNSTAGE, .stage_token = 2});
    assert_int_equal(stage_a_mib(&f.b, 0), 0);
    end_session(&f.a, TREE_EXPIRE_SESSION);
    reload_tree(NULL);
}

TEST(unchanged_sees_data_modes_names_and_children_but_no_ephemerals)
{
    OK(&f.a, MKDIR("d"), MKFILE("d/a"), MKFILE("d/b"), MKFILE("d/c"), MKFILE("e"));
    uint64_t seen = f.zxid;
    OK(&f.b, MKFILE("d/lock", .life = COORD_CLAIM));
    OK(&f.a, UNCHANGED("d", seen, 3), UNCHANGED("d/a", seen, 0));
    OK(&f.b, OP(SET, "d/a"), CHMOD("d/b", 0600), MOVE("e", "d/c"), MKFILE("d/new"));
    FAILS(COORD_ECHANGED, &f.a, UNCHANGED("d/a", seen, 0));
    FAILS(COORD_ECHANGED, &f.a, UNCHANGED("d/b", seen, 0));
    FAILS(COORD_ECHANGED, &f.a, UNCHANGED("d/c", seen, 0));
    FAILS(COORD_ECHANGED, &f.a, UNCHANGED("d", seen, 3));
}

TEST(a_tree_is_removed_whole_or_not_at_all)
{
    OK(&f.a, MKDIR("d"), CHMOD("d", 0777), MKDIR("d/top", .uid = 7), MKFILE("d/top/a"),
       MKDIR("d/top/roots"), MKFILE("d/top/roots/f"), MKFILE("d/top/z", .life = COORD_CLAIM));
    f.b.caller = (struct coord_caller){.kind = COORD_CALLER_USER, .uid = 7};
    FAILS(EACCES, &f.b, OP(REMOVE_TREE, "d/top"));
    assert_true(exists("d/top/a"));
    FAILS(EBUSY, &f.a, OP(REMOVE_TREE, ""));
    OK(&f.a, CHMOD("d/top/roots", 0777));
    OK(&f.b, OP(REMOVE_TREE, "d/top"));
    assert_int_equal(node_at("d").children, 0);
}

TEST(a_tree_that_is_too_large_is_refused)
{
    OK(&f.a, MKDIR("d"));
    for (int i = 0; i <= COORD_STAGED_OPS_MAX; i++)
        OK(&f.a, MKFILE("d/", .flags = COORD_SEQUENTIAL));
    FAILS(E2BIG, &f.a, OP(REMOVE_TREE, "d"));
    OK(&f.a, OP(REMOVE, "d/0000000000"));
    OK(&f.a, OP(REMOVE_TREE, "d"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(stages_apply_as_one_commit_also_after_a_restart),
        CASE(a_failure_in_any_stage_changes_nothing),
        CASE(stages_are_bounded_and_end_with_their_session),
        CASE(unchanged_sees_data_modes_names_and_children_but_no_ephemerals),
        CASE(a_tree_is_removed_whole_or_not_at_all),
        CASE(a_tree_that_is_too_large_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
