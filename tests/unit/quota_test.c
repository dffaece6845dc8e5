/* The quotas of directories. */
#include "tests/unit/tree_fixture.h"

#include "server/tree/quotas.h"

#include <glib.h>

#define QUOTA(where, bytes) OP(SET_QUOTA, where, .quota_bytes = (bytes))
#define COST(name_len, data_len) (TREE_ROW_BYTES + (name_len) + (data_len))

static uint64_t use_of(const char *path)
{
    return tree_quota_of(f.tree, node_at(path).id).used_bytes;
}

TEST(a_quota_counts_all_below_and_the_directorys_data)
{
    OK(&f.a, MKDIR("q"), MKDIR("q/d"), MKFILE("q/d/f", .data = TEXT("12345")), MKFILE("outside"));
    assert_int_equal(use_of("q"), COST(1, 0) + COST(1, 5));
    OK(&f.a, QUOTA("q", COST(1, 0) + COST(1, 7)));
    OK(&f.a, OP(SET, "q", .data = TEXT("12")));
    FAILS(EDQUOT, &f.a, OP(SET, "q", .data = TEXT("123")));
    FAILS(EDQUOT, &f.a, OP(SET, "q/d/f", .flags = COORD_APPEND, .data = TEXT("6")), MKFILE("more"));
    assert_int_equal(f.outcome.result.failed_op, 0);
    FAILS(EDQUOT, &f.a, OP(RESERVE, "q/d/g"));
    FAILS(EDQUOT, &f.a, MOVE("outside", "q/g"));
    OK(&f.a, MKFILE("q/g"), OP(REMOVE, "q/d/f"));
    OK(&f.a, MKFILE("q/admitted", .flags = COORD_ADMITTED));
    FAILS(EDQUOT, &f.a, MKFILE("q/h"));
    OK(&f.a, QUOTA("q", 0), MKFILE("q/h"));
}

TEST(a_directory_that_is_over_its_quota_can_shrink)
{
    OK(&f.a, MKDIR("q"), MKFILE("q/f", .data = TEXT("12345")), QUOTA("q", 1));
    OK(&f.a, OP(SET, "q/f", .data = TEXT("1234")));
    OK(&f.a, MOVE("q/f", "q/g"));
    FAILS(EDQUOT, &f.a, OP(SET, "q/g", .data = TEXT("12345")));
    OK(&f.a, OP(REMOVE, "q/g"), OP(REMOVE, "q"), MKDIR("q"), MKFILE("q/f"));
    assert_int_equal(tree_usage(f.tree).directory_quotas, 0);
}

TEST(quotas_nest_and_the_tightest_is_told)
{
    OK(&f.a, MKDIR("a"), MKDIR("a/b"), QUOTA("a", 400), QUOTA("a/b", 300), MKFILE("a/b/f"));
    assert_int_equal(tree_tightest_quota(f.tree, node_at("a/b/f").id).quota_bytes, 400);
    OK(&f.a, MKFILE("a/g"));
    FAILS(EDQUOT, &f.a, MKFILE("a/b/g"));
    OK(&f.a, MOVE("a/g", "a/b/g"), QUOTA("a", 4000));
    assert_int_equal(tree_tightest_quota(f.tree, node_at("a/b").id).quota_bytes, 300);
    assert_int_equal(tree_tightest_quota(f.tree, COORD_ROOT_ID).quota_bytes, 0);
}

TEST(only_root_sets_one_and_only_on_a_directory)
{
    OK(&f.a, MKDIR("d", .uid = 7), MKFILE("f"));
    FAILS(ENOTDIR, &f.a, QUOTA("f", 1));
    f.a.caller.uid = 7;
    FAILS(EPERM, &f.a, QUOTA("d", 1));
}

static uint64_t count_below(uint64_t directory)
{
    uint64_t bytes = 0;

    for (struct node_record child = {0}; tree_next_child(f.tree, directory, child.name, &child);)
        bytes += COST(child.name.len, child.data.len) + count_below(child.id);
    return bytes;
}

static void assert_uses_are_true(const struct tree *t, uint64_t id)
{
    struct node_record node;

    tree_node(f.tree, id, &node);
    if (node.kind == COORD_DIRECTORY)
        assert_int_equal(tree_quota_of(t, id).used_bytes, node.data.len + count_below(id));
    for (struct node_record child = {0}; tree_next_child(f.tree, id, child.name, &child);)
        assert_uses_are_true(t, child.id);
}

static struct coord_op random_op(GRand *random)
{
    static const char *const paths[] = {"a",    "bb",    "a/a",    "a/bb",
                                        "bb/a", "a/a/a", "a/bb/a", "bb/a/bb"};
    static const uint8_t kinds[] = {COORD_OP_CREATE, COORD_OP_CREATE, COORD_OP_SET,
                                    COORD_OP_REMOVE, COORD_OP_RENAME, COORD_OP_SET_QUOTA};

    return (struct coord_op){
        .kind = kinds[g_rand_int_range(random, 0, COUNT(kinds))],
        .at = COORD_ROOT_ID,
        .path = TEXT(paths[g_rand_int_range(random, 0, COUNT(paths))]),
        .to = COORD_ROOT_ID,
        .to_path = TEXT(paths[g_rand_int_range(random, 0, COUNT(paths))]),
        .node_kind = g_rand_int_range(random, 0, 4) ? COORD_DIRECTORY : COORD_FILE,
        .data = bytes_of("0123456789", (size_t)g_rand_int_range(random, 0, 10)),
        .quota_bytes = (uint64_t)g_rand_int_range(random, 0, 5) * 200,
    };
}

static void assert_a_loaded_copy_agrees(void)
{
    struct tree_cut *cut = tree_cut_all(f.tree);
    struct tree *copy = tree_new();
    struct buffer run = {0};

    assert_true(tree_cut_step(cut, &run, SIZE_MAX));
    tree_cut_end(cut, false);
    assert_int_equal(tree_load_run(copy, buffer_bytes(&run)), 0);
    assert_int_equal(tree_load_finish(copy), 0);
    assert_uses_are_true(copy, COORD_ROOT_ID);
    tree_free(copy);
    buffer_free(&run);
}

TEST(uses_stay_true_through_random_changes_failures_and_loads)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int refusals = 0;

    for (int i = 0; i < 20000; i++) {
        struct coord_op ops[] = {random_op(random), random_op(random)};

        refusals += run_ops(&f.a, ops, 1 + (size_t)(i % 2)) == -EDQUOT;
        assert_uses_are_true(f.tree, COORD_ROOT_ID);
        if (i % 100 == 0)
            assert_a_loaded_copy_agrees();
    }
    assert_true(refusals > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_quota_counts_all_below_and_the_directorys_data),
        CASE(a_directory_that_is_over_its_quota_can_shrink),
        CASE(quotas_nest_and_the_tightest_is_told),
        CASE(only_root_sets_one_and_only_on_a_directory),
        CASE(uses_stay_true_through_random_changes_failures_and_loads),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
