/* mount.h: the whole logic of one mount. It does no I/O and reads no clock but through its host, so
 * the simulator runs it too. Calls to it must not overlap, and mount_settle() ends each run. */
#pragma once

#include "fs/mount/calls/call.h"

#include <coord/session.h>

struct mount;

struct mount_options {
    bool stale_reads, fresh_reads;
    const char *root; /* The subtree to show, as a path from the tree's root; NULL for all. */
    /* The kernel leaves it to the mount to check modes, and to refuse writes if it is read-only. */
    bool checks_modes, is_read_only;
    const char *keep;       /* The paths to keep (keep/keep.h), or NULL. */
    const char *mountpoint; /* For the symlinks on those paths. */
};

/* For the session, with the mount as their context. */
extern const struct coord_handlers MOUNT_HANDLERS;

struct mount *mount_new(struct host *host, struct mount_options options);
/* Call before any of the handlers can run. */
void mount_start(struct mount *m, struct coord_session *session);

/* How long a mount with -o keep waits for a server, so that a healthy start is current. */
enum { COPY_WAIT_MS = 500 };

/* Call before the first connection and after any recovery, with what the host has saved. */
void mount_restore(struct mount *m, const struct copy *copy);
/* Whether a save of the kept copy is under way, or is due before a stopped mount ends. */
bool mount_is_saving(const struct mount *m);

/* Whether the root is listed and files can be created. */
bool mount_is_ready(struct mount *m);
/* Why waiting will not make it ready, or NULL. */
const char *mount_obstacle(const struct mount *m);
/* The kernel has the file system from now on. */
void mount_attach(struct mount *m);

/* The host gets one reply, now or later. Copies what the call points to. */
void mount_call(struct mount *m, const struct call *call);
void mount_forget(struct mount *m, uint64_t inode, uint64_t lookups);
/* For what the host's watch_signals() was given, until that call has its reply. */
void mount_interrupt(void *request);

/* The replay helper has answered its order with 0 or an errno. If it died instead, give ESTALE. */
void mount_order_done(struct mount *m, int error);
/* The guard has said something. */
void mount_hear_news(struct mount *m);

/* Runs whatever can now go on, or is due. */
void mount_settle(struct mount *m);

bool mount_is_publishing(const struct mount *m);
/* Fails every call that waits, now or later, and keeps the bytes of every draft as unsent. */
void mount_stop(struct mount *m);

/* Call before the session is freed, once every call has its reply, every job is done, every handle
 * is released and every inode but the root is forgotten. */
void mount_free(struct mount *m);
