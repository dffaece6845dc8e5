#include "fs/mount/cache/value.h"

#include <glib.h>

struct value *value_new(struct bytes bytes)
{
    struct value *value = g_new0(struct value, 1);

    value->refs = 1;
    value->bytes = (struct buffer){g_memdup2(bytes.at, bytes.len), bytes.len, bytes.len};
    return value;
}

void value_assign(struct value **slot, struct value *value)
{
    struct value *old = *slot;

    if (value)
        value->refs++;
    *slot = value;
    if (old && --old->refs == 0) {
        buffer_free(&old->bytes);
        g_free(old);
    }
}

void value_stamp(struct value *value, const struct coord_stat *stat)
{
    value->mzxid = stat->mzxid;
    value->rewrite_zxid = stat->rewrite_zxid;
    value->mtime_ns = stat->mtime_ns;
}

void value_resize(struct value *value, size_t len)
{
    struct buffer *b = &value->bytes;

    if (len > b->len) {
        buffer_reserve(b, len - b->len);
        memset(b->at + b->len, 0, len - b->len);
    } else if (len < b->len) { /* Its user is charged by the length. */
        b->at = g_realloc(b->at, len);
        b->capacity = len;
    }
    b->len = len;
}

struct bytes value_slice(const struct value *value, size_t offset, size_t len)
{
    if (offset >= value->bytes.len)
        return (struct bytes){0};
    return bytes_of(value->bytes.at + offset, MIN(len, value->bytes.len - offset));
}
