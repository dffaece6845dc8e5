/* mount.h: the state of one mount. The client's lock guards all of it, and whoever takes that lock
 * calls mount_settle() before letting go. Nothing blocks under it: a call that must wait is a
 * request that is run again later (request.h). */
#pragma once

#define FUSE_USE_VERSION 35

#include "fs/guard/guard.h"
#include "fs/mount/cache/mirror.h"
#include "fs/mount/device.h"
#include "fs/mount/options.h"
#include "fs/mount/paging/paging.h"
#include "fs/mount/replay/queue.h"
#include "lib/base.h"

#include <coord/client.h>
#include <fuse_lowlevel.h>

struct mount {
    const struct options *options;
    struct coord_client *client;
    struct coord_session *session;
    struct fuse_session *fuse;
    struct device kernel;
    dev_t device;

    struct mirror mirror;
    struct inode *root;
    int64_t fresh_until_ms; /* The last lease under which the mirror was in step. */

    GQueue waiting, committing; /* Requests. */
    bool recheck;               /* Something has changed that a waiting request may wait for. */
    bool (*awaited)(const struct mount *m); /* The main thread sleeps until it holds. */
    int timer_fd;
    int64_t timer_ms;

    struct {
        uint64_t next, end, spare; /* spare: the first id of the next block, or 0. */
        bool asking;
    } ids;
    struct {
        uint64_t used_bytes;  /* What the cluster last reported, */
        uint64_t grown_bytes; /* and what this mount has added since. */
    } usage;

    GQueue publishing;      /* Handles. */
    GHashTable *ephemerals; /* By node. */
    GHashTable *locks;      /* Handles, by token. */
    uint64_t lock_tokens, lock_losses, unlocks_confirmed;
    unsigned locks_held, unlocks_unconfirmed;
    unsigned unsent;
    size_t unsent_bytes[2]; /* Root's, and all others'. */

    struct {
        GQueue open;
        uint64_t changes; /* Of the next three. */
        enum coord_state state;
        uint64_t session;
        bool serving;
    } status;

    struct inspection *inspection_due; /* Asked for by the call that is being answered. */
    struct threads threads;
    struct replays replays;
    struct guard *guard;
    int64_t lease_ms, stopped_lease_ms;
    uint64_t open_files;
    bool closing;
};

/* Starts to connect. Returns with the lock held, or exits if the options are bad. */
void mount_init(struct mount *m, const struct options *options);

/* Whether the root is listed and files can be created. */
bool mount_is_ready(const struct mount *m);

/* Whether the cache may be a session timeout old. */
bool mount_is_cut_off(const struct mount *m);

const struct coord_status *mount_status(const struct mount *m);

/* Submits one operation that nobody waits for. */
void mount_submit(struct mount *m, const struct coord_op *op);

/* Has mount_tick() called at that time or before. Whoever needs a later tick asks again then. */
void mount_wake_at(struct mount *m, int64_t when_ms);
void mount_tick(struct mount *m);

/* Runs whatever can now go on. */
void mount_settle(struct mount *m);
