/* election.c: finding or choosing a leader, from the latest state of each peer.
 *   E1  A server votes once an epoch, for a log at least as new as its own, and says so only when
 *       the vote is on its disk. So an epoch has one leader, which has all that was committed.
 *   E2  A server stands only if a quorum has no leader, and votes only if it has none itself.
 *       So one that returns or flaps deposes nobody.
 *   E3  A server that came from an empty disk counts only in founding a cluster, which takes all
 *       of the members. */
#include "server/zab/internal.h"

enum {
    STRAGGLER_WAIT_MS = 10, /* For the voters that have yet to notice that the leader is gone. */
    BACKOFF_DOUBLINGS_MAX = 5,
    TICKS_PER_PING = 5,
};

static bool is_eligible(const struct zab *z)
{
    return z->roster.may_stand && (z->log.promise.has_vote || z->roster.founding) && !z->retiring &&
           !z->checkpoint.replacing && !storage_is_stalled(z);
}

static struct state own_state(const struct zab *z)
{
    const struct disk_promise *stored = &z->log.stored_promise;
    struct state state = {
        .mode = z->mode,
        .epoch = stored->epoch,
        .voted_for = stored->voted_for,
        .has_vote = stored->has_vote,
        .cluster = z->roster.latest.cluster,
    };

    if (z->mode == MODE_CANDIDATE && stored->epoch != z->log.promise.epoch)
        state.mode = MODE_LOOKING;
    if (z->mode == MODE_FOLLOWING)
        state.leader = z->follower.link->id;
    if (z->mode == MODE_LOOKING || z->mode == MODE_CANDIDATE) {
        state.last_zxid = z->log.last;
        state.eligible = is_eligible(z);
        state.founding = z->roster.founding;
    }
    return state;
}

void election_flush(struct zab *z)
{
    struct state state = own_state(z);

    FOR_EACH_PEER (z, peer) {
        bool is_settled = z->mode == MODE_FOLLOWING || peer->feed.phase >= PHASE_SNAPSHOT;
        bool pings = z->ticking && (!is_settled || z->ticks % TICKS_PER_PING == 0);

        state.unlisted_at = 0;
        if (z->mode == MODE_LEADING && !roster_lists(z, peer->id))
            state.unlisted_at = z->ticking ? MAX(z->applied, 1) : MAX(peer->told.unlisted_at, 1);
        if (pings || memcmp(&state, &peer->told, sizeof state) != 0)
            links_send(z, peer, (struct message){MESSAGE_STATE, .state = state});
        peer->told = state;
    }
}

static bool is_freshly_restored(const struct zab *z)
{
    return z->roster.applied.count == 0 && z->checkpoint.zxid != 0 &&
           z->log.promise.epoch == zxid_epoch(z->checkpoint.zxid);
}

/* Restores of one backup share an identity. But founding takes every member's vote, so a cluster
 * that has a leader before this server has voted comes from an earlier restore. */
static bool is_foreign(const struct zab *z, const struct state *state)
{
    uint64_t cluster = z->roster.latest.cluster;

    return (cluster != 0 && state->cluster != 0 && state->cluster != cluster) ||
           (state->mode >= MODE_FOLLOWING && is_freshly_restored(z));
}

int election_on_state(struct zab *z, struct zab_link *from, const struct state *state)
{
    if (state->mode > MODE_LEADING || state->epoch >= ZXID_EPOCH_MAX)
        return -EBADMSG;
    if (is_foreign(z, state)) {
        links_complain(z, from->id, "it belongs to another cluster");
        links_drop(z, from, "it belongs to another cluster");
        return 0;
    }
    if (state->founding && z->roster.founding && state->founding != z->roster.founding)
        links_complain(z, from->id, "its --cluster names other members");
    from->state = *state;
    if (state->leader != z->id)
        feed_end(z, from);
    if (from == z->follower.link &&
        (state->mode != MODE_LEADING || state->unlisted_at || state->epoch != z->log.promise.epoch))
        zab_look(z, state->unlisted_at ? "it no longer lists this server" : "it stepped down");
    if (z->roster.was_listed && state->unlisted_at >= MAX(z->roster.latest_zxid, 2))
        zab_fail(z, ZAB_REMOVED);
    return 0;
}

static bool is_heard(const struct zab *z, const struct zab_link *peer)
{
    return link_is_fresh(z, peer, z->tuning.silence_ms) && !is_foreign(z, &peer->state);
}

/* A random wait, longer after each failure, so that slow disks and links still elect. */
static int64_t draw_patience_ms(struct zab *z)
{
    uint64_t least = (uint64_t)z->tuning.heartbeat_ms
                     << MIN(z->election.failures, (uint32_t)BACKOFF_DOUBLINGS_MAX);

    return (int64_t)(least + zab_random(z) % least);
}

void election_reset(struct zab *z)
{
    z->election.supported_ms = z->election.give_up_ms = -1;
    z->election.patience_ms = draw_patience_ms(z);
}

static void promise(struct zab *z, uint64_t epoch, uint32_t voted_for)
{
    z->log.promise.epoch = (uint32_t)epoch;
    z->log.promise.voted_for = voted_for;
}

static void follow_any_leader(struct zab *z)
{
    /* Each time that it starts to follow, a server gets a window of batches. Those must not pile up
     * before a stuck disk. */
    if (z->mode == MODE_LOOKING &&
        log_bytes_after(&z->log, z->log.durable) >= z->tuning.window_bytes)
        return;
    FOR_EACH_PEER (z, peer) {
        const struct disk_promise *own = &z->log.promise;
        bool has_leader = z->mode >= MODE_FOLLOWING;

        if (peer->state.mode != MODE_LEADING || peer->state.epoch < own->epoch + has_leader ||
            peer->state.unlisted_at || !is_heard(z, peer))
            continue;
        zab_look(z, "there is a later leader");
        /* A vote for a loser is withdrawn, lest it count once this server has earned its vote. */
        if (peer->state.epoch != own->epoch || own->voted_for != peer->id)
            promise(z, peer->state.epoch, 0);
        following_begin(z, peer);
    }
}

static bool deserves_vote(const struct zab *z, const struct state *candidate)
{
    const struct disk_promise *own = &z->log.promise;
    bool is_free =
        candidate->epoch > own->epoch || (candidate->epoch == own->epoch && own->voted_for == 0);
    bool may_vote =
        own->has_vote || (candidate->founding && candidate->founding == z->roster.founding);

    return is_free && may_vote && candidate->last_zxid >= z->log.last;
}

static void vote_for_any_candidate(struct zab *z)
{
    FOR_EACH_PEER (z, peer) {
        if (peer->state.mode != MODE_CANDIDATE || !is_heard(z, peer) ||
            !deserves_vote(z, &peer->state))
            continue;
        z->election.failures++;
        zab_look(z, NULL);
        promise(z, peer->state.epoch, peer->id);
    }
}

struct tally {
    uint32_t votes;    /* Supporters that have a vote. */
    uint32_t founders; /* Supporters that would found the same cluster. */
};

static void count(const struct zab *z, struct tally *tally, uint32_t id, bool has_vote,
                  uint64_t founding)
{
    if (!roster_is_voter(z, id))
        return;
    tally->votes += has_vote;
    tally->founders += founding != 0 && founding == z->roster.founding;
}

static struct tally own_tally(const struct zab *z)
{
    struct tally tally = {0};

    count(z, &tally, z->id, z->log.promise.has_vote, z->roster.founding);
    return tally;
}

static bool is_unanimous(const struct zab *z, struct tally tally)
{
    return tally.founders == members_voter_count(&z->roster.latest);
}

static bool wins(const struct zab *z, struct tally tally)
{
    return is_unanimous(z, tally) ||
           (z->log.promise.has_vote && tally.votes >= members_quorum(&z->roster.latest));
}

static bool is_better_candidate(const struct zab *z, const struct zab_link *peer)
{
    return peer->state.eligible &&
           (peer->state.mode == MODE_CANDIDATE || peer->state.last_zxid > z->log.last ||
            (peer->state.last_zxid == z->log.last && peer->id > z->id));
}

/* The best server stands at once. Another waits, in case the best cannot reach a quorum. */
static void consider_standing(struct zab *z)
{
    struct election *e = &z->election;
    struct tally support = own_tally(z);
    uint64_t epoch = z->log.promise.epoch;
    bool defers = z->log.promise.voted_for != 0 && e->failures > 0;
    int64_t wait_ms = 0;

    FOR_EACH_PEER (z, peer) {
        const struct state *state = &peer->state;

        if (state->mode == MODE_FOLLOWING && roster_is_voter(z, peer->id))
            wait_ms = STRAGGLER_WAIT_MS;
        if ((state->mode != MODE_LOOKING && state->mode != MODE_CANDIDATE) || !is_heard(z, peer))
            continue;
        epoch = MAX(epoch, state->epoch);
        defers |= roster_is_voter(z, peer->id) && is_better_candidate(z, peer);
        if (state->last_zxid <= z->log.last)
            count(z, &support, peer->id, state->has_vote, state->founding);
    }
    if (!is_eligible(z) || !wins(z, support)) {
        e->supported_ms = -1;
        return;
    }
    if (e->supported_ms < 0)
        e->supported_ms = z->awake_ms;
    if (!zab_is_due(z, e->supported_ms + (defers ? e->patience_ms : wait_ms)))
        return;
    z->mode = MODE_CANDIDATE;
    promise(z, epoch + 1, z->id);
}

static void count_votes(struct zab *z)
{
    struct election *e = &z->election;
    uint32_t epoch = z->log.promise.epoch;
    struct tally tally = own_tally(z);

    if (z->log.stored_promise.epoch != epoch)
        return;
    if (e->give_up_ms < 0)
        e->give_up_ms = z->awake_ms + e->patience_ms;
    FOR_EACH_PEER (z, peer)
        if (peer->state.epoch == epoch && peer->state.voted_for == z->id)
            count(z, &tally, peer->id, peer->state.has_vote, peer->state.founding);
    if (wins(z, tally)) {
        leading_begin(z, is_unanimous(z, tally));
    } else if (zab_is_due(z, e->give_up_ms)) {
        e->failures++;
        zab_look(z, NULL);
        zab_want_turn(z);
    }
}

void election_advance(struct zab *z)
{
    if (z->mode == MODE_ASIDE)
        return;
    follow_any_leader(z);
    if (z->mode == MODE_LOOKING || z->mode == MODE_CANDIDATE)
        vote_for_any_candidate(z);
    if (z->mode == MODE_LOOKING)
        consider_standing(z);
    if (z->mode == MODE_CANDIDATE)
        count_votes(z);
    if (z->mode >= MODE_FOLLOWING)
        z->election.failures = 0;
}
