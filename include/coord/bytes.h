/* bytes.h: borrowed bytes, and the writer and reader that every codec is made of.
 * Integers are big-endian. A reader's failure sticks, so a decoder checks once, at its end. */
#pragma once

#include <endian.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Somebody else's memory. It may contain any byte, and has no terminator. */
struct bytes {
    const uint8_t *at;
    size_t len;
};

static inline struct bytes bytes_of(const void *at, size_t len)
{
    return (struct bytes){(const uint8_t *)at, len};
}

static inline struct bytes bytes_of_text(const char *text)
{
    return bytes_of(text, strlen(text));
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.at, b.at, a.len) == 0);
}

/* Orders by bytes, and returns as strcmp() does. */
static inline int bytes_compare(struct bytes a, struct bytes b)
{
    int order = a.len > 0 && b.len > 0 ? memcmp(a.at, b.at, a.len < b.len ? a.len : b.len) : 0;

    return order != 0 ? order : (a.len > b.len) - (a.len < b.len);
}

/* A growing array of bytes. All zeroes is an empty one. Running out of memory aborts. */
struct buffer {
    uint8_t *at;
    size_t len, capacity;
};

/* Makes room for `more` bytes past len. */
void buffer_reserve(struct buffer *b, size_t more);
/* Removes the first `len` bytes. */
void buffer_consume(struct buffer *b, size_t len);
/* Leaves b empty and usable. */
void buffer_free(struct buffer *b);

static inline struct bytes buffer_bytes(const struct buffer *b)
{
    return bytes_of(b->at, b->len);
}

static inline void buffer_put(struct buffer *b, const void *from, size_t len)
{
    if (len == 0)
        return;
    if (b->capacity - b->len < len)
        buffer_reserve(b, len);
    memcpy(b->at + b->len, from, len);
    b->len += len;
}

static inline void buffer_u8(struct buffer *b, uint8_t value)
{
    buffer_put(b, &value, sizeof value);
}

static inline void buffer_u32(struct buffer *b, uint32_t value)
{
    value = htobe32(value);
    buffer_put(b, &value, sizeof value);
}

static inline void buffer_u64(struct buffer *b, uint64_t value)
{
    value = htobe64(value);
    buffer_put(b, &value, sizeof value);
}

/* A "sized" field: a 32-bit length, then the bytes. */
static inline void buffer_sized(struct buffer *b, struct bytes value)
{
    buffer_u32(b, (uint32_t)value.len);
    buffer_put(b, value.at, value.len);
}

/* Begins a sized field, or a frame, whose length is not known yet. Put its content, then pass the
 * return value to buffer_close_sized(). */
static inline size_t buffer_open_sized(struct buffer *b)
{
    buffer_u32(b, 0);
    return b->len;
}

static inline void buffer_close_sized(struct buffer *b, size_t opened)
{
    uint32_t len = htobe32((uint32_t)(b->len - opened));
    memcpy(b->at + opened - sizeof len, &len, sizeof len);
}

struct reader {
    struct bytes rest;
    bool failed; /* Once set, every read yields zero or nothing. Decoders set it too. */
};

static inline struct reader reader_of(struct bytes input)
{
    return (struct reader){.rest = input};
}

static inline struct bytes reader_take(struct reader *r, size_t len)
{
    r->failed |= len > r->rest.len;
    if (r->failed || len == 0)
        return (struct bytes){0};
    struct bytes taken = {r->rest.at, len};
    r->rest = (struct bytes){r->rest.at + len, r->rest.len - len};
    return taken;
}

static inline void reader_copy(struct reader *r, void *to, size_t len)
{
    struct bytes from = reader_take(r, len);
    if (from.at)
        memcpy(to, from.at, len);
    else
        memset(to, 0, len);
}

static inline uint8_t reader_u8(struct reader *r)
{
    uint8_t value;
    reader_copy(r, &value, sizeof value);
    return value;
}

static inline uint32_t reader_u32(struct reader *r)
{
    uint32_t value;
    reader_copy(r, &value, sizeof value);
    return be32toh(value);
}

static inline uint64_t reader_u64(struct reader *r)
{
    uint64_t value;
    reader_copy(r, &value, sizeof value);
    return be64toh(value);
}

static inline struct bytes reader_sized(struct reader *r)
{
    return reader_take(r, reader_u32(r));
}

static inline bool reader_has_more(const struct reader *r)
{
    return !r->failed && r->rest.len > 0;
}

/* Returns 0, or -EBADMSG if bytes were missing or are left over. */
static inline int reader_finish(const struct reader *r)
{
    return r->failed || r->rest.len > 0 ? -EBADMSG : 0;
}

/* Takes the first frame of a stream, which is a 32-bit length and that many bytes, and moves *input
 * past it. Returns 0, -EAGAIN until it is whole, or -EMSGSIZE as soon as its length is known. */
static inline int bytes_take_frame(struct bytes *input, size_t max, struct bytes *frame)
{
    struct reader r = reader_of(*input);
    uint32_t len = reader_u32(&r);

    if (len > max)
        return -EMSGSIZE;
    *frame = reader_take(&r, len);
    if (r.failed)
        return -EAGAIN;
    *input = r.rest;
    return 0;
}
