/* base.c: the log, failed invariants, and the clocks. */
#include "lib/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <time.h>

enum { LOG_LINE_BYTES_MAX = 2048, ESCAPE_BYTES = sizeof "\\x00" - 1, ASCII_DELETE = 0x7f };

static void log_to_stderr(const char *line)
{
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

void (*_Atomic log_sink)(const char *line) = log_to_stderr;

void log_line(const char *format, ...)
{
    char raw[LOG_LINE_BYTES_MAX], line[ESCAPE_BYTES * LOG_LINE_BYTES_MAX], *end = line;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    for (const char *c = raw; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == ASCII_DELETE)
            end += snprintf(end, ESCAPE_BYTES + 1, "\\x%02x", (unsigned char)*c);
        else
            *end++ = *c;
    }
    *end = '\0';
    /* In a direct call, GCC reads the pointer with a plain load. */
    void (*sink)(const char *line) = atomic_load(&log_sink);
    sink(line);
}

void invariant_failed(const char *condition, const char *file, int line)
{
    log_line("%s:%d: broken invariant: %s", file, line, condition);
    abort();
}

void *allocated(void *memory)
{
    if (!memory) {
        log_line("out of memory");
        abort();
    }
    return memory;
}

static int64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t clock_now_ms(void)
{
    return clock_ns(CLOCK_BOOTTIME) / 1000000;
}

int64_t clock_wall_ns(void)
{
    return clock_ns(CLOCK_REALTIME);
}

void timer_set(int timer_fd, int64_t when_ms)
{
    int64_t ms = MAX(when_ms, 1); /* A time of zero would disarm it. */
    struct itimerspec when = {.it_value = {ms / 1000, ms % 1000 * 1000000}};

    INVARIANT(timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &when, NULL) == 0);
}
