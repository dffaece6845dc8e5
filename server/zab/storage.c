/* storage.c: when the log is written and trimmed, checkpoints, and a disk that fails.
 *   S1  The log is trimmed only behind a stored checkpoint.
 *   S2  A snapshot is installed by one checkpoint, and the log waits for it: a crash leaves the old
 *       state with the old log, or the new state.
 *   S3  From a failed job until its repetition succeeds, the server neither leads, follows nor
 *       votes. */
#include "server/zab/internal.h"

enum {
    META_VERSION = 1,
    RETRY_MS = 250,
    BACKLOGS_PER_CHECKPOINT_MAX = 4,
    CHECKPOINT_PAUSE_MS_MAX = 60000, /* Bounds the replay after a restart of a quiet server. */
};

void storage_encode_meta(struct buffer *meta, const struct members *members)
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

int storage_error(const struct zab *z)
{
    return z->log_lane.error ? z->log_lane.error : z->tree_lane.error;
}

bool storage_is_stalled(const struct zab *z)
{
    return z->log.writing && z->awake_ms - z->log_lane.began_ms >= z->tuning.disk_stall_ms;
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
    log_end_write(&z->log, error == 0);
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
    log_rebase(&z->log, zxid);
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
            log_rebased(&z->log);
        c->replacing = false;
        c->trim_through = log_back_from(&z->log, c->zxid, z->tuning.retain_bytes);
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
    enum { GROUPS = 3 };

    return z->checkpoint.is_staggered ? 0 : z->tuning.checkpoint_bytes / GROUPS * (z->id % GROUPS);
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
        storage_encode_meta(&c->meta, &z->roster.applied);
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

/* Whether to pause the log's writes for a checkpoint that lags. That slows whoever feeds the log,
 * which bounds its size. */
static bool outruns_checkpoint(const struct zab *z)
{
    return z->checkpoint.cut &&
           z->checkpoint.applied_bytes > BACKLOGS_PER_CHECKPOINT_MAX * z->tuning.backlog_bytes;
}

static void write_log(struct zab *z)
{
    struct log *log = &z->log;

    if (log->writing || z->checkpoint.replacing || outruns_checkpoint(z) ||
        !zab_is_due(z, z->log_lane.retry_ms))
        return;
    if (log->base < z->checkpoint.unwanted_zxid &&
        z->checkpoint.unwanted_zxid <= z->checkpoint.zxid)
        z->checkpoint.trim_through = z->checkpoint.zxid;
    if (log->base < z->checkpoint.trim_through)
        log_trim(log, MIN(z->checkpoint.trim_through, feeds_trim_limit(z)), z->tuning.trim_bytes);

    const struct disk_log_write *write = log_begin_write(log);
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
