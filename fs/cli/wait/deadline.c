#include "fs/cli/wait/deadline.h"

#include "fs/control.h"
#include "lib/base.h"

#include <limits.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

/* The alarm repeats, because one that rings just before a call does not interrupt it. */
enum { ALARM_REPEAT_NS = 100000000 };

static timer_t alarm_timer;
/* The process that made alarm_timer, or 0. A forked child inherits no timer. */
static pid_t alarm_process;

int64_t deadline_ms = DEADLINE_NEVER;

int deadline_left_ms(int extra_ms)
{
    if (deadline_ms == DEADLINE_NEVER)
        return -1;
    int64_t left = deadline_ms + extra_ms - clock_now_ms();
    return (int)MAX(0, MIN(left, INT_MAX));
}

void deadline_restart(int timeout_ms)
{
    deadline_ms = timeout_ms < 0 ? DEADLINE_NEVER : clock_now_ms() + timeout_ms;
}

static void interrupt(int signal)
{
    (void)signal;
}

void deadline_set_alarm(int extra_ms)
{
    if (deadline_ms == DEADLINE_NEVER)
        return;
    int64_t left = MAX(deadline_ms + extra_ms - clock_now_ms(), 1);
    struct sigevent ring = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = CONTROL_SIGNAL};
    struct itimerspec when = {
        .it_value = {.tv_sec = left / 1000, .tv_nsec = left % 1000 * 1000000},
        .it_interval.tv_nsec = ALARM_REPEAT_NS,
    };

    deadline_clear_alarm();
    sigaction(CONTROL_SIGNAL, &(struct sigaction){.sa_handler = interrupt}, NULL);
    if (timer_create(CLOCK_BOOTTIME, &ring, &alarm_timer) == 0) {
        alarm_process = getpid();
        timer_settime(alarm_timer, 0, &when, NULL);
    }
}

void deadline_clear_alarm(void)
{
    if (alarm_process == getpid())
        timer_delete(alarm_timer);
    alarm_process = 0;
}
