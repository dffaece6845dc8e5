/* session.h: a client's session with a cluster. It does no I/O and reads no clock; client.h drives
 * it over real links, and the simulator over simulated ones.
 *   S1  Replies and events come in one stream, in commit order, and never go back across servers.
 *   S2  A transaction's events come together, and before its result.
 *   S3  Transactions apply in the order submitted, each at most once, however often it is resent.
 *   S4  No server expires the session before lease_until_ms.
 * Handlers may call back into the session, and are never run from inside such a call. What they
 * are given is valid until they return. */
#pragma once

#include <coord/past.h>

struct coord_session;
struct coord_call;

enum coord_state {
    COORD_CONNECTED, /* To a server that serves. */
    COORD_SUSPENDED, /* Looking for one. The session may well be alive. */
    COORD_EXPIRED,   /* The session has ended, and the next is not open yet. */
};

/* What the servers last said of this client's key. */
struct coord_key {
    const char *name; /* "" without TLS. */
    /* `error` and `has_changed` last until a connection opens again. */
    int error;        /* -EKEYREVOKED, or -ENOKEY if the cluster did not issue it. */
    bool has_changed; /* The key's rights have changed, so the next two fields are out of date. */
    bool is_limited;  /* The key may not read and write everything. */
    uint64_t zxid;    /* The last change of its rights, which ends its connections. */
};

struct coord_status {
    enum coord_state state;
    uint64_t session;       /* 0 until the first one opens. */
    const char *server;     /* The connected server's address, or "". */
    uint64_t zxid;          /* All events up to this one have been delivered. */
    int64_t lease_until_ms; /* On the driver's clock. 0 without a session. */
    uint32_t timeout_ms;
    uint32_t rules; /* In force in the cluster. COORD_RULES_FIRST until a server says more. */
    uint64_t used_bytes, quota_bytes, nodes; /* As of the last heartbeat or sync. */
    uint64_t directory_quotas; /* How many directories have a quota, at that same time. */
    struct coord_key key;
    const char *trouble; /* Why the last attempt to connect failed, or "". */
};

/* Any handler may be NULL. */
struct coord_handlers {
    /* A new connection, with a live session and no subscriptions. Queries work at once.
     * Transactions and syncs wait until coord_session_resume(), so that a cache can catch up
     * before it hears their results. Without this handler the session resumes by itself. */
    void (*connected)(void *context);
    /* The connection is gone. Its queries have failed with -ECONNRESET. */
    void (*disconnected)(void *context);
    /* The session has ended, and a new one will open on a new connection. Each transaction
     * submitted so far ends with its true result, or -COORD_EEXPIRED: none moves to the new one. */
    void (*expired)(void *context);
    void (*event)(void *context, const struct coord_event *event);
    /* Follows each run of other handlers, and each change of the status. */
    void (*settled)(void *context);
};

/* The numbers are sent: never change one. */
enum coord_query_kind {
    COORD_QUERY_READ,  /* The node, with its data. */
    COORD_QUERY_LIST,  /* The node, and a page of its children. */
    COORD_QUERY_OWNER, /* The host of an ephemeral's session, as text. */
    COORD_QUERY_LOCK,  /* The holders, then the waiters, even of a removed node: as fields, and a
                          line of text each. */
    /* The quota at the node or above it that has the least room, and whether the key may write.
     * The node need not exist if its directory does: the answer is then about a new file. */
    COORD_QUERY_ROOM,
    COORD_QUERY_QUOTA, /* A directory's own quota, and its use even if it has none. */
    COORD_QUERY_NAME,  /* As text: the name in full, where a ZooKeeper client's was shortened. */
};

struct coord_query {
    uint8_t kind;
    uint64_t at;
    struct bytes path;
    /* READ, LIST: in the same step, subscribes this connection to the node, its data and its
     * children. Subscribing twice is as once. */
    bool subscribe;
    /* LIST: empty for the first page, then the last answer's. A child that is there from the first
     * page to the last is on one of them at least. */
    struct bytes cursor;
    /* READ, and the first page of a LIST: if not 0, the answer may be `unchanged`. */
    uint64_t since_zxid;
    /* LOCK: with COORD_RANGE in lock_flags, the answer has no text, and only one range that would
     * be in the way of a COORD_OP_LOCK with these fields, if there is any. That is F_GETLK. */
    uint32_t lock_flags;
    uint64_t lock_owner, range_start, range_end;
};

struct coord_answer {
    int error;
    uint64_t zxid;
    /* Nothing about the node or its children has changed after since_zxid. Then `node` has its
     * stat and name only, and there are no children. */
    bool unchanged;
    struct coord_entry node;
    uint32_t child_count;
    const struct coord_entry *children;
    struct bytes cursor; /* Empty on the last page. */
    struct bytes text;
    uint32_t lock_count; /* Like the text, the list ends at COORD_DATA_BYTES_MAX. */
    const struct coord_lock *locks;
    /* ROOM and QUOTA. quota_bytes is 0 if there is no quota. If there is one, `node` is the
     * directory that has it, with only its id filled in. */
    uint64_t quota_bytes, used_bytes;
    uint8_t is_read_only; /* ROOM. */
};

typedef void coord_on_result(void *context, const struct coord_result *result);
typedef void coord_on_answer(void *context, const struct coord_answer *answer);

/* The next four calls copy their input, and queue without limit: the session keeps within the
 * servers' windows. The handler, which may be NULL, runs once; the call is valid until then. */

/* The transaction belongs to the present session, or else to the next. It is resent until it has a
 * result. */
struct coord_call *coord_session_submit(struct coord_session *s, const struct coord_txn *txn,
                                        coord_on_result *handler, void *context);
/* The sync ends once all that was committed before it has been delivered. It outlasts sessions. */
struct coord_call *coord_session_sync(struct coord_session *s, coord_on_result *handler,
                                      void *context);
/* The connected server answers queries by itself, in the order asked. Without a connection, the
 * query waits for the next. */
struct coord_call *coord_session_query(struct coord_session *s, const struct coord_query *query,
                                       coord_on_answer *handler, void *context);

/* A query of the history. These have an order of their own, so a slow one delays no other call. */
struct coord_call *coord_session_ask_past(struct coord_session *s,
                                          const struct coord_past_query *query,
                                          coord_on_answer *handler, void *context);

/* The call's handler will not run, and it will not be sent again. Returns true if it was never
 * sent. If it was, it may still apply, though never after a transaction submitted later. */
bool coord_session_abandon(struct coord_session *s, struct coord_call *call);

/* Ordered with queries. Events that are on their way still arrive. */
void coord_session_unsubscribe(struct coord_session *s, uint64_t node);

/* Lets transactions and syncs go on after `connected`. */
void coord_session_resume(struct coord_session *s);

const struct coord_status *coord_session_status(const struct coord_session *s);

/* Turn this on while something, such as a lock, rests on the lease. The session then renews the
 * lease twenty times a timeout, and during an outage looks for a quorum without backing off. */
void coord_session_renew_often(struct coord_session *s, bool often);

/* All that another process image needs to continue a session. It contains no pointer. */
struct coord_identity {
    uint64_t client, session;
    uint64_t last_number, zxid;
    int64_t lease_until_ms;
    uint32_t timeout_ms, rules;
    uint64_t key_zxid; /* These two are `zxid` and `has_changed` of struct coord_key. */
    bool key_has_changed;
    uint32_t server_count; /* The members that it has learnt of. */
    char servers[COORD_SERVERS_MAX][COORD_ADDRESS_BYTES_MAX + 1];
};

/* Fills in the identity, or returns false while a transaction lacks its result. The identity is
 * good until the next transaction is submitted, and for one successor. Whoever hands it over must
 * not close the session. */
bool coord_session_identity(const struct coord_session *s, struct coord_identity *identity);
