/* locks.h: this host's flock(2) and fcntl(2) locks. The servers keep the queues.
 * A lock is what one owner holds of one file, and an ask is a request to change that.
 *   L1  Bytes count as held from ask_accept() on. From then the guard knows the holder.
 *   L2  The servers never count fewer bytes as held than we do, while the session lasts.
 *   L3  A lock that was lost with its session keeps its fence, and is never sent to the next. */
#pragma once

#include "fs/mount/inodes/file.h"
#include "fs/mount/open/ranges.h"

/* Hears that the session has ended while the lock of that name was held, or was being released. */
typedef void lock_loss(void *context, uint64_t name);

struct locks {
    struct cluster *cluster;
    lock_loss *lost;
    void *context;
    GQueue all;       /* In the order of their names. */
    GHashTable *asks; /* By token. */
    uint64_t last_token;
    uint64_t grants, losses;  /* How often a lock was accepted, and how often some were lost. */
    int64_t stopped_lease_ms; /* The last lease whose end had the holders stopped. */
};

/* An open file, as far as locks need to know it. */
struct opening {
    uint64_t id;
    pid_t thread; /* The thread that opened the file, or its process. */
    int64_t at_ms;
    GQueue locks; /* The locks that were last asked for through this open file. */
};

enum lock_kind {
    LOCK_FLOCK,
    LOCK_OF_PROCESS,   /* Ranges that end when their process closes any descriptor of the file. */
    LOCK_OF_OPEN_FILE, /* Ranges that end with the open file, as a flock(2) lock does. */
};

struct lock {
    struct locks *locks;
    struct file *file; /* Referenced. */
    struct opening *opening;
    GList link, file_link, opening_link;
    enum lock_kind kind;
    uint64_t owner;                     /* The kernel's name for the owner of ranges. */
    uint64_t node, name;                /* The servers' names for the file and for the owner. */
    pid_t locker, opener, shown_holder; /* Process ids, not thread ids. */

    GArray *held; /* The ranges that it holds (see ranges.h). */
    uint64_t fence;
    uint32_t guard_row;
    bool is_lost;
    GQueue asks;
};

enum ask_state {
    ASK_SENT,
    ASK_QUEUED,
    ASK_GRANTED,
    ASK_ENDED, /* Refused, or an unlock that has been answered. */
};

struct ask {
    struct lock *lock;
    GList link;
    uint64_t token;
    struct range range;
    bool no_wait, unlocks;

    enum ask_state state;
    int error;
    uint64_t fence;
    struct waitlist answered;
    struct coord_call *call;
    bool is_attended;     /* A system call is waiting for it. */
    struct waiter expiry; /* Withdraws the ask if it stays unattended. */
};

void locks_init(struct locks *locks, struct cluster *c, lock_loss *lost, void *context);
void locks_destroy(struct locks *locks);

/* Both return NULL if there is none. A lock exists while it holds bytes or has asks. */
struct lock *lock_find_flock(const struct opening *opening);
struct lock *lock_find_ranges(const struct file *file, uint64_t owner);

/* The caller must ask for something at once. */
struct lock *lock_new(struct locks *locks, struct file *file, enum lock_kind kind, uint64_t owner);

/* Returns an attended ask: the one that a signal left behind, if it is the same, or a new one. */
struct ask *lock_ask(struct lock *lock, struct opening *opening, pid_t thread, struct range range,
                     bool no_wait);

/* Lets go of those bytes at once. Returns an attended ask that ends when the servers know, or NULL
 * if they need not. */
struct ask *lock_unlock(struct lock *lock, struct range range);

/* Whether a granted ask may be accepted now: the mount has seen all that came before the grant,
 * and the guard would have time to act. */
bool ask_may_be_accepted(const struct ask *ask);
/* Frees the ask. Returns 0, or -ENOLCK if the guard can watch no more locks. */
int ask_accept(struct ask *ask, pid_t thread);

/* Whether the lock would be as before if the ask were granted and then given up. */
bool ask_can_be_undone(const struct ask *ask);

/* The system call stops waiting. If it `may_return`, the ask keeps its turn for a moment. */
void ask_leave(struct ask *ask, bool may_return);

/* What an ask's `expiry` runs. */
void ask_expire(struct waiter *waiter);
/* Ends all of the open file's locks and asks. */
void opening_close(struct opening *opening);

/* Whether the open file, or the process, holds any lock on that file. */
bool locks_are_held_by(const struct file *file, const struct opening *opening, pid_t process);

/* Returns a lock from the list that the thread's process, or else its nearest ancestor, holds or
 * has lost; or NULL. */
const struct lock *lock_over(const GQueue *locks, struct host *host, pid_t thread);
/* Whether the thread may be working under any lock. */
bool locks_cover(const struct locks *locks, pid_t thread);
/* Adds those locks to a sorted array of uint64_t names, and drops the names of any that have ended.
 * NULL stands for an empty array. */
void locks_add_covering(const struct locks *locks, pid_t thread, GArray **names);
bool lock_names_have(GArray *names, uint64_t name);

void locks_granted(struct locks *locks, uint64_t token, uint64_t fence);
void locks_connected(struct locks *locks);
void locks_expired(struct locks *locks);

/* A host that was paused wakes past its lease, and serves nothing until its holders are gone. */
void locks_check_lease(struct locks *locks);

/* Tells the servers of each flock(2) lock whose locker has left it to another process. */
void locks_name_holders(struct locks *locks);
