/* log.c: this server's log in memory, and the writes that bring the disk up to date with it. */
#include "server/zab/log.h"

#include "lib/base.h"

static void release(void *b)
{
    batch_unref(b);
}

void log_init(struct log *log)
{
    *log = (struct log){
        .batches = g_ptr_array_new_with_free_func(release),
        .stale_after = UINT64_MAX,
        .write_batches = g_ptr_array_new_with_free_func(release),
        .write_rows = g_array_new(false, false, sizeof(struct disk_batch)),
    };
}

void log_free(struct log *log)
{
    g_ptr_array_unref(log->batches);
    g_ptr_array_unref(log->write_batches);
    g_array_unref(log->write_rows);
}

static struct batch *at(const struct log *log, unsigned index)
{
    return g_ptr_array_index(log->batches, index);
}

/* Counts the batches whose zxid and end offset are both within these bounds. */
static unsigned count_within(const struct log *log, uint64_t zxid, uint64_t offset)
{
    unsigned low = 0, high = log->batches->len;

    /* Nearly every search is for one of the last few, which are in the processor's cache. */
    for (unsigned step = 1; low < high; step *= 2) {
        unsigned probe = high - MIN(step, (high - low + 1) / 2);

        if (at(log, probe)->header.last <= zxid && at(log, probe)->end_offset <= offset)
            low = probe + 1;
        else
            high = probe;
        step = MIN(step, high);
    }
    return low;
}

static unsigned count_through(const struct log *log, uint64_t zxid)
{
    return count_within(log, zxid, UINT64_MAX);
}

static uint64_t zxid_at(const struct log *log, unsigned count)
{
    return count > 0 ? at(log, count - 1)->header.last : log->base;
}

static uint64_t offset_at(const struct log *log, unsigned count)
{
    return count > 0 ? at(log, count - 1)->end_offset : log->base_offset;
}

struct batch *log_after(const struct log *log, uint64_t zxid)
{
    unsigned count = count_through(log, zxid);

    return count < log->batches->len ? at(log, count) : NULL;
}

uint64_t log_floor(const struct log *log, uint64_t zxid)
{
    return zxid_at(log, count_through(log, zxid));
}

size_t log_bytes_after(const struct log *log, uint64_t zxid)
{
    return log->last_offset - offset_at(log, count_through(log, zxid));
}

uint64_t log_back_from(const struct log *log, uint64_t zxid, size_t bytes)
{
    uint64_t offset = offset_at(log, count_through(log, zxid));

    return offset < bytes ? log->base : zxid_at(log, count_within(log, zxid, offset - bytes));
}

uint64_t log_trimmed_through(const struct log *log)
{
    return log->stale_after < log->stored_base ? 0 : log->stored_base;
}

void log_append(struct log *log, struct batch *b)
{
    INVARIANT(b->header.previous == log->last);
    log->last = b->header.last;
    log->last_offset += sizeof *b + b->len;
    b->end_offset = log->last_offset;
    g_ptr_array_add(log->batches, b);
}

void log_truncate(struct log *log, uint64_t after)
{
    unsigned kept = count_through(log, after);

    INVARIANT(after >= log->base);
    if (kept == log->batches->len)
        return;
    log->last = zxid_at(log, kept);
    log->last_offset = offset_at(log, kept);
    g_ptr_array_remove_range(log->batches, kept, log->batches->len - kept);
    log->stale_after = MIN(log->stale_after, log->last);
    log->durable = MIN(log->durable, log->last);
    log->write_last = MIN(log->write_last, log->last);
}

void log_trim(struct log *log, uint64_t through, size_t bytes)
{
    through = MIN(through, log->durable);
    if (log->batches->len == 0 || at(log, 0)->header.last > through)
        return;
    bytes += 2 * log_bytes_after(log, log->durable);

    unsigned count = count_within(log, through, log->base_offset + bytes);
    count = MAX(count, 1);
    log->base = zxid_at(log, count);
    log->base_offset = offset_at(log, count);
    g_ptr_array_remove_range(log->batches, 0, count);
}

void log_rebase(struct log *log, uint64_t zxid)
{
    g_ptr_array_set_size(log->batches, 0);
    log->base = log->stored_base = log->last = zxid;
    log->base_offset = log->last_offset;
    log->stale_after = log->durable = log->write_last = 0;
}

void log_rebased(struct log *log)
{
    log->durable = log->base;
}

int log_load(struct log *log, struct batch *b)
{
    if (log->batches->len == 0)
        log->base = log->stored_base = log->last = b->header.previous;
    if (b->header.previous != log->last) {
        batch_unref(b);
        return -EBADMSG;
    }
    log_append(log, b);
    return 0;
}

int log_finish_load(struct log *log, uint64_t checkpoint, struct disk_promise promise)
{
    if (log->base > checkpoint)
        return -EBADMSG;
    if (log_floor(log, checkpoint) != checkpoint)
        log_rebase(log, checkpoint);
    log->durable = log->last;
    log->promise = log->stored_promise = promise;
    /* A checkpoint may have reached the disk ahead of the log. */
    if (zxid_epoch(log->last) > promise.epoch)
        log->promise = (struct disk_promise){zxid_epoch(log->last), 0, promise.has_vote};
    return 0;
}

static bool is_promise_stored(const struct log *log)
{
    return log->promise.epoch == log->stored_promise.epoch &&
           log->promise.voted_for == log->stored_promise.voted_for &&
           log->promise.has_vote == log->stored_promise.has_vote;
}

const struct disk_log_write *log_begin_write(struct log *log)
{
    if (log->writing ||
        (log->durable == log->last && log->stale_after == UINT64_MAX &&
         log->stored_base == log->base && is_promise_stored(log) && !log->write_failed))
        return NULL;
    for (unsigned i = count_through(log, log->durable); i < log->batches->len; i++) {
        struct disk_batch row = {at(log, i)->header.last, batch_bytes(at(log, i))};

        g_ptr_array_add(log->write_batches, batch_ref(at(log, i)));
        g_array_append_val(log->write_rows, row);
    }
    log->write = (struct disk_log_write){
        .trim_through = log->base > log->stored_base ? log->base : 0,
        .truncates = log->stale_after != UINT64_MAX,
        .truncate_after = log->stale_after,
        .batch_count = log->write_rows->len,
        .batches = (const void *)log->write_rows->data,
        .promises = !is_promise_stored(log) || log->write_failed,
        .promise = log->promise,
    };
    log->stale_after = UINT64_MAX;
    log->write_last = log->last;
    log->writing = true;
    return &log->write;
}

void log_end_write(struct log *log, bool succeeded)
{
    INVARIANT(log->writing);
    log->writing = false;
    log->write_failed = !succeeded;
    if (succeeded) {
        log->durable = MAX(log->durable, log->write_last);
        log->stored_promise = log->write.promise;
        log->stored_base = MAX(log->stored_base, log->write.trim_through);
    } else {
        log->stale_after = MIN(log->stale_after, log->write.truncate_after);
    }
    g_ptr_array_set_size(log->write_batches, 0);
    g_array_set_size(log->write_rows, 0);
}
