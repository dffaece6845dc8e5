/* history.h: a server's log and its promise. They change at once in memory, and reach the disk in
 * order: whatever changed during one write makes up the next, which is group commit.
 *   H1  The batches form a chain from `base` to `last`.
 *   H2  A crash cannot undo anything up to `durable`, nor `stored_promise`.
 *   H3  Once a promise is stored, so is every change of the log that came before it. */
#pragma once

#include "server/store/disk.h"
#include "server/zab/batch.h"

#include <glib.h>

/* Others read the first group of fields, and set `promise`. */
struct history {
    uint64_t base, last, durable;
    struct disk_promise promise, stored_promise;
    bool writing;

    GPtrArray *batches;
    uint64_t base_offset, last_offset;

    uint64_t stale_after; /* Rows past this zxid must go from the disk. UINT64_MAX if none must. */
    uint64_t stored_base;
    bool write_failed;

    struct disk_log_write write;
    uint64_t write_last; /* What `durable` becomes when the write succeeds. */
    GPtrArray *write_batches;
    GArray *write_rows;
};

void history_init(struct history *h);
void history_free(struct history *h);

/* Start-up: each stored row, which it consumes, then what else was stored. Rows that do not lead
 * through the checkpoint are from before a snapshot, and are dropped. Return 0 or -EBADMSG. */
int history_load(struct history *h, struct batch *b);
int history_finish_load(struct history *h, uint64_t checkpoint, struct disk_promise promise);

/* Consumes b, which must follow `last`. */
void history_append(struct history *h, struct batch *b);
/* Removes the batches past a zxid that is `base` or later. */
void history_truncate(struct history *h, uint64_t after);
/* Forgets some of the durable batches up to `through`: about `bytes`, so that the next write stays
 * quick, plus twice what that write adds, so that trimming outruns any load. */
void history_trim(struct history *h, uint64_t through, size_t bytes);
/* Starts anew from a snapshot. Begin no write until that is stored, and history_rebased() said. */
void history_rebase(struct history *h, uint64_t zxid);
void history_rebased(struct history *h);

/* The first batch that ends past zxid, or NULL. */
struct batch *history_after(const struct history *h, uint64_t zxid);
/* The last end of a batch that is not past zxid; `base` if there is none. */
uint64_t history_floor(const struct history *h, uint64_t zxid);
size_t history_bytes_after(const struct history *h, uint64_t zxid);
/* The latest end of a batch that leaves at least `bytes` before zxid; `base` if there is none. */
uint64_t history_back_from(const struct history *h, uint64_t zxid, size_t bytes);
/* A zxid up to which the disk has no row, or will have none once the running write has ended. */
uint64_t history_trimmed_through(const struct history *h);

/* Returns the next write, or NULL if one is running or the disk is up to date. */
const struct disk_log_write *history_begin_write(struct history *h);
/* What a failed write held becomes part of the next. */
void history_end_write(struct history *h, bool succeeded);
