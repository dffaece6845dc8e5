#include "fs/mount/device.h"
#include "fs/mount/caller.h"
#include "fs/mount/calls/calls.h"
#include "lib/text.h"

#include <err.h>
#include <linux/fuse.h>
#include <poll.h>
#include <signal.h>

enum {
    /* FUSE_DIRECT_IO_ALLOW_MMAP, in the second word of flags. Without it mmap(MAP_SHARED) gives
     * ENODEV. libfuse 3.14 cannot ask for it, and kernels before 6.6 ignore it. */
    ALLOW_SHARED_MMAP = 1 << (36 - 32),
    LINGER_US = 50,
    INSPECTION_MS_MAX = 5,
};

static ssize_t send_to_kernel(int fd, struct iovec *parts, int count, void *mount)
{
    struct device *d = &((struct mount *)mount)->kernel;

    if (d->greeting && count == 2 && parts[1].iov_len >= sizeof(struct fuse_init_out))
        ((struct fuse_init_out *)parts[1].iov_base)->flags2 |= ALLOW_SHARED_MMAP;
    d->greeting = false;
    return writev(fd, parts, count);
}

static ssize_t receive_from_kernel(int fd, void *into, size_t len, void *mount)
{
    (void)mount;
    return read(fd, into, len);
}

void device_open(struct mount *m, int fuse_fd)
{
    static const struct fuse_custom_io IO = {.writev = send_to_kernel, .read = receive_from_kernel};
    g_autofree char *option = text_format("-omax_read=%d", DEVICE_READ_BYTES_MAX);
    struct fuse_args options = FUSE_ARGS_INIT(2, ((char *[]){"coordfs", option, NULL}));

    m->fuse = fuse_session_new(&options, &MOUNT_OPERATIONS, sizeof MOUNT_OPERATIONS, m);
    fuse_opt_free_args(&options);
    if (!m->fuse || fuse_session_custom_io(m->fuse, &IO, fuse_fd) != 0)
        errx(1, "libfuse refused the session");
}

/* One system call is several requests in a row, and waking from sleep for each costs more than
 * answering it. So after an answer we stay awake for a moment, giving way to anybody else. */
static void linger(int fd)
{
    struct pollfd call = {fd, POLLIN, 0};

    for (int64_t until_us = g_get_monotonic_time() + LINGER_US;
         poll(&call, 1, 0) == 0 && g_get_monotonic_time() < until_us;)
        sched_yield();
}

static bool is_answerer(const struct mount *m)
{
    return pthread_equal(m->kernel.answerer, pthread_self());
}

static void inspect_caller(struct mount *m)
{
    struct inspection *inspection = g_steal_pointer(&m->inspection_due);

    m->kernel.inspecting_since_ms = clock_now_ms();
    mount_wake_at(m, m->kernel.inspecting_since_ms + INSPECTION_MS_MAX);
    coord_client_unlock(m->client);
    struct findings found = inspection_run(inspection);
    coord_client_lock(m->client);
    if (is_answerer(m))
        m->kernel.inspecting_since_ms = 0;
    inspection_finish(inspection, found);
}

/* Returns false if this thread has been replaced. */
static bool answer(struct mount *m, const struct fuse_buf *call, bool *caller_goes_on)
{
    uint32_t opcode = ((const struct fuse_in_header *)call->mem)->opcode;

    coord_client_lock(m->client);
    unsigned waiting = m->waiting.length;
    fuse_session_process_buf(m->fuse, call);
    if (m->inspection_due)
        inspect_caller(m);
    mount_settle(m);
    *caller_goes_on = m->waiting.length <= waiting && m->committing.length == 0 &&
                      m->publishing.length == 0 && opcode != FUSE_RELEASE &&
                      opcode != FUSE_FORGET && opcode != FUSE_BATCH_FORGET;
    bool stays = is_answerer(m);
    coord_client_unlock(m->client);
    return stays;
}

static void *answer_kernel(void *mount)
{
    struct mount *m = mount;
    struct fuse_buf call = {0};
    bool lingers = false;
    int len;

    do {
        if (lingers)
            linger(fuse_session_fd(m->fuse));
        len = fuse_session_receive_buf(m->fuse, &call);
    } while (len == -EINTR || (len > 0 && answer(m, &call, &lingers)));
    if (len <= 0)
        kill(getpid(), SIGTERM); /* The connection was aborted, as by `umount -f`. */
    free(call.mem);
    return NULL;
}

void device_start_answerer(struct mount *m)
{
    m->kernel.inspecting_since_ms = 0;
    INVARIANT(pthread_create(&m->kernel.answerer, NULL, answer_kernel, m) == 0);
}

static void join(void *thread, void *unused)
{
    (void)unused;
    pthread_join(GPOINTER_TO_SIZE(thread), NULL);
}

static void retire_answerer(struct device *d)
{
    if (!d->undertaker)
        d->undertaker = g_thread_pool_new(join, NULL, -1, FALSE, NULL);
    g_thread_pool_push(d->undertaker, GSIZE_TO_POINTER(d->answerer), NULL);
}

void device_check_answerer(struct mount *m)
{
    int64_t since_ms = m->kernel.inspecting_since_ms;

    if (since_ms == 0)
        return;
    if (clock_now_ms() < since_ms + INSPECTION_MS_MAX) {
        mount_wake_at(m, since_ms + INSPECTION_MS_MAX);
        return;
    }
    retire_answerer(&m->kernel);
    device_start_answerer(m);
}

static void interrupt_read(int signal_number)
{
    (void)signal_number;
}

void device_close(struct mount *m)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);

    coord_client_lock(m->client);
    fuse_session_exit(m->fuse);
    dup3(nowhere, fuse_session_fd(m->fuse), O_CLOEXEC);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = interrupt_read}, NULL);
    pthread_kill(m->kernel.answerer, SIGUSR1);
    retire_answerer(&m->kernel);
    coord_client_unlock(m->client);
    g_thread_pool_free(m->kernel.undertaker, FALSE, TRUE);
}
