/* state.h: what the parts of a session share. session.c keeps a link and a lease,
 * calls.c queues and sends calls, and receive.c acts on the server's frames. */
#pragma once

#include "lib/session/driver.h"
#include "lib/session/servers.h"

#include <sys/queue.h>

enum call_kind { CALL_TXN, CALL_SYNC, CALL_QUERY, CALL_UNSUBSCRIBE };

struct coord_call {
    TAILQ_ENTRY(coord_call) in_queue;
    struct call_queue *queue; /* NULL while its handler runs. */
    uint8_t kind;
    bool ever_sent, abandoned;
    uint64_t number;
    uint64_t link;    /* The number of the link that it is in flight on, or 0. */
    uint64_t session; /* A transaction's session; 0 until one opens. */
    coord_on_result *on_result;
    coord_on_answer *on_answer;
    void *context;
    size_t op_count, len;
    uint8_t bytes[]; /* An encoded transaction, or the frame of a query or an unsubscription. */
};

/* In the order asked. The calls before `unsent` are in flight on the present link. */
struct call_queue {
    TAILQ_HEAD(, coord_call) calls;
    struct coord_call *unsent;
    size_t flying, flying_bytes, flying_ops; /* Totals of the calls in flight. */
};

enum link_phase {
    LINK_RESTING, /* No link. The next dial is at the deadline. */
    LINK_DIALLING,
    LINK_OPENING,
    LINK_OPEN,
};

struct coord_session {
    struct coord_status status;
    struct coord_handlers handlers;
    void *context;
    char *host;
    uint64_t client, random;
    uint64_t session;    /* The live one, or 0. */
    uint64_t seen_zxid;  /* Ahead of status.zxid until the session resumes. */
    uint64_t neighbours; /* How many sessions the cluster has, for spreading out redials. */
    int64_t now_ms;
    bool unsettled; /* The `settled` handler is due. */
    bool closing, closed;
    bool may_have_session; /* An open was sent, and no end has been heard of since. */
    bool renews_often;
    bool lacks_quorum; /* Some server has said that it has no leader, since the last renewal. */

    struct session_servers servers;
    bool fixed_servers;
    uint32_t failures; /* Links in a row that did not open. */
    char address[WIRE_TEXT_BYTES_MAX + 1], trouble[2 * WIRE_TEXT_BYTES_MAX];
    /* If the trouble is that a server has no leader: that server's address. */
    char witness[WIRE_TEXT_BYTES_MAX + 1];
    char key_name[WIRE_TEXT_BYTES_MAX];

    enum link_phase phase;
    uint64_t link;       /* The present link's number. */
    int64_t deadline_ms; /* When the phase ends; on an open link, when the ping must be answered. */
    bool deadline_extended;
    bool resumed, close_sent;
    bool server_waits;      /* This link's server has said that it has no leader. */
    uint64_t ping;          /* The number of the last ping. */
    bool pinging;           /* That ping is in flight. */
    int64_t ping_ms;        /* When that ping, or the WIRE_OPEN, was sent. */
    int64_t round_trip_ms;  /* How long the last renewal took that met no election. */
    int64_t quiet_since_ms; /* When input last came, or no call was in flight. */
    struct buffer input, output, events, encoded, decoded;

    uint64_t last_number;
    struct call_queue txns, syncs, queries, past_queries, oversized;
};

/* session.c */

/* Gives up the link. Runs handlers. */
void session_leave(struct coord_session *s, const char *why);
void session_opened(struct coord_session *s, uint64_t session);
void session_renewed(struct coord_session *s);
/* The server has said that it has no leader. */
void session_server_waits(struct coord_session *s);
void session_ended(struct coord_session *s);
/* No later server may be behind this zxid. */
void session_saw(struct coord_session *s, uint64_t zxid);

/* calls.c */

void calls_init(struct coord_session *s);
void calls_free(struct coord_session *s);
void calls_send(struct coord_session *s);
bool calls_are_flying(const struct coord_session *s);
/* Gives the transactions that have no session the present one. */
void calls_adopt(struct coord_session *s);
/* The link is gone: what was in flight is unsent again. */
void calls_rewind(struct coord_session *s);

/* These run handlers. The two calls_give_ functions return false if no such call is in flight. */
void calls_fail_queries(struct coord_session *s, uint64_t up_to_number);
void calls_fail_oversized(struct coord_session *s);
void calls_synced(struct coord_session *s, uint64_t up_to_number, uint64_t zxid);
bool calls_give_result(struct coord_session *s, uint64_t number, const struct coord_result *result);
bool calls_give_answer(struct coord_session *s, struct call_queue *queue,
                       const struct coord_answer *answer);
