/* guard.h: ends the processes that share a locked descriptor before the lock can pass to another.
 * It is a process of its own, so that it also acts when the daemon is frozen or dead. The daemon
 * keeps it informed through shared memory (table.h), without a system call. */
#pragma once

#include "fs/host/child.h"

#include <glib.h>
#include <stdint.h>

struct mount;

struct guard {
    struct child process; /* None with lock_loss=ignore. */
    struct guard_table *table;
    int table_fd;
    GArray *free_rows;
    int64_t lease_ms, stopped_lease_ms;
    bool closing;
    unsigned stopping; /* Demands that it has not answered. Until it has, nothing is served. */
};

void guard_init(struct guard *g);

/* Returns 0 or a negative errno. */
int guard_start(struct mount *m);

/* The session's lease, or 0 without a session. */
void guard_renew(struct mount *m, int64_t lease_ms);

/* Whether the guard is not yet due to act. */
bool guard_has_time(const struct mount *m);

/* Has it act now. */
void guard_stop_holders(struct mount *m);

/* Its socket is readable. Returns false if it is gone. */
bool guard_receive(struct mount *m);

/* A row describes one open file. Returns false if there are too many. */
bool guard_add_row(struct guard *g, pid_t opener, uint32_t *row);
/* The kernel knows the file by one of the two inode numbers. */
void guard_set_row(struct guard *g, uint32_t row, uint64_t old_number, uint64_t number,
                   bool locked);
void guard_remove_row(struct guard *g, uint32_t row);
