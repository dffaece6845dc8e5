/* bytes.c: grows, shortens and frees the buffers of <coord/bytes.h>. */
#include <coord/bytes.h>

#include "lib/base.h"

#include <stdlib.h>

enum { BUFFER_BYTES_MIN = 256 };

void buffer_reserve(struct buffer *b, size_t more)
{
    if (b->capacity - b->len >= more)
        return;
    b->capacity = MAX(MAX(2 * b->capacity, b->len + more), (size_t)BUFFER_BYTES_MIN);
    b->at = allocated(realloc(b->at, b->capacity));
}

void buffer_consume(struct buffer *b, size_t len)
{
    INVARIANT(len <= b->len);
    b->len -= len;
    if (len > 0 && b->len > 0)
        memmove(b->at, b->at + len, b->len);
}

void buffer_free(struct buffer *b)
{
    free(b->at);
    *b = (struct buffer){0};
}
