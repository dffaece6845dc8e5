#include "fs/cli/read/node.h"

#include "fs/cli/io/stream.h"
#include "lib/text.h"

#include <coord/limits.h>

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { NUMBER_BYTES_MAX = 32, SMALL_BYTES = 2048 };

const char *node_path(int fd, const char *name)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof path, "/proc/self/fd/%d%s%s", fd, *name ? "/" : "", name);
    return path;
}

int node_open(int dir, const char *name)
{
    int fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

void node_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

int node_id(int dir, const char *name, uint64_t *id)
{
    struct statx about;

    if (statx(dir, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, STATX_INO,
              &about) != 0)
        return -errno;
    *id = about.stx_ino;
    return 0;
}

int node_stat(int fd, struct stat *about)
{
    int error =
        statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &(struct statx){0});

    return error == 0 && fstat(fd, about) == 0 ? 0 : -errno;
}

static ssize_t read_attribute(int fd, const char *field, void *to, size_t size)
{
    char name[XATTR_NAME_MAX];

    snprintf(name, sizeof name, "user.coord.%s", field);
    ssize_t len = getxattr(node_path(fd, ""), name, to, size);
    return len < 0 ? -errno : len;
}

/* The kernel allocates and zeroes as much as it is offered, so it is offered little at first. */
int node_text(int fd, const char *field, struct buffer *text)
{
    text->len = 0;
    buffer_reserve(text, XATTR_SIZE_MAX + 1);
    ssize_t len = read_attribute(fd, field, text->at, SMALL_BYTES);
    if (len == -ERANGE)
        len = read_attribute(fd, field, text->at, XATTR_SIZE_MAX);
    text->len = len < 0 ? 0 : (size_t)len;
    text->at[text->len] = '\0';
    return len < 0 ? (int)len : 0;
}

int node_number(int fd, const char *field, uint64_t *number)
{
    char text[NUMBER_BYTES_MAX] = "";
    ssize_t len = read_attribute(fd, field, text, sizeof text - 1);

    if (len < 0)
        return (int)len;
    return text_to_number(text, 0, UINT64_MAX, number) ? 0 : -EBADMSG;
}

bool node_is_published(int fd)
{
    struct stat about;
    uint64_t czxid = 0;

    if (fstat(fd, &about) != 0 || !S_ISREG(about.st_mode))
        return true;
    int error = node_number(fd, "czxid", &czxid);
    return error == 0 ? czxid != 0 : error != -ENODATA;
}

/* A small read is one request to the mount, and is short only at the end of the value. So most
 * values need no second read to find their end. */
static int read_to_end(int fd, struct buffer *value)
{
    value->len = 0;
    buffer_reserve(value, SMALL_BYTES + 1);
    ssize_t len = read(fd, value->at, SMALL_BYTES);
    if (len < 0)
        return -errno;
    value->len = (size_t)len;
    value->at[len] = '\0';
    return len < SMALL_BYTES ? 0 : stream_read(fd, COORD_DATA_BYTES_MAX, value);
}

int node_read(int dir, const char *name, struct buffer *value, uint64_t *id)
{
    int fd = *name ? openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)
                   : open(node_path(dir, ""), O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return -errno;
    int error = read_to_end(fd, value);
    if (error == 0 && id)
        error = node_id(fd, "", id);
    close(fd);
    return error;
}
