/* guard.h: stops the processes that work under a lock before the lock can pass to another host.
 * The guard is a process of its own, so it also acts when the daemon is frozen or dead. This is the
 * daemon's side: a table in shared memory, with one row for each lock that is held.
 *   G1  A lock's holders and their descendants get SIGTERM an eighth of the timeout before the
 *       lease ends, and SIGKILL a sixteenth before (at least 200 and 100 ms before).
 *   G2  SIGKILL follows SIGTERM, even if the lease is renewed in between.
 *   G3  No other process is signalled, and never pid 1, the daemon or the daemon's children.
 *   G4  No call here blocks, except guard_finish(). The caller serializes its calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define GUARD_NAME "coord-guard"

struct guard;

enum guard_kind {
    GUARD_OPEN_FILE, /* flock and OFD locks: held by every process that shares the open file. */
    GUARD_PROCESS,   /* POSIX locks: held by the process that asked. */
};

struct guard_lock {
    enum guard_kind kind;
    pid_t thread;     /* The locker, which is still waiting for its reply. */
    const char *path; /* For the log. Copied. */

    /* Only a GUARD_OPEN_FILE lock needs the fields below. */
    pid_t opener;          /* The thread that opened the file, or its process. */
    int64_t opened_ms;     /* clock_now_ms() before the reply to that open. */
    uint64_t open_file;    /* What CONTROL_OPEN_FILE answers. Never reused by this mount. */
    uint64_t inode_number; /* st_ino, as the kernel knows it. */
};

/* All that must survive the daemon's execve. Both descriptors are close-on-exec. */
struct guard_handover {
    int table_fd, socket;
    pid_t pid;
};

/* Without `stops_holders` the guard signals nobody, and only serves guard_live_holder(). Exits if
 * memory runs out. */
struct guard *guard_new(bool stops_holders);

/* Starts the guard's process, or replaces one that has died. Returns 0 or a negative errno. */
int guard_start(struct guard *g, dev_t device, bool foreground);

/* The process's main(), to be called after child_begin() when argv[0] is GUARD_NAME. */
int guard_main(void);

/* The socket to poll for input before guard_receive(), or -1 while the guard has no process. */
int guard_socket(const struct guard *g);

/* Empties the guard's socket. The answers of guard_is_stopping(), guard_may_unlock() and
 * guard_live_holder() may have changed. Returns false if the process has died: call guard_start()
 * again. */
bool guard_receive(struct guard *g);

/* Stops the holders of all locks, waits for that, and ends the process. The daemon need not
 * answer calls meanwhile. */
void guard_finish(struct guard *g);

struct guard_handover guard_hand_over(const struct guard *g);

/* Takes over a running guard, with all of its rows. Returns NULL, having changed nothing, if the
 * table has a version that this program does not know. */
struct guard *guard_adopt(int table_fd, int socket, pid_t pid);

/* Tells the guard when the lease ends. A lease of 0 stands for no session, and is ignored. */
void guard_renew(struct guard *g, int64_t lease_until_ms, int64_t timeout_ms);

/* Whether a lock may be granted: the guard is neither stopping holders nor due to. */
bool guard_has_time(const struct guard *g, int64_t now_ms);

/* Call just before the reply that grants the lock. Returns its row, or 0 if the table is full. */
uint32_t guard_add_lock(struct guard *g, const struct guard_lock *lock);

/* Call when the lock's holders let go of it, also if it was lost. Ignores row 0. */
void guard_remove_lock(struct guard *g, uint32_t row);

/* Has the holders of one lock stopped now, with at most 200 ms between the signals. */
void guard_mark_lost(struct guard *g, uint32_t row);

/* Marks every lock as lost. */
void guard_stop_holders(struct guard *g);

/* Whether holders of a lock that was marked as lost may still be running. */
bool guard_is_stopping(const struct guard *g);

/* False while any holder is being stopped. SIGTERM often closes a locked descriptor while children
 * run on until SIGKILL, so the servers must not hear of an unlock until this is true again. */
bool guard_may_unlock(const struct guard *g);

/* A live process that holds the lock, by preference the locker; or 0 if none is known yet. */
pid_t guard_live_holder(const struct guard *g, uint32_t row);

/* Whether a call comes from the guard. To learn which open file a descriptor leads to, the guard
 * borrows the descriptor and sends CONTROL_OPEN_FILE, POLL and FLUSH. Answer those at once, in any
 * state, and let that FLUSH have no effect. */
bool guard_is_caller(const struct guard *g, pid_t thread);
