/* rig_user.h: a session on the rig that writes down what happens to it. */
#pragma once

#include "tests/unit/rig.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct user {
    struct rig *rig;
    struct rig_client *client;
    struct coord_session *session;
    const struct coord_status *status;
    bool holds_back; /* Does not resume by itself. */
    /* A letter for each handler that ran: Connected, Disconnected, eXpired, event, result, answer,
     * sync. A result or answer with an error is '!'. */
    GString *story;
    int error; /* The last. */
    size_t children, pages;
    bool unchanged;
    struct coord_stat stat; /* Of the last result or answer. */
    struct coord_lock lock; /* The last of the last answer, without its host. */
    uint32_t lock_count;
    uint64_t fence; /* Of the last event. */
};

/* Returns once it is connected, with its story empty. It lasts until users_tear_down(). */
struct user *user_new(struct rig_server *server, uint32_t timeout_ms);

/* For cmocka: the state is a rig, which the test makes with users_rig(). */
struct rig *users_rig(void **state, size_t servers, struct service_options options);
struct rig *users_rig_with_old_server(void **state, size_t servers);
int users_tear_down(void **state);

struct coord_call *user_submit(struct user *u, struct coord_op op);
struct coord_call *user_create(struct user *u, const char *path, enum coord_life life);
struct coord_call *user_set(struct user *u, const char *path, size_t len);
/* A listing goes on to its last page. */
void user_query(struct user *u, struct coord_query query);
void user_subscribe(struct user *u, const char *path);
void user_sync(struct user *u);

/* Checks the story, and starts a new one. */
#define assert_story(u, expected)                         \
    do {                                                  \
        assert_string_equal((u)->story->str, (expected)); \
        g_string_truncate((u)->story, 0);                 \
    } while (0)

size_t user_count(const struct user *u, char letter);

/* The node's version on that server, or -1. */
int64_t version_on(const struct rig_server *server, const char *path);

#define RIG_TEST(name) cmocka_unit_test_teardown(name, users_tear_down)
