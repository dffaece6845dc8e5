#include "fs/cli/wait/deadline.h"

#include "lib/base.h"

#include <limits.h>
#include <signal.h>
#include <sys/time.h>

/* The alarm repeats, because one that rings just before a call does not interrupt it. */
enum { ALARM_REPEAT_US = 100000 };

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
    int64_t left = deadline_ms + extra_ms - clock_now_ms();
    left = MAX(left, 1);
    struct itimerval timer = {
        .it_value = {.tv_sec = left / 1000, .tv_usec = left % 1000 * 1000},
        .it_interval.tv_usec = ALARM_REPEAT_US,
    };
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    setitimer(ITIMER_REAL, &timer, NULL);
}

void deadline_clear_alarm(void)
{
    if (deadline_ms != DEADLINE_NEVER)
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}
