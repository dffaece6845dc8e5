#include "fs/cli/io/stream.h"

#include <errno.h>
#include <unistd.h>

enum { READ_BYTES_MIN = 4096 };

int stream_read(int fd, size_t limit, struct buffer *value)
{
    while (value->len <= limit) {
        buffer_reserve(value, READ_BYTES_MIN);
        value->at[value->len] = '\0';
        ssize_t len = read(fd, value->at + value->len, value->capacity - value->len);
        if (len <= 0)
            return len < 0 ? -errno : 0;
        value->len += (size_t)len;
    }
    return -EFBIG;
}

int stream_write(int fd, struct bytes value)
{
    for (size_t done = 0; done < value.len;) {
        ssize_t len = write(fd, value.at + done, value.len - done);
        if (len < 0)
            return -errno;
        done += (size_t)len;
    }
    return 0;
}
