/* zab.c: a server's turn, its clock, and applying what has committed. */
#include "server/zab/internal.h"

#include <stdlib.h>
#include <xxhash.h>

enum { HAND_OVER_MS_MAX = 1000 };

const struct zab_tuning zab_default_tuning = {
    .heartbeat_ms = 100,
    .silence_ms = 400,
    .disk_stall_ms = 5000,
    .counter_max = UINT32_MAX - (1 << 16), /* Member lists may still take a few. */
    .batch_bytes = 128 << 10,
    .window_bytes = 4 << 20,
    .chunk_bytes = 256 << 10,
    .checkpoint_bytes = 8 << 20,
    .retain_bytes = 2 << 20,
    .trim_bytes = 128 << 10,
    .backlog_bytes = 64 << 20,
};

struct zab *zab_new(const struct zab_options *options)
{
    struct zab *z = allocated(calloc(1, sizeof *z));

    INVARIANT(members_find(options->members, options->id));
    z->id = options->id;
    z->speaks = options->speaks;
    z->random = options->seed;
    z->boot = zab_random(z);
    z->driver = options->driver;
    z->tuning = options->tuning;
    z->machine = options->machine;
    z->roster.seeds = *options->members;
    z->roster.joins_only = options->joins_only;
    z->links.refused = g_ptr_array_new();
    log_init(&z->log);
    return z;
}

void zab_set_handlers(struct zab *z, const struct zab_handlers *handlers)
{
    z->handlers = *handlers;
}

void zab_free(struct zab *z)
{
    following_end(z);
    links_free(z);
    storage_free(z);
    log_free(&z->log);
    buffer_free(&z->leader.own_messages);
    buffer_free(&z->submitted);
    buffer_free(&z->scratch);
    free(z);
}

int zab_load_batch(struct zab *z, struct bytes batch)
{
    struct batch *b = batch_decode(batch);

    return b ? log_load(&z->log, b) : -EBADMSG;
}

int zab_start(struct zab *z, struct disk_promise promise)
{
    if (promise.epoch >= ZXID_EPOCH_MAX ||
        log_finish_load(&z->log, z->checkpoint.zxid, promise) != 0)
        return -EBADMSG;
    z->started = true;
    roster_update(z);
    zab_look(z, NULL);
    return 0;
}

uint64_t zab_random(struct zab *z)
{
    z->random++;
    return XXH3_64bits_withSeed(&z->random, sizeof z->random, z->id);
}

/* A turn is due every heartbeat, so a longer gap is a stall of this process or its machine. Peers'
 * messages may be waiting unread, or the peers were stalled too: it is not their silence. */
void zab_set_time(struct zab *z, int64_t now_ms, int64_t wall_ns)
{
    if (z->started)
        z->awake_ms += CLAMP(now_ms - z->now_ms, 0, (int64_t)z->tuning.heartbeat_ms);
    z->now_ms = now_ms;
    z->wall_ns = wall_ns;
}

int64_t zab_now_ms(const struct zab *z)
{
    return z->now_ms;
}

int64_t zab_wall_ns(const struct zab *z)
{
    return z->wall_ns;
}

int64_t zab_awake_ms(const struct zab *z)
{
    return z->awake_ms;
}

bool zab_is_due(struct zab *z, int64_t awake_ms)
{
    if (awake_ms > z->awake_ms)
        z->due_ms = MIN(z->due_ms, awake_ms);
    return awake_ms <= z->awake_ms;
}

void zab_want_turn(struct zab *z)
{
    z->due_ms = z->awake_ms;
}

void zab_set_serving(struct zab *z, bool serving)
{
    if (z->serving == serving)
        return;
    z->serving = serving;
    z->handlers.serving_changed(z->handlers.context);
}

void zab_look(struct zab *z, const char *why)
{
    if (z->mode == MODE_LEADING) {
        log_line("stepping down: %s", why);
        leading_end(z);
    } else if (z->mode == MODE_FOLLOWING) {
        log_line("leaving leader %" PRIu32 ": %s", z->follower.link->id, why);
        following_end(z);
    }
    z->mode = z->failure != ZAB_SOUND || storage_error(z) ? MODE_ASIDE : MODE_LOOKING;
    z->submitted.len = 0;
    election_reset(z);
    zab_set_serving(z, false);
}

void zab_fail(struct zab *z, enum zab_failure failure)
{
    static const char *const reasons[] = {
        [ZAB_DAMAGED] = "this server's database is damaged",
        [ZAB_DIVERGED] = "this server's tree differs from the leader's",
        [ZAB_REMOVED] = "this server has been removed from the cluster",
    };

    if (z->failure != ZAB_SOUND)
        return;
    z->failure = failure;
    zab_look(z, reasons[failure]);
    log_line("stopping at zxid %" PRIu64 ": %s", z->applied, reasons[failure]);
}

int zab_on_message(struct zab *z, struct zab_link *from, const struct message *m)
{
    if (m->kind == MESSAGE_HELLO)
        return -EBADMSG;
    if (m->kind == MESSAGE_STATE)
        return election_on_state(z, from, &m->state);
    if (m->epoch != z->log.promise.epoch)
        return 0;
    if (m->kind < MESSAGE_SYNC)
        return z->mode == MODE_LEADING ? leading_on_message(z, from, m) : 0;
    return from == z->follower.link ? following_on_message(z, m) : 0;
}

static void apply_batch(struct zab *z, const struct batch *b)
{
    struct reader entries = reader_of(batch_body(b));

    INVARIANT(b->header.previous == z->applied && b->header.last <= z->committed);
    if (b->header.kind == BATCH_MEMBERS) {
        struct members members;

        INVARIANT(members_decode(batch_body(b), &members) == 0);
        z->applied = b->header.last;
        roster_apply(z, &members);
        return;
    }
    while (z->applied < b->header.last)
        z->handlers.apply(z->handlers.context, ++z->applied, b->header.wall_ns,
                          reader_sized(&entries));
}

static size_t unapplied_bytes(const struct zab *z)
{
    return log_bytes_after(&z->log, z->applied) - log_bytes_after(&z->log, z->committed);
}

/* Applies a slice at a time, so that input is served in between, unless too much has piled up. */
static void apply_committed(struct zab *z)
{
    size_t bytes = 0;

    while (z->applied < z->committed && z->failure == ZAB_SOUND) {
        const struct batch *b = log_after(&z->log, z->applied);

        if (bytes >= 2 * z->tuning.batch_bytes &&
            unapplied_bytes(z) <= 2 * z->tuning.window_bytes) {
            zab_want_turn(z);
            break;
        }
        apply_batch(z, b);
        bytes += sizeof *b + b->len;
        following_check_digest(z);
    }
    z->checkpoint.applied_bytes += bytes;
}

static void check(const struct zab *z)
{
    const struct log *log = &z->log;

    INVARIANT(log->base <= z->applied && z->applied <= z->committed && z->committed <= log->last);
    INVARIANT(log->durable <= log->last && zxid_epoch(log->last) <= log->promise.epoch);
    INVARIANT(log->stored_promise.epoch <= log->promise.epoch);
    INVARIANT(!z->serving || z->mode >= MODE_FOLLOWING);
}

void zab_advance(struct zab *z)
{
    if (zab_is_due(z, z->tick_ms)) {
        z->tick_ms = z->awake_ms + z->tuning.heartbeat_ms;
        z->ticks++;
        z->ticking = true;
    }
    links_advance(z);
    election_advance(z);
    if (z->mode == MODE_LEADING)
        leading_commit(z);
    else if (z->mode == MODE_FOLLOWING)
        following_commit(z);
    apply_committed(z);
    if (z->mode == MODE_LEADING)
        leading_advance(z);
    else if (z->mode == MODE_FOLLOWING)
        following_advance(z);
    check(z);
}

bool zab_has_local_work(const struct zab *z)
{
    return z->leader.round_wanted || z->leader.own_messages.len > 0;
}

int64_t zab_flush(struct zab *z)
{
    election_flush(z);
    if (z->mode == MODE_LEADING)
        leading_flush(z);
    else if (z->mode == MODE_FOLLOWING)
        following_flush(z);
    links_flush(z);
    storage_flush(z);

    int64_t wait_ms = zab_has_local_work(z) ? 0 : MIN(z->due_ms, z->tick_ms) - z->awake_ms;
    z->due_ms = INT64_MAX;
    z->ticking = false;
    return z->now_ms + MAX(wait_ms, 0);
}

uint64_t zab_applied_zxid(const struct zab *z)
{
    return z->applied;
}

bool zab_is_serving(const struct zab *z)
{
    return z->serving;
}

bool zab_is_leader(const struct zab *z)
{
    return z->serving && z->mode == MODE_LEADING;
}

bool zab_is_current(const struct zab *z)
{
    return z->serving && !following_lags(z);
}

bool zab_is_congested(const struct zab *z)
{
    const struct follower *f = &z->follower;

    if (z->mode == MODE_LEADING)
        return leading_is_congested(z);
    return f->heard.congested ||
           f->forwarded_bytes - f->heard.forwarded_bytes > z->tuning.window_bytes;
}

void zab_submit(struct zab *z, struct bytes entry)
{
    INVARIANT(entry.len <= ZAB_ENTRY_BYTES_MAX);
    if (zab_is_leader(z)) {
        leading_submit(z, entry);
    } else if (z->serving) {
        buffer_sized(&z->submitted, entry);
        if (z->submitted.len >= z->tuning.batch_bytes)
            following_forward(z);
    }
}

void zab_tell_leader(struct zab *z, struct bytes message)
{
    INVARIANT(message.len <= ZAB_TOLD_BYTES_MAX);
    if (zab_is_leader(z)) {
        leading_tell_self(z, MESSAGE_TO_LEADER, message);
    } else if (z->serving) {
        following_forward(z);
        links_send(z, z->follower.link, (struct message){MESSAGE_TO_LEADER, .payload = message});
    }
}

void zab_tell_server(struct zab *z, uint32_t id, struct bytes message)
{
    struct zab_link *link = links_find(z, id);

    INVARIANT(message.len <= ZAB_TOLD_BYTES_MAX);
    if (zab_is_leader(z) && id == z->id)
        leading_tell_self(z, MESSAGE_TO_SERVER, message);
    else if (link && link->feed.phase == PHASE_STREAM)
        links_send(z, link, (struct message){MESSAGE_TO_SERVER, .payload = message});
}

uint64_t zab_begin_round(struct zab *z)
{
    z->leader.round_wanted = zab_is_leader(z);
    return z->leader.round + 1;
}

uint64_t zab_barrier_zxid(const struct zab *z)
{
    return z->leader.assigned;
}

void zab_retire(struct zab *z)
{
    bool hands_over = z->mode == MODE_LEADING && members_voter_count(&z->roster.latest) > 1;

    if (!z->retiring)
        z->retired_ms = z->awake_ms + (hands_over ? HAND_OVER_MS_MAX : 0);
    z->retiring = true;
}

static enum zab_role role(const struct zab *z)
{
    if (!z->serving || !z->log.stored_promise.has_vote)
        return ZAB_ELECTING;
    if (z->mode == MODE_LEADING)
        return ZAB_LEADER;
    return members_has_voter(&z->roster.applied, z->id) ? ZAB_FOLLOWER : ZAB_OBSERVER;
}

/* Across epochs the zxids do not tell the distance, so this counts only the latest epoch's part. */
static uint64_t lag(const struct zab *z)
{
    uint64_t committed = MAX(z->committed, z->follower.heard.committed);

    return committed - MAX(z->applied, zxid_of(zxid_epoch(committed), 0));
}

struct zab_status zab_status(const struct zab *z)
{
    bool follows = z->mode == MODE_FOLLOWING;
    struct zab_status status = {
        .role = role(z),
        .failure = z->failure,
        .retired = z->retiring && (z->awake_ms >= z->retired_ms || (follows && z->serving)),
        .disk_error = storage_error(z),
        .id = z->id,
        .speaks = z->speaks,
        .leader = follows ? z->follower.link->id : 0,
        .epoch = z->log.promise.epoch,
        .cluster = z->roster.latest.cluster,
        .last_zxid = z->log.last,
        .durable_zxid = z->log.durable,
        .applied_zxid = z->applied,
        .checkpoint_zxid = z->checkpoint.zxid,
        .trimmed_zxid = log_trimmed_through(&z->log),
        .lag = lag(z),
        .log_bytes = log_bytes_after(&z->log, 0),
        .elections = z->elections,
        .snapshots_sent = z->snapshots_sent,
        .snapshots_installed = z->snapshots_installed,
        .digests_compared = z->digests_compared,
    };

    if (z->mode == MODE_LEADING)
        status.leader = z->id;
    FOR_EACH_PEER (z, peer) {
        status.followers += feed_is_in_step(z, peer);
        status.voting_followers += feed_is_in_step(z, peer) && roster_is_voter(z, peer->id);
    }
    return status;
}
