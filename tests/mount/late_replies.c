/* Preloaded into a mount, it holds some replies back for a moment. To the daemon and the kernel
 * that is what a busy machine does: the caller has been answered, and has yet to act on it. */
#include <glib.h>
#include <linux/fuse.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { ONE_IN = 4, DELAY_US_MAX = 2000 };

struct reply {
    int fd;
    GByteArray *bytes;
};

static void *send_late(void *data)
{
    g_autofree struct reply *reply = data;

    g_usleep((gulong)g_random_int_range(0, DELAY_US_MAX));
    (void)!write(reply->fd, reply->bytes->data, reply->bytes->len);
    g_byte_array_unref(reply->bytes);
    return NULL;
}

/* Notifications take effect within the write, so they are never late. */
static bool is_reply(const struct iovec *parts)
{
    return parts->iov_len == sizeof(struct fuse_out_header) &&
           ((const struct fuse_out_header *)parts->iov_base)->unique != 0;
}

ssize_t writev(int fd, const struct iovec *iovec, int count)
{
    if (!is_reply(iovec) || g_random_int_range(0, ONE_IN) != 0)
        return syscall(SYS_writev, fd, iovec, count);

    struct reply *reply = g_new(struct reply, 1);
    *reply = (struct reply){fd, g_byte_array_new()};
    for (int i = 0; i < count; i++)
        g_byte_array_append(reply->bytes, iovec[i].iov_base, (guint)iovec[i].iov_len);
    ssize_t len = reply->bytes->len;
    g_thread_unref(g_thread_new("late", send_late, reply));
    return len;
}
