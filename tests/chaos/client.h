/* client.h: what a workload is, and how it records its history. */
#pragma once

#include "tests/chaos/history.h"

#include <stdbool.h>

enum { NUMBER_BYTES = 21 }; /* A line of a file: twenty digits and a newline. */

struct workload {
    const char *name;
    bool (*observe)(void); /* Returns whether the observation succeeded. */
    void (*change)(void);
};

extern const struct workload register_workload, log_workload, queue_workload, lock_workload,
    group_workload, paths_workload, sqlite_workload;

extern int dir; /* Opened for each step, so that a step stays on one mount even if that dies. */
extern const char *dir_path;
extern uint64_t tick_ms; /* 0 in the closing observation. */

uint64_t now_ns(void);
void await_tick(void);
uint64_t unique(void);

struct operation begin(enum verb verb, uint64_t a, uint64_t b);
/* begin() for a change, which is on record as unknown before it is tried. */
struct operation announce(enum verb verb, uint64_t a, uint64_t b);
/* Records the outcome, and returns whether it is OUTCOME_OK. */
bool conclude(struct operation *o, enum outcome outcome);
/* conclude() for a system call: after a failure, errno decides the outcome. */
bool finish(struct operation *o, bool succeeded);

/* After one unknown outcome a client only observes, which keeps the search small. */
bool has_left_doubt(void);

bool write_line(int fd, uint64_t number);
/* Folds each line of the file into *chain with history_chain(). */
bool read_lines(int fd, uint64_t *chain);
