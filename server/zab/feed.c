/* feed.c: the leader's stream to one follower: a diff or a snapshot, then each new batch.
 *   F1  The stream has no gap: catching up and broadcast are one cursor over the log.
 *   F2  A slow follower costs a window of unacknowledged bytes and a bounded backlog of log. Past
 *       that it starts again from a snapshot. */
#include "server/zab/internal.h"

enum { SILENCES_TO_LOSE = 2 };

void feed_end(struct zab *z, struct zab_link *link)
{
    if (link->feed.snapshot)
        z->machine.end_snapshot(link->feed.snapshot);
    link->feed = (struct feed){0};
}

static bool is_founder(const struct zab *z, const struct feed *feed)
{
    return z->leader.unanimous && feed->asked.voted_for == z->id;
}

bool feed_is_live_vote(const struct zab *z, const struct zab_link *link)
{
    const struct feed *feed = &link->feed;

    return (feed->asked.has_vote || feed->acked.has_vote || is_founder(z, feed)) &&
           link_is_fresh(z, link, (int64_t)SILENCES_TO_LOSE * z->tuning.silence_ms);
}

/* Where the part of the log begins that the follower has yet to store. */
static uint64_t needed_after(const struct feed *feed)
{
    return MAX(feed->acked.durable, feed->sync.zxid);
}

static size_t bytes_in_flight(const struct zab *z, const struct feed *feed)
{
    return log_bytes_after(&z->log, needed_after(feed)) - log_bytes_after(&z->log, feed->sent);
}

bool feed_is_in_step(const struct zab *z, const struct zab_link *link)
{
    const struct feed *feed = &link->feed;

    return feed->acked.has_vote && feed->acked.durable >= feed->sync.ready &&
           log_bytes_after(&z->log, feed->sent) <= z->tuning.window_bytes &&
           link_is_fresh(z, link, z->tuning.silence_ms);
}

uint64_t feeds_trim_limit(const struct zab *z)
{
    uint64_t limit = UINT64_MAX;

    FOR_EACH_PEER (z, peer) {
        const struct feed *feed = &peer->feed;
        uint64_t needed = needed_after(feed);

        /* A larger snapshot takes longer to store, and so is allowed a longer backlog. */
        if (feed->phase >= PHASE_SNAPSHOT &&
            log_bytes_after(&z->log, needed) <= z->tuning.backlog_bytes + feed->snapshot_bytes)
            limit = MIN(limit, needed);
    }
    return limit;
}

static void begin(struct zab *z, struct zab_link *link)
{
    struct feed *feed = &link->feed;
    struct sync *sync = &feed->sync;

    *sync = (struct sync){
        .attempt = feed->asked.attempt,
        .snapshot = feed->asked.last_zxid < z->log.base,
        .ready = z->log.last,
        .founder = is_founder(z, feed),
    };
    z->scratch.len = 0;
    if (sync->snapshot) {
        log_line("sending server %" PRIu32 " a snapshot", link->id);
        z->snapshots_sent++;
        sync->zxid = z->applied;
        feed->snapshot = z->machine.begin_snapshot(z->machine.context);
        members_encode(&z->scratch, &z->roster.applied);
    } else {
        sync->zxid = log_floor(&z->log, feed->asked.last_zxid);
    }
    feed->phase = sync->snapshot ? PHASE_SNAPSHOT : PHASE_STREAM;
    feed->sent = sync->zxid;
    links_send(z, link,
               (struct message){MESSAGE_SYNC, .sync = *sync, .payload = buffer_bytes(&z->scratch)});
}

void feed_advance(struct zab *z, struct zab_link *link)
{
    struct feed *feed = &link->feed;

    if (!roster_lists(z, link->id)) {
        feed_end(z, link);
    } else if (roster_is_outdated(z, link)) {
        links_complain(z, link->id, "it is older than the cluster's rules: upgrade it");
        feed_end(z, link);
    } else if (feed->phase == PHASE_ASKED && (feed->asked.has_vote || is_founder(z, feed))) {
        /* So that all that the follower ever forwarded is within `ready`. */
        leading_close_batch(z);
        begin(z, link);
    } else if (feed->phase == PHASE_ASKED && z->serving) {
        /* A follower without a vote came from an empty disk, so it may have voted and acknowledged,
         * and forgotten that. A new batch, committed without it, outdates every candidate that it
         * can have voted for. */
        leading_propose_members(z, &z->roster.latest);
        begin(z, link);
    } else if (feed->phase >= PHASE_SNAPSHOT && needed_after(feed) < z->log.base) {
        log_line("server %" PRIu32 " has fallen too far behind", link->id);
        links_drop(z, link, NULL);
    } else if (feed->has_failed) {
        log_line("the snapshot for server %" PRIu32 " must start again", link->id);
        links_drop(z, link, NULL);
    }
}

/* One chunk a turn, so that clients are served in between. */
static void send_chunk(struct zab *z, struct zab_link *link)
{
    struct feed *feed = &link->feed;

    if (feed->snapshot_bytes - feed->acked.snapshot_bytes >= z->tuning.window_bytes)
        return;
    z->scratch.len = 0;
    int step = z->machine.step_snapshot(feed->snapshot, &z->scratch, z->tuning.chunk_bytes);
    if (step < 0) {
        feed->has_failed = step != -EAGAIN;
        return;
    }
    struct chunk chunk = {step > 0};
    links_send(
        z, link,
        (struct message){MESSAGE_CHUNK, .chunk = chunk, .payload = buffer_bytes(&z->scratch)});
    feed->snapshot_bytes += z->scratch.len;
    if (chunk.is_last) {
        z->machine.end_snapshot(feed->snapshot);
        feed->snapshot = NULL;
        feed->phase = PHASE_STREAM;
    } else {
        zab_want_turn(z);
    }
}

void feed_flush(struct zab *z, struct zab_link *link)
{
    struct feed *feed = &link->feed;

    if (feed->phase == PHASE_SNAPSHOT)
        send_chunk(z, link);
    while (feed->phase == PHASE_STREAM && feed->sent < z->log.last &&
           needed_after(feed) >= z->log.base && bytes_in_flight(z, feed) < z->tuning.window_bytes) {
        const struct batch *b = log_after(&z->log, feed->sent);

        links_send(z, link, (struct message){MESSAGE_PROPOSE, .payload = batch_bytes(b)});
        feed->sent = b->header.last;
    }
}
