/* message.h: what servers say to each other. A frame is a 32-bit length, a kind, the sender's
 * epoch, the 64-bit numbers of that kind, and a payload. Links deliver in order or break. */
#pragma once

#include <coord/bytes.h>

#define MESSAGE_MAGIC UINT64_C(0x636f6f72647a6162) /* "coordzab" */

enum {
    MESSAGE_VERSION = 1,
    MESSAGE_NUMBERS_MAX = 10,
    MESSAGE_BYTES_MAX = 64 << 20,
    FORWARD_BYTES_MAX = 8 << 20, /* So that whatever is forwarded can also be proposed. */
};

/* The numbers are sent, as are the fields below in their order: see docs/formats.md. */
enum message_kind {
    /* First, from both ends. Its layout is the same in every version. Payload: the newest rules
     * that the sender speaks, in 32 bits, or nothing for the first rules. */
    MESSAGE_HELLO,
    MESSAGE_STATE,

    /* From a follower. */
    MESSAGE_FOLLOW,
    MESSAGE_ACK,
    MESSAGE_FORWARD,   /* Payload: sized entries to propose. */
    MESSAGE_TO_LEADER, /* Payload: that of zab_tell_leader(). */

    /* From a leader. */
    MESSAGE_SYNC,    /* Payload, before a snapshot: the members as of it. */
    MESSAGE_CHUNK,   /* Payload: a run of the snapshot's records. */
    MESSAGE_PROPOSE, /* Payload: a batch. */
    MESSAGE_COMMIT,
    MESSAGE_TO_SERVER, /* Payload: that of zab_tell_server(). */

    MESSAGE_KINDS,
};

struct hello {
    uint64_t magic, version;
    uint64_t id;
    uint64_t boot; /* New at each start. */
};

enum mode {
    MODE_ASIDE, /* It takes no part: its disk is failing, or it has not said yet. */
    MODE_LOOKING,
    MODE_CANDIDATE,
    MODE_FOLLOWING,
    MODE_LEADING,
};

/* Sent on each change, and now and then. Elections need no other message: a candidate's state asks
 * for votes, a voter's gives one, and a leader's invites followers. */
struct state {
    uint64_t mode;
    /* Its promise, as far as that is on its disk. `has_vote` is the right to vote, which a server
     * with an empty disk lacks until it has caught up. */
    uint64_t epoch, voted_for, has_vote;
    uint64_t leader;
    uint64_t cluster;
    uint64_t last_zxid; /* The end of its log; 0 while it has a leader. */
    uint64_t eligible;  /* The sender would stand for election. */
    uint64_t founding;  /* If it may found a cluster, a hash of the founders' ids. Otherwise 0. */
    /* From a leader: 0 to its members. To another server, a committed zxid as of which that one is
     * not a member, or 1 if the leader has none to give yet. */
    uint64_t unlisted_at;
};

struct follow {
    uint64_t attempt; /* Counts the sender's FOLLOWs. The SYNC that answers one repeats it. */
    uint64_t last_zxid;
    uint64_t has_vote, voted_for;
};

/* The answer to a FOLLOW. Batches follow from `zxid` on. */
struct sync {
    uint64_t attempt;
    uint64_t zxid;     /* The follower drops what it has past this. */
    uint64_t snapshot; /* The state at `zxid` comes first, in chunks. */
    uint64_t ready;    /* The follower has caught up once it has applied this. */
    /* Not 0 if the follower founded the cluster with this leader. It may then vote once it has
     * stored `ready`, without waiting for that to commit. */
    uint64_t founder;
};

struct chunk {
    uint64_t is_last;
};

struct ack {
    uint64_t durable; /* The follower's disk has the leader's log up to here. */
    uint64_t has_vote;
    uint64_t round;          /* The last quorum round that it has heard of. */
    uint64_t snapshot_bytes; /* How much of the snapshot it has loaded. */
};

/* Also the leader's heartbeat. */
struct commit {
    uint64_t committed;
    uint64_t offered; /* Up to here, this follower's own disk completes a quorum. */
    uint64_t round;
    uint64_t serving, congested; /* See zab_is_serving() and zab_is_congested(). */
    uint64_t forwarded_bytes;    /* How much that this follower forwarded has arrived. */
    uint64_t applied, digest;    /* The leader's digest at its applied zxid. */
};

struct message {
    uint8_t kind;
    uint32_t epoch;
    union {
        uint64_t numbers[MESSAGE_NUMBERS_MAX];
        struct hello hello;
        struct state state;
        struct follow follow;
        struct sync sync;
        struct chunk chunk;
        struct ack ack;
        struct commit commit;
    };
    struct bytes payload;
};

/* Appends a frame. */
void message_encode(struct buffer *out, const struct message *m);
/* Takes a frame without its length, and borrows the payload. Returns 0 or -EBADMSG. */
int message_decode(struct bytes frame, struct message *m);
