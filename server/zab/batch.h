/* batch.h: a run of consecutive entries, the unit that is proposed, stored, committed and applied.
 *   B1  A batch never changes, and has the same bytes on every server, on the wire and on disk.
 *   B2  It names the batch before it, so logs that share a batch share all that precedes it.
 *   B3  An epoch opens with a BATCH_MEMBERS whose counter is 0: ZAB's NEWLEADER. A server's current
 *       epoch is thus that of its last batch, and cannot reach the disk ahead of its log. */
#pragma once

#include <coord/bytes.h>

enum { ZXID_COUNTER_BITS = 32, ZXID_EPOCH_MAX = INT32_MAX };

static inline uint64_t zxid_of(uint32_t epoch, uint32_t counter)
{
    return (uint64_t)epoch << ZXID_COUNTER_BITS | counter;
}

static inline uint32_t zxid_epoch(uint64_t zxid)
{
    return (uint32_t)(zxid >> ZXID_COUNTER_BITS);
}

static inline uint32_t zxid_counter(uint64_t zxid)
{
    return (uint32_t)zxid;
}

/* The numbers are stored: never change one. */
enum batch_kind {
    BATCH_ENTRIES, /* Its body is sized entries, with a zxid each. */
    BATCH_MEMBERS, /* Its body is the member list, changed or not. It takes one zxid. */
};

struct batch_header {
    uint8_t kind;
    uint64_t previous;    /* The last zxid of the batch before. */
    uint64_t first, last; /* Zxids. */
    int64_t wall_ns;
};

struct batch {
    struct batch_header header;
    uint64_t end_offset; /* Bytes of log up to its end, from an arbitrary origin. */
    uint32_t refs;
    uint32_t len;
    uint8_t encoded[];
};

/* These two return a batch with one reference. Decoding checks all of it, and may return NULL. */
struct batch *batch_new(const struct batch_header *header, struct bytes body);
struct batch *batch_decode(struct bytes encoded);

struct batch *batch_ref(struct batch *b);
void batch_unref(struct batch *b);

struct bytes batch_bytes(const struct batch *b);
struct bytes batch_body(const struct batch *b);

/* Returns how many sized entries `body` has, or -EBADMSG. */
int64_t batch_count_entries(struct bytes body);
