/* log.h: a server's log and its promise. They change at once in memory, and reach the disk in
 * order: whatever changed during one write makes up the next, which is group commit.
 *   L1  The batches form a chain from `base` to `last`.
 *   L2  A crash cannot undo anything up to `durable`, nor `stored_promise`.
 *   L3  Once a promise is stored, so is every change of the log that came before it. */
#pragma once

#include "server/store/disk.h"
#include "server/zab/batch.h"

#include <glib.h>

/* Other files may read the first three lines of fields, and set `promise`. */
struct log {
    uint64_t base, last, durable; /* Zxids: see L1 and L2. */
    struct disk_promise promise, stored_promise;
    bool writing; /* A write is running. */

    GPtrArray *batches;
    uint64_t base_offset, last_offset; /* The end_offset that goes with `base`, and with `last`. */

    uint64_t stale_after; /* Rows past this zxid must go from the disk. UINT64_MAX if none must. */
    uint64_t stored_base; /* How far the disk has been trimmed. */
    bool write_failed;

    struct disk_log_write write;
    uint64_t write_last; /* What `durable` becomes when the write succeeds. */
    GPtrArray *write_batches;
    GArray *write_rows;
};

void log_init(struct log *log);
void log_free(struct log *log);

/* Start-up: call log_load() for each stored row, which it consumes, and then
 * log_finish_load(). Rows that do not lead through the checkpoint are from before a snapshot,
 * and are dropped. Both return 0 or -EBADMSG. */
int log_load(struct log *log, struct batch *b);
int log_finish_load(struct log *log, uint64_t checkpoint, struct disk_promise promise);

/* Consumes b, which must follow `last`. */
void log_append(struct log *log, struct batch *b);
/* Removes the batches past a zxid that is `base` or later. */
void log_truncate(struct log *log, uint64_t after);
/* Forgets some of the durable batches up to `through`: about `bytes`, so that the next write stays
 * quick, plus twice what that write adds, so that trimming outruns any load. */
void log_trim(struct log *log, uint64_t through, size_t bytes);
/* Empties the log, to start anew from a snapshot at zxid. Begin no write until the snapshot is
 * stored and log_rebased() has been called. */
void log_rebase(struct log *log, uint64_t zxid);
void log_rebased(struct log *log);

/* The first batch that ends past zxid, or NULL. */
struct batch *log_after(const struct log *log, uint64_t zxid);
/* The last end of a batch that is not past zxid; `base` if there is none. */
uint64_t log_floor(const struct log *log, uint64_t zxid);
size_t log_bytes_after(const struct log *log, uint64_t zxid);
/* The latest end of a batch that leaves at least `bytes` before zxid; `base` if there is none. */
uint64_t log_back_from(const struct log *log, uint64_t zxid, size_t bytes);
/* A zxid up to which the disk has no row, or will have none once the running write has ended. */
uint64_t log_trimmed_through(const struct log *log);

/* Returns the next write, or NULL if one is running or the disk is up to date. */
const struct disk_log_write *log_begin_write(struct log *log);
/* What a failed write contained becomes part of the next. */
void log_end_write(struct log *log, bool succeeded);
