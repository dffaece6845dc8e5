#include "fs/cli/read/mount_status.h"

#include "fs/cli/io/report.h"

#include <coord/limits.h>

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

enum { STATUS_BYTES_MAX = 4096, DECIMAL = 10 };

int status_read(int fd, struct mount_status *status)
{
    char text[STATUS_BYTES_MAX] = "\n";

    if (pread(fd, text + 1, sizeof text - 2, 0) < 0)
        return -errno;
    const char *session = strstr(text, "\nsession=");
    if (!session || !strstr(text, "\nserving="))
        return -ENOMOUNT;
    *status = (struct mount_status){
        .serving = strstr(text, "\nserving=yes\n"),
        .expired = strstr(text, "\nstate=expired\n"),
        .session = strtoull(strchr(session, '=') + 1, NULL, DECIMAL),
    };
    status->connected = status->serving && strstr(text, "\nstate=connected\n");
    return 0;
}

int status_open(int dir, struct mount_status *status)
{
    struct statfs about;

    /* Only a FUSE mount can be cut off. On a disk, anybody could have made an @status. */
    if (fstatfs(dir, &about) == 0 && about.f_type != FUSE_SUPER_MAGIC)
        return -ENOMOUNT;
    int fd = openat(dir, COORD_NAME_STATUS, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? -ENOMOUNT : -errno;
    int error = status_read(fd, status);
    if (error != 0)
        close(fd);
    return error != 0 ? error : fd;
}
