/* Preloaded into a mount, it holds some replies back for a moment. To the daemon and the kernel
 * that is what a busy machine does: the caller has been answered, and has yet to act on it.
 * A caller that runs under nice(1) gets every reply very late. */
#include <dlfcn.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { ONE_IN = 4, DELAY_US_MAX = 2000, NICE_DELAY_US = 40000, CALLS_MAX = 4096 };

static int usual_niceness;
static _Atomic uint64_t nice_calls[CALLS_MAX]; /* Their ids, modulo the size. */

struct reply {
    int fd, delay_us;
    size_t len;
    char bytes[];
};

static void *send_late(void *data)
{
    struct reply *reply = data;

    usleep((useconds_t)reply->delay_us);
    syscall(SYS_write, reply->fd, reply->bytes, reply->len);
    free(reply);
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
    return arc4random_uniform(ONE_IN) == 0 ? 1 + (int)arc4random_uniform(DELAY_US_MAX) : 0;
}

ssize_t writev(int fd, const struct iovec *iovec, int count)
{
    int delay_us = delay_us_for(iovec);

    if (delay_us == 0)
        return syscall(SYS_writev, fd, iovec, count);

    size_t len = ((const struct fuse_out_header *)iovec->iov_base)->len;
    struct reply *reply = malloc(sizeof *reply + len);
    pthread_t sender;

    if (!reply)
        abort();
    *reply = (struct reply){fd, delay_us, 0};
    for (int i = 0; i < count; reply->len += iovec[i++].iov_len)
        memcpy(reply->bytes + reply->len, iovec[i].iov_base, iovec[i].iov_len);
    if (pthread_create(&sender, NULL, send_late, reply) != 0 || pthread_detach(sender) != 0)
        abort();
    return (ssize_t)len;
}
