/* process.c: the guard's process. It sleeps until the lease runs short or the daemon calls. */
#include "fs/host/child.h"
#include "fs/mount/guard/table.h"
#include "lib/base.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    LOOK_AGAIN_MS = 20,
    /* When the daemon calls, the lock may be another's already, or a successor is waiting. */
    DEMAND_GRACE_MS_MAX = 200,
};

/* Returns whether the daemon's socket woke us first. The timer counts time spent suspended. */
static bool sleep_until(int timer, int64_t when_ms, int socket)
{
    struct pollfd fds[] = {{socket, POLLIN, 0}, {timer, POLLIN, 0}};

    timer_set(timer, when_ms);
    poll(fds, COUNT(fds), -1);
    return fds[0].revents != 0;
}

static void stop_now(const struct guard_table *table, int timer)
{
    int64_t kill_ms =
        MIN(table->kill_ms, clock_now_ms() + MIN(table->grace_ms, DEMAND_GRACE_MS_MAX));
    unsigned holders = sweep(table, SIGTERM);

    if (holders == 0)
        return;
    log_line("locks are lost: stopping %u processes that hold them", holders);
    while (clock_now_ms() < kill_ms && sweep(table, 0) > 0)
        sleep_until(timer, MIN(kill_ms, clock_now_ms() + LOOK_AGAIN_MS), -1);
    sweep(table, SIGKILL);
}

/* Sends what is due, and returns when to look again. */
static int64_t keep_watch(const struct guard_table *table, int64_t *warned_ms)
{
    int64_t now_ms = clock_now_ms(), term_ms = table->term_ms, kill_ms = table->kill_ms;

    if (now_ms < term_ms)
        return term_ms;
    if (*warned_ms != term_ms) {
        unsigned holders = sweep(table, SIGTERM);

        *warned_ms = term_ms;
        if (holders > 0)
            log_line("the session cannot be renewed: stopping %u processes that hold locks",
                     holders);
    }
    if (now_ms < kill_ms)
        return kill_ms;
    sweep(table, SIGKILL);
    return clock_now_ms() + table->grace_ms;
}

int guard_main(void)
{
    const struct guard_table *table =
        mmap(NULL, sizeof *table, PROT_READ, MAP_SHARED, CHILD_GIVEN_FD, 0);
    int timer = timerfd_create(CLOCK_BOOTTIME, 0);
    int64_t warned_ms = 0;
    char demand;

    if (table == MAP_FAILED || timer < 0)
        return 1;
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        if (!sleep_until(timer, keep_watch(table, &warned_ms), CHILD_SOCKET_FD))
            continue;
        stop_now(table, timer);
        if (recv(CHILD_SOCKET_FD, &demand, 1, 0) <= 0)
            return 0;
        send(CHILD_SOCKET_FD, &demand, 1, MSG_NOSIGNAL);
    }
}
