/* leading.c: proposing, committing and quorum rounds.
 *   P1  Nothing commits until the epoch's own first batch is on a quorum's disks. That commits the
 *       whole inherited log; counting copies of older batches would not be safe.
 *   P2  Only voters of the latest member list count, and only while they have their vote. */
#include "server/zab/internal.h"

/* Stepping down late is safe, so a leader is more patient with its followers than they with it. */
enum { SILENCES_TO_GATHER = 2 };

static void propose(struct zab *z, enum batch_kind kind, uint64_t first, struct bytes body)
{
    struct batch_header header = {kind, z->log.last, first, z->leader.assigned, z->wall_ns};

    log_append(&z->log, batch_new(&header, body));
}

static void append_members(struct zab *z, const struct members *members)
{
    z->scratch.len = 0;
    members_encode(&z->scratch, members);
    propose(z, BATCH_MEMBERS, z->leader.assigned, buffer_bytes(&z->scratch));
    roster_update(z);
}

void leading_begin(struct zab *z, bool unanimous)
{
    struct members members = z->roster.latest;
    uint32_t epoch = z->log.promise.epoch;

    log_line("elected leader of epoch %" PRIu32 " at zxid %" PRIu64, epoch, z->log.last);
    z->mode = MODE_LEADING;
    z->elections++;
    z->log.promise.has_vote = true;
    z->leader.unanimous = unanimous;
    z->leader.elected_ms = z->awake_ms;
    z->leader.assigned = zxid_of(epoch, 0);
    z->leader.confirmed_round = z->leader.round;
    while (members.cluster == 0)
        members.cluster = zab_random(z);
    /* A server on its own is free to move. */
    if (members.count == 1 && members.at[0].id == z->id)
        members_put(&members, members_find(&z->roster.seeds, z->id));
    append_members(z, &members);
}

void leading_end(struct zab *z)
{
    FOR_EACH_PEER (z, peer)
        feed_end(z, peer);
    z->leader.round_wanted = false;
    z->leader.roll_call.round = 0;
    z->leader.own_messages.len = 0;
}

void leading_close_batch(struct zab *z)
{
    if (z->submitted.len == 0)
        return;
    propose(z, BATCH_ENTRIES, z->log.last + 1, buffer_bytes(&z->submitted));
    z->submitted.len = 0;
    if (z->roster.founding)
        roster_update(z);
}

static bool is_epoch_spent(const struct zab *z)
{
    return zxid_counter(z->leader.assigned) >= z->tuning.counter_max;
}

void leading_submit(struct zab *z, struct bytes entry)
{
    if (is_epoch_spent(z)) /* The leader is about to step down; submitters will retry. */
        return;
    buffer_sized(&z->submitted, entry);
    z->leader.assigned++;
    if (z->submitted.len >= z->tuning.batch_bytes)
        leading_close_batch(z);
}

void leading_propose_members(struct zab *z, const struct members *members)
{
    leading_close_batch(z);
    z->leader.assigned++;
    append_members(z, members);
}

void leading_tell_self(struct zab *z, enum message_kind kind, struct bytes message)
{
    buffer_u8(&z->leader.own_messages, kind);
    buffer_sized(&z->leader.own_messages, message);
}

bool leading_is_congested(const struct zab *z)
{
    return log_bytes_after(&z->log, z->applied) > z->tuning.window_bytes ||
           log_bytes_after(&z->log, z->log.durable) > z->tuning.backlog_bytes;
}

static int on_ack(struct zab *z, struct feed *feed, const struct ack *ack)
{
    if (ack->durable > feed->sent || ack->round > z->leader.round ||
        ack->snapshot_bytes > feed->snapshot_bytes)
        return -EBADMSG;
    feed->acked = *ack;
    return 0;
}

static int on_forward(struct zab *z, struct feed *feed, struct bytes entries)
{
    if (entries.len > FORWARD_BYTES_MAX || batch_count_entries(entries) < 0)
        return -EBADMSG;
    for (struct reader r = reader_of(entries); reader_has_more(&r);)
        leading_submit(z, reader_sized(&r));
    feed->forwarded_bytes += entries.len;
    return 0;
}

int leading_on_message(struct zab *z, struct zab_link *from, const struct message *m)
{
    if (m->kind == MESSAGE_FOLLOW) {
        feed_end(z, from);
        from->feed = (struct feed){.phase = PHASE_ASKED, .asked = m->follow};
        return 0;
    }
    if (from->feed.phase < PHASE_SNAPSHOT)
        return 0;
    if (m->kind == MESSAGE_ACK)
        return on_ack(z, &from->feed, &m->ack);
    if (!z->serving)
        return -EBADMSG;
    if (m->kind == MESSAGE_FORWARD)
        return on_forward(z, &from->feed, m->payload);
    z->handlers.message_for_leader(z->handlers.context, from->id, m->payload);
    return 0;
}

static bool counts(const struct zab *z, const struct zab_link *peer)
{
    return peer->feed.acked.has_vote && roster_is_voter(z, peer->id);
}

bool zab_is_quorum_with(const struct zab *z, uint32_t sender)
{
    const struct zab_link *peer = links_find(z, sender);

    return peer && counts(z, peer) && roster_is_voter(z, z->id) &&
           members_quorum(&z->roster.latest) <= 2;
}

/* The values that voters have reached, highest first. */
struct ranking {
    uint32_t count;
    uint64_t values[COORD_SERVERS_MAX];
};

static void rank(struct ranking *r, uint64_t value)
{
    uint32_t i = r->count++;

    for (; i > 0 && r->values[i - 1] < value; i--)
        r->values[i] = r->values[i - 1];
    r->values[i] = value;
}

static uint64_t reached_by_quorum(const struct zab *z, const struct ranking *r)
{
    uint32_t quorum = members_quorum(&z->roster.latest);

    return r->count >= quorum ? r->values[quorum - 1] : 0;
}

/* What commits now, supposing that `hoped`, which may be NULL, had stored all that it was sent. */
static uint64_t commit_point(const struct zab *z, const struct zab_link *hoped)
{
    struct ranking durable;

    durable.count = 0;
    if (roster_is_voter(z, z->id))
        rank(&durable, z->log.durable);
    FOR_EACH_PEER (z, peer)
        if (counts(z, peer))
            rank(&durable, peer == hoped ? peer->feed.sent : peer->feed.acked.durable);

    uint64_t zxid = reached_by_quorum(z, &durable);
    return zxid_epoch(zxid) == z->log.promise.epoch ? zxid : 0;
}

void leading_commit(struct zab *z)
{
    z->committed = MAX(z->committed, commit_point(z, NULL));
}

static void confirm_rounds(struct zab *z)
{
    struct leader *l = &z->leader;
    struct ranking rounds;

    l->round += l->round_wanted;
    l->round_wanted = false;
    if (l->confirmed_round == l->round)
        return;
    rounds.count = 0;
    if (roster_is_voter(z, z->id))
        rank(&rounds, l->round);
    FOR_EACH_PEER (z, peer)
        if (counts(z, peer))
            rank(&rounds, peer->feed.acked.round);

    uint64_t round = reached_by_quorum(z, &rounds);
    if (round > l->confirmed_round) {
        l->confirmed_round = round;
        z->handlers.round_confirmed(z->handlers.context, round);
    }
}

static void deliver_own_messages(struct zab *z)
{
    struct buffer messages = z->leader.own_messages;

    z->leader.own_messages = (struct buffer){0};
    for (struct reader r = reader_of(buffer_bytes(&messages)); reader_has_more(&r);) {
        if (reader_u8(&r) == MESSAGE_TO_LEADER)
            z->handlers.message_for_leader(z->handlers.context, z->id, reader_sized(&r));
        else
            z->handlers.message_from_leader(z->handlers.context, reader_sized(&r));
    }
    buffer_free(&messages);
}

static const char *reason_to_step_down(const struct zab *z)
{
    const struct members *members = &z->roster.latest;
    uint32_t votes = roster_is_voter(z, z->id);
    bool is_alone = members_voter_count(members) == votes;
    bool is_gathering =
        z->awake_ms - z->leader.elected_ms < (int64_t)SILENCES_TO_GATHER * z->tuning.silence_ms;

    FOR_EACH_PEER (z, peer) {
        votes += roster_is_voter(z, peer->id) && feed_is_live_vote(z, peer);
        /* The peer's promise bars it from this epoch, and only an election opens a later one. */
        if (peer->state.mode == MODE_LOOKING && peer->state.epoch > z->log.promise.epoch &&
            roster_lists(z, peer->id))
            return "a member has promised a later epoch";
    }
    if (votes < members_quorum(members) && (z->serving || !is_gathering))
        return "it has no quorum";
    if (!z->roster.may_stand)
        return "it is not a voter";
    if (is_epoch_spent(z))
        return "the epoch has used up its zxids";
    if (z->retiring && !is_alone)
        return "it is shutting down";
    if (storage_is_stalled(z) && !is_alone)
        return "its disk has stalled";
    return NULL;
}

void leading_advance(struct zab *z)
{
    if (z->applied >= zxid_of(z->log.promise.epoch, 0))
        zab_set_serving(z, true);
    FOR_EACH_PEER (z, peer)
        feed_advance(z, peer);
    if (z->serving) {
        roster_advance(z);
        deliver_own_messages(z);
        confirm_rounds(z);
    }
    if (z->serving && !roster_lists(z, z->id)) {
        zab_fail(z, ZAB_REMOVED);
        return;
    }
    const char *why = reason_to_step_down(z);
    if (why) {
        zab_look(z, why);
        zab_want_turn(z);
    }
}

static bool is_news(const struct zab *z, const struct commit *commit, const struct commit *told)
{
    return MAX(commit->committed, commit->offered) > MAX(told->committed, told->offered) ||
           commit->round != told->round || commit->serving != told->serving ||
           commit->congested != told->congested ||
           commit->forwarded_bytes - told->forwarded_bytes > z->tuning.window_bytes / 2;
}

/* A follower that is told what its own disk would commit needs no further word. With three voters
 * the leader says so as its own write ends, and a write costs three messages a follower. */
static void tell_commit(struct zab *z, struct zab_link *peer, struct commit commit)
{
    struct feed *feed = &peer->feed;

    commit.offered = counts(z, peer) ? commit_point(z, peer) : 0;
    commit.forwarded_bytes = feed->forwarded_bytes;
    if (!z->ticking && !is_news(z, &commit, &feed->told))
        return;
    links_send(z, peer, (struct message){MESSAGE_COMMIT, .commit = commit});
    feed->told = commit;
}

void leading_flush(struct zab *z)
{
    struct commit commit = {
        .committed = z->committed,
        .round = z->leader.round,
        .serving = z->serving,
        .congested = leading_is_congested(z),
        .applied = z->applied,
        .digest = z->machine.digest(z->machine.context),
    };

    /* While the disks are busy with the last batch, the next one may as well grow. */
    if (!z->log.writing || z->committed == z->log.last)
        leading_close_batch(z);
    if (is_epoch_spent(z))
        zab_want_turn(z);
    FOR_EACH_PEER (z, peer) {
        feed_flush(z, peer);
        if (peer->feed.phase >= PHASE_SNAPSHOT)
            tell_commit(z, peer, commit);
    }
}
