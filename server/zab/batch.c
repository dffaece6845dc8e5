/* batch.c: builds, decodes and checks batches of log entries. */
#include "server/zab/batch.h"

#include "lib/base.h"
#include "server/zab/members.h"

#include <stdlib.h>

enum { HEADER_BYTES = sizeof(uint8_t) + 4 * sizeof(uint64_t) };

struct batch *batch_new(const struct batch_header *header, struct bytes body)
{
    size_t len = HEADER_BYTES + body.len;
    struct batch *b = allocated(malloc(sizeof *b + len));

    *b = (struct batch){.header = *header, .refs = 1, .len = (uint32_t)len};
    struct buffer out = {.at = b->encoded, .capacity = len}; /* It fits, so it never grows. */
    buffer_u8(&out, header->kind);
    buffer_u64(&out, header->previous);
    buffer_u64(&out, header->first);
    buffer_u64(&out, header->last);
    buffer_u64(&out, (uint64_t)header->wall_ns);
    buffer_put(&out, body.at, body.len);
    return b;
}

int64_t batch_count_entries(struct bytes body)
{
    struct reader r = reader_of(body);
    int64_t count = 0;

    for (; reader_has_more(&r); count++)
        reader_sized(&r);
    return r.failed ? -EBADMSG : count;
}

static bool is_well_formed(const struct batch_header *h, struct bytes body)
{
    struct members members;
    bool opens_epoch = zxid_counter(h->first) == 0;

    if (h->previous >= h->first || h->first > h->last || zxid_epoch(h->last) > ZXID_EPOCH_MAX ||
        zxid_epoch(h->first) != zxid_epoch(h->last) ||
        (!opens_epoch && h->first != h->previous + 1))
        return false;
    if (h->kind == BATCH_MEMBERS)
        return h->first == h->last && members_decode(body, &members) == 0 && members.cluster != 0 &&
               members_voter_count(&members) > 0;
    return h->kind == BATCH_ENTRIES && !opens_epoch &&
           batch_count_entries(body) == (int64_t)(h->last - h->first + 1);
}

struct batch *batch_decode(struct bytes encoded)
{
    struct reader r = reader_of(encoded);
    struct batch_header header = {.kind = reader_u8(&r)};

    header.previous = reader_u64(&r);
    header.first = reader_u64(&r);
    header.last = reader_u64(&r);
    header.wall_ns = (int64_t)reader_u64(&r);
    return !r.failed && is_well_formed(&header, r.rest) ? batch_new(&header, r.rest) : NULL;
}

struct batch *batch_ref(struct batch *b)
{
    b->refs++;
    return b;
}

void batch_unref(struct batch *b)
{
    if (--b->refs == 0)
        free(b);
}

struct bytes batch_bytes(const struct batch *b)
{
    return bytes_of(b->encoded, b->len);
}

struct bytes batch_body(const struct batch *b)
{
    return bytes_of(b->encoded + HEADER_BYTES, b->len - HEADER_BYTES);
}
