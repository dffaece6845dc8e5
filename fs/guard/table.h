/* table.h: the memory that the daemon and the guard share. It contains all that either must know of
 * the other, so that each can be replaced. A byte on their socket only says "read the table again".
 * When the socket closes, the guard stops all holders. */
#pragma once

#include "fs/guard/guard.h"
#include "lib/base.h"

enum {
    TABLE_VERSION = 1, /* Changes with the layout or the meaning of anything below. */
    TABLE_ROWS_MAX = 1 << 20,
    TABLE_PATH_BYTES = 184,
    MARGIN_MS_MIN = 100,     /* Leaves a busy host the time to run the guard. */
    LOST_GRACE_MS_MAX = 200, /* A lost lock may be another's already, or a successor is waiting. */
};

struct table_lock {
    enum guard_kind kind;
    pid_t locker, opener; /* Process ids, not thread ids. */
    int64_t opened_ms, granted_ms;
    uint64_t open_file, inode_number;
    char path[TABLE_PATH_BYTES]; /* A longer path loses its start. */
};

struct table_row {
    /* Differs for each use of the row, and is 0 while the row is free. `lock` changes only in a
     * free row, so a copy of it is whole if `serial` stayed the same meanwhile. */
    _Atomic uint32_t serial;
    uint32_t next_free;
    struct table_lock lock;
    _Atomic int64_t lost_kill_ms; /* When SIGKILL is due for a lost lock; else 0. */
    /* Written by the guard: a live holder's pid in the low 32 bits, and in the high 32 the `serial`
     * for which that is true. */
    _Atomic uint64_t holder;
};

struct table {
    uint32_t version; /* Stays first in every version. */

    /* The daemon writes these. */
    bool stops_holders;
    dev_t device;
    pid_t daemon;
    uint32_t last_serial, first_free;
    _Atomic uint32_t last_row;
    _Atomic uint64_t changes; /* Counts changes to rows. */
    _Atomic uint64_t demands; /* Counts the daemon's demands to stop the holders of lost locks. */
    _Atomic int64_t lease_until_ms, timeout_ms;

    /* The guard writes these. */
    _Atomic uint64_t demands_met; /* Equals `demands` once all those holders have stopped. */
    _Atomic bool is_signalling;
    /* The guard's thread that is asking the daemon about a descriptor, or 0. */
    _Atomic pid_t asker;
    /* The guard no longer polls `changes`, so the daemon must wake it, and clear this. */
    _Atomic bool wants_waking;

    struct table_row rows[TABLE_ROWS_MAX + 1]; /* Row 0 is not used. */
};

/* The time from SIGTERM to SIGKILL, and from SIGKILL to the end of the lease. */
static inline int64_t table_margin_ms(const struct table *t)
{
    int64_t timeout_ms = t->timeout_ms;

    return MAX(timeout_ms / 16, MARGIN_MS_MIN);
}

/* When SIGTERM is due, unless the lease is renewed. */
static inline int64_t table_term_ms(const struct table *t)
{
    return t->lease_until_ms - 2 * table_margin_ms(t);
}

/* When SIGKILL is due, unless the lease is renewed. */
static inline int64_t table_kill_ms(const struct table *t)
{
    return t->lease_until_ms - table_margin_ms(t);
}

/* When SIGKILL is due for a lock that is lost now. Never 0. */
static inline int64_t table_lost_kill_ms(const struct table *t, int64_t now_ms)
{
    int64_t kill_ms = table_kill_ms(t);

    return MAX(now_ms, MIN(kill_ms, now_ms + LOST_GRACE_MS_MAX));
}
