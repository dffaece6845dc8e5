/* Checkpoints under random writes, and loading them whole or damaged. */
#include "tests/unit/tree_fixture.h"

#include <malloc.h>

static uint8_t filler[3000];
static struct party zk;
static struct buffer open_acl;

static struct coord_op random_op(bool for_zk)
{
    static const char *const paths[] = {"a",   "b",     "c",    "a/a",   "a/b",
                                        "b/a", "a/a/a", "zk/a", "zk/a/b"};
    static const uint32_t flags[] = {0,
                                     0,
                                     0,
                                     COORD_APPEND,
                                     COORD_APPEND,
                                     COORD_OPEN_EXISTING,
                                     COORD_RESERVED,
                                     COORD_SHARED,
                                     COORD_RANGE,
                                     COORD_RANGE | COORD_SHARED,
                                     COORD_RESERVED | COORD_OPEN_EXISTING,
                                     COORD_SET_MODE,
                                     COORD_SET_MTIME};
    static const uint8_t kinds[] = {COORD_OP_CREATE,  COORD_OP_CREATE,         COORD_OP_SET,
                                    COORD_OP_REMOVE,  COORD_OP_SET_ATTRIBUTES, COORD_OP_RENAME,
                                    COORD_OP_RESERVE, COORD_OP_UNRESERVE,      COORD_OP_LOCK,
                                    COORD_OP_UNLOCK};

    return (struct coord_op){
        .kind = kinds[below(for_zk ? 4 : COUNT(kinds))],
        .flags = flags[below(COUNT(flags))],
        .at = COORD_ROOT_ID,
        .path = TEXT(paths[below(COUNT(paths))]),
        .data = bytes_of(filler + below(100), below(3) ? below(2) * 20 : below(2900)),
        .node_kind = (uint8_t)below(2),
        .life = (uint8_t)(below(2) ? COORD_PERSISTENT : below(5)),
        .ttl_ms = 1,
        .mode = 0705 | below(0100),
        .mtime_ns = mrand48(),
        .acl = for_zk ? buffer_bytes(&open_acl) : (struct bytes){0},
        .to = COORD_ROOT_ID,
        .to_path = TEXT(paths[below(COUNT(paths))]),
        .lock_token = below(3),
        .lock_owner = below(2),
        .range_start = below(3),
        .range_end = 2 + below(3),
    };
}

static void random_entry(void)
{
    struct party *parties[] = {&f.a, &f.b, &zk};
    struct party *p = parties[below(COUNT(parties))];
    struct coord_op ops[] = {random_op(p == &zk), random_op(p == &zk), random_op(p == &zk)};

    if (below(60) == 0) {
        end_session(p, TREE_EXPIRE_SESSION);
        open_session(p);
    } else if (below(60) == 0) {
        f.now_ns += SECONDS(20);
        apply((struct tree_entry){.kind = TREE_SWEEP});
    } else {
        run_ops(p, ops, 1 + below(COUNT(ops)));
    }
}

static void start(long seed)
{
    srand48(seed);
    for (size_t i = 0; i < sizeof filler; i++)
        filler[i] = (uint8_t)below(256);
    if (open_acl.len == 0)
        acl_put_anyone(&open_acl, ACL_ALL);
    assert_int_equal(set_setting(TREE_ZK_ROOT, "/zk"), 0);
    open_session(&zk);
}

static void take_all(struct tree *t, struct buffer *run)
{
    struct tree_cut *cut = tree_cut_all(t);

    run->len = 0;
    assert_true(tree_cut_step(cut, run, SIZE_MAX));
    tree_cut_end(cut, false);
}

/* What the next checkpoint would write, besides the counters. */
static size_t changed_rows(struct tree *t)
{
    struct tree_cut *cut = tree_cut_changes(t);
    struct buffer run = {0};
    struct record r;
    size_t count = 0;

    assert_true(tree_cut_step(cut, &run, SIZE_MAX));
    tree_cut_end(cut, false);
    for (struct reader reader = reader_of(buffer_bytes(&run)); record_decode(&reader, &r);)
        count += r.table != RECORD_COUNTERS;
    buffer_free(&run);
    return count;
}

/* Stands for the database: the latest row under each key, in the order in which keys came. */
struct store {
    struct stored {
        uint8_t table;
        uint64_t key, cut;
        struct buffer row;
    } rows[256];
    size_t count;
    uint64_t cuts;
};

static void store_run(struct store *s, struct bytes run)
{
    struct record r;

    s->cuts++;
    for (struct reader reader = reader_of(run); record_decode(&reader, &r);) {
        struct stored *at = s->rows;
        while (at < s->rows + s->count && (at->table != r.table || at->key != r.key))
            at++;
        if (at == s->rows + s->count) {
            assert_true(++s->count < COUNT(s->rows));
            *at = (struct stored){.table = r.table, .key = r.key};
        }
        assert_int_not_equal(at->cut, s->cuts);
        at->cut = s->cuts;
        at->row.len = 0;
        record_encode(&at->row, &r);
        if (r.deleted) {
            buffer_free(&at->row);
            *at = s->rows[--s->count];
        }
    }
}

static void store_free(struct store *s)
{
    while (s->count > 0)
        buffer_free(&s->rows[--s->count].row);
}

static struct tree *load_expecting(const struct store *s, struct bytes expected)
{
    struct tree *t = tree_new();
    struct buffer run = {0};

    for (size_t i = s->count; i-- > 0;)
        assert_int_equal(tree_load_run(t, buffer_bytes(&s->rows[i].row)), 0);
    assert_int_equal(tree_load_finish(t), 0);
    assert_int_equal(changed_rows(t), 0);
    take_all(t, &run);
    assert_true(bytes_equal(buffer_bytes(&run), expected));
    buffer_free(&run);
    return t;
}

TEST(cuts_are_consistent_under_writes)
{
    static struct store checkpoint;
    static struct store snapshot;
    struct buffer expected = {0};

    start(1);
    for (int round = 0; round < 1500; round++) {
        struct tree_cut *cuts[] = {tree_cut_changes(f.tree), tree_cut_all(f.tree)};
        struct buffer runs[2] = {0};
        bool stored = below(4) > 0;

        take_all(f.tree, &expected);
        for (bool done = false; !done; random_entry()) {
            done = tree_cut_step(cuts[0], &runs[0], 1 + below(100));
            done &= tree_cut_step(cuts[1], &runs[1], 1 + below(100));
        }
        tree_cut_end(cuts[0], stored);
        tree_cut_end(cuts[1], true);
        if (stored) {
            store_run(&checkpoint, buffer_bytes(&runs[0]));
            tree_free(load_expecting(&checkpoint, buffer_bytes(&expected)));
        }
        store_run(&snapshot, buffer_bytes(&runs[1]));
        tree_free(load_expecting(&snapshot, buffer_bytes(&expected)));
        store_free(&snapshot);
        buffer_free(&runs[0]);
        buffer_free(&runs[1]);
    }
    assert_true(f.changes > 5000);
    store_free(&checkpoint);
    buffer_free(&expected);
}

static struct tree *load(struct bytes run)
{
    struct tree *t = tree_new();

    if (tree_load_run(t, run) == 0 && tree_load_finish(t) == 0)
        return t;
    tree_free(t);
    return NULL;
}

static void replay_on(void *copy)
{
    struct tree_outcome outcome;

    assert_int_equal(tree_apply(copy, f.zxid, f.now_ns, buffer_bytes(&f.entry), &outcome), 0);
    assert_true(bytes_equal(outcome.encoded, f.outcome.encoded));
    assert_int_equal(tree_digest(copy), tree_digest(f.tree));
    assert_int_equal(tree_sweep_due_ns(copy), tree_sweep_due_ns(f.tree));
    assert_int_equal(tree_usage(copy).used_bytes, tree_usage(f.tree).used_bytes);
}

TEST(a_loaded_tree_goes_on_as_its_original)
{
    struct buffer run = {0};

    start(2);
    /* So that there are ids on both sides of 2^32. */
    OK(&f.a, MKDIR("a"));
    assert_int_equal(apply((struct tree_entry){.kind = TREE_RESTORE, .jump = 5}), 0);
    open_session(&f.a);
    open_session(&f.b);
    open_session(&zk);
    f.applied = replay_on;
    for (int round = 0; round < 200; round++) {
        take_all(f.tree, &run);
        f.applied_context = load(buffer_bytes(&run));
        assert_non_null(f.applied_context);
        for (int i = 0; i < 100; i++)
            random_entry();
        tree_free(f.applied_context);
    }
    buffer_free(&run);
}

TEST(a_checkpoint_has_only_what_changed)
{
    OK(&f.a, MKFILE("a"), MKFILE("b"), MKFILE("c"));
    tree_cut_end(tree_cut_changes(f.tree), true);
    OK(&f.a, OP(SET, "b"));
    assert_int_equal(changed_rows(f.tree), 2); /* The node and its client. */
}

TEST(any_damaged_byte_is_noticed)
{
    struct buffer run = {0};

    OK(&f.a, MKDIR("d"), MKFILE("d/f", .data = bytes_of(filler, 600)),
       MKFILE("e", .life = COORD_REGISTRATION), OP(LOCK, "e"), OP(RESERVE, "r"));
    OK(&f.b, MKFILE("g", .life = COORD_REGISTRATION));
    end_session(&f.b, TREE_EXPIRE_SESSION);
    take_all(f.tree, &run);
    for (size_t i = 0; i < run.len; i++) {
        run.at[i] ^= 1;
        assert_null(load(buffer_bytes(&run)));
        run.at[i] ^= 1;
        assert_true(i == 0 || !load(bytes_of(run.at, i)));
    }
    buffer_free(&run);
}

/* Under a sanitizer the allocator is not glibc's, and reports nothing. */
TEST(a_node_of_100_bytes_takes_at_most_220)
{
    enum { NODES = 100000 };
    size_t before = mallinfo2().uordblks;
    char name[32];

    for (int i = 0; i < NODES; i++) {
        snprintf(name, sizeof name, "node-%d", i);
        OK(&f.a, MKFILE(name, .data = bytes_of(filler, 100)));
        OK(&f.a, OP(SET, name, .data = bytes_of(filler, 100)));
    }
    assert_in_range((mallinfo2().uordblks - before) / NODES, 0, 220);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(cuts_are_consistent_under_writes),      CASE(a_loaded_tree_goes_on_as_its_original),
        CASE(a_checkpoint_has_only_what_changed),    CASE(any_damaged_byte_is_noticed),
        CASE(a_node_of_100_bytes_takes_at_most_220),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
