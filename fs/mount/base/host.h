/* host.h: all that the mount's logic needs from the machine: the clock, the kernel's caches, facts
 * about processes, the lock guard, the replay helper and a disk. kernel/ supplies the real ones,
 * and the simulator its own. None of these functions blocks, or calls back before it returns. */
#pragma once

#include "fs/guard/guard.h"

#include <coord/bytes.h>
#include <glib.h>
#include <sys/types.h>

/* A thread outside the daemon's pid namespace has the id 0, and nothing is known about it. */
struct caller {
    pid_t thread;
    uid_t uid;
    gid_t gid;
};

/* How far up a process's parents are followed. */
enum { ANCESTORS_MAX = 64 };

enum pending_signal {
    SIGNAL_NONE,    /* No signal, or only one like SIGCHLD, which never means "stop". */
    SIGNAL_HANDLED, /* The process has a handler for it. */
    SIGNAL_ENDING,  /* It will end the process, or is CONTROL_SIGNAL. */
};

/* Work that may block. The host does it elsewhere, and then calls `done` as it would any other
 * entry to the logic. The job must stay allocated until then. */
struct job {
    void (*done)(struct job *job);
};

/* Tells the processes that existed at one moment from those that were forked later. */
struct fork_mark {
    pid_t last_pid;
    uint64_t forks; /* The machine had made at least this many processes. */
    int64_t at_ms;
};

/* Asks whether any process still has a descriptor that can write to an inode. */
struct sharer_search {
    struct job job;
    uint64_t inode;
    pid_t closer; /* The thread that is closing such a descriptor. */
    int access;   /* Unless 0, only descriptors with these O_ACCMODE and O_APPEND bits count. */
    /* The file's st_ino if the closer may have mapped it for writing, which counts too; or 0. */
    uint64_t mappable;
    GArray *users;           /* The pid_t of each process that is known to have had one. */
    struct fork_mark opened; /* Any process that is younger may have inherited one. */

    bool none_left; /* The answer. It is false also if the search could not be sure. */
    bool closer_exits;
    int closer_status; /* If the closer exits: its status, as wait(2) gives it. */
};

/* Asks for what FUSE does not tell about the system call that a thread is waiting in. */
struct call_inspection {
    struct job job;
    pid_t thread;
    bool reads_path;        /* Only then is `reopens` found out. */
    bool reads_descriptors; /* Only then is `first_name`. */

    bool opens_exclusively, renames;
    bool has_no_path; /* The call takes a descriptor and no path, as fchmod(2) does. */
    /* Whether each of its paths is relative to a directory that the caller has opened. */
    bool starts_at_descriptor[2];
    bool locks_open_file;       /* F_OFD_SETLK or F_OFD_SETLKW. */
    bool reopens;               /* It opens a file that is open already, as /dev/stdin does. */
    uint64_t working_directory; /* Its st_ino if it is on this mount, or else 0. */
    /* The first name in its path after any dots, if the caller has no directory of this mount open
     * and the path is relative. Else "". */
    char first_name[NAME_MAX + 1];
};

/* What `-o keep` has on the host's disk. */
struct copy {
    struct buffer rows; /* For each node, a 64-bit id and a sized row. */
    int64_t moment_ns;  /* When it was last known to be current. 0: there is no copy. */
    uint64_t key_zxid;  /* The last change of the key's rights before then. */
    const char *paths;  /* Those that it was made for. Only the host fills them in. */
};

struct copy_job {
    struct job job;
    struct copy copy;
    bool replaces; /* Otherwise a save changes the last copy, and an empty row removes a node. */

    bool is_done; /* After a failed save the old copy is still whole. */
};

struct reply;
struct order;

struct host {
    int64_t (*now_ms)(struct host *host);
    int64_t (*wall_ns)(struct host *host);
    /* Has mount_settle() called at that time or before. */
    void (*wake_at)(struct host *host, int64_t when_ms);

    /* Answers the call that came with this token (calls/call.h). */
    void (*reply)(struct host *host, void *token, const struct reply *reply);
    /* Has mount_interrupt() called with `request` if the call's thread gets a signal. */
    void (*watch_signals)(struct host *host, void *token, void *request);
    /* Has those who wait in poll(2) for an open file ask again. */
    void (*wake_poller)(struct host *host, uint64_t poller);

    /* The kernel forgets the inode's attributes, and ignores those in replies to earlier calls. */
    void (*drop_attributes)(struct host *host, uint64_t inode);
    /* As drop_attributes(), and the kernel forgets the inode's pages too. Afterwards its size is at
     * least `size`, if that is not 0, and the file ends in `last_byte`. */
    void (*drop_pages)(struct host *host, uint64_t inode, size_t size, uint8_t last_byte,
                       struct job *job);
    /* The kernel soon forgets a name in a directory. */
    void (*drop_name)(struct host *host, uint64_t dir, const char *name);

    /* process_of() and parent_of() return 0 if the answer is not known. */
    pid_t (*process_of)(struct host *host, pid_t thread);
    pid_t (*parent_of)(struct host *host, pid_t thread);
    enum pending_signal (*pending_signal)(struct host *host, pid_t thread);
    /* Stores up to `room` supplementary groups of a call's thread, and returns how many. */
    uint32_t (*groups_of)(struct host *host, void *token, uint32_t *groups, uint32_t room);
    struct fork_mark (*mark_forks)(struct host *host);
    void (*search_sharers)(struct host *host, struct sharer_search *search);
    void (*inspect_call)(struct host *host, struct call_inspection *inspection);

    /* Saves bytes that could not be published in a local file, and logs that. `path` starts at the
     * mount's root. Copies what it is given. */
    void (*keep_unsent)(struct host *host, const char *path, uid_t uid, struct bytes bytes,
                        const char *why);

    /* One at a time, and only with `-o keep`. A save is durable. The caller frees the rows. */
    void (*load_copy)(struct host *host, struct copy_job *load);
    void (*save_copy)(struct host *host, struct copy_job *save);

    /* Keeps a note for the daemon that comes after a crash (inodes/notes.h), in place of the one
     * with that number unless that is 0. Returns its number; or 0 for an empty note, which only
     * erases. NULL if nothing outlives the mount. */
    uint32_t (*note)(struct host *host, uint32_t old, struct bytes note);

    /* Hands one replay to the helper (replay/order.h). Returns false if there is no helper. */
    bool (*send_order)(struct host *host, const struct order *order, size_t len);

    /* As their namesakes in guard.h. The host calls mount_hear_news() when an answer changes. */
    void (*guard_renew)(struct host *host, int64_t lease_until_ms, int64_t timeout_ms);
    uint32_t (*guard_add_lock)(struct host *host, const struct guard_lock *lock);
    void (*guard_remove_lock)(struct host *host, uint32_t row);
    void (*guard_stop_holders)(struct host *host);
    pid_t (*guard_live_holder)(struct host *host, uint32_t row);
    bool (*guard_has_time)(struct host *host);
    bool (*guard_is_stopping)(struct host *host);
    bool (*guard_may_unlock)(struct host *host);
};

/* Whether the thread belongs to that process, or to one of its descendants. */
static inline bool host_descends_from(struct host *host, pid_t thread, pid_t ancestor)
{
    pid_t process = host->process_of(host, thread);

    for (unsigned depth = 0; process != ancestor && process != 0 && depth < ANCESTORS_MAX; depth++)
        process = host->parent_of(host, process);
    return process == ancestor;
}
