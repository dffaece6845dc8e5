#include "fs/mount/kernel/daemon.h"

#include <err.h>
#include <sys/timerfd.h>

struct task {
    void (*work)(struct daemon *d, void *data);
    void *data;
    struct job *job;
};

void daemon_lock(struct daemon *d)
{
    coord_client_lock(d->client);
}

void daemon_unlock(struct daemon *d)
{
    mount_settle(d->mount);
    coord_client_unlock(d->client);
}

void daemon_wake_at(struct daemon *d, int64_t when_ms)
{
    if (when_ms >= d->timer_ms)
        return;
    d->timer_ms = when_ms;
    timer_set(d->timer_fd, when_ms);
}

void daemon_take_tick(struct daemon *d)
{
    uint64_t ticks;

    if (read(d->timer_fd, &ticks, sizeof ticks) > 0)
        d->timer_ms = INT64_MAX;
}

static void run_task(void *data, void *daemon)
{
    g_autofree struct task *task = data;

    task->work(daemon, task->data);
    if (!task->job)
        return;
    daemon_lock(daemon);
    task->job->done(task->job);
    daemon_unlock(daemon);
}

void daemon_run_job(struct daemon *d, void (*work)(struct daemon *d, void *data), void *data,
                    struct job *job)
{
    struct task task = {work, data, job};

    if (d->workers)
        g_thread_pool_push(d->workers, g_memdup2(&task, sizeof task), NULL);
}

void daemon_finish_jobs(struct daemon *d)
{
    daemon_lock(d);
    GThreadPool *workers = g_steal_pointer(&d->workers);
    daemon_unlock(d);
    g_thread_pool_free(workers, FALSE, TRUE);
}

void daemon_init(struct daemon *d, const struct options *options)
{
    struct coord_client_options client = {
        .servers = options->servers,
        .keys = options->keys,
        .insecure = options->insecure,
        .timeout_ms = options->timeout_ms,
        .handlers = &MOUNT_HANDLERS,
    };
    char *error;

    d->options = options;
    d->timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    d->timer_ms = INT64_MAX;
    if (d->timer_fd < 0)
        err(1, "cannot make a timer");
    /* Without a limit, since one job can wait for a call that another holds up. */
    d->workers = g_thread_pool_new(run_task, d, -1, FALSE, NULL);
    d->guard = guard_new(!options->ignore_lock_loss);
    client.context = d->mount = mount_new(&d->host, options->reads);
    d->client = coord_client_new(&client, &error);
    if (!d->client)
        errx(2, "%s", error);
    mount_start(d->mount, coord_client_session(d->client));
    daemon_unlock(d);
}
