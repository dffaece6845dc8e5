#include "fs/mount/kernel/loop.h"
#include "fs/host/proc.h"
#include "fs/mount/kernel/attach.h"
#include "fs/mount/kernel/caretaker.h"
#include "fs/mount/kernel/copy_file.h"
#include "fs/mount/kernel/device.h"
#include "fs/mount/kernel/upgrade.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

enum { LAST_COMMITS_WAIT_MS = 2000, CONDITION_CHECK_MS = 1 };

static int signal_fd = -1;

void loop_block_signals(void)
{
    sigset_t stops;

    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGHUP);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    signal_fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
    signal(SIGPIPE, SIG_IGN);
}

static bool take_signal(void)
{
    struct signalfd_siginfo ignored;

    return read(signal_fd, &ignored, sizeof ignored) > 0;
}

bool loop_await(struct daemon *d, bool (*condition)(const struct daemon *d), int64_t deadline_ms)
{
    for (;;) {
        daemon_lock(d);
        daemon_take_tick(d);
        bool is_met = condition(d);
        daemon_unlock(d);
        if (is_met || clock_now_ms() >= deadline_ms ||
            poll(&(struct pollfd){signal_fd, POLLIN, 0}, 1, CONDITION_CHECK_MS) > 0)
            return is_met;
    }
}

static bool report_restart(const char *name, int error)
{
    log_line("the %s has died; %s", name, error == 0 ? "started another" : "cannot start another");
    return error == 0;
}

/* The hear_ functions return false if the child process has died and cannot be replaced. */

static bool hear_helper(struct daemon *d)
{
    int error;
    bool is_alive = recv(d->helper.socket, &error, sizeof error, MSG_DONTWAIT) > 0;

    mount_order_done(d->mount, is_alive ? error : ESTALE);
    if (is_alive)
        return true;
    child_finish(&d->helper);
    return report_restart("replay helper", attach_helper_again(d));
}

static bool hear_guard(struct daemon *d)
{
    bool good =
        guard_receive(d->guard) ||
        report_restart("lock guard", guard_start(d->guard, d->device, d->options->foreground));

    mount_hear_news(d->mount);
    return good;
}

static bool hear_caretaker(struct daemon *d)
{
    child_finish(&d->caretaker);
    return report_restart("caretaker", caretaker_start(d));
}

/* The helper's clone keeps the file system alive after umount, so the mount table says when to
 * stop. Returns false after a failure. */
static bool run(struct daemon *d)
{
    enum { TIMER, HELPER, GUARD, CARETAKER, SIGNALS, MOUNTS, SOURCES };
    int mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    bool good = true, mounted = proc_is_mounted(d->device);

    while (good && mounted) {
        struct pollfd fds[SOURCES] = {{d->timer_fd, POLLIN, 0},
                                      {d->helper.socket, POLLIN, 0},
                                      {guard_socket(d->guard), POLLIN, 0},
                                      {d->caretaker.socket, POLLIN, 0},
                                      {signal_fd, POLLIN, 0},
                                      {mounts, POLLPRI, 0}};

        poll(fds, SOURCES, -1);
        if (fds[SIGNALS].revents)
            break;
        if (fds[MOUNTS].revents)
            mounted = proc_is_mounted(d->device);
        daemon_lock(d);
        good = (!fds[HELPER].revents || hear_helper(d)) && (!fds[GUARD].revents || hear_guard(d)) &&
               (!fds[CARETAKER].revents || hear_caretaker(d));
        if (fds[TIMER].revents)
            daemon_take_tick(d);
        daemon_unlock(d);
    }
    return good;
}

static bool has_published_all(const struct daemon *d)
{
    return !mount_is_publishing(d->mount);
}

static bool has_saved_all(const struct daemon *d)
{
    return !mount_is_saving(d->mount);
}

void loop_stop(struct daemon *d)
{
    daemon_lock(d);
    mount_stop(d->mount);
    daemon_unlock(d);
    loop_await(d, has_saved_all, clock_now_ms() + LAST_COMMITS_WAIT_MS);
    daemon_finish_jobs(d);
    copy_file_close(d);
}

int loop_serve(struct daemon *d, void (*usable)(void))
{
    device_start_answerer(d);
    upgrade_allow(d);
    usable();
    bool good = run(d);

    upgrade_forbid();
    take_signal(); /* Only now: an upgrade would lose a signal that was taken earlier. */
    detach(d);
    /* Ending the session frees its locks, so their holders go first. */
    daemon_lock(d);
    daemon_dismiss(d, d->caretaker.pid, d->caretaker.socket);
    guard_finish(d->guard);
    mount_hear_news(d->mount);
    daemon_unlock(d);
    loop_await(d, has_published_all, clock_now_ms() + LAST_COMMITS_WAIT_MS);

    loop_stop(d);
    device_close(d);
    daemon_lock(d);
    child_finish(&d->helper);
    daemon_unlock(d);
    if (!coord_client_close(d->client, LAST_COMMITS_WAIT_MS))
        log_line("could not end the session, which will expire instead");
    return good ? 0 : 1;
}
