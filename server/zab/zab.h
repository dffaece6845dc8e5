/* zab.h: atomic broadcast, for any state machine. docs/replication.md gives the argument.
 *   Z1  Every server applies a prefix of one sequence of entries, with the same zxids and times.
 *   Z2  What any server has applied is on the disks of a quorum.
 * A spell is the time for which a server serves under one leader.
 *   Z3  Of the entries submitted during a spell, a prefix applies, in order and once each: all of
 *       them, if the spell lasts.
 *   Z4  When a spell begins, whatever this server submitted earlier has applied or never will.
 *   Z5  Messages between a server and its leader arrive in order, or the server's spell ends.
 * It does no I/O and reads no clock. A turn is zab_set_time(), any input, zab_advance(), and
 * zab_flush(). */
#pragma once

#include "server/zab/driver.h"
#include "server/zab/members.h"

enum {
    ZAB_ENTRY_BYTES_MAX = COORD_TXN_BYTES_MAX + (1 << 20),
    ZAB_TOLD_BYTES_MAX = 4 << 20, /* One message of zab_tell_leader() or zab_tell_server(). */
    ZAB_RESTORE_APART_MS = 2200, /* Of two restores this far apart, the later has a higher epoch. */
};

struct zab;

/* The replicated state, which zab saves, compares and sends without understanding it. */
struct zab_machine {
    void *context;
    uint64_t (*digest)(void *context);
    /* The rules in force. A server that speaks only older ones is not fed or added. */
    uint32_t (*rules)(void *context);

    /* A cut is the present state as runs of records: whole, or what changed since the last cut of
     * changes that was stored. A step returns true at the end. */
    void *(*begin_cut)(void *context, bool whole);
    bool (*step_cut)(void *cut, struct buffer *run, size_t bytes);
    void (*end_cut)(void *cut, bool stored);

    /* A snapshot is a whole cut, and whatever else a server needs to take its leader's state.
     * A step returns 0, 1 at the end, -EAGAIN until a later turn, or an error that ends it. */
    void *(*begin_snapshot)(void *context);
    int (*step_snapshot)(void *snapshot, struct buffer *run, size_t bytes);
    void (*end_snapshot)(void *snapshot);

    /* `load` builds a second state from a snapshot's runs, and `install` switches to that state.
     * Both return 0 or -EBADMSG. After an error, or if the snapshot stops, `discard` follows. */
    int (*load)(void *context, struct bytes run);
    int (*install)(void *context);
    void (*discard)(void *context);
    /* How much that was given to `load` still waits in memory. The leader sends less meanwhile. */
    size_t (*unloaded_bytes)(void *context);
};

/* Handlers run inside the driver's calls, never inside a call that handlers may make (the last part
 * of this header). What they are given is valid until they return. */
struct zab_handlers {
    void *context;
    /* A committed entry, which the handler must apply to the machine. Also runs while not serving.
     * Zxids ascend, with gaps; times may step back. */
    void (*apply)(void *context, uint64_t zxid, int64_t wall_ns, struct bytes entry);
    /* A spell began or ended: see zab_is_serving(). Its end is the notice that submissions,
     * messages and rounds may have been lost. Beginnings and ends alternate. */
    void (*serving_changed)(void *context);
    void (*members_changed)(void *context);
    /* On the leader, from any server, itself included. */
    void (*message_for_leader)(void *context, uint32_t from, struct bytes message);
    void (*message_from_leader)(void *context, struct bytes message);
    /* On the leader: all quorum rounds up to this one are confirmed. */
    void (*round_confirmed)(void *context, uint64_t round);
};

struct zab_options {
    uint32_t id;
    /* The command line's list, this server included, with `cluster` 0. It founds a new cluster, or
     * says where to look for one. A stored list overrides it. */
    const struct members *members;
    bool joins_only; /* Never found a cluster: for a server whose damaged data was set aside. */
    uint32_t speaks; /* The newest rules that the machine knows. The cluster goes no further. */
    uint64_t seed;   /* Random, and new at each start. */
    struct zab_driver driver;
    struct zab_tuning tuning;
    struct zab_machine machine;
};

/* For the driver. */

struct zab *zab_new(const struct zab_options *options);
void zab_free(struct zab *z);

/* Start-up, in this order: the checkpoint's position if there is one, the log's rows ascending,
 * zab_set_time(), zab_start(). Each copies its input, and returns 0 or -EBADMSG. */
int zab_load_checkpoint(struct zab *z, uint64_t zxid, struct bytes meta);
int zab_load_batch(struct zab *z, struct bytes batch);
int zab_start(struct zab *z, struct disk_promise promise);
/* Call it before the first turn. Every handler is needed. */
void zab_set_handlers(struct zab *z, const struct zab_handlers *handlers);

/* For a restore: turns a backup's zxid into the position of a new cluster, with no members yet and
 * zxids past any that the old one handed out. On entry `meta` is empty, or any bytes that identify
 * the backup, which was taken at taken_ns. Store the result as the checkpoint's, beside an empty
 * log. The backup may be restored on one of the new servers or on all. Returns 0 or -EBADMSG. */
int zab_restore_position(uint64_t *zxid, struct buffer *meta, int64_t taken_ns, int64_t wall_ns);

/* now_ms never goes back. wall_ns only stamps entries. */
void zab_set_time(struct zab *z, int64_t now_ms, int64_t wall_ns);
/* Acts on the input so far: elects, commits and applies. */
void zab_advance(struct zab *z);
/* Whether calls since the last zab_advance() have given it more to do at once. */
bool zab_has_local_work(const struct zab *z);
/* Calls the driver's functions, and returns when the next turn is due. */
int64_t zab_flush(struct zab *z);

/* A link is a byte stream to another server; zab does the framing, the greeting, timeouts and
 * redialling. It ends with zab_link_closed() or the driver's close(), whichever comes first, and
 * then neither side mentions it again. A dial that fails is a link that closed. */
struct zab_link *zab_link_accepted(struct zab *z, void *handle);
void zab_link_received(struct zab *z, struct zab_link *link, struct bytes bytes);
void zab_link_closed(struct zab *z, struct zab_link *link);

/* The driver reports the end of a write_log() or a run_tree_job(). */
void zab_log_done(struct zab *z, int error);
void zab_tree_done(struct zab *z, int error);

/* Asks for a checkpoint of all that is applied now; status.checkpoint_zxid shows it done. */
void zab_checkpoint(struct zab *z);
/* Asks for the log to be trimmed through zxid, once that is applied; see status.trimmed_zxid. */
void zab_trim_log(struct zab *z, uint64_t zxid);
/* Before a shutdown: hands any leadership over, and never stands for election again.
 * status.retired follows within about a second. */
void zab_retire(struct zab *z);

/* For administrators. */

struct zab_status zab_status(const struct zab *z);
/* The committed list, or the command line's until there is one. Valid until the next input. */
const struct members *zab_members(const struct zab *z);

/* Membership changes, on the leader. Both are idempotent: repeat the call, on whichever server
 * leads, for as long as it returns -EINPROGRESS (under way, or behind another change) or -EREMOTE
 * (not the leader). 0 means committed: a new voter is then a MEMBER_LEARNER until it has caught up.
 * Any other error is a refusal. Unless they return 0, *why is a static phrase for the user. */
int zab_add_member(struct zab *z, const struct member *member, const char **why);
int zab_remove_member(struct zab *z, uint32_t id, const char **why);

/* For the client service, and its handlers. */

int64_t zab_now_ms(const struct zab *z);
int64_t zab_wall_ns(const struct zab *z);
/* A clock that stands still while this process is stalled, by which to measure others' silence. It
 * runs no faster than zab_now_ms(). */
int64_t zab_awake_ms(const struct zab *z);

/* Also advances without an entry, as when an epoch begins. Equal zxids mean equal states. */
uint64_t zab_applied_zxid(const struct zab *z);
/* This server has caught up with an established leader, or is one. */
bool zab_is_serving(const struct zab *z);
/* This server serves as the leader, and so has applied all of the earlier epochs. */
bool zab_is_leader(const struct zab *z);
/* This server serves, and has not trailed the leader's commits for over a second. */
bool zab_is_current(const struct zab *z);
/* Too much is waiting to commit, so clients' writes should wait. Submitting still works. */
bool zab_is_congested(const struct zab *z);

/* The next three copy their input, and do nothing unless this server is serving. */
void zab_submit(struct zab *z, struct bytes entry);
/* The message is ordered with this server's submissions. The leader may tell itself. */
void zab_tell_leader(struct zab *z, struct bytes message);
/* On the leader. The message may overtake entries, so name a zxid for the receiver to wait for. One
 * that was delayed may arrive in a later spell of that server, even after a restart. */
void zab_tell_server(struct zab *z, uint32_t id, struct bytes message);

/* On the leader. Returns the number, above all confirmed so far, of a quorum round that begins
 * after this call. Its confirmation proves that no later leader had been elected at the time of the
 * call. All calls of one turn share a round. */
uint64_t zab_begin_round(struct zab *z);
/* On the leader, while it handles a message from that server: whether the two make a quorum. The
 * message then stands for a confirmed round that began when it was sent, since a server that still
 * follows this leader has helped to elect no later one. */
bool zab_is_quorum_with(const struct zab *z, uint32_t sender);
/* On the leader: the zxid of the last entry that has been submitted to it. Followers may apply
 * before the leader does, so a sync must wait for this, not for the leader's applied one. */
uint64_t zab_barrier_zxid(const struct zab *z);
/* On the leader: the newest rules that every member is known to speak, which takes a link to each.
 * A new cluster need not wait for observers that have yet to start. */
uint32_t zab_rules_spoken_by_all(const struct zab *z, bool without_absent_observers);
