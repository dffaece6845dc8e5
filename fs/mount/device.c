#include "fs/mount/device.h"
#include "fs/mount/calls/calls.h"

#include <err.h>
#include <linux/fuse.h>

/* FUSE_DIRECT_IO_ALLOW_MMAP, in the second word of flags. Without it mmap(MAP_SHARED) gives ENODEV.
 * libfuse 3.14 cannot ask for it, and kernels before 6.6 ignore it. */
enum { ALLOW_SHARED_MMAP = 1 << (36 - 32) };

static ssize_t send_to_kernel(int fd, struct iovec *parts, int count, void *mount)
{
    struct mount *m = mount;

    if (m->greeting && count == 2 && parts[1].iov_len >= sizeof(struct fuse_init_out))
        ((struct fuse_init_out *)parts[1].iov_base)->flags2 |= ALLOW_SHARED_MMAP;
    m->greeting = false;
    return writev(fd, parts, count);
}

static ssize_t receive_from_kernel(int fd, void *into, size_t len, void *mount)
{
    (void)mount;
    return read(fd, into, len);
}

struct fuse_session *device_open_session(struct mount *m, int fuse_fd)
{
    static const struct fuse_custom_io IO = {.writev = send_to_kernel, .read = receive_from_kernel};
    struct fuse_args no_options = FUSE_ARGS_INIT(1, ((char *[]){"coordfs", NULL}));
    struct fuse_session *session =
        fuse_session_new(&no_options, &MOUNT_OPERATIONS, sizeof MOUNT_OPERATIONS, m);

    fuse_opt_free_args(&no_options);
    if (!session || fuse_session_custom_io(session, &IO, fuse_fd) != 0)
        errx(1, "libfuse refused the session");
    return session;
}
