/* value.h: one version of a file's bytes, shared by the cache and its readers.
 * An append grows it in place, so that its readers go on; any other write makes a new one. */
#pragma once

#include <coord/node.h>

struct value {
    unsigned refs;
    struct buffer bytes;
    uint64_t mzxid, rewrite_zxid; /* 0 in a draft that was never published. */
    int64_t mtime_ns;
};

/* Copies the bytes. The caller owns the one reference. */
struct value *value_new(struct bytes bytes);

/* Makes *slot refer to value, which may be NULL, and lets go of what it referred to. */
void value_assign(struct value **slot, struct value *value);

/* Records that the value is the one that stat describes. */
void value_stamp(struct value *value, const struct coord_stat *stat);

/* Truncates the value, or pads it with zeroes. */
void value_resize(struct value *value, size_t len);

/* The part of the value that a read of `len` bytes at `offset` returns. */
struct bytes value_slice(const struct value *value, size_t offset, size_t len);
