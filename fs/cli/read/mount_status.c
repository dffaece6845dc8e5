#include "fs/cli/read/mount_status.h"

#include "fs/cli/io/report.h"

#include "fs/control.h"
#include "lib/base.h"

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
    int found = openat(dir, COORD_NAME_STATUS, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    /* On a disk, anybody could have made a file named @status, so the type of file system is
     * checked. Where possible statfs gets the file: for a directory, the mount would ask a server
     * for the quota. */
    bool is_foreign =
        fstatfs(found >= 0 ? found : dir, &about) == 0 && about.f_type != FUSE_SUPER_MAGIC;
    if (found >= 0)
        close(found);
    if (is_foreign)
        return -ENOMOUNT;
    int fd = openat(dir, COORD_NAME_STATUS, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? -ENOMOUNT : -errno;
    int error = status_read(fd, status);
    if (error != 0)
        close(fd);
    return error != 0 ? error : fd;
}

static int send_request(int status_fd, unsigned long call, struct bytes request)
{
    struct control_chunk chunk = {0};

    for (size_t sent = 0; sent < request.len; sent += chunk.len) {
        chunk.len = (uint32_t)MIN(request.len - sent, sizeof chunk.bytes);
        memcpy(chunk.bytes, request.at + sent, chunk.len);
        if (ioctl(status_fd, CONTROL_SEND, &chunk) < 0)
            return -errno;
    }
    return ioctl(status_fd, call) < 0 ? -errno : 0;
}

static int receive_reply(int status_fd, struct buffer *reply)
{
    struct control_chunk chunk;

    reply->len = 0;
    do {
        if (ioctl(status_fd, CONTROL_RECEIVE, &chunk) < 0)
            return -errno;
        buffer_put(reply, chunk.bytes, chunk.len);
    } while (chunk.len == sizeof chunk.bytes);
    return 0;
}

int status_call(int fd, unsigned long call, struct bytes request, struct buffer *reply)
{
    int error = send_request(fd, call, request);

    return error != 0 ? error : receive_reply(fd, reply);
}

int status_commit(int fd, const struct coord_txn *txn, struct buffer *reply)
{
    struct buffer request = {0};

    coord_txn_encode(&request, txn);
    int error = status_call(fd, CONTROL_COMMIT, buffer_bytes(&request), reply);
    buffer_free(&request);
    return error;
}

int status_flush(int fd)
{
    struct coord_op nothing = {.kind = COORD_OP_CHECK};
    struct buffer reply = {0};
    int error = status_commit(fd, &(struct coord_txn){.op_count = 1, .ops = &nothing}, &reply);

    buffer_free(&reply);
    return error;
}

int status_catch_up(int fd, int dir)
{
    int readable = openat(dir, ".", O_RDONLY | O_CLOEXEC);
    /* fsync is cheaper than a commit, but needs the right to read the directory. */
    int error = readable < 0 ? status_flush(fd) : fsync(readable) == 0 ? 0 : -errno;

    if (readable >= 0)
        close(readable);
    return error == -EINTR || error_is_outage(error) ? -EHOSTDOWN : error;
}
