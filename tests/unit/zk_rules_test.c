/* What rules 2 changed for ZooKeeper's clients, and that the first rules judge as they did. */
#include "tests/unit/tree_fixture.h"

#include <glib.h>

#define OPEN_ACL "\0\0\0\37\0\0\0\5world\0\0\0\6anyone"
#define ZK_CREATE(where, ...)                                       \
    {                                                               \
        .kind = COORD_OP_CREATE, .path = TEXT(where),               \
        .acl = bytes_of(OPEN_ACL, sizeof OPEN_ACL - 1), __VA_ARGS__ \
    }
#define ZK_SET(where, value)                                           \
    {                                                                  \
        .kind = COORD_OP_SET, .path = TEXT(where), .data = TEXT(value) \
    }
#define ZK_DELETE(where)                             \
    {                                                \
        .kind = COORD_OP_REMOVE, .path = TEXT(where) \
    }
#define LOOKS_SHORTENED "@x~0123456789abcdef0123456789abcdef"

static struct party client;

/* Leaves /zk/f at version 1. */
static void begin(void)
{
    client = (struct party){0};
    assert_int_equal(set_setting(TREE_ZK_ROOT, "/zk"), 0);
    open_session(&client);
    OK(&client, ZK_CREATE("f", .data = TEXT("0")), ZK_SET("f", "1"));
}

static bool is_heir(const char *path)
{
    return node_at(path).acl.len > 0 && node_at(path).version >= 2;
}

static int run_checks(struct party *p, size_t count)
{
    g_autofree struct coord_op *checks = g_new0(struct coord_op, count);
    return run_ops(p, checks, count);
}

static void reload(void)
{
    struct tree_cut *cut = tree_cut_all(f.tree);
    struct tree *copy = tree_new();
    struct buffer run = {0};

    while (!tree_cut_step(cut, &run, 1 << 16))
        continue;
    tree_cut_end(cut, false);
    assert_int_equal(tree_load_run(copy, buffer_bytes(&run)), 0);
    assert_int_equal(tree_load_finish(copy), 0);
    buffer_free(&run);
    tree_free(f.tree);
    f.tree = copy;
}

TEST(the_first_rules_judge_as_they_did)
{
    g_autofree char *name = g_strnfill(256, 'n');

    begin();
    FAILS(ENAMETOOLONG, &client, ZK_CREATE(name));
    FAILS(EINVAL, &client, ZK_CREATE("@data"));
    assert_int_equal(run_checks(&client, 1025), -E2BIG);
    assert_int_equal(set_setting(TREE_CONTAINER_PATIENCE, "1"), -COORD_ERULES);
    OK(&client, ZK_CREATE("emptied", .data = TEXT("0")), ZK_SET("emptied", ""));
    assert_int_equal(node_at("zk/emptied").kind, COORD_DIRECTORY);
    OK(&f.a, MOVE("zk/f", "zk/f~"), MKFILE("zk/f"), MKFILE("new"), MOVE("new", "zk/f~"));
    assert_true(node_at("zk/f").acl.len == 0 && node_at("zk/f~").acl.len == 0);
    assert_int_equal(tree_session(f.tree, f.a.session)->vacancies.len, 0);
}

TEST(an_old_name_that_looks_shortened_stays_as_it_is)
{
    begin();
    OK(&client, ZK_CREATE(LOOKS_SHORTENED, .data = TEXT("0")));
    raise_rules();
    FAILS(EEXIST, &client, ZK_CREATE(LOOKS_SHORTENED));
    OK(&client, ZK_SET(LOOKS_SHORTENED, "1"));
    assert_text(node_at("zk/" LOOKS_SHORTENED).data, "1");
    OK(&f.a, MKFILE("new"), MOVE("new", "zk/" LOOKS_SHORTENED));
}

TEST(a_short_form_is_fixed_and_its_long_name_counts_for_the_quota)
{
    begin();
    uint64_t used = tree_usage(f.tree).used_bytes;
    OK(&client, ZK_CREATE("@data"));
    reload();
    struct node_record node = node_at("zk/@data~f818694c4e0a2becd79a001fc590b5f2");
    assert_text(node.long_name, "@data");
    assert_int_equal(tree_usage(f.tree).used_bytes - used,
                     TREE_ROW_BYTES + node.name.len + node.long_name.len + node.acl.len);
}

TEST(only_the_port_may_send_more_operations)
{
    begin();
    assert_int_equal(run_checks(&client, COORD_ZK_TXN_OPS_MAX), 0);
    assert_int_equal(f.outcome.result.op_count, COORD_ZK_TXN_OPS_MAX);
    assert_int_equal(run_checks(&client, COORD_ZK_TXN_OPS_MAX + 1), -E2BIG);
    assert_int_equal(run_checks(&f.a, COORD_TXN_OPS_MAX + 1), -E2BIG);
}

TEST(a_renamed_node_has_an_heir_only_in_that_session_and_only_once)
{
    begin();
    OK(&f.a, MOVE("zk/f", "zk/f~"));
    OK(&f.b, MKFILE("zk/f"));
    assert_false(is_heir("zk/f"));
    OK(&f.b, OP(REMOVE, "zk/f"));
    reload();
    FAILS(ENOENT, &f.a, MKFILE("zk/f"), OP(REMOVE, "none"));
    OK(&f.a, MKFILE("zk/f"));
    assert_true(is_heir("zk/f"));
    OK(&f.a, OP(REMOVE, "zk/f"), MKFILE("zk/f"));
    assert_false(is_heir("zk/f"));
}

TEST(a_removed_node_has_an_heir_only_in_that_process)
{
    char name[16];

    begin();
    OK(&f.a, OP(REMOVE, "zk/f", .pid = 7));
    for (int i = 0; i < 100; i++) {
        snprintf(name, sizeof name, "zk/n%d", i);
        OK(&client, ZK_CREATE(name + strlen("zk/"), .data = TEXT("0")));
        OK(&f.a, OP(REMOVE, name, .pid = 9));
    }
    OK(&f.a, MKFILE("zk/f", .pid = 8));
    assert_false(is_heir("zk/f"));
    OK(&f.a, OP(REMOVE, "zk/f", .pid = 8), MKFILE("zk/f", .pid = 7));
    assert_true(is_heir("zk/f"));
}

TEST(the_heir_of_an_ephemeral_ends_with_its_session)
{
    begin();
    OK(&client, ZK_CREATE("e", .life = COORD_CLAIM), ZK_CREATE("gone", .life = COORD_CLAIM));
    OK(&f.a, MKFILE("new"), MOVE("new", "zk/e"), OP(REMOVE, "zk/gone", .pid = 7));
    assert_int_equal(node_at("zk/e").owner, client.session);
    end_session(&client, TREE_EXPIRE_SESSION);
    assert_false(exists("zk/e"));
    OK(&f.a, MKFILE("zk/gone", .pid = 7));
    assert_int_equal(node_at("zk/gone").owner, 0);
}

TEST(a_new_patience_holds_for_containers_that_are_empty_already)
{
    begin();
    OK(&client, ZK_CREATE("box", .life = COORD_CONTAINER), ZK_CREATE("box/n"), ZK_DELETE("box/n"));
    int64_t emptied_ns = f.now_ns;
    assert_int_equal(tree_sweep_due_ns(f.tree), emptied_ns + SECONDS(10));
    assert_int_equal(set_setting(TREE_CONTAINER_PATIENCE, "0"), -EINVAL);
    assert_int_equal(set_setting(TREE_CONTAINER_PATIENCE, "60000"), 0);
    assert_int_equal(tree_sweep_due_ns(f.tree), emptied_ns + SECONDS(60));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIRST_RULES_CASE(the_first_rules_judge_as_they_did),
        FIRST_RULES_CASE(an_old_name_that_looks_shortened_stays_as_it_is),
        CASE(a_short_form_is_fixed_and_its_long_name_counts_for_the_quota),
        CASE(only_the_port_may_send_more_operations),
        CASE(a_renamed_node_has_an_heir_only_in_that_session_and_only_once),
        CASE(a_removed_node_has_an_heir_only_in_that_process),
        CASE(the_heir_of_an_ephemeral_ends_with_its_session),
        CASE(a_new_patience_holds_for_containers_that_are_empty_already),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
