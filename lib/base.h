/* base.h: invariants, the log and the clock, for all of our programs. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Checks our own logic, in every build. Bad input earns an error instead. */
#define INVARIANT(condition)                      \
    (__builtin_expect(!!(condition), 1) ? (void)0 \
                                        : invariant_failed(#condition, __FILE__, __LINE__))

_Noreturn void invariant_failed(const char *condition, const char *file, int line);

/* Returns memory, or aborts if it is NULL. */
void *allocated(void *memory) __attribute__((returns_nonnull));

/* Logs one event as one line. Control characters are escaped, so users' text cannot forge one. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Where log lines go. The default writes "PROGRAM: LINE" to stderr. */
extern void (*_Atomic log_sink)(const char *line);

/* CLOCK_BOOTTIME, the source of every deadline: it cannot be set, and counts time asleep. */
int64_t clock_now_ms(void);

/* The wall clock, for dates. No deadline depends on it. */
int64_t clock_wall_ns(void);

/* Has a CLOCK_BOOTTIME timerfd fire at that time on clock_now_ms(), or at once if it has passed. */
void timer_set(int timer_fd, int64_t when_ms);
