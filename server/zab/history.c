#include "server/zab/history.h"

#include "lib/base.h"

static void release(void *b)
{
    batch_release(b);
}

void history_init(struct history *h)
{
    *h = (struct history){
        .batches = g_ptr_array_new_with_free_func(release),
        .stale_after = UINT64_MAX,
        .write_batches = g_ptr_array_new_with_free_func(release),
        .write_rows = g_array_new(false, false, sizeof(struct disk_batch)),
    };
}

void history_free(struct history *h)
{
    g_ptr_array_unref(h->batches);
    g_ptr_array_unref(h->write_batches);
    g_array_unref(h->write_rows);
}

static struct batch *at(const struct history *h, unsigned index)
{
    return g_ptr_array_index(h->batches, index);
}

/* Counts the batches whose zxid and end offset are both within these bounds. */
static unsigned count_within(const struct history *h, uint64_t zxid, uint64_t offset)
{
    unsigned low = 0, high = h->batches->len;

    /* Nearly every search is for one of the last few, which are in the processor's cache. */
    for (unsigned step = 1; low < high; step *= 2) {
        unsigned probe = high - MIN(step, (high - low + 1) / 2);

        if (at(h, probe)->header.last <= zxid && at(h, probe)->end_offset <= offset)
            low = probe + 1;
        else
            high = probe;
        step = MIN(step, high);
    }
    return low;
}

static unsigned count_through(const struct history *h, uint64_t zxid)
{
    return count_within(h, zxid, UINT64_MAX);
}

static uint64_t zxid_at(const struct history *h, unsigned count)
{
    return count > 0 ? at(h, count - 1)->header.last : h->base;
}

static uint64_t offset_at(const struct history *h, unsigned count)
{
    return count > 0 ? at(h, count - 1)->end_offset : h->base_offset;
}

struct batch *history_after(const struct history *h, uint64_t zxid)
{
    unsigned count = count_through(h, zxid);

    return count < h->batches->len ? at(h, count) : NULL;
}

uint64_t history_floor(const struct history *h, uint64_t zxid)
{
    return zxid_at(h, count_through(h, zxid));
}

size_t history_bytes_after(const struct history *h, uint64_t zxid)
{
    return h->last_offset - offset_at(h, count_through(h, zxid));
}

uint64_t history_back_from(const struct history *h, uint64_t zxid, size_t bytes)
{
    uint64_t offset = offset_at(h, count_through(h, zxid));

    return offset < bytes ? h->base : zxid_at(h, count_within(h, zxid, offset - bytes));
}

uint64_t history_trimmed_through(const struct history *h)
{
    return h->stale_after < h->stored_base ? 0 : h->stored_base;
}

void history_append(struct history *h, struct batch *b)
{
    INVARIANT(b->header.previous == h->last);
    h->last = b->header.last;
    h->last_offset += sizeof *b + b->len;
    b->end_offset = h->last_offset;
    g_ptr_array_add(h->batches, b);
}

void history_truncate(struct history *h, uint64_t after)
{
    unsigned kept = count_through(h, after);

    INVARIANT(after >= h->base);
    if (kept == h->batches->len)
        return;
    h->last = zxid_at(h, kept);
    h->last_offset = offset_at(h, kept);
    g_ptr_array_remove_range(h->batches, kept, h->batches->len - kept);
    h->stale_after = MIN(h->stale_after, h->last);
    h->durable = MIN(h->durable, h->last);
    h->write_last = MIN(h->write_last, h->last);
}

void history_trim(struct history *h, uint64_t through, size_t bytes)
{
    through = MIN(through, h->durable);
    if (h->batches->len == 0 || at(h, 0)->header.last > through)
        return;
    bytes += 2 * history_bytes_after(h, h->durable);

    unsigned count = count_within(h, through, h->base_offset + bytes);
    count = MAX(count, 1);
    h->base = zxid_at(h, count);
    h->base_offset = offset_at(h, count);
    g_ptr_array_remove_range(h->batches, 0, count);
}

void history_rebase(struct history *h, uint64_t zxid)
{
    g_ptr_array_set_size(h->batches, 0);
    h->base = h->stored_base = h->last = zxid;
    h->base_offset = h->last_offset;
    h->stale_after = h->durable = h->write_last = 0;
}

void history_rebased(struct history *h)
{
    h->durable = h->base;
}

int history_load(struct history *h, struct batch *b)
{
    if (h->batches->len == 0)
        h->base = h->stored_base = h->last = b->header.previous;
    if (b->header.previous != h->last) {
        batch_release(b);
        return -EBADMSG;
    }
    history_append(h, b);
    return 0;
}

int history_finish_load(struct history *h, uint64_t checkpoint, struct disk_promise promise)
{
    if (h->base > checkpoint)
        return -EBADMSG;
    if (history_floor(h, checkpoint) != checkpoint)
        history_rebase(h, checkpoint);
    h->durable = h->last;
    h->promise = h->stored_promise = promise;
    /* A checkpoint may have reached the disk ahead of the log. */
    if (zxid_epoch(h->last) > promise.epoch)
        h->promise = (struct disk_promise){zxid_epoch(h->last), 0, promise.has_vote};
    return 0;
}

static bool is_promise_stored(const struct history *h)
{
    return h->promise.epoch == h->stored_promise.epoch &&
           h->promise.voted_for == h->stored_promise.voted_for &&
           h->promise.has_vote == h->stored_promise.has_vote;
}

const struct disk_log_write *history_begin_write(struct history *h)
{
    if (h->writing || (h->durable == h->last && h->stale_after == UINT64_MAX &&
                       h->stored_base == h->base && is_promise_stored(h) && !h->write_failed))
        return NULL;
    for (unsigned i = count_through(h, h->durable); i < h->batches->len; i++) {
        struct disk_batch row = {at(h, i)->header.last, batch_bytes(at(h, i))};

        g_ptr_array_add(h->write_batches, batch_hold(at(h, i)));
        g_array_append_val(h->write_rows, row);
    }
    h->write = (struct disk_log_write){
        .trim_through = h->base > h->stored_base ? h->base : 0,
        .truncates = h->stale_after != UINT64_MAX,
        .truncate_after = h->stale_after,
        .batch_count = h->write_rows->len,
        .batches = (const void *)h->write_rows->data,
        .promises = !is_promise_stored(h) || h->write_failed,
        .promise = h->promise,
    };
    h->stale_after = UINT64_MAX;
    h->write_last = h->last;
    h->writing = true;
    return &h->write;
}

void history_end_write(struct history *h, bool succeeded)
{
    INVARIANT(h->writing);
    h->writing = false;
    h->write_failed = !succeeded;
    if (succeeded) {
        h->durable = MAX(h->durable, h->write_last);
        h->stored_promise = h->write.promise;
        h->stored_base = MAX(h->stored_base, h->write.trim_through);
    } else {
        h->stale_after = MIN(h->stale_after, h->write.truncate_after);
    }
    g_ptr_array_set_size(h->write_batches, 0);
    g_array_set_size(h->write_rows, 0);
}
