/* stream.h: whole reads and writes, on any descriptor. */
#pragma once

#include <coord/bytes.h>

/* Adds all that is left of the stream to value. A NUL follows it. -EFBIG past `limit` bytes. */
int stream_read(int fd, size_t limit, struct buffer *value);

int stream_write(int fd, struct bytes value);
