/* disk.h: a server's disk, as work that the core hands out and later hears the end of (zab.h).
 * coordd does the work with SQLite, and the simulator in memory. There are two lanes, the log and
 * the tree, which may run side by side.
 *   D1  Each lane has one job at a time. A job's memory is the core's, and stays unchanged until
 *       its end is reported, so another thread may read it without the core's lock.
 *   D2  A log write, and a checkpoint from its first part to its last, is atomic across a crash,
 *       and is synced before its success is reported.
 *   D3  A job ends with 0 or a negative errno: -ENOSPC for a full disk, -EBADMSG for damage,
 *       otherwise -EIO. One that failed may have taken effect, but only as a whole. The core steps
 *       aside and repeats the work, which is idempotent, until it succeeds.
 *   D4  What is read back is what was written: the store keeps checksums. */
#pragma once

#include <coord/bytes.h>

/* What a server has promised. All zeroes on a new disk. */
struct disk_promise {
    uint32_t epoch;     /* The server follows no leader of an earlier epoch. */
    uint32_t voted_for; /* In that epoch, or 0. */
    bool has_vote;      /* False from an empty disk until it has caught up. */
};

/* One row of the log. */
struct disk_batch {
    uint64_t zxid;      /* The zxid of its last entry: the row's key, below 2^63. */
    struct bytes bytes; /* Opaque. */
};

/* One transaction, in the order of these fields. */
struct disk_log_write {
    uint64_t trim_through; /* If not 0, deletes the rows up to and including this zxid. */
    bool truncates;        /* If so, deletes the rows past truncate_after. */
    uint64_t truncate_after;
    size_t batch_count;
    const struct disk_batch *batches; /* Ascending. Each replaces any row with its key. */
    bool promises;                    /* If so, stores the promise. */
    struct disk_promise promise;
};

/* A checkpoint is the records of server/tree/records/record.h, a zxid and the core's own `meta`
 * bytes. It is written in one or more parts. A part that fails abandons its checkpoint. */
struct disk_tree_job {
    bool begins;          /* The first part. It abandons any checkpoint that was left open. */
    bool replaces;        /* With `begins`: starts from no records, rather than the stored ones. */
    struct bytes records; /* A run of records to store or delete. May be empty. */
    bool commits;         /* The last part: switches to the new checkpoint, with these two. */
    uint64_t zxid;
    struct bytes meta;
};
