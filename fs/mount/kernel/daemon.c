#include "fs/mount/kernel/daemon.h"

#include <err.h>
#include <signal.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

enum { CONNECT_WAIT_MS_MIN = 3000, CONNECT_WAIT_MS_MAX = 10000 };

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
    daemon_lock(daemon);
    if (task->job)
        task->job->done(task->job);
    ((struct daemon *)daemon)->jobs--;
    daemon_unlock(daemon);
}

void daemon_run_job(struct daemon *d, void (*work)(struct daemon *d, void *data), void *data,
                    struct job *job)
{
    struct task task = {work, data, job};

    d->jobs++;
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

static void reap(struct daemon *d, void *child)
{
    (void)d;
    waitpid(GPOINTER_TO_INT(child), NULL, 0);
}

void daemon_dismiss(struct daemon *d, pid_t child, int socket)
{
    if (child == 0)
        return;
    kill(child, SIGKILL);
    close(socket);
    daemon_run_job(d, reap, GINT_TO_POINTER(child), NULL);
}

struct coord_client *client_for(const struct options *options, struct coord_client_options client)
{
    char *error;

    client.servers = options->servers;
    client.keys = options->keys;
    client.insecure = options->insecure;
    client.timeout_ms = options->timeout_ms;
    struct coord_client *made = coord_client_new(&client, &error);
    if (!made)
        errx(2, "%s", error);
    return made;
}

int64_t connect_wait_ms(const struct options *options)
{
    return CLAMP(options->timeout_ms, CONNECT_WAIT_MS_MIN, CONNECT_WAIT_MS_MAX);
}

void client_log_trouble(struct coord_client *client)
{
    const char *trouble = coord_session_status(coord_client_session(client))->trouble;

    log_line("cannot reach the cluster: %s", *trouble ? trouble : "no answer");
}

void daemon_init(struct daemon *d, const struct options *options,
                 const struct coord_identity *resume, const char *saved_names)
{
    d->options = options;
    d->timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    d->timer_ms = INT64_MAX;
    if (d->timer_fd < 0)
        err(1, "cannot make a timer");
    /* Without a limit, since one job can wait for a call that another delays. */
    d->workers = g_thread_pool_new(run_task, d, -1, FALSE, NULL);
    d->mount = mount_new(&d->host, options->logic);
    d->client = client_for(options, (struct coord_client_options){.resume = resume,
                                                                  .handlers = &MOUNT_HANDLERS,
                                                                  .context = d->mount,
                                                                  .saved_names = saved_names});
    mount_start(d->mount, coord_client_session(d->client));
}
