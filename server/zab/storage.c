/* storage.c: when the log is written and trimmed, checkpoints, and a disk that fails.
 *   S1  The log is trimmed only behind a stored checkpoint.
 *   S2  A snapshot is installed by one checkpoint, and the log waits for it: a crash leaves the old
 *       state with the old log, or the new state.
 *   S3  From a failed job until its repetition succeeds, the server neither leads, follows nor
 *       votes. */
#include "server/zab/internal.h"

#include <xxhash.h>

#define RESTORE_ORIGIN_NS INT64_C(1735689600000000000) /* The start of 2025. */

enum {
    META_VERSION = 1,
    RETRY_MS = 250,
    BACKLOGS_PER_CHECKPOINT_MAX = 4,
    CHECKPOINT_PAUSE_MS_MAX = 60000, /* Bounds the replay after a restart of a quiet server. */
    RESTORE_EPOCH_JUMP = 2048,
    ZXIDS_PER_NS = 4, /* Of the clock that restores go by, which lasts for 73 years. */
};

static void encode_meta(struct buffer *meta, const struct members *members)
{
    meta->len = 0;
    buffer_u8(meta, META_VERSION);
    members_encode(meta, members);
}

static int decode_meta(struct bytes meta, struct members *members)
{
    struct reader r = reader_of(meta);

    return reader_u8(&r) == META_VERSION ? members_decode(r.rest, members) : -EBADMSG;
}

int zab_load_checkpoint(struct zab *z, uint64_t zxid, struct bytes meta)
{
    z->checkpoint.zxid = z->committed = z->applied = zxid;
    return zxid_epoch(zxid) < ZXID_EPOCH_MAX ? decode_meta(meta, &z->roster.applied) : -EBADMSG;
}

static uint64_t epoch_of_clock(int64_t wall_ns)
{
    return zxid_epoch((uint64_t)(MAX(wall_ns, RESTORE_ORIGIN_NS) - RESTORE_ORIGIN_NS) *
                      ZXIDS_PER_NS);
}

/* The new zxids must pass those of the old cluster, which went on after the backup, and of any that
 * was restored from it earlier. So the epoch comes from the wall clock, at about one a second,
 * which outruns both. A backup of a recent restore has an epoch near the clock's or past it: then
 * the epoch starts a jump ahead of that, and gains with the backup's age at half the clock's pace.
 * The counter sets apart the restores of one backup on several servers, so that all but one of them
 * take a snapshot. */
int zab_restore_position(uint64_t *zxid, struct buffer *meta, int64_t taken_ns, int64_t wall_ns)
{
    uint64_t clock = epoch_of_clock(wall_ns), age = clock - epoch_of_clock(MIN(taken_ns, wall_ns));
    uint64_t epoch = MAX(clock, zxid_epoch(*zxid) + RESTORE_EPOCH_JUMP + age / 2);
    struct members none = {.cluster = XXH3_64bits_withSeed(meta->at, meta->len, *zxid) | 1};

    if (epoch >= ZXID_EPOCH_MAX)
        return -EBADMSG;
    encode_meta(meta, &none);
    *zxid = zxid_of((uint32_t)epoch, (uint32_t)wall_ns);
    return 0;
}

int storage_error(const struct zab *z)
{
    return z->log_lane.error ? z->log_lane.error : z->tree_lane.error;
}

bool storage_is_stalled(const struct zab *z)
{
    return z->history.writing && z->awake_ms - z->log_lane.began_ms >= z->tuning.disk_stall_ms;
}

static void set_lane_error(struct zab *z, struct lane *lane, int error)
{
    int before = storage_error(z);

    lane->error = error;
    lane->retry_ms = error ? z->awake_ms + RETRY_MS : 0;
    if (error == -EBADMSG) {
        zab_fail(z, ZAB_DAMAGED);
    } else if (error != 0 && before == 0) {
        log_line("standing aside until the disk takes writes: %s", strerror(-error));
        zab_look(z, "this server's disk is failing");
    } else if (storage_error(z) == 0 && before != 0) {
        log_line("the disk takes writes again");
        zab_look(z, NULL);
    }
}

void zab_log_done(struct zab *z, int error)
{
    history_end_write(&z->history, error == 0);
    set_lane_error(z, &z->log_lane, error);
}

static void end_cut(struct zab *z, bool stored)
{
    z->machine.end_cut(z->checkpoint.cut, stored);
    z->checkpoint.cut = NULL;
}

void storage_abandon_checkpoint(struct zab *z)
{
    if (!z->checkpoint.cut)
        return;
    end_cut(z, false);
    z->checkpoint.wanted = true;
}

void storage_rebase(struct zab *z, uint64_t zxid)
{
    history_rebase(&z->history, zxid);
    z->checkpoint.replacing = true;
}

void zab_tree_done(struct zab *z, int error)
{
    struct checkpoint *c = &z->checkpoint;

    INVARIANT(c->running);
    c->running = false;
    if (error != 0) {
        storage_abandon_checkpoint(z);
        set_lane_error(z, &z->tree_lane, error);
    } else if (c->cut && c->job.commits) {
        end_cut(z, true);
        c->zxid = c->job.zxid;
        if (c->replacing)
            history_rebased(&z->history);
        c->replacing = false;
        c->trim_through = history_back_from(&z->history, c->zxid, z->tuning.retain_bytes);
        set_lane_error(z, &z->tree_lane, 0);
    }
}

void zab_checkpoint(struct zab *z)
{
    z->checkpoint.wanted |= z->applied > z->checkpoint.zxid;
}

void zab_trim_log(struct zab *z, uint64_t zxid)
{
    z->checkpoint.unwanted_zxid = zxid;
}

/* Under load, servers differ in their first interval and so stay out of step: while one is busy
 * with its checkpoint, the others make the quorum. */
static size_t head_start(const struct zab *z)
{
    enum { PHASES = 3 };

    return z->checkpoint.is_staggered ? 0 : z->tuning.checkpoint_bytes / PHASES * (z->id % PHASES);
}

static bool needs_checkpoint(const struct zab *z)
{
    const struct checkpoint *c = &z->checkpoint;

    return c->wanted || c->replacing ||
           (c->zxid < c->unwanted_zxid && z->applied >= c->unwanted_zxid) ||
           c->applied_bytes + head_start(z) >= z->tuning.checkpoint_bytes ||
           (c->applied_bytes > 0 && z->awake_ms - z->tree_lane.began_ms >= CHECKPOINT_PAUSE_MS_MAX);
}

static void write_checkpoint(struct zab *z)
{
    struct checkpoint *c = &z->checkpoint;
    bool begins = !c->cut;

    if (c->running || (begins && !needs_checkpoint(z)) || !zab_is_due(z, z->tree_lane.retry_ms))
        return;
    if (begins) {
        c->cut = z->machine.begin_cut(z->machine.context, c->replacing);
        c->cut_zxid = z->applied;
        c->wanted = false;
        c->is_staggered = c->applied_bytes + head_start(z) >= z->tuning.checkpoint_bytes;
        c->applied_bytes = 0;
        encode_meta(&c->meta, &z->roster.applied);
        z->tree_lane.began_ms = z->awake_ms;
    }
    c->run.len = 0;
    bool commits = z->machine.step_cut(c->cut, &c->run, z->tuning.chunk_bytes);
    c->job = (struct disk_tree_job){
        .begins = begins,
        .replaces = begins && c->replacing,
        .records = buffer_bytes(&c->run),
        .commits = commits,
        .zxid = c->cut_zxid,
        .meta = buffer_bytes(&c->meta),
    };
    c->running = true;
    z->driver.run_tree_job(z->driver.context, &c->job);
}

/* Holding the log back slows whoever feeds it, which bounds its size. */
static bool outruns_checkpoint(const struct zab *z)
{
    return z->checkpoint.cut &&
           z->checkpoint.applied_bytes > BACKLOGS_PER_CHECKPOINT_MAX * z->tuning.backlog_bytes;
}

static void write_log(struct zab *z)
{
    struct history *h = &z->history;

    if (h->writing || z->checkpoint.replacing || outruns_checkpoint(z) ||
        !zab_is_due(z, z->log_lane.retry_ms))
        return;
    if (h->base < z->checkpoint.unwanted_zxid && z->checkpoint.unwanted_zxid <= z->checkpoint.zxid)
        z->checkpoint.trim_through = z->checkpoint.zxid;
    if (h->base < z->checkpoint.trim_through)
        history_trim(h, MIN(z->checkpoint.trim_through, feeds_trim_limit(z)), z->tuning.trim_bytes);

    const struct disk_log_write *write = history_begin_write(h);
    if (write) {
        z->log_lane.began_ms = z->awake_ms;
        z->driver.write_log(z->driver.context, write);
    }
}

void storage_flush(struct zab *z)
{
    if (z->failure != ZAB_SOUND)
        return;
    write_log(z);
    write_checkpoint(z);
}

void storage_free(struct zab *z)
{
    storage_abandon_checkpoint(z);
    buffer_free(&z->checkpoint.run);
    buffer_free(&z->checkpoint.meta);
}
