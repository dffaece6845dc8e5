/* following.c: following a leader, as a voter or not.
 *   W1  It acknowledges only what is on its disk, once its log is a prefix of the leader's.
 *   W2  It serves only once it has applied all that the leader had when it began to follow.
 *   W3  After an empty disk it earns its vote by storing a batch that was proposed after it came,
 *       and committed without it. A founder need only store the log that it voted for. */
#include "server/zab/internal.h"

enum { LAG_MS_MAX = 1000 };

static void ask_to_follow(struct zab *z)
{
    struct follower *f = &z->follower;
    const struct disk_promise *promise = &z->log.promise;
    struct follow follow = {++f->attempt, z->log.last, promise->has_vote, promise->voted_for};

    f->phase = PHASE_ASKED;
    links_send(z, f->link, (struct message){MESSAGE_FOLLOW, .follow = follow});
}

void following_begin(struct zab *z, struct zab_link *leader)
{
    log_line("following server %" PRIu32 " in epoch %" PRIu32, leader->id, z->log.promise.epoch);
    z->mode = MODE_FOLLOWING;
    z->elections += zxid_epoch(z->log.last) != z->log.promise.epoch;
    z->follower.link = leader;
    ask_to_follow(z);
}

void following_end(struct zab *z)
{
    if (z->follower.phase == PHASE_SNAPSHOT)
        z->machine.discard(z->machine.context);
    z->follower = (struct follower){.attempt = z->follower.attempt};
}

void following_forward(struct zab *z)
{
    if (z->submitted.len == 0)
        return;
    links_send(z, z->follower.link,
               (struct message){MESSAGE_FORWARD, .payload = buffer_bytes(&z->submitted)});
    z->follower.forwarded_bytes += z->submitted.len;
    z->submitted.len = 0;
}

static int on_sync(struct zab *z, const struct message *m)
{
    struct follower *f = &z->follower;
    struct log *log = &z->log;

    if (m->sync.zxid < z->committed || zxid_epoch(m->sync.zxid) > log->promise.epoch)
        return -EBADMSG;
    f->sync = m->sync;
    if (m->sync.snapshot) {
        f->phase = PHASE_SNAPSHOT;
        return members_decode(m->payload, &f->snapshot_members);
    }
    if (m->sync.zxid < log->last) {
        log_line("dropping uncommitted entries past zxid %" PRIu64, m->sync.zxid);
        log_truncate(log, m->sync.zxid);
        roster_update(z);
    }
    if (log->last == m->sync.zxid)
        f->phase = PHASE_STREAM;
    else /* The two logs part further back. */
        ask_to_follow(z);
    return 0;
}

static int on_chunk(struct zab *z, const struct message *m)
{
    struct follower *f = &z->follower;

    if (f->phase != PHASE_SNAPSHOT || z->machine.load(z->machine.context, m->payload) != 0)
        return -EBADMSG;
    f->snapshot_bytes += m->payload.len;
    if (!m->chunk.is_last)
        return 0;
    storage_abandon_checkpoint(z);
    if (z->machine.install(z->machine.context) != 0)
        return -EBADMSG;
    log_line("installed a snapshot at zxid %" PRIu64, f->sync.zxid);
    z->snapshots_installed++;
    f->phase = PHASE_STREAM;
    z->applied = z->committed = f->sync.zxid;
    storage_rebase(z, f->sync.zxid);
    roster_apply(z, &f->snapshot_members);
    return 0;
}

static int on_propose(struct zab *z, struct bytes encoded)
{
    struct batch *b = batch_decode(encoded);

    if (!b)
        return -EBADMSG;
    if (z->follower.phase != PHASE_STREAM || b->header.previous != z->log.last ||
        zxid_epoch(b->header.last) > z->log.promise.epoch) {
        batch_unref(b);
        return -EBADMSG;
    }
    log_append(&z->log, b);
    if (b->header.kind == BATCH_MEMBERS || z->roster.founding)
        roster_update(z);
    return 0;
}

void following_check_digest(struct zab *z)
{
    struct follower *f = &z->follower;

    if (f->check_zxid == 0 || f->check_zxid != z->applied)
        return;
    f->check_zxid = 0;
    z->digests_compared++;
    if (z->machine.digest(z->machine.context) != f->check_digest)
        zab_fail(z, ZAB_DIVERGED);
}

static void on_commit(struct zab *z, const struct commit *commit)
{
    struct follower *f = &z->follower;

    f->heard = *commit;
    if (f->phase == PHASE_STREAM && f->check_zxid <= z->applied) {
        f->check_zxid = commit->applied;
        f->check_digest = commit->digest;
        following_check_digest(z);
    }
}

int following_on_message(struct zab *z, const struct message *m)
{
    struct follower *f = &z->follower;

    if (f->phase == PHASE_ASKED) /* All else is left over from an earlier attempt. */
        return m->kind == MESSAGE_SYNC && m->sync.attempt == f->attempt ? on_sync(z, m) : 0;
    switch (m->kind) {
    case MESSAGE_CHUNK:
        return on_chunk(z, m);
    case MESSAGE_PROPOSE:
        return on_propose(z, m->payload);
    case MESSAGE_COMMIT:
        on_commit(z, &m->commit);
        return 0;
    case MESSAGE_TO_SERVER:
        if (z->serving)
            z->handlers.message_from_leader(z->handlers.context, m->payload);
        return 0;
    default:
        return -EBADMSG;
    }
}

void following_commit(struct zab *z)
{
    const struct follower *f = &z->follower;
    uint64_t completed = MIN(f->heard.offered, z->log.durable);

    if (f->phase != PHASE_STREAM)
        return;
    /* This is the count that the leader would make on hearing our acknowledgement. */
    if (zxid_epoch(completed) != z->log.promise.epoch)
        completed = 0;
    uint64_t committed = log_floor(&z->log, MAX(f->heard.committed, completed));
    z->committed = MAX(z->committed, committed);
}

bool following_lags(const struct zab *z)
{
    return z->applied < z->follower.goal && z->awake_ms - z->follower.goal_ms > LAG_MS_MAX;
}

void following_advance(struct zab *z)
{
    struct follower *f = &z->follower;

    if (zab_is_due(z, f->link->heard_ms + z->tuning.silence_ms)) {
        zab_look(z, "it fell silent");
        zab_want_turn(z);
        return;
    }
    if (f->phase != PHASE_STREAM)
        return;
    if ((f->sync.founder || z->committed >= f->sync.ready) && z->log.durable >= f->sync.ready)
        z->log.promise.has_vote = true;
    if (z->applied >= f->goal) {
        f->goal = f->heard.committed;
        f->goal_ms = z->awake_ms;
    }
    if (f->heard.serving && z->applied >= f->sync.ready && !z->checkpoint.replacing &&
        !following_lags(z))
        zab_set_serving(z, true);
}

void following_flush(struct zab *z)
{
    struct follower *f = &z->follower;
    struct ack ack = {
        .durable = f->phase == PHASE_STREAM ? z->log.durable : 0,
        .has_vote = z->log.stored_promise.has_vote,
        .round = f->heard.round,
        .snapshot_bytes = f->snapshot_bytes -
                          MIN(f->snapshot_bytes, z->machine.unloaded_bytes(z->machine.context)),
    };

    if (f->phase == PHASE_ASKED)
        return;
    if (z->ticking || memcmp(&ack, &f->told, sizeof ack) != 0)
        links_send(z, f->link, (struct message){MESSAGE_ACK, .ack = ack});
    f->told = ack;
    following_forward(z);
}
