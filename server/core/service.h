/* service.h: the operations that both front ends translate to. It ties connections to sessions,
 * carries their requests to the leader and the results back, and keeps leases.
 *   V1  A client's transactions, syncs and renewals are each answered in the order asked. They
 *       outlast elections: the service sends them again, and the tree applies each once.
 *   V2  A transaction's events reach all watchers before its result reaches its client.
 *   V3  A renewal is answered only after a quorum round that began after it was asked, and never
 *       once the session's expiry is proposed.
 * Front ends read service_tree() and subscribe with service_watches() directly: nothing changes
 * between two calls, so reading and subscribing are one step. */
#pragma once

#include <coord/txn.h>

#include "server/core/connection.h"

struct service_client; /* One connection's hold on a session. */

/* Handlers never run from inside a call to this header. They may make such calls, but for
 * service_detach(). What they are given is valid until they return. Any may be NULL. */
struct service_handlers {
    /* The session is live and renewed, and the tree has all that was committed before. */
    void (*opened)(void *context);
    /* The session is over, or was not there. It follows the results of the transactions that were
     * submitted before the end was known. No handler runs after it. */
    void (*ended)(void *context);
    /* Runs right after the transaction applied, so the tree shows nothing later, unless it was
     * applied on an earlier connection. `encoded` is the result as coord_result_encode() gives it. */
    void (*result)(void *context, uint64_t number, struct bytes encoded);
    /* The tree has all that was committed before the sync of that token was asked. Only the latest
     * token of several may be reported. */
    void (*synced)(void *context, uint64_t token);
    void (*renewed)(void *context, uint64_t token); /* Likewise. */
    /* Every few hundred milliseconds while this server has no leader. After SERVICE_PATIENCE_MS
     * of that, and whenever the tree skips changes, the service finishes the connection. */
    void (*waiting)(void *context);
};

enum { SERVICE_PATIENCE_MS = 5000 };

struct service_attachment {
    struct connection *connection;
    uint64_t session; /* 0 opens a new one. */
    /* A native client's incarnation, which resends over any connection. With 0 the service makes
     * one up, and what the session's earlier connections still have under way is refused. */
    uint64_t client;
    uint64_t number;     /* A new session uses it up, as a transaction would. */
    uint32_t timeout_ms; /* Of a new session, as are the next two. */
    struct bytes host;
    uint64_t password; /* An old session's must match. */
    const struct service_handlers *handlers;
    void *context;
};

/* `opened` or `ended` follows. A transaction may be submitted at once. */
struct service_client *service_attach(struct service *s, const struct service_attachment *how);
/* Frees c, from the front end's `close`. The session lives on until its timeout. */
void service_detach(struct service_client *c);

/* Known once it is opened. */
uint64_t service_session(const struct service_client *c);
uint32_t service_timeout_ms(const struct service_client *c);

/* Takes the output of coord_txn_encode(), and copies it. Numbers must rise, and may leave gaps.
 * No result up to `acknowledged` will be asked for again: without resends, pass number - 1. */
void service_submit(struct service_client *c, uint64_t number, uint64_t acknowledged,
                    struct bytes txn);
/* Submit nothing while this holds. The connection is woken when it ends. */
bool service_is_full(const struct service_client *c);
/* Ends the session after the transactions submitted. `ended` follows. */
void service_close(struct service_client *c);

/* Tokens are the front end's, and not 0. */
void service_sync(struct service_client *c, uint64_t token);
void service_renew(struct service_client *c, uint64_t token);

/* Whether this server has a leader and has caught up with it. */
bool service_is_serving(const struct service *s);
uint64_t service_zxid(const struct service *s); /* The last that was applied. */
int64_t service_now_ms(const struct service *s);
uint64_t service_random(struct service *s);
struct tree *service_tree(const struct service *s);
struct watches *service_watches(const struct service *s);
