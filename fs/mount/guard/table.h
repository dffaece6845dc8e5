/* table.h: the memory that the daemon writes and the guard reads.
 * A byte on their socket demands that the holders be stopped, and a byte back says that they are.
 * The socket's closing is a last demand. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define GUARD_NAME "coord-guard"

enum { GUARD_ROWS_MAX = 1 << 20 };

struct guard_row {
    _Atomic uint64_t numbers[2]; /* 0 in a free row. */
    _Atomic pid_t opener;
    _Atomic bool locked;
};

struct guard_table {
    _Atomic dev_t device;
    _Atomic int64_t term_ms, kill_ms; /* When to send each signal, unless renewed. */
    _Atomic int64_t grace_ms;         /* Between the two, when it acts early. */
    _Atomic uint32_t row_count;
    struct guard_row rows[GUARD_ROWS_MAX];
};

int guard_main(void);

/* Signals each process that shares a locked descriptor, and returns how many there were. */
unsigned sweep(const struct guard_table *table, int signal_number);
