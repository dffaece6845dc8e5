/* service.h: the operations that both front ends translate to. It ties connections to sessions,
 * carries their requests to the leader and the results back, and keeps leases.
 *   V1  A client's transactions, syncs and renewals are each answered in the order asked. They
 *       outlast elections: the service submits again what a leader lost.
 *   V2  A transaction's events reach all watchers before its result reaches its client.
 *   V3  A renewal is answered only after a quorum round that began after it was asked, and never
 *       once the session's expiry is proposed.
 * Front ends read service_tree() and subscribe in service_watches() directly: nothing changes
 * between two calls, so reading and subscribing are one step. */
#pragma once

#include "server/service/connection.h"
#include "server/service/series.h"
#include "server/tree/tree.h"

struct past_lane;
struct replica;
struct zab;
struct watch_table;
struct service_client; /* One connection's use of a session. */

enum {
    SERVICE_CONNECTIONS_MAX = 20000,
    SERVICE_ADMIN_SLOTS = 16,             /* Extra connections for administrators. */
    SERVICE_BUFFER_BYTES_MAX = 512 << 20, /* All connections' input and output together. */
    SERVICE_PENDING_MAX = 1024,           /* One client's transactions that have no result. */
    SERVICE_PENDING_BYTES_MAX = 1 << 20,
    SERVICE_PATIENCE_MS = 5000, /* How long a server without a leader keeps its clients. */
    SERVICE_ELECTION_MS = 1000, /* Longer than an election takes, with a second ballot. */
};

/* For the core and its driver. */

struct service_options {
    uint64_t seed; /* Random. */
    /* Unless 0 or NULL, these become the cluster's settings when this server first serves. */
    uint64_t quota_bytes;
    const char *zk_root;
    uint64_t container_patience_ms, ending_step;
    /* In the form of the tree's settings. May also be empty. */
    const char *history_age, *history_size;
    uint32_t connections_max; /* 0 for the default, here and below. */
    size_t buffer_bytes_max;
};

struct service_counters {
    uint64_t connections, clients, watches, pending, buffered_bytes;
    uint64_t transactions, refused, dropped, expiries; /* Since the start. */
};

struct service *service_new(struct zab *zab, struct replica *replica,
                            const struct service_options *options);
/* Frees any connections that are left. Call it while the tree is still there. */
void service_free(struct service *s);
/* Call it last among what can run zab's handlers, and before zab_flush() sends what was
 * submitted. Returns when it is due again, which may be now. */
int64_t service_flush(struct service *s);
/* Whether a flush is due now, because of something since the last one. */
bool service_has_work(const struct service *s);
struct service_counters service_counters(const struct service *s);

/* For front ends. */

/* Handlers never run from inside a call to this header. They may make such calls, but for
 * service_detach(). What they are given is valid until they return. Any may be NULL. */
struct service_handlers {
    /* The session is live and renewed, and the tree has all that was committed before. */
    void (*opened)(void *context);
    /* The last handler, after which the service finishes the connection. The error is 0 after
     * service_close(), -COORD_EEXPIRED, -TREE_EMOVED (another connection has the session),
     * -EACCES (a wrong password) or -EUSERS (too many sessions). If the key is the cause, it is the
     * error of struct key_rights, -EBUSY (its last session must first run out) or -EAGAIN (try
     * again). */
    void (*ended)(void *context, int error);
    /* Runs right after the entry applied: the tree shows nothing later. */
    void (*result)(void *context, uint64_t number, const struct tree_outcome *outcome);
    /* The tree has all that was committed before the sync of that token was asked. Only the latest
     * token of several may be reported. */
    void (*synced)(void *context, uint64_t token);
    /* The lease was renewed after the renewal of that token was asked. Only the latest token of
     * several may be reported. */
    void (*renewed)(void *context, uint64_t token);
    /* This server has no leader. If it finds one within SERVICE_PATIENCE_MS the connection is
     * woken; if not, or if the tree is replaced, it is finished. */
    void (*waiting)(void *context);
    void (*members_changed)(void *context);
    void (*rules_raised)(void *context);
};

struct service_attachment {
    struct connection *connection;
    bool sessionless; /* An administrator: it may sync and propose at once, and is never opened. */
    uint64_t session; /* 0 opens a new one. */
    /* A native client's incarnation. With 0, a ZooKeeper client's session moves here, and what its
     * earlier connections still have under way is refused. */
    uint64_t client;
    uint32_t timeout_ms;
    struct bytes host, password;
    struct bytes release; /* The version of the client's software, for people to read. */
    const struct service_handlers *handlers;
    void *context;
};

/* `opened` or `ended` follows, once there is a leader. Also establishes the connection. */
struct service_client *service_attach(struct service *s, const struct service_attachment *how);
/* Frees c, from the front end's `close`. The session lives on until its timeout. */
void service_detach(struct service_client *c);

/* This call and those below it that take a client are only for one that has been opened. */
uint64_t service_session(const struct service_client *c);

struct service_txn {
    uint64_t number;       /* Comes back with the result. A ZooKeeper client's may be anything. */
    uint64_t acknowledged; /* A native client's: see tree_entry.acked. */
    uint64_t session;      /* An earlier session of a native client, or 0 for the present one. */
    struct bytes encoded;  /* By coord_txn_encode(). */
};

/* Whether older servers could judge this transaction differently, so that it must not be submitted.
 */
bool service_needs_newer_rules(struct service *s, struct bytes encoded_txn);
/* These two copy their input. */
void service_submit(struct service_client *c, const struct service_txn *txn);
void service_propose(struct service_client *c, uint64_t number, struct bytes tree_entry);
/* Submit nothing while this is true. The connection is woken when it turns false. */
bool service_is_full(struct service_client *c);
/* Whether a result is still to come. If so, the connection is woken after the next. */
bool service_is_busy(struct service_client *c);
/* Ends the session after the transactions submitted. `ended` follows. */
void service_close(struct service_client *c);

/* Tokens are the front end's, and not 0. */
void service_sync(struct service_client *c, uint64_t token);
void service_renew(struct service_client *c, uint64_t token);
/* Renews without an answer, unless that was done within a tenth of the timeout. Costs nothing. */
void service_touch(struct service_client *c);

/* What this server knows of a session besides its record. */
struct service_contact {
    const struct connection *connection; /* NULL unless the client is connected here. */
    const char *release;
    /* Time since its last heartbeat. -1 unless it is connected here, or this server leads. */
    int64_t silent_ms;
};

struct service_contact service_contact(struct service *s, uint64_t session);

/* Whether this server has a leader and is in step with it. */
bool service_is_serving(const struct service *s);
/* For how long service_is_serving() has given its present answer. */
int64_t service_steady_ms(const struct service *s);
/* Whether this server has been out of service for longer than an election takes, so that a new
 * client should try another. The service itself sends away ZooKeeper clients that were waiting for
 * a session. */
bool service_is_stranded(const struct service *s);
/* The sizes of the entries that have applied. The caller may zero it. */
struct series *service_entry_sizes(struct service *s);
uint64_t service_zxid(const struct service *s); /* The last that was applied. */
int64_t service_now_ms(const struct service *s);
int64_t service_wall_ns(const struct service *s);
struct tree *service_tree(const struct service *s);
struct watch_table *service_watches(const struct service *s);
struct past_lane *service_past_lane(const struct service *s);
struct zab *service_zab(const struct service *s); /* For its status and its members. */
