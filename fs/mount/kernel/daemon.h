/* daemon.h: the real machine around the mount's logic. The client's lock guards all of it, and
 * nothing blocks under that lock: work that might is a job, on a thread of its own. */
#pragma once

#define FUSE_USE_VERSION 35

#include "fs/host/child.h"
#include "fs/mount/calls/mount.h"
#include "fs/mount/kernel/ledger.h"
#include "fs/mount/kernel/options.h"
#include "lib/base.h"

#include <coord/client.h>
#include <fuse_lowlevel.h>
#include <linux/fuse.h>

struct daemon {
    struct host host;
    const struct options *options;
    struct coord_client *client;
    struct mount *mount;
    struct guard *guard;
    struct child helper, caretaker;
    struct ledger ledger;
    struct copy_file *copy; /* NULL without -o keep. */

    /* Owned by device.c. */
    struct fuse_session *fuse;
    dev_t device;
    pthread_t answerer;
    _Atomic bool has_answerer;
    const struct fuse_in_header *call; /* The call that libfuse is handling. */
    GHashTable *lock_waits;            /* Calls without a reply, by their `unique`. */
    bool is_greeting;                  /* The next reply is the one to INIT. */

    /* Owned by daemon.c. */
    int timer_fd;
    int64_t timer_ms;
    GThreadPool *workers;
    unsigned jobs; /* Counts the jobs that have started and are not done. */
};

static inline struct daemon *daemon_of(struct host *host)
{
    return CONTAINER_OF(host, struct daemon, host);
}

/* Returns a locked client with the mount's servers, keys and timeout; or exits if they are bad. */
struct coord_client *client_for(const struct options *options, struct coord_client_options client);
/* How long a start waits for the cluster. */
int64_t connect_wait_ms(const struct options *options);
/* Call with the client's lock. Says why the cluster cannot be reached. */
void client_log_trouble(struct coord_client *client);

/* Returns with the lock, and starts to connect when that is let go. `resume` and `saved_names` are
 * those of client.h. The host's functions, the guard and the ledger must be filled in. */
void daemon_init(struct daemon *d, const struct options *options,
                 const struct coord_identity *resume, const char *saved_names);

void daemon_lock(struct daemon *d);
/* Lets the logic run what has become possible, and unlocks. */
void daemon_unlock(struct daemon *d);

void daemon_wake_at(struct daemon *d, int64_t when_ms);
/* Call with the lock when timer_fd is readable. */
void daemon_take_tick(struct daemon *d);

/* Runs work(d, data) on another thread, without the lock. Then ends the job, unless it is NULL. */
void daemon_run_job(struct daemon *d, void (*work)(struct daemon *d, void *data), void *data,
                    struct job *job);
/* Call without the lock. Waits for the jobs that were started, and starts no more. */
void daemon_finish_jobs(struct daemon *d);

/* Kills a child without waiting for it, and closes its socket unless that is -1. */
void daemon_dismiss(struct daemon *d, pid_t child, int socket);
