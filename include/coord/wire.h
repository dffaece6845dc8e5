/* wire.h: the frames of the native protocol, which docs/protocol.md describes.
 * A frame is a 32-bit length, a type, and the fields that its type lists below.
 *   W1  A connection starts with WIRE_HELLO, whose layout never changes; nor does WIRE_BYE's.
 *   W2  It then either opens a session, or makes administrative requests, one at a time.
 *   W3  A client of WIRE_VERSION_FIRST is sent no frame and no field that it does not know. */
#pragma once

#include <coord/session.h>

enum {
    WIRE_VERSION_FIRST = 1,
    WIRE_VERSION = 2,
    WIRE_FRAME_BYTES_MAX = COORD_TXN_BYTES_MAX + (64 << 10),
    WIRE_TEXT_BYTES_MAX = COORD_ADDRESS_BYTES_MAX, /* A host's name, or an address. */
    /* A client sends no further transaction while this many, or this much, have no result. */
    WIRE_WINDOW_TXNS = 1024,
    WIRE_WINDOW_BYTES = 1 << 20,
    /* Nor does it let more operations than this be in flight: servers remember that many
     * results. */
    WIRE_WINDOW_OPS = 4096,
    WIRE_WINDOW_QUERIES = 64,
};

#define WIRE_FIRST_RELEASE "0.1.0" /* The only release that speaks WIRE_VERSION_FIRST. */

/* The numbers are sent: a new type goes at the end, whichever group it belongs to. */
enum wire_type {
    WIRE_HELLO = 1, /* version */
    WIRE_BYE,       /* error, text: why the server now closes the connection. */

    /* From a client with a session. */
    WIRE_OPEN,        /* open */
    WIRE_TXN,         /* session_id, number, acknowledged, payload (a coord_txn) */
    WIRE_QUERY,       /* query */
    WIRE_UNSUBSCRIBE, /* number (a node) */
    WIRE_SYNC,        /* number */
    WIRE_PING,        /* number */
    WIRE_CLOSE,

    /* To a client with a session. */
    WIRE_OPENED,  /* session_id, zxid, usage, key */
    WIRE_MEMBERS, /* payload: a wire_member for each server. */
    WIRE_RESULT,  /* number, payload (a coord_result) */
    WIRE_ANSWER,  /* payload (a coord_answer) */
    WIRE_EVENT,   /* payload (a coord_event) */
    WIRE_COMMIT,  /* zxid: all events up to it have been sent. */
    WIRE_SYNCED,  /* number, zxid, usage */
    WIRE_PONG,    /* number, zxid, usage */
    WIRE_WAITING, /* The server is alive, and looks for a leader. */
    WIRE_ENDED,   /* The session is over. */

    /* Administrative requests. All but the first need the administrator's right. Each is answered
     * by the frames named, then by WIRE_DONE. Ask the leader to change members, and again
     * after -EINPROGRESS or -EREMOTE. */
    WIRE_ASK_STATUS,    /* One WIRE_STATUS and one WIRE_MEMBERS, also without a leader. */
    WIRE_ASK_SESSIONS,  /* A WIRE_SESSION for each. */
    WIRE_ASK_BACKUP,    /* WIRE_CHUNKs, each a run of whole records. */
    WIRE_EXPIRE,        /* number (a session) */
    WIRE_MEMBER_ADD,    /* member */
    WIRE_MEMBER_REMOVE, /* member.id */
    WIRE_PROPOSE,       /* payload (an entry of the log). Only these may be pipelined. */

    WIRE_STATUS,  /* status, zxid, usage */
    WIRE_SESSION, /* session */
    WIRE_CHUNK,   /* payload */
    WIRE_DONE,    /* error, text (its cause), number (an entry's failed_op), zxid (a backup's) */

    /* From version 2 on. */
    /* number: the rules in force. To a session, before WIRE_OPENED and at each raise. */
    WIRE_RULES,
    /* Administrative. text: a name, or empty for all. WIRE_CHUNKs of those keys' records. */
    WIRE_ASK_KEYS,
    WIRE_ASK_LOCKS, /* Administrative. A WIRE_LOCK for each holder and waiter. */
    WIRE_LOCK,      /* lock */
    /* A query of the history, and its answer. These have an order and a window of their own. */
    WIRE_ASK_PAST,    /* payload (a coord_past_query) */
    WIRE_PAST_ANSWER, /* payload (a coord_answer) */
};

enum wire_role { WIRE_ELECTING, WIRE_LEADER, WIRE_FOLLOWER, WIRE_OBSERVER };

struct wire_open {
    uint64_t client;  /* Random, and the same for all sessions of one incarnation. */
    uint64_t session; /* 0 asks for a new one. */
    uint64_t zxid;    /* The last that the client saw. */
    uint32_t timeout_ms;
    struct bytes host;
    struct bytes release; /* The client's COORD_VERSION. Empty from version 1. */
};

struct wire_usage {
    uint64_t used_bytes, quota_bytes, nodes, sessions;
    uint64_t directory_quotas;
};

struct wire_key {
    struct bytes name;
    uint64_t zxid;
    uint8_t is_limited;
};

struct wire_member {
    uint32_t id;
    bool observer;
    struct bytes address; /* HOST:PORT, the port for clients. */
};

struct wire_status {
    uint32_t id, leader;
    uint8_t role;
    uint64_t connections;
    /* The rules in force, and the newest that the server knows. A version 1 server sends 0. */
    uint32_t rules, speaks;
    /* Bit N is set if the Nth of WIRE_MEMBERS will vote once it has caught up. */
    uint64_t learners;
};

struct wire_session {
    uint64_t id, ephemerals, locks;
    uint32_t timeout_ms;
    struct bytes host, key;
    /* Only the server that the client is connected to gives these three. */
    uint32_t server;
    struct bytes address, release;
    /* That server and the leader know how long ago the last heartbeat was. */
    bool has_heartbeat;
    uint64_t heartbeat_ms;
};

struct wire_lock {
    uint64_t node, serial; /* Serial numbers give the order of a queue. */
    struct bytes path;     /* Empty if the file has been removed. */
    uint64_t session, pid, age_ms;
    uint64_t fence; /* 0 for a waiter. */
    struct bytes host;
    bool shared, is_range;
    uint64_t start, end; /* If is_range: the first and the last byte. */
};

/* Only the fields that its type lists mean anything. */
struct wire_frame {
    uint8_t type;
    int error; /* 0, or a negative errno value. */
    /* The protocol's version. Only WIRE_HELLO sends it. Any other frame is encoded for a reader of
     * this version, and 0 stands for WIRE_VERSION. */
    uint32_t version;
    uint64_t session_id, number;
    uint64_t acknowledged; /* The client needs no result up to this number any more. */
    uint64_t zxid;
    struct bytes payload, text;
    struct wire_usage usage;
    union {
        struct wire_open open;
        struct coord_query query;
        struct wire_member member;
        struct wire_status status;
        struct wire_session session;
        struct wire_key key;
        struct wire_lock lock;
    };
};

/* Appends the frame, with its length. */
void wire_put(struct buffer *out, const struct wire_frame *frame);

/* A payload is its frame's last field, so it can be encoded in place: this appends the frame, and
 * what is put until buffer_close_sized() gets its return value continues the payload. */
size_t wire_begin(struct buffer *out, const struct wire_frame *frame);

/* Decodes the first frame of *input, borrowing from it, and moves *input past it. Returns 0,
 * -EAGAIN until the frame is whole, -EMSGSIZE or -EBADMSG. */
int wire_take(struct bytes *input, struct wire_frame *frame);

bool wire_is_admin_request(uint8_t type);

void wire_member_put(struct buffer *out, const struct wire_member *member);
void wire_member_take(struct reader *r, struct wire_member *member);

void wire_error_put(struct buffer *out, int error);
int wire_error_take(struct reader *r);

/* These write for a reader of the given version. */
void wire_result_put(struct buffer *out, const struct coord_result *result, uint32_t version);

/* An answer is its head, which is all but the children, locks and cursor; each child or lock; and
 * its end. If there are more pages, the last child's name is the cursor. */
void wire_answer_put_head(struct buffer *out, const struct coord_answer *answer, uint32_t version);
void wire_answer_put_child(struct buffer *out, const struct coord_entry *child, uint32_t version);
void wire_answer_put_lock(struct buffer *out, const struct coord_lock *lock, uint32_t version);
void wire_answer_put_end(struct buffer *out, const struct coord_answer *answer, bool more,
                         uint32_t version);

/* Borrows from the input and from scratch, whose content it discards. Returns 0 or -EBADMSG. */
int wire_answer_decode(struct bytes input, struct buffer *scratch, struct coord_answer *answer);
