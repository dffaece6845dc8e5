/* The operations of txn.h on files and directories. */
#include "tests/unit/tree_fixture.h"

static uint8_t big[COORD_DATA_BYTES_MAX + 1];
static const uint32_t user_groups[] = {100};

static void become_user(struct party *p, uint8_t kind, uint32_t uid)
{
    p->caller = (struct coord_caller){kind, uid, COUNT(user_groups), user_groups, {0}};
}

TEST(paths_fail_as_on_a_disk)
{
    char long_name[COORD_NAME_BYTES_MAX + 2] = {0};

    memset(long_name, 'n', COORD_NAME_BYTES_MAX + 1);
    OK(&f.a, MKDIR("d"), MKFILE("d/f"));
    FAILS(EEXIST, &f.a, MKFILE("d/f"));
    FAILS(ENOENT, &f.a, MKFILE("none/f"));
    FAILS(ENOTDIR, &f.a, MKFILE("d/f/g"));
    FAILS(ENAMETOOLONG, &f.a, MKFILE(long_name));
    FAILS(EINVAL, &f.a, MKFILE("d/.."));
    FAILS(EINVAL, &f.a, MKFILE("d//g"));
    FAILS(EINVAL, &f.a, MKFILE("/g"));
    FAILS(EINVAL, &f.a, MKFILE("d/@data"));
    FAILS(ENOTEMPTY, &f.a, OP(REMOVE, "d"));
    FAILS(EISDIR, &f.a, OP(REMOVE, "d", .flags = COORD_NOT_DIRECTORY));
    FAILS(ENOTDIR, &f.a, OP(REMOVE, "d/f", .flags = COORD_ONLY_DIRECTORY));
    FAILS(EBUSY, &f.a, OP(REMOVE, ""));
    OK(&f.a, OP(REMOVE, "d/f"), OP(SET, "d", .data = TEXT("x")));
    FAILS(ENOTEMPTY, &f.a, OP(REMOVE, "d", .flags = COORD_ONLY_DIRECTORY));
    long_name[COORD_NAME_BYTES_MAX] = '\0';
    OK(&f.a, MKFILE(long_name), OP(REMOVE, "d"));
}

TEST(times_and_versions_move_as_on_a_disk)
{
    OK(&f.a, MKDIR("d"), MKFILE("d/f"));
    struct node_record made = node_at("d/f");
    OK(&f.a, OP(SET, "d/f", .data = TEXT("one")));
    uint64_t rewritten = f.zxid;
    OK(&f.a, OP(SET, "d/f", .data = TEXT("two"), .flags = COORD_APPEND));
    struct node_record n = node_at("d/f");
    assert_text(n.data, "onetwo");
    assert_true(n.version == 2 && n.mzxid == f.zxid && n.rewrite_zxid == rewritten);
    assert_true(n.mtime_ns == f.now_ns && n.ctime_ns == f.now_ns && n.atime_ns == made.birth_ns);
    assert_int_equal(node_at("d").mtime_ns, made.birth_ns);

    OK(&f.a, OP(SET, "d/f", .flags = COORD_APPEND), CHMOD("d/f", 0600));
    assert_true(node_at("d/f").version == 2 && node_at("d/f").mtime_ns == n.mtime_ns);
    assert_int_equal(node_at("d/f").ctime_ns, f.now_ns);
    OK(&f.a, OP(SET_ATTRIBUTES, "d/f", .flags = COORD_SET_MTIME, .mtime_ns = -5), MOVE("d/f", "g"));
    assert_true(node_at("g").mtime_ns == -5 && node_at("g").id == made.id);
    assert_true(node_at("d").mtime_ns == f.now_ns && node_at("").mtime_ns == f.now_ns);
    assert_true(node_at("d").cversion == 2 && node_at("d").pzxid == f.zxid);
}

TEST(a_failed_transaction_leaves_no_trace)
{
    OK(&f.a, MKDIR("d"), MKFILE("d/f", .data = bytes_of(big, 1000)), MKFILE("old"));
    OK(&f.a, OP(SET, "d/f", .data = TEXT("1"), .flags = COORD_APPEND));
    uint64_t digest = tree_digest(f.tree);
    uint64_t used = tree_usage(f.tree).used_bytes;
    size_t changes = f.changes;

    FAILS(COORD_ECHANGED, &f.a, OP(SET, "d/f", .data = TEXT("2"), .flags = COORD_APPEND),
          MKFILE("d/s", .flags = COORD_SEQUENTIAL), OP(LOCK, "old"), OP(RESERVE, "r"),
          MOVE("d/f", "old"), MOVE("d", "e"), OP(CHECK, "old", .flags = COORD_IF_VERSION));
    assert_int_equal(f.outcome.result.failed_op, 6);
    assert_true(tree_digest(f.tree) == digest && tree_usage(f.tree).used_bytes == used);
    assert_true(f.changes == changes && tree_usage(f.tree).locks == 0 && !exists("e"));
    assert_int_equal(node_at("d/f").data.len, 1001);
    OK(&f.b, MKFILE("r"), MKFILE("d/s", .flags = COORD_SEQUENTIAL));
    assert_text(f.outcome.result.ops[1].name, "s0000000001");
}

TEST(conditions_guard_operations)
{
    OK(&f.a, MKFILE("f", .life = COORD_CLAIM));
    struct node_record n = node_at("f");
    OK(&f.a,
       OP(CHECK, "f", .flags = COORD_IF_ID | COORD_IF_MZXID | COORD_IF_OWNED, .id = n.id,
          .mzxid = n.mzxid),
       OP(CHECK, "none/deeper", .flags = COORD_IF_ABSENT));
    FAILS(EEXIST, &f.a, OP(CHECK, "f", .flags = COORD_IF_ABSENT));
    FAILS(COORD_ECHANGED, &f.a, OP(SET, "f", .flags = COORD_IF_MZXID, .mzxid = 1));
    FAILS(COORD_ECHANGED, &f.a, OP(REMOVE, "f", .flags = COORD_IF_ID, .id = 1));
    FAILS(COORD_ECHANGED, &f.b, OP(REMOVE, "f", .flags = COORD_IF_OWNED));
}

TEST(renames_follow_the_system_call)
{
    OK(&f.a, MKDIR("d"), MKDIR("d/sub"), MKDIR("empty"), MKFILE("f"), MKFILE("g"),
       MKFILE("e", .life = COORD_CLAIM));
    FAILS(EINVAL, &f.a, MOVE("d", "d/sub/x"));
    FAILS(ENOTEMPTY, &f.a, MOVE("d/sub", "d"));
    FAILS(ENOTEMPTY, &f.a, MOVE("empty", "d"));
    FAILS(EISDIR, &f.a, MOVE("f", "empty"));
    FAILS(ENOTDIR, &f.a, MOVE("empty", "f"));
    FAILS(EEXIST, &f.a, MOVE("f", "g", .flags = COORD_NO_REPLACE));
    FAILS(ENOENT, &f.a, MOVE("none", "g"));
    FAILS(EPERM, &f.a, MOVE("e", "x"));
    FAILS(EPERM, &f.a, MOVE("f", "e"));
    OK(&f.a, MOVE("f", "f"), MOVE("f", "g"), MOVE("d", "empty"));
    assert_true(exists("empty/sub") && !exists("d") && !exists("f"));
    assert_true(node_at("").children == 3 && node_at("").subdirectories == 1);
}

TEST(no_node_gets_deeper_than_the_limit)
{
    struct coord_op down = MKDIR("d");

    for (int depth = 1; depth <= COORD_PATH_DEPTH_MAX; depth++) {
        assert_int_equal(run_ops(&f.a, &down, 1), 0);
        down.at = f.outcome.result.ops[0].stat.id;
    }
    assert_int_equal(run_ops(&f.a, &down, 1), -ENAMETOOLONG);
    OK(&f.a, MKDIR("top"));
    FAILS(ENAMETOOLONG, &f.a, MOVE("d", "top/d"));
    OK(&f.a, MOVE("d/d", "top/d"));
}

TEST(values_stop_at_the_limit)
{
    OK(&f.a, MKFILE("f", .data = bytes_of(big, COORD_DATA_BYTES_MAX - 1)));
    FAILS(EFBIG, &f.a, OP(SET, "f", .data = TEXT("12"), .flags = COORD_APPEND));
    FAILS(EFBIG, &f.a, OP(SET, "f", .data = bytes_of(big, sizeof big)));
    OK(&f.a, OP(SET, "f", .data = TEXT("1"), .flags = COORD_APPEND));
    assert_int_equal(node_at("f").data.at[COORD_DATA_BYTES_MAX - 1], '1');
}

TEST(a_full_tree_still_shrinks)
{
    OK(&f.a, MKFILE("f", .data = bytes_of(big, 5000)), MKFILE("g"));
    assert_int_equal(set_setting(TREE_QUOTA, "12x"), -EINVAL);
    assert_int_equal(set_setting(TREE_QUOTA, "2000"), 0);
    FAILS(ENOSPC, &f.a, OP(CHECK, "f"), MKFILE("h"));
    assert_int_equal(f.outcome.result.failed_op, 1);
    FAILS(ENOSPC, &f.a, OP(RESERVE, "h"));
    FAILS(ENOSPC, &f.a, OP(SET, "g", .data = TEXT("x")));
    OK(&f.a, OP(SET, "f", .data = bytes_of(big, 4000)));
    OK(&f.a, MOVE("g", "longer"));
    OK(&f.a, OP(REMOVE, "f"));
    OK(&f.a, MKFILE("h"));
}

TEST(sequence_numbers_never_repeat_or_wrap)
{
    const char *expected[] = {"n2147483646", "n2147483647", "n2147483648", "n2147483649"};
    struct buffer acl = {0};
    struct buffer nodes = {0};

    OK(&f.a, MKDIR("q"), MKFILE("q/0000000001"), MKFILE("q/", .flags = COORD_SEQUENTIAL));
    assert_text(f.outcome.result.ops[2].name, "0000000002");
    OK(&f.a, OP(REMOVE, "q/0000000002"), MKFILE("q/", .flags = COORD_SEQUENTIAL));
    assert_text(f.outcome.result.ops[1].name, "0000000003");

    assert_int_equal(set_setting(TREE_ZK_ROOT, "/zk"), 0);
    acl_put_anyone(&acl, ACL_ALL);
    tree_import_encode(&nodes, &(struct tree_import){.path = TEXT("q"),
                                                     .acl = buffer_bytes(&acl),
                                                     .sequence = 2147483646});
    assert_int_equal(apply((struct tree_entry){.kind = TREE_IMPORT, .value = buffer_bytes(&nodes)}),
                     0);
    for (size_t i = 0; i < COUNT(expected); i++) {
        OK(&f.a, MKFILE("zk/q/n", .flags = COORD_SEQUENTIAL));
        assert_text(f.outcome.result.ops[0].name, expected[i]);
    }
    buffer_free(&acl);
    buffer_free(&nodes);
}

TEST(users_are_checked_as_the_kernel_would)
{
    OK(&f.a, MKDIR("closed"), MKFILE("closed/f"), CHMOD("closed", 0700), MKDIR("tmp"),
       CHMOD("tmp", 01777), MKFILE("tmp/roots"), MKFILE("shared", .gid = 100),
       CHMOD("shared", 06674));
    become_user(&f.b, COORD_CALLER_USER, 7);
    FAILS(EACCES, &f.b, OP(CHECK, "closed/f"));
    FAILS(EACCES, &f.b, OP(CHECK, "closed/none", .flags = COORD_IF_ABSENT));
    FAILS(EACCES, &f.b, MKFILE("new", .uid = 7, .gid = 100));
    FAILS(EACCES, &f.b, OP(SET, "tmp/roots"));
    FAILS(EACCES, &f.b, OP(REMOVE, "shared"));
    FAILS(EPERM, &f.b, OP(REMOVE, "tmp/roots"));
    FAILS(EPERM, &f.b, MKFILE("tmp/forged", .uid = 0, .gid = 100));
    FAILS(EPERM, &f.b, CHMOD("shared", 0777));
    OK(&f.b, MKFILE("tmp/mine", .uid = 7, .gid = 100), OP(SET, "shared"), CHMOD("tmp/mine", 0600));
    assert_int_equal(node_at("shared").mode, 0674);
    FAILS(EPERM, &f.b, MOVE("tmp/mine", "tmp/roots"));
    FAILS(EPERM, &f.b, OP(SET_ATTRIBUTES, "tmp/mine", .flags = COORD_SET_UID, .uid = 8));
    FAILS(EPERM, &f.b, OP(SET_ATTRIBUTES, "tmp/mine", .flags = COORD_SET_GID, .gid = 8));
}

TEST(a_directorys_data_is_not_removed_by_who_may_not_write_it)
{
    OK(&f.a, MKDIR("d"), CHMOD("d", 0777), MKDIR("d/empty"), MKDIR("d/full", .data = TEXT("v")),
       MKDIR("d/own", .data = TEXT("v"), .uid = 7));
    become_user(&f.b, COORD_CALLER_USER, 7);
    FAILS(EACCES, &f.b, OP(REMOVE, "d/full"));
    FAILS(ENOTEMPTY, &f.b, OP(REMOVE, "d/full", .flags = COORD_ONLY_DIRECTORY));
    OK(&f.b, OP(REMOVE, "d/empty"), OP(REMOVE, "d/own"));
}

TEST(set_group_id_is_inherited)
{
    OK(&f.a, MKDIR("d", .gid = 9), CHMOD("d", 02775), MKDIR("d/sub"), MKFILE("d/f"));
    assert_true(node_at("d/sub").gid == 9 && node_at("d/sub").mode == 02755);
    assert_true(node_at("d/f").gid == 9 && node_at("d/f").mode == 0644);
}

TEST(racing_creates_end_on_one_node)
{
    OK(&f.a, MKFILE("f", .data = TEXT("a")), MKDIR("d"));
    uint64_t id = node_at("f").id;
    OK(&f.b, MKFILE("f", .data = TEXT("b"), .flags = COORD_OPEN_EXISTING | COORD_APPEND));
    assert_text(node_at("f").data, "ab");
    FAILS(EISDIR, &f.b, MKFILE("d", .flags = COORD_OPEN_EXISTING));
    become_user(&f.b, COORD_CALLER_VOUCHED, 7);
    FAILS(EACCES, &f.b, MKFILE("f", .flags = COORD_OPEN_EXISTING));
    OK(&f.b, MKFILE("f", .flags = COORD_OPEN_EXISTING | COORD_APPEND));
    assert_int_equal(f.outcome.result.ops[0].stat.id, id);
}

TEST(reservations_keep_a_name)
{
    OK(&f.a, MKDIR("d"), OP(RESERVE, "d/f"), OP(RESERVE, "d/claim", .life = COORD_CLAIM));
    FAILS(EEXIST, &f.b, OP(RESERVE, "d/f"));
    FAILS(EEXIST, &f.b, MKFILE("d/f", .flags = COORD_RESERVED));
    FAILS(EEXIST, &f.b, MKFILE("d/claim", .flags = COORD_OPEN_EXISTING));
    FAILS(ENOTEMPTY, &f.b, OP(REMOVE, "d"));
    OK(&f.b, OP(UNRESERVE, "d/f"), MKFILE("d/f", .flags = COORD_OPEN_EXISTING));
    OK(&f.a, MKFILE("d/f", .flags = COORD_RESERVED, .data = TEXT("a")));
    assert_text(node_at("d/f").data, "a");
    FAILS(EEXIST, &f.a, MKFILE("d/f", .flags = COORD_RESERVED));
    end_session(&f.a, TREE_CLOSE_SESSION);
    OK(&f.b, MKFILE("d/claim"));
}

TEST(nobody_slips_a_file_under_another_users_reservation)
{
    OK(&f.a, CHMOD("", 01777), OP(RESERVE, "key"), MKFILE("bait", .uid = 7));
    become_user(&f.b, COORD_CALLER_VOUCHED, 7);
    FAILS(EACCES, &f.b, MKFILE("key", .flags = COORD_OPEN_EXISTING, .uid = 7));
    FAILS(EACCES, &f.b, MOVE("bait", "key"));
    OK(&f.a, MOVE("bait", "key"));
    FAILS(EEXIST, &f.a, MKFILE("key", .flags = COORD_RESERVED, .data = TEXT("secret")));
}

TEST(ids_are_taken_in_blocks)
{
    OK(&f.a, OP(TAKE_IDS, ""));
    uint64_t first = f.outcome.result.ops[0].stat.id;
    OK(&f.a, MKFILE("mine", .id = first), MKFILE("any"));
    assert_true(node_at("mine").id == first && node_at("any").id == first + COORD_ID_BLOCK);
    FAILS(EINVAL, &f.a, MKFILE("twice", .id = first));
    FAILS(EINVAL, &f.a, MKFILE("untaken", .id = first + COORD_ID_BLOCK + 1));
}

static void sweep_after(int64_t ns)
{
    f.now_ns += ns;
    assert_int_equal(apply((struct tree_entry){.kind = TREE_SWEEP}), 0);
}

TEST(timed_nodes_and_containers_go_when_due)
{
    FAILS(EINVAL, &f.a, MKFILE("t", .life = COORD_TIMED));
    OK(&f.a, MKFILE("t", .life = COORD_TIMED, .ttl_ms = 5000), MKDIR("c", .life = COORD_CONTAINER),
       MKDIR("busy", .life = COORD_TIMED, .ttl_ms = 1), MKFILE("busy/f"));
    assert_int_equal(tree_sweep_due_ns(f.tree), f.now_ns + SECONDS(5));
    sweep_after(SECONDS(4));
    OK(&f.a, OP(SET, "t"));
    sweep_after(SECONDS(4));
    assert_true(exists("t"));
    sweep_after(SECONDS(60));
    assert_true(!exists("t") && exists("c") && exists("busy"));
    assert_int_equal(tree_sweep_due_ns(f.tree), INT64_MAX);
    OK(&f.a, MKFILE("c/f"), OP(REMOVE, "c/f"), OP(REMOVE, "busy/f"));
    sweep_after(0);
    assert_true(exists("c") && !exists("busy"));
    sweep_after(SECONDS(TREE_CONTAINER_PATIENCE_MS / 1000));
    assert_false(exists("c"));
}

static bool unchanged(const char *path, uint64_t zxid)
{
    struct node_record node = node_at(path);
    return tree_unchanged_since(f.tree, &node, zxid);
}

TEST(listings_survive_changes_and_notice_them)
{
    struct node_record child;

    OK(&f.a, MKDIR("d"), MKFILE("d/b"), MKFILE("d/a"), MKFILE("d/c"));
    OK(&f.a, MKFILE("elsewhere"));
    assert_true(unchanged("d", f.zxid - 1));
    OK(&f.a, CHMOD("d/c", 0600));
    assert_true(!unchanged("d", f.zxid - 1) && unchanged("d", f.zxid));
    OK(&f.a, OP(REMOVE, "d/a"));
    assert_false(unchanged("d", f.zxid - 1));
    assert_true(tree_next_child(f.tree, node_at("d").id, TEXT("a"), &child));
    assert_text(child.name, "b");
    assert_false(tree_next_child(f.tree, node_at("d").id, TEXT("c"), &child));
}

TEST(bad_entries_change_nothing)
{
    OK(&f.a, MKDIR("d"), MKFILE("d/f", .data = TEXT("value")));
    OK(&f.a, OP(REMOVE, "d/f"), OP(REMOVE, "d"));
    uint64_t digest = tree_digest(f.tree);

    f.a.number++;
    FAILS(ENOENT, &f.a, MKDIR("d"), MKFILE("none/f", .data = TEXT("value")));
    while (--f.entry.len > 0)
        assert_int_not_equal(apply_encoded(), 0);
    assert_int_equal(tree_digest(f.tree), digest);
    assert_int_equal(tree_apply(f.tree, ++f.zxid, 0, TEXT("\x7f"), &f.outcome), -EPROTO);
}

TEST(a_later_versions_flags_and_lives_are_refused)
{
    struct party zk = {0};

    assert_int_equal(set_setting(TREE_ZK_ROOT, "/zk"), 0);
    open_session(&zk);
    OK(&f.a, MKFILE("f"));
    OK(&zk, OP(CHECK, ""));
    for (uint32_t flag = COORD_OP_FLAGS + 1; flag != 0; flag <<= 1) {
        FAILS(EINVAL, &f.a, OP(REMOVE, "f", .flags = flag));
        if (flag != ZK_OP_NULL_DATA)
            FAILS(EINVAL, &zk, OP(CHECK, "", .flags = flag));
    }
    FAILS(EINVAL, &f.a, MKFILE("g", .life = COORD_CONTAINER + 1));
    FAILS(EINVAL, &f.a, OP(RESERVE, "g", .life = COORD_CONTAINER + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(paths_fail_as_on_a_disk),
        CASE(times_and_versions_move_as_on_a_disk),
        CASE(a_failed_transaction_leaves_no_trace),
        CASE(conditions_guard_operations),
        CASE(renames_follow_the_system_call),
        CASE(no_node_gets_deeper_than_the_limit),
        CASE(values_stop_at_the_limit),
        CASE(a_full_tree_still_shrinks),
        CASE(sequence_numbers_never_repeat_or_wrap),
        CASE(users_are_checked_as_the_kernel_would),
        CASE(a_directorys_data_is_not_removed_by_who_may_not_write_it),
        CASE(set_group_id_is_inherited),
        CASE(racing_creates_end_on_one_node),
        CASE(reservations_keep_a_name),
        CASE(nobody_slips_a_file_under_another_users_reservation),
        CASE(ids_are_taken_in_blocks),
        CASE(timed_nodes_and_containers_go_when_due),
        CASE(listings_survive_changes_and_notice_them),
        CASE(bad_entries_change_nothing),
        CASE(a_later_versions_flags_and_lives_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
