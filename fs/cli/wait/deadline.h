/* deadline.h: the process's one deadline, from --timeout, and the alarm that interrupts blocking
 * calls when it has passed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The environment variable that passes the deadline, as a clock_now_ms(), to the coord commands in
 * a recipe's script. */
#define DEADLINE_VARIABLE "COORD_DEADLINE"

#define DEADLINE_NEVER INT64_MAX

extern int64_t deadline_ms;

/* For poll(2): the time until extra_ms after the deadline, at least 0, or -1 if there is none. */
int deadline_left_ms(int extra_ms);

/* Starts a timeout afresh. As with deadline_left_ms(), -1 means none. */
void deadline_restart(int timeout_ms);

/* From extra_ms after the deadline on, blocking calls fail with EINTR. */
void deadline_set_alarm(int extra_ms);
void deadline_clear_alarm(void);
