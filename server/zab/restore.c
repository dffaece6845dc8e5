/* restore.c: chooses the zxid and the identity with which a cluster starts from a backup. */
#include "server/zab/internal.h"

#include <xxhash.h>

#define RESTORE_ORIGIN_NS INT64_C(1735689600000000000) /* The start of 2025. */

enum {
    RESTORE_EPOCH_JUMP = 2048,
    /* The rate at which wall time counts as zxids. The range lasts for 73 years. */
    ZXIDS_PER_NS = 4,
};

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
    storage_encode_meta(meta, &none);
    *zxid = zxid_of((uint32_t)epoch, (uint32_t)wall_ns);
    return 0;
}
