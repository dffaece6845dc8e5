#include "fs/mount/loop.h"
#include "fs/host/proc.h"
#include "fs/mount/attach.h"
#include "fs/mount/files/publish.h"
#include "fs/mount/replay/replay.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

enum { LAST_COMMITS_WAIT_MS = 2000 };

static int signal_fd = -1;

void loop_block_signals(void)
{
    sigset_t stops;

    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGHUP);
    sigprocmask(SIG_SETMASK, &stops, NULL);
    signal_fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
    signal(SIGPIPE, SIG_IGN);
}

static bool take_signal(void)
{
    struct signalfd_siginfo ignored;

    return read(signal_fd, &ignored, sizeof ignored) > 0;
}

static void take_tick(struct mount *m)
{
    uint64_t ticks;

    if (read(m->timer_fd, &ticks, sizeof ticks) > 0)
        mount_tick(m);
}

bool loop_await(struct mount *m, bool (*condition)(const struct mount *m), int64_t deadline_ms)
{
    struct pollfd fds[] = {{m->timer_fd, POLLIN, 0}, {signal_fd, POLLIN, 0}};

    for (;;) {
        coord_client_lock(m->client);
        take_tick(m);
        bool holds = condition(m);
        m->awaited = holds ? NULL : condition;
        mount_wake_at(m, deadline_ms);
        coord_client_unlock(m->client);
        if (holds || clock_now_ms() >= deadline_ms || take_signal())
            return holds;
        poll(fds, COUNT(fds), -1);
    }
}

static bool restart(struct mount *m, struct child *child, const char *name,
                    int (*start)(struct mount *m))
{
    child_finish(child);
    int error = start(m);
    log_line("the %s has died; %s", name, error == 0 ? "started another" : "cannot start another");
    return error == 0;
}

static int start_guard(struct mount *m)
{
    return guard_start(m->guard, m->device, m->options->foreground);
}

static int socket_of(const struct child *child)
{
    return child->pid != 0 ? child->socket : -1;
}

/* The helper's clone keeps the file system alive after umount, so the mount table says when to
 * stop. Returns false after a failure. */
static bool run(struct mount *m)
{
    enum { TIMER, HELPER, GUARD, SIGNALS, MOUNTS, SOURCES };
    int mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    bool good = true, mounted = proc_is_mounted(m->device);

    while (good && mounted) {
        struct pollfd fds[SOURCES] = {{m->timer_fd, POLLIN, 0},
                                      {socket_of(&m->replays.helper), POLLIN, 0},
                                      {guard_socket(m->guard), POLLIN, 0},
                                      {signal_fd, POLLIN, 0},
                                      {mounts, POLLPRI, 0}};

        poll(fds, SOURCES, -1);
        if (fds[SIGNALS].revents && take_signal())
            break;
        if (fds[MOUNTS].revents)
            mounted = proc_is_mounted(m->device);
        coord_client_lock(m->client);
        if (fds[HELPER].revents && !replay_receive(m))
            good = restart(m, &m->replays.helper, "replay helper", attach_helper_again);
        if (fds[GUARD].revents && !guard_receive(m->guard))
            good = restart(m, &(struct child){0}, "lock guard", start_guard);
        if (fds[GUARD].revents)
            mount_wake_at(m, clock_now_ms());
        if (fds[TIMER].revents)
            take_tick(m);
        mount_settle(m);
        coord_client_unlock(m->client);
    }
    return good;
}

static bool has_published_all(const struct mount *m)
{
    return m->publishing.length == 0;
}

/* Ending the session frees its locks, so their holders go first. */
static void stop_holders(struct mount *m)
{
    coord_client_lock(m->client);
    m->closing = true;
    guard_finish(m->guard);
    coord_client_unlock(m->client);
}

static void abandon_calls(struct mount *m)
{
    device_close(m);
    coord_client_lock(m->client);
    while (m->publishing.head)
        publish_give_up(m->publishing.head->data, -ENOTCONN);
    child_finish(&m->replays.helper);
    coord_client_unlock(m->client);
}

int loop_serve(struct mount *m, void (*usable)(void))
{
    coord_client_lock(m->client);
    device_start_answerer(m);
    coord_client_unlock(m->client);
    usable();
    bool good = run(m);

    detach(m);
    stop_holders(m);
    loop_await(m, has_published_all, clock_now_ms() + LAST_COMMITS_WAIT_MS);
    abandon_calls(m);
    if (!coord_client_close(m->client, LAST_COMMITS_WAIT_MS))
        log_line("could not end the session, which will expire instead");
    return good ? 0 : 1;
}
