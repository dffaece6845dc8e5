/* internal.h: the state that the files of this directory share, and what each offers the others.
 * Times are on the awake clock, which stands still while this process is stalled. */
#pragma once

#include "lib/base.h"
#include "server/zab/log.h"
#include "server/zab/message.h"
#include "server/zab/zab.h"

#include <inttypes.h>

enum { LINKS_MAX = 4 * COORD_SERVERS_MAX, DIALS_MAX = 2 * COORD_SERVERS_MAX, COMPLAINTS_MAX = 16 };

/* How far a follower has come in joining its leader. Both ends keep track. */
enum phase {
    PHASE_NONE,
    PHASE_ASKED,    /* FOLLOW has been sent, and SYNC has not. */
    PHASE_SNAPSHOT, /* A snapshot's chunks are on their way. */
    PHASE_STREAM,   /* The follower's log is a prefix of the leader's. */
};

/* What a leader knows of one follower. */
struct feed {
    enum phase phase;
    struct follow asked; /* The follower's FOLLOW. */
    struct sync sync;    /* The leader's answer to it. */
    void *snapshot;      /* The machine's snapshot, while it is being sent. */
    bool has_failed;     /* The snapshot cannot be completed. */
    uint64_t snapshot_bytes;
    uint64_t sent; /* The last zxid that was sent. */
    uint64_t forwarded_bytes;
    struct ack acked;   /* The last ACK from the follower. */
    struct commit told; /* The last COMMIT that it was sent. */
};

struct zab_link {
    void *handle;    /* NULL before it is dialled, and once the driver has closed it. */
    uint32_t id;     /* The peer's id, if the link was dialled or has greeted. */
    uint64_t boot;   /* From the peer's HELLO: new at each of its starts. */
    uint32_t speaks; /* From the peer's HELLO: the newest rules that it knows. */
    bool dialled, greeted, dropped;
    int64_t heard_ms;
    struct buffer in, out;
    struct state state; /* The peer's last STATE. */
    struct state told;  /* The last STATE that it was sent. */
    struct feed feed;
};

/* When to dial a member next, and the back-off. */
struct dial {
    uint32_t id;
    int64_t due_ms, pause_ms;
};

/* A refusal that has been logged, and is not logged again before until_ms. */
struct complaint {
    uint32_t id;
    const char *what;
    int64_t until_ms;
};

struct links {
    struct zab_link *at[LINKS_MAX];
    size_t count;
    struct dial dials[DIALS_MAX];
    size_t dial_count;
    GPtrArray *refused; /* Links past the limit, until the next flush. */
    struct complaint complaints[COMPLAINTS_MAX];
};

/* The member lists of the log. */
struct roster {
    struct members seeds;   /* From the command line. */
    struct members applied; /* Empty until the cluster has formed. */
    struct members latest;  /* In force: the log's last, or else the seeds. */
    uint64_t latest_zxid;
    uint64_t founding; /* As in struct state. */
    bool joins_only;   /* This server founds no cluster. */
    bool may_stand;    /* This server is a voter in the applied list, or a later one. */
    bool was_listed;   /* This server has been a member, so a list without it removes it. */
};

struct election {
    int64_t supported_ms; /* Since when a quorum would have voted for this server, or -1. */
    int64_t patience_ms;  /* How long to wait for a better candidate, or for votes. Random. */
    int64_t give_up_ms;   /* A candidacy's end, once its promise is stored. Otherwise -1. */
    uint32_t failures;    /* Elections in a row that gave no leader, for the back-off. */
};

/* Before a member is removed, a quorum round shows which of the remaining voters are up. */
struct roll_call {
    uint64_t round; /* 0 unless a removal waits for it. */
    int64_t began_ms;
};

struct leader {
    bool unanimous; /* Elected by all the founders of a new cluster. */
    int64_t elected_ms;
    uint64_t assigned; /* The last zxid, counting the entries that are not in a batch yet. */
    bool round_wanted;
    uint64_t round, confirmed_round;
    struct roll_call roll_call;
    struct buffer own_messages; /* Messages to itself: a kind and sized bytes, each. */
};

struct follower {
    struct zab_link *link;
    enum phase phase;
    uint64_t attempt; /* Numbers its FOLLOWs, to tell which one a SYNC answers. */
    struct sync sync;
    struct members snapshot_members;
    uint64_t snapshot_bytes;
    uint64_t forwarded_bytes;
    struct commit heard;               /* The leader's last COMMIT. */
    struct ack told;                   /* The last ACK that was sent. */
    uint64_t check_zxid, check_digest; /* The leader's digest at a zxid that is yet to apply. */
    /* What the leader had committed at goal_ms. It lags if applying that takes long. */
    uint64_t goal;
    int64_t goal_ms;
};

/* One of the disk's two lanes. */
struct lane {
    int error; /* Stays until the work has been repeated with success. */
    int64_t began_ms, retry_ms;
};

struct checkpoint {
    uint64_t zxid;          /* The zxid of the checkpoint on disk. */
    uint64_t trim_through;  /* The log may be trimmed up to here. */
    uint64_t unwanted_zxid; /* From zab_trim_log(): keep no batch up to here. */
    bool wanted;
    bool is_staggered;    /* See head_start(). */
    bool replacing;       /* An installed snapshot has yet to reach the disk. */
    size_t applied_bytes; /* Bytes of log applied since the last checkpoint began. */
    void *cut;            /* The machine's cut, while a checkpoint is being written. */
    uint64_t cut_zxid;
    bool running; /* The driver has `job`. */
    struct disk_tree_job job;
    struct buffer run, meta;
};

struct zab {
    uint32_t id, speaks;
    uint64_t boot, random;
    struct zab_driver driver;
    struct zab_tuning tuning;
    struct zab_machine machine;
    struct zab_handlers handlers;

    bool started;
    int64_t now_ms, wall_ns, awake_ms;
    int64_t due_ms; /* When the next turn is due. */
    int64_t tick_ms;
    uint64_t ticks;
    bool ticking; /* Heartbeats go out in this turn. */

    enum mode mode;
    bool serving;
    enum zab_failure failure;
    bool retiring;
    int64_t retired_ms;

    struct log log;
    uint64_t committed, applied;
    struct buffer submitted; /* Sized entries for the next batch, or the next FORWARD. */
    struct buffer scratch;

    struct links links;
    struct roster roster;
    struct election election;
    struct leader leader;
    struct follower follower;
    struct lane log_lane, tree_lane;
    struct checkpoint checkpoint;

    uint64_t elections, snapshots_sent, snapshots_installed, digests_compared;
};

/* Visits the links that have greeted and are not dropped. */
#define FOR_EACH_PEER(z, peer)                                                   \
    for (struct zab_link * (peer), *const *next_ = (z)->links.at;                \
         next_ < (z)->links.at + (z)->links.count && ((peer) = *next_); next_++) \
        if ((peer)->greeted && !(peer)->dropped)

/* zab.c */
uint64_t zab_random(struct zab *z);
/* Whether the awake clock has reached that time. If not, it asks for a turn then. */
bool zab_is_due(struct zab *z, int64_t awake_ms);
void zab_want_turn(struct zab *z);
void zab_set_serving(struct zab *z, bool serving);
/* Stops standing, following or leading. `why` is for the log, and may be NULL. */
void zab_look(struct zab *z, const char *why);
void zab_fail(struct zab *z, enum zab_failure failure);
/* Returns 0, or -EBADMSG for a message that breaks the protocol. */
int zab_on_message(struct zab *z, struct zab_link *from, const struct message *m);

/* links.c */
struct zab_link *links_find(const struct zab *z, uint32_t id);
bool link_is_fresh(const struct zab *z, const struct zab_link *link, int64_t within_ms);
void links_send(struct zab *z, struct zab_link *link, struct message m);
void links_drop(struct zab *z, struct zab_link *link, const char *why);
/* Logs a refusal, but not at every redial. `what` must be static. */
void links_complain(struct zab *z, uint32_t id, const char *what);
void links_advance(struct zab *z);
void links_flush(struct zab *z);
void links_free(struct zab *z);

/* roster.c */
/* Finds the list that is in force. Call it after any change to the log other than new entries. */
void roster_update(struct zab *z);
void roster_apply(struct zab *z, const struct members *members);
bool roster_is_voter(const struct zab *z, uint32_t id);
bool roster_lists(const struct zab *z, uint32_t id);
/* Whether the peer speaks older rules than are in force. */
bool roster_is_outdated(const struct zab *z, const struct zab_link *peer);
/* On the leader: promotes a learner that has caught up. */
void roster_advance(struct zab *z);

/* election.c */
int election_on_state(struct zab *z, struct zab_link *from, const struct state *state);
void election_reset(struct zab *z);
void election_advance(struct zab *z);
void election_flush(struct zab *z);

/* leading.c */
void leading_begin(struct zab *z, bool unanimous);
void leading_end(struct zab *z);
void leading_submit(struct zab *z, struct bytes entry);
void leading_close_batch(struct zab *z);
void leading_propose_members(struct zab *z, const struct members *members);
void leading_tell_self(struct zab *z, enum message_kind kind, struct bytes message);
bool leading_is_congested(const struct zab *z);
int leading_on_message(struct zab *z, struct zab_link *from, const struct message *m);
void leading_commit(struct zab *z);
void leading_advance(struct zab *z);
void leading_flush(struct zab *z);

/* feed.c */
void feed_end(struct zab *z, struct zab_link *link);
/* Whether the peer follows, has been heard lately, and has or is about to have its vote. */
bool feed_is_live_vote(const struct zab *z, const struct zab_link *link);
bool feed_is_in_step(const struct zab *z, const struct zab_link *link);
/* The last zxid that no follower within the backlog still needs. */
uint64_t feeds_trim_limit(const struct zab *z);
void feed_advance(struct zab *z, struct zab_link *link);
void feed_flush(struct zab *z, struct zab_link *link);

/* following.c */
void following_begin(struct zab *z, struct zab_link *leader);
void following_end(struct zab *z);
void following_forward(struct zab *z);
int following_on_message(struct zab *z, const struct message *m);
void following_commit(struct zab *z);
/* Compares the state with the leader's digest. Call it after each batch that is applied. */
void following_check_digest(struct zab *z);
bool following_lags(const struct zab *z);
void following_advance(struct zab *z);
void following_flush(struct zab *z);

/* storage.c */
/* Replaces `meta` by what a checkpoint stores beside its records: the member list. */
void storage_encode_meta(struct buffer *meta, const struct members *members);
int storage_error(const struct zab *z);
bool storage_is_stalled(const struct zab *z);
/* Gives up a checkpoint under way, as must be done before its state is replaced. */
void storage_abandon_checkpoint(struct zab *z);
/* The state has become that of a snapshot. */
void storage_rebase(struct zab *z, uint64_t zxid);
void storage_flush(struct zab *z);
void storage_free(struct zab *z);
