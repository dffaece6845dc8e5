/* load.h: what the load generator asks of a protocol. The workloads are the same for all. */
#pragma once

#include "tests/bench/measure.h"

enum operation {
    OP_MAKE_PARENT,
    OP_CREATE,
    OP_CREATE_EPHEMERAL,
    OP_SET,
    OP_GET,   /* Served by the connected server alone. */
    OP_WATCH, /* From its end on, load_changed() follows the node's next change. */
};

enum outcome { DONE, INTERRUPTED }; /* Any other is fatal. */

enum { LOAD_PATH_BYTES = 128, LOAD_SESSION_MS = 30000 };

struct request {
    enum operation operation;
    char path[LOAD_PATH_BYTES]; /* Absolute. */
    /* Runs on a thread of the session's, one at a time, and may send the next request. */
    void (*finished)(struct request *r, enum outcome outcome);
};

struct protocol {
    const char *name;
    /* Returns a session, or NULL if there is none in time. */
    void *(*open)(const char *hosts, double wait_seconds);
    void (*send)(void *session, struct request *r);
    void (*close)(void *session);
};

extern const struct protocol native_protocol, zookeeper_protocol, etcd_protocol;

struct load_options {
    struct bytes value; /* What every write stores and every read expects. */
    const char *keys;   /* For TLS, or NULL. */
    bool impatient;     /* Requests may be lost, so a client that needs a deadline sets one. */
};

extern struct load_options load_options;

void load_changed(void);
