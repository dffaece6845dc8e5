/* state.h: what the parts of the service share.
 *   service.c     the handlers for zab and the tree, and the work of each turn
 *   connection.c  buffers, backpressure and the memory budget
 *   client.c      a connection's use of a session
 *   keys.c        which key may have which session
 *   pending.c     entries on their way through the log
 *   rounds.c      renewals and syncs, batched towards the leader
 *   leader.c      the leader's side: leases, expiry and sweeps */
#pragma once

#include "lib/base.h"
#include "server/replica/replica.h"
#include "server/service/service.h"

#include <glib.h>
#include <netinet/in.h>
#include <sys/queue.h>

struct connection {
    TAILQ_ENTRY(connection) in_all, in_changed, in_woken;
    bool changed, woken;
    struct service *service;
    const struct front_end *front_end;
    void *state; /* The front end's; NULL once it is closed. */
    void *owner;
    bool admin, established, leased, finishing, dropped;
    bool muted; /* Its last message has been written, and further output is discarded. */
    char remote[INET6_ADDRSTRLEN];
    uint16_t remote_port;
    int64_t deadline_ms; /* On the awake clock. */
    struct buffer input, output, sending;
    size_t input_taken; /* Bytes at the start of `input` that the front end is done with. */
    size_t charged;     /* Its share of buffered_bytes. */
    struct key_id key;
    uint8_t key_name[];
};

/* What a client wants of a quorum round. Tokens are 0 if there is none. */
struct wish {
    uint64_t sync, renewal;
    bool renew; /* Renew the lease. It may have no token, if nobody waits for the answer. */
};

enum client_phase { CLIENT_DOUBTED, CLIENT_ENTERING, CLIENT_CHECKING, CLIENT_OPEN, CLIENT_OVER };

struct service_client {
    TAILQ_ENTRY(service_client) in_all, in_wishing, in_asked;
    SLIST_ENTRY(service_client) in_ending;
    struct service *service;
    struct connection *connection; /* NULL once detached: it then lives for its pending entries. */
    struct service_handlers handlers;
    void *context;
    enum client_phase phase;
    bool closing; /* service_close() has been called. */
    bool blocked; /* It was told to wait, so its connection must be woken. */
    int end_error;
    uint64_t session, client, moved_zxid;
    uint32_t timeout_ms;
    int64_t attached_ms, touched_ms;
    int64_t heard_ms; /* When its lease was last renewed. */
    char release[32];
    size_t pending, pending_bytes;
    struct wish wished; /* For the next question to the leader. */
    struct wish asked;  /* In the question that is in flight. */
    size_t asked_index; /* Its position among the sessions of that question. */
};

enum pending_kind { PENDING_ENTER, PENDING_REQUEST, PENDING_CLOSE, PENDING_BIND };

struct pending {
    struct service_client *client;
    uint64_t number;
    uint32_t len; /* The length of the entry, which follows this struct. */
    uint8_t kind;
};

enum round_phase { ROUND_NONE, ROUND_ASKED, ROUND_CONFIRMED };

struct rounds {
    TAILQ_HEAD(, service_client) wishing, asked;
    bool urgent; /* Somebody waits on one of the wishes: it is no mere heartbeat. */
    enum round_phase phase;
    uint64_t ticket, barrier_zxid;
    int64_t asked_ms;
    struct buffer refused; /* A byte for each session of the question. */
};

struct leadership {
    GHashTable *leases;    /* By session; NULL unless this server leads. */
    int64_t scan_ms;       /* On the lease clock. No lease ends before it. */
    int64_t paused_ms;     /* How far the lease clock is behind the awake one. */
    uint64_t awaited_zxid; /* A commit that is being timed, or 0. */
    int64_t stalls_ms; /* On the awake clock: from when waiting for it pauses the lease clock. */
    bool sweeping;     /* A TREE_SWEEP has been proposed and not yet applied. */
    int64_t aged_ms;   /* When a sweep was last proposed to let the history age. */
    uint32_t proposed_rules;
    STAILQ_HEAD(, question) questions;
};

struct service {
    struct zab *zab;
    struct replica *replica;
    struct watch_table *watches;
    struct service_options options;
    struct service_counters counters;
    struct series entry_sizes;
    bool serving;               /* What zab_is_serving() was when zab last announced it. */
    bool in_step;               /* What service_is_serving() was when the clients were last told. */
    int64_t in_step_changed_ms; /* When in_step last changed, on the awake clock. */
    int64_t tidy_ms;            /* When deadlines and idle buffers are next looked at. */
    char *wanted_settings[TREE_SETTING_END]; /* From the options, until each is in force. */
    struct buffer scratch;

    TAILQ_HEAD(, connection) connections, changed, woken;
    struct connection *reading; /* The one whose input a front end is working on. */
    struct connection *writing; /* The one for which connection_writer() was last called. */
    /* Limits the rate of log lines about clients. Each line moves it on, and none is written if
     * that would take it past the present. */
    int64_t logged_ms;
    char key_refusal[KEY_NAME_BYTES_MAX + 64];
    struct buffer sink; /* For the output of dropped connections. */

    TAILQ_HEAD(, service_client) clients;
    SLIST_HEAD(, service_client) ending;
    GHashTable *by_session; /* The open clients. */
    bool starved;           /* Some client is blocked with nothing pending. */

    struct buffer pending; /* Each struct pending is followed by its entry. */
    size_t pending_start;

    struct rounds rounds;
    struct leadership leadership;
};

/* connection.c */

void connections_run_woken(struct service *s);
void connections_tidy(struct service *s);
/* Drops the connection after ms, unless this is called again. Traffic no longer keeps it alive. */
void connection_lease(struct connection *c, int64_t ms);

/* client.c */

void client_applied(const struct pending *p, const struct tree_outcome *outcome);
/* A round has confirmed the lease, and this server has caught up with that round. */
void client_renewed(struct service_client *c, uint64_t token);
/* Ends a doubted client after its round, when the verdict on its key is certain. */
void client_turn_away(struct service_client *c);
/* One of the client's pending entries is gone. Frees a detached client after its last. */
void client_release(struct service_client *c, size_t entry_bytes);
/* Safe inside tree_apply(), since the `ended` handler runs only in the next clients_end(). */
void client_mark_ended(struct service_client *c, int error);
void clients_end(struct service *s);
void clients_wake_starved(struct service *s);

/* keys.c */

void keys_on_change(void *service, struct bytes name);
/* Returns 0 if the connection's key is good, and may use the client's session if that is live.
 * Else the error for `ended`. The client `is_new` if it has asked to open a session. */
int keys_check_client(const struct service_client *c, bool is_new);
/* The key for the client's entries: none until the rules in force record keys. */
struct key_id keys_to_record(const struct service_client *c);
/* If the session was opened without a key, binds it to the connection's key before its next
 * transaction. */
void keys_bind_session(struct service_client *c);

/* pending.c */

/* The entry is `head`, if not NULL, and then `tail`. */
void pending_add(struct service_client *c, enum pending_kind kind, uint64_t number,
                 const struct tree_entry *head, struct bytes tail);
/* Takes the oldest pending entry if it equals this one. */
bool pending_take(struct service *s, struct bytes entry, struct pending *taken);
size_t pending_bytes(const struct service *s);
/* Between spells, or at the start of one: forgets detached clients' entries, submits the rest. */
void pending_restart(struct service *s);

/* rounds.c */

void rounds_wish(struct service_client *c, struct wish wish, bool urgent);
void rounds_forget(struct service_client *c);
void rounds_restart(struct service *s);
void rounds_on_answer(struct service *s, struct bytes message);
void rounds_finish(struct service *s);
void rounds_ask(struct service *s);
int64_t rounds_due_ms(const struct service *s);

/* leader.c. All but leader_begin() do nothing unless this server leads. */

void leader_begin(struct service *s);
void leader_end(struct service *s);
void leader_on_session(struct service *s, const struct session_record *session);
void leader_on_session_end(struct service *s, uint64_t session);
void leader_on_question(struct service *s, uint32_t from, struct bytes message);
void leader_on_round(struct service *s, uint64_t round);
/* When the session's lease was last renewed through this leader, or -1. */
int64_t leader_heard_ms(const struct service *s, uint64_t session);
int64_t leader_flush(struct service *s);

/* service.c */

/* Submits an entry whose outcome nobody waits for, unless it needs newer rules. */
void service_submit_own(struct service *s, const struct tree_entry *entry);
