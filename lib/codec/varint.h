/* varint.h: numbers that are mostly small, seven bits a byte with the lowest first. */
#pragma once

#include <coord/bytes.h>

enum { VARINT_BYTES_MAX = 10 };

static inline void buffer_varint(struct buffer *b, uint64_t value)
{
    if (b->capacity - b->len < VARINT_BYTES_MAX)
        buffer_reserve(b, VARINT_BYTES_MAX);
    uint8_t *at = b->at + b->len;
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    b->len = (size_t)(at - b->at);
}

/* A "counted" field: its length as a varint, then the bytes. */
static inline void buffer_counted(struct buffer *b, struct bytes value)
{
    buffer_varint(b, value.len);
    buffer_put(b, value.at, value.len);
}

static inline uint64_t reader_varint(struct reader *r)
{
    uint64_t value = 0;
    for (size_t i = 0; !r->failed && i < r->rest.len && i < VARINT_BYTES_MAX; i++) {
        value |= (uint64_t)(r->rest.at[i] & 0x7f) << (7 * i);
        if (r->rest.at[i] < 0x80) {
            r->rest = bytes_of(r->rest.at + i + 1, r->rest.len - i - 1);
            return value;
        }
    }
    r->failed = true;
    return 0;
}

static inline uint64_t reader_varint_up_to(struct reader *r, uint64_t max)
{
    uint64_t value = reader_varint(r);
    r->failed |= value > max;
    return r->failed ? 0 : value;
}

static inline uint32_t reader_varint32(struct reader *r)
{
    return (uint32_t)reader_varint_up_to(r, UINT32_MAX);
}

static inline struct bytes reader_counted(struct reader *r)
{
    return reader_take(r, reader_varint32(r));
}
