/* tree_fixture.h: a tree with two native sessions and a watch table, driven through its entries. */
#pragma once

#include "lib/base.h"
#include "server/tree/zk/view.h"
#include "server/watch/watch.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define TEXT(text) bytes_of_text(text)
#define SECONDS(n) ((n)*INT64_C(1000000000))

struct party {
    uint64_t client, session, number;
    struct coord_caller caller;
};

static struct {
    struct tree *tree;
    struct watch_table *watches;
    uint64_t zxid;
    int64_t now_ns;
    struct party a, b;
    struct tree_outcome outcome;
    struct buffer entry;
    size_t changes;
    void (*applied)(void *context); /* Runs after each entry, unless NULL. */
    void *applied_context;
} f;

static inline unsigned below(unsigned n)
{
    return (unsigned)mrand48() % n;
}

static inline int apply_encoded(void)
{
    f.now_ns++;
    assert_int_equal(tree_apply(f.tree, ++f.zxid, f.now_ns, buffer_bytes(&f.entry), &f.outcome), 0);
    if (f.applied)
        f.applied(f.applied_context);
    return f.outcome.result.error;
}

static inline int apply(struct tree_entry entry)
{
    f.entry.len = 0;
    tree_entry_encode(&f.entry, &entry);
    return apply_encoded();
}

/* A party without a client is a ZooKeeper client. */
static inline void open_session(struct party *p)
{
    assert_int_equal(apply((struct tree_entry){
                         .kind = TREE_OPEN_SESSION, .client = p->client, .host = TEXT("host")}),
                     0);
    p->session = f.outcome.session;
    if (!p->client) {
        p->number = p->session;
        p->caller.kind = COORD_CALLER_ZK;
    }
}

static inline void end_session(const struct party *p, uint8_t kind)
{
    assert_int_equal(apply((struct tree_entry){.kind = kind, .session = p->session}), 0);
}

static inline int send_txn(struct tree_entry entry, const struct party *p,
                           const struct coord_op *ops, size_t count)
{
    entry.kind = TREE_TXN;
    entry.client = p->client;
    f.entry.len = 0;
    tree_entry_encode(&f.entry, &entry);
    coord_txn_encode(&f.entry, &(struct coord_txn){p->caller, (uint32_t)count, ops});
    return apply_encoded();
}

static inline int run_ops(struct party *p, const struct coord_op *ops, size_t count)
{
    p->number += p->client != 0;
    return send_txn(
        (struct tree_entry){.session = p->session, .number = p->number, .acked = p->number - 1}, p,
        ops, count);
}

#define RUN(party, ...) \
    run_ops(party, (struct coord_op[]){__VA_ARGS__}, COUNT(((struct coord_op[]){__VA_ARGS__})))
#define OK(party, ...) assert_int_equal(RUN(party, __VA_ARGS__), 0)
#define FAILS(error, party, ...) assert_int_equal(RUN(party, __VA_ARGS__), -(error))

#define OP(op_kind, where, ...)                                                           \
    {                                                                                     \
        .kind = COORD_OP_##op_kind, .at = COORD_ROOT_ID, .path = TEXT(where), __VA_ARGS__ \
    }
#define MKFILE(where, ...) OP(CREATE, where, .mode = 0644, __VA_ARGS__)
#define MKDIR(where, ...) OP(CREATE, where, .node_kind = COORD_DIRECTORY, .mode = 0755, __VA_ARGS__)
#define MOVE(from, where, ...) \
    OP(RENAME, from, .to = COORD_ROOT_ID, .to_path = TEXT(where), __VA_ARGS__)
#define CHMOD(where, bits) OP(SET_ATTRIBUTES, where, .flags = COORD_SET_MODE, .mode = (bits))

static inline struct node_record node_at(const char *path)
{
    struct node_record node;

    assert_int_equal(tree_resolve(f.tree, COORD_ROOT_ID, TEXT(path), &node), 0);
    return node;
}

static inline bool exists(const char *path)
{
    struct node_record node;
    return tree_resolve(f.tree, COORD_ROOT_ID, TEXT(path), &node) == 0;
}

static inline void assert_text(struct bytes actual, const char *expected)
{
    char text[2048] = {0};

    assert_true(actual.len < sizeof text);
    if (actual.len > 0)
        memcpy(text, actual.at, actual.len);
    assert_string_equal(text, expected);
}

static inline int set_setting(uint8_t setting, const char *value)
{
    return apply((struct tree_entry){.kind = TREE_SET, .setting = setting, .value = TEXT(value)});
}

/* Goes on with a tree that is loaded from the records of this one, as after a restart. */
static inline void reload_tree(const struct tree_observer *observer)
{
    struct tree *loaded = tree_new();
    struct tree_cut *cut = tree_cut_all(f.tree);
    struct buffer run = {0};

    assert_true(tree_cut_step(cut, &run, SIZE_MAX));
    tree_cut_end(cut, false);
    assert_int_equal(tree_load_run(loaded, buffer_bytes(&run)), 0);
    assert_int_equal(tree_load_finish(loaded), 0);
    assert_int_equal(tree_digest(loaded), tree_digest(f.tree));
    tree_free(f.tree);
    f.tree = loaded;
    tree_observe(f.tree, observer, NULL);
    buffer_free(&run);
}

static inline void on_change(void *context, const struct tree_change *change)
{
    (void)context;
    f.changes++;
    watch_table_notify(f.watches, f.tree, change);
}

static inline void raise_rules(void)
{
    assert_int_equal(
        apply((struct tree_entry){.kind = TREE_RAISE_RULES, .rules = COORD_RULES_NEWEST}), 0);
}

static inline int set_up_first_rules(void **state)
{
    (void)state;
    memset(&f, 0, sizeof f);
    f.tree = tree_new();
    f.watches = watch_table_new();
    f.now_ns = SECONDS(1700000000);
    f.a.client = 0xa;
    f.b.client = UINT64_MAX;
    tree_observe(f.tree, &(struct tree_observer){.changed = on_change}, NULL);
    open_session(&f.a);
    open_session(&f.b);
    return 0;
}

static inline int set_up(void **state)
{
    set_up_first_rules(state);
    raise_rules();
    return 0;
}

static inline int tear_down(void **state)
{
    (void)state;
    tree_free(f.tree);
    watch_table_free(f.watches);
    buffer_free(&f.entry);
    return 0;
}

#define TEST(name)                 \
    static void name##_body(void); \
    static void name(void **state) \
    {                              \
        (void)state;               \
        name##_body();             \
    }                              \
    static void name##_body(void)
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define FIRST_RULES_CASE(name) cmocka_unit_test_setup_teardown(name, set_up_first_rules, tear_down)
