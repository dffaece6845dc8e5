/* Who hears of what, and the ZooKeeper subtree as each side sees it. */
#include "tests/unit/tree_fixture.h"

struct listener {
    struct watcher *watcher;
    struct buffer heard;
};

static struct party zk;

static void note(struct listener *l, const char *what, struct bytes name, const char *end)
{
    buffer_put(&l->heard, what, strlen(what));
    buffer_u8(&l->heard, ':');
    buffer_put(&l->heard, name.at, name.len);
    buffer_put(&l->heard, end, strlen(end));
}

static void on_node(void *context, const struct tree_change *cause, const struct coord_event *e)
{
    (void)cause;
    static const char *const kinds[] = {"created", "written", "appended", "attributed",
                                        "removed", "moved",   "touched",  "granted"};
    note(context, kinds[e->kind], e->entry.name, e->entry.has_data ? " " : "(bare) ");
}

static bool on_path(void *context, const struct path_notice *n)
{
    static const char *const kinds[] = {"", "created", "deleted", "written", "children"};

    note(context, kinds[n->event], n->path, " ");
    return true;
}

static void listen_as(struct listener *l, uint64_t session)
{
    static const struct watch_handlers handlers = {on_node, on_path};
    *l = (struct listener){.watcher = watcher_new(f.watches, session, &handlers, l)};
}

static void expect(struct listener *l, const char *heard)
{
    assert_text(buffer_bytes(&l->heard), heard);
    buffer_free(&l->heard);
}

static struct bytes acl_of(uint32_t perms)
{
    static uint8_t storage[ACL_ALL + 1][32];
    struct buffer acl = {.at = storage[perms], .capacity = sizeof storage[perms]};

    acl_put_anyone(&acl, perms);
    return buffer_bytes(&acl);
}

#define ZNODE(where, ...) OP(CREATE, where, .acl = acl_of(ACL_ALL), __VA_ARGS__)

static void start_zk(void)
{
    assert_int_equal(set_setting(TREE_ZK_ROOT, "/in/zk"), 0);
    open_session(&zk);
}

TEST(a_subscriber_hears_each_change_once)
{
    static const uint8_t large[COORD_INLINE_DATA_BYTES_MAX + 1];
    struct listener l;

    OK(&f.a, MKDIR("d"), MKFILE("d/f"));
    listen_as(&l, f.b.session);
    assert_int_equal(watch_node(l.watcher, node_at("d").id), 0);
    OK(&f.a, OP(SET, "d/f", .data = bytes_of(large, sizeof large)), MKFILE("other"));
    expect(&l, "written:f(bare) ");
    watch_node(l.watcher, node_at("d/f").id);
    OK(&f.a, CHMOD("d/f", 0600));
    expect(&l, "attributed:f(bare) ");
    OK(&f.a, OP(SET, "d/f", .data = TEXT("x"), .flags = COORD_APPEND), MOVE("d/f", "d/g"),
       OP(REMOVE, "d/g"));
    expect(&l, "appended:f moved:g touched:d removed:g touched:d ");
    assert_int_equal(watch_table_count(f.watches), 1);
    watcher_free(l.watcher);
    assert_int_equal(watch_table_count(f.watches), 0);
}

TEST(a_replaced_node_is_reported_to_those_who_miss_the_move)
{
    struct listener of_file;
    struct listener of_both;

    OK(&f.a, MKFILE("old"), MKFILE("new"));
    listen_as(&of_file, 0);
    listen_as(&of_both, 0);
    watch_node(of_file.watcher, node_at("old").id);
    watch_node(of_both.watcher, node_at("old").id);
    watch_node(of_both.watcher, COORD_ROOT_ID);
    OK(&f.a, MOVE("new", "old"));
    expect(&of_file, "removed:old ");
    expect(&of_both, "moved:old touched: ");
    assert_int_equal(watch_table_count(f.watches), 1);
    watcher_free(of_file.watcher);
    watcher_free(of_both.watcher);
}

TEST(a_grant_wakes_only_its_session)
{
    struct listener a;
    struct listener b;

    listen_as(&a, f.a.session);
    listen_as(&b, f.b.session);
    OK(&f.a, MKFILE("l"), OP(LOCK, "l"));
    OK(&f.b, OP(LOCK, "l"));
    OK(&f.a, OP(LOCK, "l", .lock_token = 1), OP(UNLOCK, "l"));
    expect(&a, "");
    expect(&b, "granted:(bare) ");
    watcher_free(a.watcher);
    watcher_free(b.watcher);
}

TEST(path_watches_fire_as_zookeepers_do)
{
    struct listener l;

    start_zk();
    listen_as(&l, 0);
    watch_path(l.watcher, TEXT("/a"), WATCH_DATA);
    watch_path(l.watcher, TEXT("/"), WATCH_CHILDREN);
    OK(&zk, ZNODE("a"), OP(SET, "a"), ZNODE("b"));
    expect(&l, "created:/a children:/ ");
    assert_int_equal(watch_table_count(f.watches), 0);

    watch_path(l.watcher, TEXT("/"), WATCH_RECURSIVE);
    watch_path(l.watcher, TEXT("/a"), WATCH_PERSISTENT);
    OK(&zk, ZNODE("a/x"), OP(REMOVE, "a/x"), OP(REMOVE, "a"));
    expect(&l, "created:/a/x children:/a deleted:/a/x children:/a deleted:/a ");
    OK(&f.a, MKFILE("outside"), MKFILE("in/zk/tmp"), MOVE("in/zk/tmp", "in/zk/f"),
       MOVE("outside", "in/zk/f"), MOVE("in/zk/f", "in/f"));
    expect(&l, "created:/tmp deleted:/tmp created:/f written:/f deleted:/f ");
    watcher_free(l.watcher);
}

TEST(watched_paths_are_bounded_for_each_and_for_all)
{
    enum { PATH_BYTES = 1 << 20, PER_WATCHER = WATCH_PATH_BYTES_PER_WATCHER_MAX / PATH_BYTES - 1 };
    static uint8_t path[PATH_BYTES];
    struct listener l[WATCH_PATH_BYTES_MAX / WATCH_PATH_BYTES_PER_WATCHER_MAX + 1];

    for (size_t i = 0; i < COUNT(l); i++) {
        listen_as(&l[i], 0);
        for (path[0] = 0; watch_path(l[i].watcher, bytes_of(path, sizeof path), WATCH_DATA) == 0;)
            path[0]++;
        assert_true(i + 1 < COUNT(l) ? path[0] == PER_WATCHER : path[0] < COUNT(l));
    }
    for (size_t i = 0; i < COUNT(l); i++)
        watcher_free(l[i].watcher);
}

TEST(a_change_of_kind_is_a_new_node_only_to_mounts)
{
    struct listener mount;
    struct listener client;

    start_zk();
    OK(&zk, ZNODE("n"), ZNODE("e", .life = COORD_CLAIM));
    assert_true(node_at("in/zk/n").kind == COORD_DIRECTORY &&
                node_at("in/zk/e").kind == COORD_FILE);
    struct node_record first = node_at("in/zk/n");
    listen_as(&mount, 0);
    listen_as(&client, 0);
    watch_node(mount.watcher, first.parent);
    watch_path(client.watcher, TEXT("/"), WATCH_RECURSIVE);

    OK(&zk, OP(SET, "n", .data = TEXT("v")));
    expect(&mount, "removed:n created:n touched:zk ");
    expect(&client, "written:/n ");
    assert_true(node_at("in/zk/n").kind == COORD_FILE && node_at("in/zk/n").id != first.id);
    OK(&zk, ZNODE("n/c"), OP(REMOVE, "n/c"), OP(SET, "n", .data = TEXT("w")));
    expect(&mount, "removed:n created:n touched:zk written:n ");
    expect(&client, "created:/n/c deleted:/n/c written:/n ");
    assert_true(node_at("in/zk/n").kind == COORD_DIRECTORY &&
                node_at("in/zk/n").czxid == first.czxid);
    assert_true(node_at("in/zk").cversion == 2 && node_at("in/zk").subdirectories == 1);
    FAILS(ENOTDIR, &zk, ZNODE("e/c"));
    watcher_free(mount.watcher);
    watcher_free(client.watcher);
}

TEST(each_side_keeps_what_it_restricted)
{
    start_zk();
    OK(&zk, OP(CREATE, "secret", .acl = acl_of(ACL_CREATE | ACL_ADMIN)),
       ZNODE("open", .data = TEXT("v")));
    assert_true(node_at("in/zk/secret").mode == 0700 && node_at("in/zk/open").mode == 0644);
    OK(&f.a, MKFILE("in/zk/secret/f"), MKDIR("in/zk/d"), MKFILE("in/zk/d/f"),
       MKFILE("in/zk/link", .node_kind = COORD_SYMLINK, .data = TEXT("..")));
    FAILS(EACCES, &zk, OP(CHECK, "secret/f"));
    OK(&zk, OP(CHECK, "d/f"), OP(SET_ACL, "secret", .acl = acl_of(ACL_ALL)), OP(CHECK, "secret/f"));
    assert_int_equal(node_at("in/zk/secret").mode, 0755);
    FAILS(EACCES, &zk, OP(SET, "d/f"));
    FAILS(EACCES, &zk, OP(SET, "link"));
    FAILS(EACCES, &zk, ZNODE("d/new"));
    FAILS(EACCES, &zk, OP(SET_ACL, "d/f", .acl = acl_of(ACL_ALL)));
    FAILS(ENOENT, &zk, OP(CHECK, "link/zk"));
    FAILS(ENOENT, &zk, OP(CHECK, "../zk"));

    OK(&f.a, CHMOD("in/zk/d", 0750), CHMOD("in/zk/open", 0600));
    FAILS(EACCES, &zk, OP(CHECK, "d/f"));
    FAILS(EACCES, &zk, OP(CHECK, "d/none"));
    FAILS(EACCES, &zk, OP(CHECK, "open"));
    OK(&f.a, CHMOD("in", 0700));
    FAILS(EACCES, &zk, OP(CHECK, "secret"));
}

static int import_one(struct tree_import node, bool check_only)
{
    struct buffer nodes = {0};

    tree_import_encode(&nodes, &node);
    int err = apply((struct tree_entry){
        .kind = TREE_IMPORT, .check_only = check_only, .value = buffer_bytes(&nodes)});
    buffer_free(&nodes);
    return err;
}

TEST(an_import_is_compared_with_the_tree)
{
    struct tree_import node = {.path = TEXT("n"), .data = TEXT("v"), .acl = acl_of(ACL_ALL)};

    assert_int_equal(import_one(node, false), -ENXIO);
    start_zk();
    assert_int_equal(import_one(node, true), -COORD_ECHANGED);
    assert_int_equal(import_one(node, false), 0);
    assert_int_equal(import_one(node, true), 0);
    node.sequence = 4;
    assert_int_equal(import_one(node, true), -COORD_ECHANGED);
    assert_int_equal(node_at("in/zk/n").kind, COORD_FILE);
    assert_int_equal(import_one(node, false), 0);
    OK(&zk, ZNODE("n/", .flags = COORD_SEQUENTIAL));
    assert_true(exists("in/zk/n/0000000004"));
}

TEST(mounts_keep_the_subtree_representable)
{
    start_zk();
    OK(&f.a, MKDIR("in/zk/d"), MKDIR("d"), MKFILE("tab\t"), MKFILE("in/zk/caf\xc3\xa9"));
    FAILS(EINVAL, &f.a, MKFILE("in/zk/tab\t"));
    FAILS(EINVAL, &f.a, MKFILE("in/zk/\xff"));
    FAILS(EINVAL, &f.a, MKFILE("in/zk/\xf0\x9f\x98\x80"));
    FAILS(EINVAL, &f.a, MKFILE("in/zk/zookeeper"));
    FAILS(EXDEV, &f.a, MOVE("in/zk/d", "in/zk/e"));
    FAILS(EXDEV, &f.a, MOVE("in/zk/d", "e"));
    FAILS(EXDEV, &f.a, MOVE("d", "in/zk/e"));
    FAILS(EBUSY, &f.a, MOVE("in", "out"));
    FAILS(EBUSY, &f.a, OP(REMOVE, "in/zk"));
    assert_int_equal(set_setting(TREE_ZK_ROOT, "/d"), 0);
    OK(&f.a, MOVE("in/zk/d", "e"));
    FAILS(EINVAL, &f.a, MOVE("tab\t", "d/tab\t"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_subscriber_hears_each_change_once),
        CASE(a_replaced_node_is_reported_to_those_who_miss_the_move),
        CASE(a_grant_wakes_only_its_session),
        CASE(path_watches_fire_as_zookeepers_do),
        CASE(watched_paths_are_bounded_for_each_and_for_all),
        CASE(a_change_of_kind_is_a_new_node_only_to_mounts),
        CASE(each_side_keeps_what_it_restricted),
        CASE(an_import_is_compared_with_the_tree),
        CASE(mounts_keep_the_subtree_representable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
