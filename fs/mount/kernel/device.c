#include "fs/mount/kernel/device.h"
#include "fs/mount/kernel/operations.h"
#include "lib/text.h"

#include <err.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

enum {
    /* FUSE_DIRECT_IO_ALLOW_MMAP, in the second word of flags. Without it mmap(MAP_SHARED) of a
     * direct file gives ENODEV. libfuse 3.14 cannot ask for it, and kernels before 6.6 ignore it.
     */
    ALLOW_SHARED_MMAP = 1 << (36 - 32),
    LINGER_US = 50,
    INTERRUPT_EVERY_US = 100,
};

static ssize_t send_to_kernel(int fd, struct iovec *parts, int count, void *daemon)
{
    struct daemon *d = daemon;
    const struct fuse_out_header *header = parts[0].iov_base;

    if (header->unique == 0) /* A notice, which is sent without the lock. */
        return writev(fd, parts, count);
    g_hash_table_remove(d->lock_waits, &header->unique);
    if (d->is_greeting) {
        if (count == 2 && parts[1].iov_len >= sizeof(struct fuse_init_out))
            ((struct fuse_init_out *)parts[1].iov_base)->flags2 |= ALLOW_SHARED_MMAP;
        d->is_greeting = false;
    }
    return writev(fd, parts, count);
}

static ssize_t receive_from_kernel(int fd, void *into, size_t len, void *daemon)
{
    (void)daemon;
    return read(fd, into, len);
}

void device_open(struct daemon *d, int fuse_fd)
{
    static const struct fuse_custom_io IO = {.writev = send_to_kernel, .read = receive_from_kernel};
    g_autofree char *option = text_format("-omax_read=%d", READ_BYTES_MAX);
    struct fuse_args options = FUSE_ARGS_INIT(2, ((char *[]){"coordfs", option, NULL}));

    d->lock_waits = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    d->fuse = fuse_session_new(&options, &OPERATIONS, sizeof OPERATIONS, d);
    fuse_opt_free_args(&options);
    if (!d->fuse || fuse_session_custom_io(d->fuse, &IO, fuse_fd) != 0)
        errx(1, "libfuse refused the session");
}

static void process(struct daemon *d, const struct fuse_buf *call)
{
    d->call = call->mem;
    if (d->call->opcode == FUSE_SETLKW) {
        struct fuse_in_header *copy = g_memdup2(d->call, d->call->len);
        g_hash_table_replace(d->lock_waits, &copy->unique, copy);
    }
    fuse_session_process_buf(d->fuse, call);
}

void device_greet(struct daemon *d)
{
    struct fuse_buf call = {0};

    if (fuse_session_receive_buf(d->fuse, &call) <= 0)
        errx(1, "the kernel has not greeted the mount");
    d->ledger.head->greeting_len = (uint32_t)call.size;
    INVARIANT(call.size <= sizeof d->ledger.head->greeting);
    memcpy(d->ledger.head->greeting, call.mem, call.size);
    process(d, &call);
    free(call.mem);
}

struct buffer device_unanswered_calls(const struct daemon *d)
{
    struct buffer calls = {0};
    GHashTableIter waits;

    g_hash_table_iter_init(&waits, d->lock_waits);
    for (void *call; g_hash_table_iter_next(&waits, NULL, &call);)
        buffer_put(&calls, call, ((struct fuse_in_header *)call)->len);
    return calls;
}

static void repeat(struct daemon *d, struct bytes calls)
{
    for (struct reader rest = reader_of(calls); reader_has_more(&rest);) {
        uint32_t len;
        memcpy(&len, rest.rest.at, sizeof len);
        g_autofree void *aligned = g_memdup2(reader_take(&rest, len).at, len);
        INVARIANT(aligned);
        process(d, &(struct fuse_buf){.size = len, .mem = aligned});
    }
}

/* libfuse must be greeted first. The kernel ignores the second reply to that. */
void device_resume(struct daemon *d, struct bytes calls)
{
    repeat(d, bytes_of(d->ledger.head->greeting, d->ledger.head->greeting_len));
    repeat(d, calls);
}

int device_clone(const struct daemon *d)
{
    uint32_t first = (uint32_t)fuse_session_fd(d->fuse);
    int second = open("/dev/fuse", O_RDWR | O_CLOEXEC);

    if (second < 0 || ioctl(second, FUSE_DEV_IOC_CLONE, &first) == 0)
        return second;
    close(second);
    return -1;
}

struct notice {
    struct daemon *daemon;
    void (*notify)(struct daemon *d, void *data);
    void *data;
};

/* A notice waits, past any signal, for a lock that an unanswered call may hold. If the daemon is
 * killed then, its descriptors must still close: that fails the calls that it had read, and wakes
 * the guard and the caretaker. So the thread has a table of its own, with only a clone in it. */
static void *notify_with_own_descriptor(void *notice)
{
    const struct notice *n = notice;
    int fd = fuse_session_fd(n->daemon->fuse);

    if (close_range((unsigned)fd + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0) {
        close_range(0, (unsigned)fd - 1, 0);
        /* Not dup3(), which ThreadSanitizer would take for a change to the shared table. */
        syscall(SYS_dup3, device_clone(n->daemon), fd, O_CLOEXEC);
    }
    n->notify(n->daemon, n->data);
    return NULL;
}

void device_notify_apart(struct daemon *d, void (*notify)(struct daemon *d, void *data), void *data)
{
    struct notice notice = {d, notify, data};
    pthread_t thread;

    if (pthread_create(&thread, NULL, notify_with_own_descriptor, &notice) == 0)
        pthread_join(thread, NULL);
    else
        notify(d, data);
}

/* One system call is several requests in a row, and waking from sleep for each costs more than
 * answering it. So after each request we stay awake for a moment, giving way to anybody else. */
static void linger(int fd)
{
    struct pollfd call = {fd, POLLIN, 0};

    for (int64_t until_us = g_get_monotonic_time() + LINGER_US;
         poll(&call, 1, 0) == 0 && g_get_monotonic_time() < until_us;)
        sched_yield();
}

/* Returns whether the caller may well call again at once. */
static bool answer(struct daemon *d, const struct fuse_buf *call)
{
    daemon_lock(d);
    process(d, call);
    bool goes_on = !mount_is_publishing(d->mount);
    daemon_unlock(d);
    return goes_on;
}

static void *answer_kernel(void *daemon)
{
    struct daemon *d = daemon;
    struct fuse_buf call = {0};

    while (d->has_answerer) {
        int len = fuse_session_receive_buf(d->fuse, &call);
        if (len > 0 && answer(d, &call))
            linger(fuse_session_fd(d->fuse));
        if (len <= 0 && len != -EINTR) {
            kill(getpid(), SIGTERM); /* The connection was aborted, as by `umount -f`. */
            break;
        }
    }
    free(call.mem);
    return NULL;
}

static void interrupt_read(int signal_number)
{
    (void)signal_number;
}

void device_start_answerer(struct daemon *d)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = interrupt_read}, NULL);
    d->has_answerer = true;
    INVARIANT(pthread_create(&d->answerer, NULL, answer_kernel, d) == 0);
}

/* A signal that comes just before the read does not end it, so the signal is repeated. */
void device_stop_answerer(struct daemon *d)
{
    for (d->has_answerer = false; pthread_tryjoin_np(d->answerer, NULL) != 0;
         g_usleep(INTERRUPT_EVERY_US))
        pthread_kill(d->answerer, SIGUSR1);
}

void device_close(struct daemon *d)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);

    device_stop_answerer(d);
    dup3(nowhere, fuse_session_fd(d->fuse), O_CLOEXEC);
}
