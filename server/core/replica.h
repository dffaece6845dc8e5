/* replica.h: the replicated tree, as the client service sees it.
 *   R1  Every server applies the same entries, with the same zxids and times, in zxid order.
 *   R2  A spell of serving is under one leader. Of the entries submitted during a spell, a prefix
 *       applies, in order and once each: all of them, if the spell lasts.
 *   R3  When a spell begins, whatever this server submitted earlier has applied or never will.
 *   R4  Messages between a server and its leader arrive in order, or the server's spell ends.
 * Hooks run inside the core's input calls and its flush, never inside a call made here. They may
 * call anything here. What they are given is valid until they return. */
#pragma once

#include "server/zab/members.h"

enum {
    REPLICA_ENTRY_BYTES_MAX = COORD_TXN_BYTES_MAX + (1 << 20),
    REPLICA_MESSAGE_BYTES_MAX = 4 << 20,
};

struct replica;
struct tree;

struct replica_hooks {
    void *context;
    /* A committed entry, which the hook must apply to replica_tree(). Also runs while not serving.
     * Zxids ascend, with gaps; times may step back. */
    void (*apply)(void *context, uint64_t zxid, int64_t wall_ns, struct bytes entry);
    /* A snapshot has replaced the tree, between spells. The old tree is freed after this. */
    void (*installed)(void *context);
    /* A spell began or ended: see replica_is_serving(). Its end is the notice that submissions,
     * messages and rounds may have been lost. Beginnings and ends alternate. */
    void (*serving_changed)(void *context);
    void (*members_changed)(void *context);
    /* On the leader, from any server, itself included. */
    void (*message_for_leader)(void *context, uint32_t from, struct bytes message);
    void (*message_from_leader)(void *context, struct bytes message);
    /* On the leader: all rounds up to this one are confirmed. */
    void (*round_confirmed)(void *context, uint64_t round);
};

/* Once, when the service is made. Every hook is needed. */
void replica_set_hooks(struct replica *r, const struct replica_hooks *hooks);

struct tree *replica_tree(const struct replica *r);
int64_t replica_now_ms(const struct replica *r);
int64_t replica_wall_ns(const struct replica *r);
/* Leaves out the time for which this process was stalled: the clock for others' silence. It runs no
 * faster than replica_now_ms(). */
int64_t replica_awake_ms(const struct replica *r);

/* Also advances without an entry, as when an epoch begins. Equal zxids mean equal trees. */
uint64_t replica_applied_zxid(const struct replica *r);

/* It has caught up with an established leader, or is one. */
bool replica_is_serving(const struct replica *r);
/* It serves as the leader, and so has applied all of the earlier epochs. */
bool replica_is_leader(const struct replica *r);
/* It serves, and has not trailed the leader's commits for over a second. */
bool replica_is_current(const struct replica *r);
/* Too much is waiting to commit: hold clients' writes back. Submitting still works. */
bool replica_is_congested(const struct replica *r);

/* The rest copy their input, and do nothing unless the server is serving. */

void replica_submit(struct replica *r, struct bytes entry);

/* Ordered with this server's submissions. The leader may tell itself. */
void replica_tell_leader(struct replica *r, struct bytes message);
/* On the leader. It may overtake entries: name a zxid for the receiver to wait for. An answer that
 * was delayed may arrive in a later spell of that server, even after a restart. */
void replica_tell_server(struct replica *r, uint32_t id, struct bytes message);

/* On the leader. Returns the number, above all confirmed so far, of a round that begins after this
 * call. Its confirmation proves that no later leader had been elected at the time of the call.
 * All calls of one turn share a round. */
uint64_t replica_begin_round(struct replica *r);
/* On the leader: the zxid of the last entry that has been submitted to it. Followers may apply
 * before the leader does, so a sync must wait for this, not for the leader's applied one. */
uint64_t replica_barrier_zxid(const struct replica *r);
/* On the leader: the newest rules that every member is known to speak, which takes a link to each.
 * A new cluster does not wait for observers that have yet to start. */
uint32_t replica_rules_spoken_by_all(const struct replica *r);
