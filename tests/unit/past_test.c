/* The history: that it answers as the tree was, forgets as it should, and is the same everywhere.
 */
#include "tests/unit/past_fixture.h"

#include <signal.h>
#include <sys/resource.h>

#define SET(where, text, ...) OP(SET, where, .data = TEXT(text), __VA_ARGS__)

static void describe_node(GString *out, const char *path, struct coord_entry e)
{
    g_autofree char *sum = g_compute_checksum_for_data(G_CHECKSUM_MD5, e.data.at, e.data.len);

    g_string_append_printf(out, "/%s %" PRIu64 " %u %o %u v%u %s\n", path, e.stat.id, e.stat.kind,
                           e.stat.mode, e.stat.uid, e.stat.version, sum);
}

static char *child_of(const char *path, const char *name)
{
    return g_strconcat(path, *path ? "/" : "", name, NULL);
}

static void describe_present(GString *out, const char *path)
{
    struct node_record node = node_at(path), child = {0};

    describe_node(out, path, tree_entry_of(&node, true));
    while (tree_next_child(f.tree, node.id, child.name, &child)) {
        g_autofree char *name = copy_of(child.name), *child_path = child_of(path, name);

        if (child.owner == 0)
            describe_present(out, child_path);
    }
}

/* Returns false if any of it is forgotten. */
static bool describe_past(GString *out, const char *path, uint64_t zxid)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    int error = ask(COORD_PAST_READ, path, zxid);
    bool is_whole = true;

    if (error == 0)
        describe_node(out, path, p.answer.node);
    if (error == 0 && p.answer.node.stat.kind == COORD_DIRECTORY)
        error = ask_names(COORD_PAST_LIST, path, zxid, names);
    if (error != 0) {
        assert_int_equal(error, -COORD_EFORGOTTEN);
        g_string_append_printf(out, "/%s is forgotten\n", path);
        return false;
    }
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *child_path = child_of(path, names->pdata[i]);

        is_whole &= describe_past(out, child_path, zxid);
    }
    return is_whole;
}

static const char *random_path(GRand *random)
{
    static const char *const paths[] = {"a",   "b",   "c",     "a/a",   "a/b",  "b/a",
                                        "b/b", "c/a", "a/a/a", "a/a/b", "b/a/a"};

    return paths[g_rand_int_range(random, 0, COUNT(paths))];
}

static struct coord_op random_op(GRand *random)
{
    static uint8_t noise[4000];
    struct coord_op op = {.at = COORD_ROOT_ID, .to = COORD_ROOT_ID, .mode = 0755};
    int choice = g_rand_int_range(random, 0, 100);

    for (size_t i = 0; i < 64; i++)
        noise[g_rand_int_range(random, 0, sizeof noise)] = (uint8_t)g_rand_int(random);
    op.path = TEXT(random_path(random));
    op.data = bytes_of(noise + g_rand_int_range(random, 0, 1000),
                       (size_t)g_rand_int_range(random, 0, g_rand_boolean(random) ? 20 : 3000));
    if (choice < 30) {
        op.kind = COORD_OP_CREATE;
        op.node_kind = choice < 14 ? COORD_DIRECTORY : COORD_FILE;
        op.life = choice > 27 ? COORD_CLAIM : COORD_PERSISTENT;
    } else if (choice < 65) {
        op.kind = COORD_OP_SET;
        op.flags = choice < 40 ? COORD_APPEND : 0;
    } else if (choice < 75) {
        op.kind = COORD_OP_SET_ATTRIBUTES;
        op.flags = COORD_SET_MODE | COORD_SET_UID;
        op.mode = op.uid = g_rand_int(random) & 0777;
    } else if (choice < 90) {
        op.kind = COORD_OP_RENAME;
        op.to_path = TEXT(random_path(random));
    } else {
        op.kind = choice < 98 ? COORD_OP_REMOVE : COORD_OP_REMOVE_TREE;
    }
    return op;
}

static void copy_store(struct keeper *from, struct keeper *to)
{
    struct buffer chunk = {0};

    feed(from);
    to->stream.len = 0;
    assert_int_equal(past_store_begin_copy(from->store, 1), 0);
    for (bool is_last = false; !is_last; chunk.len = 0) {
        assert_int_equal(past_store_step_copy(from->store, 1, &chunk, &is_last), 0);
        assert_int_equal(past_store_receive(to->store, buffer_bytes(&chunk)), 0);
    }
    assert_int_equal(past_store_install(to->store, f.zxid), 0);
    buffer_free(&chunk);
}

/* The first store is left in peace. The second is asked, restarted and refilled along the way.
 * Returns how many moments were whole. */
static int check_random_changes(uint32_t seed, int commits)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GPtrArray) trees = g_ptr_array_new_with_free_func(g_free);
    uint64_t first = f.zxid + 1;
    int whole = 0;

    for (int i = 0; i < commits; i++) {
        struct coord_op ops[] = {random_op(random), random_op(random), random_op(random)};
        GString *tree = g_string_new("");

        f.now_ns += g_rand_int_range(random, 0, 100000000);
        run_ops(&f.a, ops, i % 3 == 0 ? (size_t)g_rand_int_range(random, 2, 4) : 1);
        describe_present(tree, "");
        g_ptr_array_add(trees, g_string_free(tree, false));
        p.asked = &p.keepers[1];
        if (i % 7 == 0)
            ask(COORD_PAST_LIST, "", f.zxid - 1);
        if (i % 499 == 0)
            reopen(&p.keepers[1]);
        if (i == commits / 2)
            copy_store(&p.keepers[0], &p.keepers[1]);
    }
    for (guint i = 0; i < trees->len; i += 5) {
        g_autoptr(GString) one = g_string_new(""), other = g_string_new("");

        p.asked = &p.keepers[1];
        describe_past(other, "", first + i);
        p.asked = &p.keepers[0];
        bool is_whole = describe_past(one, "", first + i);
        assert_string_equal(one->str, other->str);
        whole += is_whole;
        if (is_whole)
            assert_string_equal(one->str, trees->pdata[i]);
        g_auto(GStrv) lines = g_strsplit(one->str, "\n", 0);
        for (char **line = lines; *line; line++)
            assert_true(g_str_has_suffix(*line, "forgotten") || strstr(trees->pdata[i], *line));
    }
    assert_int_equal(past_store_summary(p.keepers[0].store).bytes,
                     past_store_summary(p.keepers[1].store).bytes);
    return whole;
}

TEST(every_moment_is_as_the_tree_was)
{
    assert_int_equal(check_random_changes(1, 2000), 400);
}

TEST(stores_forget_alike_and_never_answer_wrongly)
{
    assert_int_equal(set_setting(TREE_HISTORY_SIZE, "150000"), 0);
    assert_in_range(check_random_changes(2, 3000), 5, 500);
    assert_in_range(past_store_summary(p.asked->store).bytes, 50000, 150000);
}

TEST(a_large_directory_is_listed_in_pages)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    char path[32];

    OK(&f.a, MKDIR("d"));
    for (int i = 0; i < 1000; i++) {
        snprintf(path, sizeof path, "d/%04d", i);
        OK(&f.a, MKFILE(path));
    }
    uint64_t then = f.zxid;
    for (int i = 0; i < 2000; i += 3) {
        snprintf(path, sizeof path, "d/%04d", i);
        assert_int_equal(i < 1000 ? RUN(&f.a, OP(REMOVE, path)) : RUN(&f.a, MKFILE(path)), 0);
    }
    assert_int_equal(ask_names(COORD_PAST_LIST, "d", then, names), 0);
    assert_int_equal(names->len, 1000);
    for (guint i = 0; i < names->len; i++)
        assert_int_equal(atoi(names->pdata[i]), i);
}

/* Whatever `churn` does 3,000 times, the config's first two versions stay. Returns the first's
 * zxid. */
static uint64_t check_config_outlasts(void (*churn)(const char *name))
{
    char name[32];

    assert_int_equal(set_setting(TREE_HISTORY_SIZE, "100000"), 0);
    OK(&f.a, MKDIR("c"), MKFILE("c/db", .data = TEXT("first")), MKFILE("c/n"), MKDIR("q"));
    uint64_t first = f.zxid;
    OK(&f.a, SET("c/db", "second"));
    OK(&f.a, SET("c/db", "third"));
    for (int i = 0; i < 3000; i++) {
        snprintf(name, sizeof name, "c/tmp%d", i);
        f.now_ns += 1000000;
        churn(name);
    }
    assert_was("c/db", first, "first");
    assert_was("c/db", first + 1, "second");
    assert_in_range(past_store_summary(p.asked->store).bytes, 1, 100000);
    return first;
}

static void count(const char *name)
{
    OK(&f.a, SET("c/n", name));
}

static void count_by_renaming(const char *name)
{
    OK(&f.a, MKFILE(name, .data = TEXT(name)));
    OK(&f.a, MOVE(name, "c/n"));
}

static void pass_through_queue(const char *name)
{
    g_autofree char *item = g_strconcat("q", name + 1, NULL);

    OK(&f.a, MKFILE(item, .data = TEXT(name)));
    OK(&f.a, OP(REMOVE, item));
}

TEST(a_busy_counter_loses_only_its_own_past)
{
    uint64_t first = check_config_outlasts(count);

    assert_int_equal(ask(COORD_PAST_READ, "c/n", first + 10), -COORD_EFORGOTTEN);
    assert_names(COORD_PAST_LIST, "c", first + 10, "db n");
    assert_was("c/n", f.zxid - 1, "c/tmp2998");
    assert_log("c/db", "wwc");
    g_autofree char *log = log_of("c/n");
    assert_true(g_str_has_suffix(log, "ww?"));
}

TEST(so_does_one_that_is_replaced_by_renaming)
{
    assert_names(COORD_PAST_LIST, "c", check_config_outlasts(count_by_renaming), "db n");
}

TEST(a_queue_that_has_forgotten_items_is_not_shown_as_empty)
{
    uint64_t first = check_config_outlasts(pass_through_queue);

    assert_int_equal(ask(COORD_PAST_LIST, "q", first + 3), -COORD_EFORGOTTEN);
    assert_int_equal(ask(COORD_PAST_READ, "q/tmp0", first + 3), -COORD_EFORGOTTEN);
    assert_names(COORD_PAST_LIST, "q", first, "");
    assert_names(COORD_PAST_LIST, "q", f.zxid - 1, "tmp2999");
}

TEST(many_small_pasts_give_way_oldest_first)
{
    char path[32];

    assert_int_equal(set_setting(TREE_HISTORY_SIZE, "100000"), 0);
    for (int i = 0; i < 1000; i++) {
        snprintf(path, sizeof path, "%d", i);
        f.now_ns += SECONDS(1);
        OK(&f.a, MKFILE(path, .data = TEXT("old")));
        OK(&f.a, SET(path, "new"));
    }
    assert_int_equal(ask(COORD_PAST_READ, "0", f.zxid - 1999), -COORD_EFORGOTTEN);
    assert_was("900", f.zxid - 199, "old");
    assert_in_range(past_store_summary(p.asked->store).bytes, 50000, 100000);
}

static int ask_time(const char *path, int64_t ns)
{
    return ask_moment(COORD_PAST_READ, path, (struct coord_moment){COORD_AT_TIME, (uint64_t)ns},
                      "");
}

static void assert_was_at(int64_t ns, const char *expected)
{
    assert_int_equal(ask_time("f", ns), 0);
    assert_text(p.answer.node.data, expected);
}

TEST(a_time_stands_for_the_last_commit_before_it)
{
    int64_t began = f.now_ns;

    OK(&f.a, MKFILE("f", .data = TEXT("one")));
    OK(&f.a, SET("f", "two"));
    f.now_ns += SECONDS(100);
    OK(&f.a, SET("f", "three"));
    assert_int_equal(ask_time("f", began - 1), -COORD_EFORGOTTEN);
    assert_int_equal(ask_time("f", began), -ENOENT);
    assert_was_at(began + 1, "one");
    assert_was_at(f.now_ns - 1, "two");
    assert_was_at(f.now_ns, "three");

    /* One leader's clock is an hour fast, and the next one's is right again. */
    f.now_ns += SECONDS(3600);
    OK(&f.a, SET("f", "four"));
    f.now_ns -= SECONDS(3590);
    OK(&f.a, SET("f", "five"));
    f.now_ns += SECONDS(10);
    OK(&f.a, SET("f", "six"));
    assert_was_at(f.now_ns - SECONDS(15), "three");
    assert_was_at(f.now_ns - SECONDS(5), "five");
    assert_was_at(f.now_ns + SECONDS(7200), "six");
}

TEST(what_is_too_old_is_forgotten)
{
    OK(&f.a, MKFILE("f", .data = TEXT("one")));
    OK(&f.a, SET("f", "two"));
    uint64_t two = f.zxid;
    f.now_ns += SECONDS(6 * 86400);
    OK(&f.a, SET("f", "three"));
    assert_was("f", two - 1, "one");
    f.now_ns += SECONDS(2 * 86400);
    apply((struct tree_entry){.kind = TREE_SWEEP});
    assert_int_equal(ask(COORD_PAST_LIST, "", two - 1), -COORD_EFORGOTTEN);
    assert_int_equal(ask_time("f", f.now_ns - SECONDS(7 * 86400 + 1)), -COORD_EFORGOTTEN);
    assert_was_at(f.now_ns - SECONDS(7 * 86400 - 1), "two");
    assert_log("f", "w");
}

TEST(history_can_be_turned_off_and_on)
{
    OK(&f.a, MKFILE("f", .data = TEXT("one")));
    assert_int_equal(set_setting(TREE_HISTORY_SIZE, "none"), -EINVAL);
    assert_int_equal(set_setting(TREE_HISTORY_SIZE, "0"), 0);
    OK(&f.a, SET("f", "two"));
    assert_int_equal(ask(COORD_PAST_READ, "f", f.zxid), -COORD_ENOHISTORY);
    assert_int_equal(set_setting(TREE_HISTORY_SIZE, "1000000"), 0);
    OK(&f.a, SET("f", "three"));
    assert_was("f", f.zxid - 1, "two");
    assert_int_equal(ask(COORD_PAST_READ, "f", f.zxid - 2), -COORD_EFORGOTTEN);
}

TEST(the_log_follows_a_path_and_names_each_author)
{
    struct coord_change change;

    OK(&f.a, MKDIR("d"), MKFILE("tmp"));
    f.b.caller.uid = 7;
    OK(&f.b, MKFILE("d/f", .data = TEXT("x")));
    OK(&f.a, SET("d/f", "y"));
    OK(&f.b, SET("d/f", "z", .flags = COORD_APPEND));
    OK(&f.a, CHMOD("d/f", 0600));
    OK(&f.a, CHMOD("d", 0751));
    OK(&f.b, MOVE("tmp", "d/f"));
    OK(&f.b, MOVE("d", "e"));
    OK(&f.a, MKDIR("d"), MKFILE("d/g"));
    OK(&f.a, MOVE("e/f", "d/f"));
    OK(&f.b, OP(REMOVE_TREE, "d"));
    assert_log("d/f", "r7io7w7ma7wc7");
    assert_log("e/f", "oi7");
    assert_log("never", "");
    assert_names(COORD_PAST_NAMES, "d", f.zxid, "f g");

    assert_int_equal(ask(COORD_PAST_LOG, "d/f", f.zxid), 0);
    assert_true(coord_change_take(&(struct reader){.rest = p.answer.text}, &change));
    assert_text(change.author.host, "host");
    assert_int_equal(change.zxid, f.zxid);
    assert_int_equal(change.wall_ns, f.now_ns);
}

TEST(the_past_is_for_those_who_could_read_it_then)
{
    OK(&f.a, MKDIR("d"), MKFILE("d/f", .data = TEXT("secret")), CHMOD("d/f", 0600));
    uint64_t private_file = f.zxid;
    OK(&f.a, CHMOD("d", 0700), CHMOD("d/f", 0644), MKFILE("d/hidden"));
    uint64_t private_directory = f.zxid;
    OK(&f.a, SET("d/f", "public"), OP(REMOVE, "d/hidden"));
    OK(&f.a, CHMOD("d", 0755));
    p.caller.uid = 7;
    assert_int_equal(ask(COORD_PAST_READ, "d/f", private_file), -EACCES);
    assert_int_equal(ask(COORD_PAST_STAT, "d/f", private_directory), -EACCES);
    assert_int_equal(ask(COORD_PAST_LIST, "d", private_directory), -EACCES);
    assert_was("d/f", f.zxid, "public");
    assert_names(COORD_PAST_NAMES, "d", f.zxid, "f");
    assert_log("d/hidden", "");
    assert_log("d/f", "c");
}

TEST(a_listing_brings_only_the_values_that_could_be_read)
{
    OK(&f.a, MKDIR("d"), MKFILE("d/open", .data = TEXT("old")),
       MKFILE("d/purged", .data = TEXT("secret")), MKFILE("d/shut", .data = TEXT("secret")),
       CHMOD("d/shut", 0600));
    uint64_t then = f.zxid;
    OK(&f.a, SET("d/open", "new"), SET("d/purged", "x"), CHMOD("d", 0744));
    uint64_t unsearchable = f.zxid;
    OK(&f.a, OP(PURGE, "d/purged"));
    p.caller.uid = 7;

    assert_int_equal(ask(COORD_PAST_READ_CHILDREN, "d", then), 0);
    assert_int_equal(p.answer.child_count, 3);
    assert_text(p.answer.children[0].data, "old");
    assert_false(p.answer.children[1].has_data || p.answer.children[2].has_data);
    assert_int_equal(ask(COORD_PAST_READ_CHILDREN, "d", unsearchable), 0);
    assert_false(p.answer.children[0].has_data);
}

TEST(and_whose_key_may_read_the_path_now)
{
    struct buffer grants = {0};

    OK(&f.a, MKDIR("a", .data = TEXT("way")), MKDIR("a/web"), MKFILE("a/web/f", .data = TEXT("x")),
       MKFILE("a/db", .data = TEXT("secret")));
    OK(&f.a, OP(REMOVE_TREE, "a"));
    key_grant_put(&grants, (struct key_grant){KEY_READ, TEXT("/a/web")});
    p.grants = buffer_bytes(&grants);
    assert_was("a/web/f", f.zxid - 1, "x");
    assert_was("a", f.zxid - 1, "");
    assert_names(COORD_PAST_LIST, "a", f.zxid - 1, "web");
    assert_names(COORD_PAST_NAMES, "a", f.zxid, "web");
    assert_log("a", "");
    for (int kind = 0; kind < COORD_PAST_KINDS; kind++)
        assert_int_equal(ask((uint8_t)kind, "a/db", f.zxid - 1), -ENOENT);
    buffer_free(&grants);
}

static bool files_hold(const char *text)
{
    bool found = false;

    for (int i = 0; i < 2; i++) {
        g_autofree char *path = g_strconcat(p.asked->path, i ? "-wal" : "", NULL), *content = NULL;
        gsize len;

        assert_true(g_file_get_contents(path, &content, &len, NULL));
        found |= memmem(content, len, text, strlen(text)) != NULL;
    }
    return found;
}

TEST(a_purge_takes_values_from_the_file_and_leaves_the_log)
{
    g_autofree char *padding = g_strnfill(5000, '.'), *large = g_strconcat("SECRET", padding, NULL);

    OK(&f.a, MKDIR("d"), MKDIR("d/sub"), MKFILE("d/sub/f", .data = TEXT("SECRET")),
       MKFILE("other", .data = TEXT("KEPT")));
    uint64_t first = f.zxid;
    OK(&f.a, MKFILE("tmp", .data = TEXT("SECRET")), SET("d/sub/f", large), SET("other", ""));
    OK(&f.a, MOVE("tmp", "d/sub/f"));
    OK(&f.a, OP(REMOVE_TREE, "d"));
    OK(&f.a, MKDIR("d"), MKDIR("d/new"), MKFILE("d/new/g", .data = TEXT("SECRET")));
    OK(&f.a, SET("d/new/g", "changed"));
    reopen(p.asked);
    assert_true(files_hold("SECRET"));

    f.b.caller = (struct coord_caller){.kind = COORD_CALLER_USER, .uid = 7};
    FAILS(EPERM, &f.b, OP(PURGE, "d/sub"));
    FAILS(ENOENT, &f.a, OP(PURGE, "other"), OP(REMOVE, "missing"));
    OK(&f.a, OP(PURGE, "d"));
    assert_int_equal(ask(COORD_PAST_READ, "d/sub/f", first), -COORD_EFORGOTTEN);
    assert_int_equal(ask(COORD_PAST_READ, "tmp", first + 1), -COORD_EFORGOTTEN);
    assert_log("d/sub/f", "rwwc");
    assert_was("other", first, "KEPT");
    assert_was("d/new/g", f.zxid, "changed");
    assert_int_equal(past_store_summary(p.asked->store).purged_zxid, f.zxid);
    assert_int_equal(past_store_scrub(p.asked->store), 0);
    assert_false(files_hold("SECRET"));
}

TEST(a_store_that_is_ahead_passes_over_what_is_replayed)
{
    struct buffer again = {0};

    OK(&f.a, MKFILE("f", .data = TEXT("one")));
    OK(&f.a, SET("f", "two"));
    buffer_put(&again, p.asked->stream.at, p.asked->stream.len);
    reopen(p.asked);
    uint64_t bytes = past_store_summary(p.asked->store).bytes;
    assert_int_equal(past_store_feed(p.asked->store, &again), 0);
    assert_int_equal(past_store_summary(p.asked->store).bytes, bytes);
    assert_log("f", "wc");
    buffer_free(&again);
}

TEST(a_disk_that_fails_for_a_while_loses_nothing)
{
    g_autofree char *large = g_strnfill(200000, 'x');
    struct rlimit before;

    OK(&f.a, MKFILE("f", .data = TEXT("one")));
    OK(&f.a, SET("f", large));
    OK(&f.a, SET("f", "three"), OP(PURGE, "other"));
    OK(&f.a, SET("f", "four"));
    (void)signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, before.rlim_max});
    int fed = past_store_feed(p.asked->store, &p.asked->stream);
    int synced = past_store_sync(p.asked->store, f.zxid);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_true(fed != 0 && synced != 0);
    reopen(p.asked);
    assert_log("f", "wwwc");
    assert_int_equal(ask(COORD_PAST_READ, "f", f.zxid - 2), 0);
    assert_int_equal(p.answer.node.data.len, 200000);
}

static uint64_t bytes_read(void)
{
    g_autofree char *text = NULL;

    assert_true(g_file_get_contents("/proc/self/io", &text, NULL, NULL));
    return strtoull(text + strlen("rchar:"), NULL, 10);
}

/* With nothing cached, the bytes that a read takes from the file stand for its time. */
static uint64_t cost_after_more_history(int writes, uint64_t zxid)
{
    char path[32];

    for (int i = 0; i < writes; i++) {
        snprintf(path, sizeof path, "%d", i % 2 ? i % 1000 : 0);
        OK(&f.a, OP(CREATE, path, .flags = COORD_OPEN_EXISTING, .data = TEXT(path)));
        p.keepers[1].stream.len = 0;
    }
    reopen(p.asked);
    uint64_t before = bytes_read();
    assert_was("0", zxid, "0");
    return bytes_read() - before;
}

TEST(reading_one_file_costs_no_more_with_ten_times_the_history)
{
    uint64_t zxid = f.zxid + 3000;
    uint64_t cost = cost_after_more_history(6000, zxid);

    assert_in_range(cost_after_more_history(54000, zxid), 1, cost + cost / 2);
}

static void assert_moment(const char *text, uint8_t kind, int64_t value)
{
    struct coord_moment moment;

    assert_true(coord_moment_parse(text, &moment));
    assert_int_equal(moment.kind, kind);
    assert_int_equal(moment.value, value);
}

TEST(moments_are_read_as_people_write_them)
{
    static const char *const bad[] = {"",
                                      "-5m",
                                      "1.5",
                                      "10x",
                                      "2023-02-30",
                                      "2023-11-14T25:00",
                                      "2023-11-14T",
                                      "2023-11-14T22:13:20Zulu",
                                      "99999999999999999999"};
    struct coord_moment moment;

    assert_moment("4294967299", COORD_AT_ZXID, 4294967299);
    assert_moment("now", COORD_AT_AGO, 0);
    assert_moment("1h30m", COORD_AT_AGO, SECONDS(5400));
    assert_moment("2023-11-14T22:13:20Z", COORD_AT_TIME, SECONDS(1700000000));
    assert_moment("2023-11-14 23:13:20,25+01:00", COORD_AT_TIME, SECONDS(1700000000) + 250000000);
    setenv("TZ", "EST5", true);
    assert_moment("2023-11-14T17:13", COORD_AT_TIME, SECONDS(1700000000 - 20));
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(coord_moment_parse(bad[i], &moment));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAST_CASE(every_moment_is_as_the_tree_was),
        PAST_CASE(stores_forget_alike_and_never_answer_wrongly),
        PAST_CASE(a_large_directory_is_listed_in_pages),
        PAST_CASE(a_busy_counter_loses_only_its_own_past),
        PAST_CASE(so_does_one_that_is_replaced_by_renaming),
        PAST_CASE(a_queue_that_has_forgotten_items_is_not_shown_as_empty),
        PAST_CASE(many_small_pasts_give_way_oldest_first),
        PAST_CASE(a_time_stands_for_the_last_commit_before_it),
        PAST_CASE(what_is_too_old_is_forgotten),
        PAST_CASE(history_can_be_turned_off_and_on),
        PAST_CASE(the_log_follows_a_path_and_names_each_author),
        PAST_CASE(the_past_is_for_those_who_could_read_it_then),
        PAST_CASE(a_listing_brings_only_the_values_that_could_be_read),
        PAST_CASE(and_whose_key_may_read_the_path_now),
        PAST_CASE(a_purge_takes_values_from_the_file_and_leaves_the_log),
        PAST_CASE(a_store_that_is_ahead_passes_over_what_is_replayed),
        PAST_CASE(a_disk_that_fails_for_a_while_loses_nothing),
        PAST_CASE(reading_one_file_costs_no_more_with_ten_times_the_history),
        cmocka_unit_test(moments_are_read_as_people_write_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
