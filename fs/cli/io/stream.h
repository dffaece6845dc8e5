/* stream.h: whole reads and writes, on any descriptor. */
#pragma once

#include <coord/bytes.h>

/* Appends the rest of the stream to `value`, with a NUL beyond its end. Returns 0, -EFBIG if the
 * value grows past `limit` bytes, or the error of a read. */
int stream_read(int fd, size_t limit, struct buffer *value);

int stream_write(int fd, struct bytes value);
