/* Preloaded into a mount, it holds some replies back for a moment. To the daemon and the kernel
 * that is what a busy machine does: the caller has been answered, and has yet to act on it.
 * A caller that runs under nice(1) gets every reply very late. */
#include <dlfcn.h>
#include <glib.h>
#include <linux/fuse.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { ONE_IN = 4, DELAY_US_MAX = 2000, NICE_DELAY_US = 40000, CALLS_MAX = 4096 };

static int usual_niceness;
static _Atomic uint64_t nice_calls[CALLS_MAX]; /* Their ids, modulo the size. */

struct reply {
    int fd;
    int delay_us;
    GByteArray *bytes;
};

static void *send_late(void *data)
{
    g_autofree struct reply *reply = data;

    g_usleep((gulong)reply->delay_us);
    (void)!write(reply->fd, reply->bytes->data, reply->bytes->len);
    g_byte_array_unref(reply->bytes);
    return NULL;
}

__attribute__((constructor)) static void note_niceness(void)
{
    usual_niceness = getpriority(PRIO_PROCESS, 0);
}

ssize_t read(int fd, void *buf, size_t nbytes)
{
    union {
        void *symbol;
        ssize_t (*call)(int, void *, size_t);
    } next = {dlsym(RTLD_NEXT, "read")};
    ssize_t len = next.call(fd, buf, nbytes);
    struct fuse_in_header call;

    if (len < (ssize_t)sizeof call)
        return len;
    memcpy(&call, buf, sizeof call);
    if (call.len == len && getpriority(PRIO_PROCESS, call.pid) > usual_niceness)
        nice_calls[call.unique % CALLS_MAX] = call.unique;
    return len;
}

/* Notifications, which have no id, take effect within the write. So they are never late. */
static int delay_us_for(const struct iovec *parts)
{
    const struct fuse_out_header *header = parts->iov_base;

    if (parts->iov_len != sizeof *header || header->unique == 0)
        return 0;
    if (nice_calls[header->unique % CALLS_MAX] == header->unique)
        return NICE_DELAY_US;
    return g_random_int_range(0, ONE_IN) == 0 ? g_random_int_range(1, DELAY_US_MAX) : 0;
}

ssize_t writev(int fd, const struct iovec *iovec, int count)
{
    int delay_us = delay_us_for(iovec);

    if (delay_us == 0)
        return syscall(SYS_writev, fd, iovec, count);

    struct reply *reply = g_new(struct reply, 1);
    *reply = (struct reply){fd, delay_us, g_byte_array_new()};
    for (int i = 0; i < count; i++)
        g_byte_array_append(reply->bytes, iovec[i].iov_base, (guint)iovec[i].iov_len);
    ssize_t len = reply->bytes->len;
    g_thread_unref(g_thread_new("late", send_late, reply));
    return len;
}
