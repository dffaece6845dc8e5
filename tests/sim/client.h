/* client.h: a simulated host with a mount. client.c is what the mount is to its session and its
 * cache, and user.c is the random user on top. */
#pragma once

#include "fs/mount/cache/mirror.h"
#include "tests/sim/link.h"
#include "tests/sim/oracle.h"
#include "tests/sim/ranges.h"

enum { CALLS_MAX = 8, HELD_DIRECTORIES = 3 };

enum call_kind {
    CALL_FREE,
    CALL_WRITE,
    CALL_SEQUENTIAL,
    CALL_RENAME,
    CALL_SYNC,
    CALL_LOCK,
    CALL_LAST_WRITE,
    CALL_LAST_SYNC,
};

struct call {
    struct client *client;
    enum call_kind kind;
    struct coord_call *handle;
    uint32_t tag;
    uint64_t committed_before;
    uint64_t directory; /* Where a sequential node or a rename is to land. */
    struct bytes name;  /* A rename's new one. */
};

/* All that a restart loses. */
struct process {
    struct coord_session *session;
    struct mirror mirror;
    struct link link;
    struct view view;
    uint64_t zxid, event_zxid;

    /* The user's. */
    struct call calls[CALLS_MAX];
    struct node *directories[HELD_DIRECTORIES], *open_file;
    uint64_t sequential_node; /* Its last, until it removes that. */
    enum { UNLOCKED, WAITING, HOLDING } lock;
    bool shares_lock;
    bool must_ask_again; /* It has reconnected since it last asked. */
    uint64_t fence;
    struct ranges ranges;
};

struct client {
    struct machine host;
    struct process p;
    enum { WORKING, FINISHING, FINISHED } phase;
};

static inline bool client_has_lease(const struct client *c)
{
    return host_now_ms(&c->host) < coord_session_status(c->p.session)->lease_until_ms;
}

/* user.c */

/* Does the next few things. */
void user_think(struct client *c);
void user_on_granted(struct client *c, uint64_t token, uint64_t fence);
/* Fails if another client holds the lock against this one. */
void user_check_lock(struct client *c);
/* Lets go of its nodes. */
void user_stop(struct client *c);
