/* zab.h: atomic broadcast, for any state machine. docs/replication.md gives the argument.
 *   Z1  Every server applies a prefix of one history.
 *   Z2  What any server has applied is on the disks of a quorum.
 * It does no I/O and reads no clock. A turn is zab_set_time(), any input, zab_advance(), and
 * zab_flush(). core.h and replica.h say what the calls that they pass on promise. */
#pragma once

#include "server/zab/driver.h"
#include "server/zab/members.h"

struct zab;

/* The replicated state, and who listens for the rest. */
struct zab_machine {
    void *context;
    void (*apply)(void *context, uint64_t zxid, int64_t wall_ns, struct bytes entry);
    uint64_t (*digest)(void *context);
    /* The version of its rules that is in force. A server that speaks less is not fed or added. */
    uint32_t (*rules)(void *context);

    /* A cut is the present state as runs of records: whole, or what changed since the last cut of
     * changes that was stored. A step returns true at the end. */
    void *(*begin_cut)(void *context, bool whole);
    bool (*step_cut)(void *cut, struct buffer *run, size_t bytes);
    void (*end_cut)(void *cut, bool stored);

    /* A snapshot is a whole cut, and whatever else a server needs to take its leader's state. A
     * step returns 0, 1 at the end, -EAGAIN until a later turn, or an error that ends the snapshot.
     */
    void *(*begin_snapshot)(void *context);
    int (*step_snapshot)(void *snapshot, struct buffer *run, size_t bytes);
    void (*end_snapshot)(void *snapshot);

    /* Builds a second state from a snapshot's runs, then switches to it or discards it. The first
     * two return 0 or -EBADMSG, and after an error it must be discarded. */
    int (*load)(void *context, struct bytes run);
    int (*install)(void *context);
    void (*discard)(void *context);
    /* How much of those runs only waits in memory. The sender holds back meanwhile. */
    size_t (*unloaded_bytes)(void *context);

    void (*serving_changed)(void *context);
    void (*members_changed)(void *context);
    void (*message_for_leader)(void *context, uint32_t from, struct bytes message);
    void (*message_from_leader)(void *context, struct bytes message);
    void (*round_confirmed)(void *context, uint64_t round);
};

struct zab_options {
    uint32_t id;
    const struct members *members;
    bool joins_only;
    uint32_t speaks; /* The newest rules that its machine knows. */
    uint64_t seed;
    struct zab_driver driver;
    struct zab_tuning tuning;
    struct zab_machine machine;
};

struct zab *zab_new(const struct zab_options *options);
void zab_free(struct zab *z);

int zab_load_checkpoint(struct zab *z, uint64_t zxid, struct bytes meta);
int zab_load_batch(struct zab *z, struct bytes batch);
int zab_start(struct zab *z, struct disk_promise promise);
int zab_restore_position(uint64_t *zxid, struct buffer *meta, int64_t taken_ns, int64_t wall_ns);

void zab_set_time(struct zab *z, int64_t now_ms, int64_t wall_ns);
int64_t zab_now_ms(const struct zab *z);
int64_t zab_wall_ns(const struct zab *z);
int64_t zab_awake_ms(const struct zab *z);

/* Draws the conclusions from the input so far: elects, commits and applies. */
void zab_advance(struct zab *z);
/* Whether what was asked since then gives zab_advance() more to do at once. */
bool zab_has_local_work(const struct zab *z);
/* Calls the driver, and returns when the next turn is due. */
int64_t zab_flush(struct zab *z);

struct zab_link *zab_link_accepted(struct zab *z, void *handle);
void zab_link_received(struct zab *z, struct zab_link *link, struct bytes bytes);
void zab_link_closed(struct zab *z, struct zab_link *link);
void zab_log_done(struct zab *z, int error);
void zab_tree_done(struct zab *z, int error);

struct zab_status zab_status(const struct zab *z);
const struct members *zab_members(const struct zab *z);
uint64_t zab_applied_zxid(const struct zab *z);
bool zab_is_serving(const struct zab *z);
bool zab_is_leader(const struct zab *z);
bool zab_is_current(const struct zab *z);
bool zab_is_congested(const struct zab *z);

void zab_submit(struct zab *z, struct bytes entry);
void zab_tell_leader(struct zab *z, struct bytes message);
void zab_tell_server(struct zab *z, uint32_t id, struct bytes message);
uint64_t zab_begin_round(struct zab *z);
uint64_t zab_barrier_zxid(const struct zab *z);
uint32_t zab_rules_spoken_by_all(const struct zab *z, bool without_absent_observers);

void zab_checkpoint(struct zab *z);
void zab_trim_log(struct zab *z, uint64_t zxid);
void zab_retire(struct zab *z);
int zab_add_member(struct zab *z, const struct member *member, const char **why);
int zab_remove_member(struct zab *z, uint32_t id, const char **why);
