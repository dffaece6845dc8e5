/* past_fixture.h: the fixture's tree with stores of its past, and questions to them as text. */
#pragma once

#include <coord/wire.h>

#include "lib/text.h"
#include "server/past/store.h"
#include "server/tree/keys/grants.h"
#include "server/tree/past/past.h"
#include "tests/unit/tree_fixture.h"

#include <glib.h>
#include <inttypes.h>

/* A store, and the part of the stream that it has yet to be fed. */
struct keeper {
    struct past_store *store;
    char *path;
    struct buffer stream;
};

static struct {
    char *directory;
    struct buffer stream;
    struct keeper keepers[2], *asked;
    struct coord_past_query caller; /* Only its user. */
    struct bytes grants;
    struct buffer reply, scratch;
    struct coord_answer answer;
} p;

static inline void share_stream(void *context)
{
    (void)context;
    for (size_t i = 0; i < COUNT(p.keepers); i++)
        buffer_put(&p.keepers[i].stream, p.stream.at, p.stream.len);
    p.stream.len = 0;
}

static inline void feed(struct keeper *k)
{
    assert_int_equal(past_store_feed(k->store, &k->stream), 0);
}

static inline void reopen(struct keeper *k)
{
    feed(k);
    assert_int_equal(past_store_sync(k->store, f.zxid), 0);
    past_store_close(k->store);
    assert_int_equal(past_store_open(&k->store, k->path), 0);
}

static inline const struct tree *lock_tree(void *keeper)
{
    (void)keeper;
    return f.tree;
}

static inline void unlock_tree(void *keeper, struct buffer *stream)
{
    struct keeper *k = keeper;

    buffer_put(stream, k->stream.at, k->stream.len);
    k->stream.len = 0;
}

/* Returns the answer's error, and leaves the rest in p.answer. */
static inline int ask_moment(uint8_t kind, const char *path, struct coord_moment moment,
                             const char *cursor)
{
    struct past_present present = {p.asked, lock_tree, unlock_tree};
    struct coord_past_query query = p.caller;

    query.kind = kind;
    query.path = TEXT(path);
    query.moment = moment;
    query.cursor = TEXT(cursor);
    p.reply.len = 0;
    past_store_answer(p.asked->store, &present, &query, p.grants, &p.reply);
    assert_int_equal(wire_answer_decode(buffer_bytes(&p.reply), &p.scratch, &p.answer), 0);
    return p.answer.error;
}

static inline int ask(uint8_t kind, const char *path, uint64_t zxid)
{
    return ask_moment(kind, path, (struct coord_moment){COORD_AT_ZXID, zxid}, "");
}

static inline char *copy_of(struct bytes text)
{
    return g_strndup(text.len > 0 ? (const char *)text.at : "", text.len);
}

/* Adds all pages of a LIST or NAMES to the array. */
static inline int ask_names(uint8_t kind, const char *path, uint64_t zxid, GPtrArray *names)
{
    g_autofree char *cursor = g_strdup("");

    while (ask_moment(kind, path, (struct coord_moment){COORD_AT_ZXID, zxid}, cursor) == 0) {
        for (uint32_t i = 0; i < p.answer.child_count; i++)
            g_ptr_array_add(names, copy_of(p.answer.children[i].name));
        g_free(cursor);
        if (*(cursor = copy_of(p.answer.text)) == '\0')
            break;
    }
    return p.answer.error;
}

static inline void assert_names(uint8_t kind, const char *path, uint64_t zxid, const char *expected)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    assert_int_equal(ask_names(kind, path, zxid, names), 0);
    g_ptr_array_add(names, NULL);
    g_autofree char *joined = g_strjoinv(" ", (char **)names->pdata);
    assert_string_equal(joined, expected);
}

static inline void assert_was(const char *path, uint64_t zxid, const char *expected)
{
    assert_int_equal(ask(COORD_PAST_READ, path, zxid), 0);
    assert_text(p.answer.node.data, expected);
}

/* The log, newest first: a letter for each kind of change, and the uid if that is not root's. */
static inline char *log_of(const char *path)
{
    GString *log = g_string_new("");
    struct coord_change change;

    for (uint64_t zxid = f.zxid; zxid != 0; zxid = p.answer.zxid) {
        assert_int_equal(ask(COORD_PAST_LOG, path, zxid), 0);
        for (struct reader r = reader_of(p.answer.text); coord_change_take(&r, &change);) {
            g_string_append_c(log, "cwamrio?"[change.kind]);
            if (change.author.uid != 0)
                g_string_append_printf(log, "%u", change.author.uid);
        }
    }
    return g_string_free(log, false);
}

static inline void assert_log(const char *path, const char *expected)
{
    g_autofree char *log = log_of(path);

    assert_string_equal(log, expected);
}

static inline int set_up_past(void **state)
{
    set_up_first_rules(state);
    memset(&p, 0, sizeof p);
    p.directory = g_dir_make_tmp("past-XXXXXX", NULL);
    p.asked = p.keepers;
    p.grants = key_every_right();
    for (size_t i = 0; i < COUNT(p.keepers); i++) {
        p.keepers[i].path = text_format("%s/%zu.db", p.directory, i);
        assert_int_equal(past_store_open(&p.keepers[i].store, p.keepers[i].path), 0);
    }
    tree_stream_past(f.tree, &p.stream);
    f.applied = share_stream;
    raise_rules();
    return 0;
}

static inline int tear_down_past(void **state)
{
    for (size_t i = 0; i < COUNT(p.keepers); i++) {
        past_store_close(p.keepers[i].store);
        assert_int_equal(remove(p.keepers[i].path), 0);
        free(p.keepers[i].path);
        buffer_free(&p.keepers[i].stream);
    }
    assert_int_equal(remove(p.directory), 0);
    g_free(p.directory);
    buffer_free(&p.stream);
    buffer_free(&p.reply);
    buffer_free(&p.scratch);
    return tear_down(state);
}

#define PAST_CASE(name) cmocka_unit_test_setup_teardown(name, set_up_past, tear_down_past)
