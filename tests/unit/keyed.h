/* keyed.h: clients on the rig that hold a key, and speak either protocol frame by frame. */
#pragma once

#include "tests/unit/rig_user.h"

#include "server/zk/protocol.h"

#define TEXT(text) bytes_of_text(text)
#define OP(op_kind, where, ...) \
    ((struct coord_op){         \
        .kind = COORD_OP_##op_kind, .at = COORD_ROOT_ID, .path = TEXT(where), __VA_ARGS__})
#define MKFILE(where, text) OP(CREATE, where, .mode = 0666, .data = TEXT(text))
#define MKDIR(where) OP(CREATE, where, .node_kind = COORD_DIRECTORY, .mode = 0777)
#define MOVE(from, where) OP(RENAME, from, .to = COORD_ROOT_ID, .to_path = TEXT(where))

enum { KEYED_TIMEOUT_MS = 4000 };

struct keyed {
    struct rig_pipe *pipe;
    struct key_id key;
    uint64_t client, session, number;
    struct coord_caller caller;
    int refusal; /* Of WIRE_BYE, or -COORD_EEXPIRED for WIRE_ENDED. */
    /* The last of each. They last until the next call. */
    struct coord_result result;
    struct coord_answer answer;
    GString *events; /* "KIND name" for each, with commas between. */
    GString *heard;  /* Every byte of every result, answer, event and ZooKeeper frame. */
    struct buffer input, scratch;
    uint8_t password[ZK_PASSWORD_BYTES];
};

/* Grants are as "rw/web ro/shared". Returns the entry's error. */
int change_key(struct rig_server *server, const char *name, struct tree_key_change change,
               const char *grants);
/* Returns what the certificate would say. */
struct key_id issue_key(struct rig_server *server, const char *name, const char *grants);
void grant_key(struct rig_server *server, const char *name, const char *grants);
void revoke_key(struct rig_server *server, const char *name);

/* These last until keyed_tear_down(). Each has a session unless it has a refusal. */
struct keyed *keyed_new(struct rig_server *server, struct key_id key);
/* A new connection for a client and its session, which may be another's, or 0 for a new one. */
struct keyed *keyed_again(struct rig_server *server, struct key_id key, uint64_t client,
                          uint64_t session);
int keyed_tear_down(void **state);

/* Runs the rig, and takes all that has come. */
void keyed_listen(struct keyed *k);
/* These return the error of the result or answer, or -ECONNRESET if there is none. */
int keyed_run(struct keyed *k, struct coord_op op);
int keyed_ask(struct keyed *k, struct coord_query query);
int keyed_read(struct keyed *k, uint8_t kind, const char *path);
/* Lets time pass, with heartbeats from every client that is connected. */
void keyed_wait(struct rig *rig, int64_t ms);

/* A ZooKeeper client, which takes up the session of `former` unless that is NULL. */
struct keyed *keyed_zk(struct rig_server *server, struct key_id key, const struct keyed *former);
/* Sends a request. The reply's body is in *body, unless that is NULL. */
enum zk_error keyed_zk_ask(struct keyed *k, int32_t opcode, struct bytes request,
                           struct reader *body);
/* Takes the events that have come. */
void keyed_zk_listen(struct keyed *k);
/* The answer is in `heard`. */
struct keyed *keyed_zk_word(struct rig_server *server, struct key_id key, const char *word);

#define assert_events(k, expected)                         \
    do {                                                   \
        assert_string_equal((k)->events->str, (expected)); \
        g_string_truncate((k)->events, 0);                 \
    } while (0)

#define KEYED_TEST(name) cmocka_unit_test_teardown(name, keyed_tear_down)
