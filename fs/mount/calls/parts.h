/* parts.h: the modules that a mount is made of. Each owns its own struct; the steps in this folder
 * answer calls by using several. */
#pragma once

#include "fs/mount/calls/mount.h"
#include "fs/mount/inodes/walk.h"
#include "fs/mount/keep/keep.h"
#include "fs/mount/open/handle.h"
#include "fs/mount/open/quota.h"
#include "fs/mount/replay/events.h"
#include "fs/mount/replay/player.h"

/* Owned by status.c. */
struct statuses {
    GQueue open;
    enum coord_state state;
    uint64_t session;
    bool serving;
    uint64_t changes; /* Counts changes to state, session or serving; poll() compares it. */
};

struct mount {
    struct mount_options options;
    struct cluster cluster;
    struct inodes inodes;
    GHashTable *pasts; /* The files below @at (see inodes/past.h). */
    struct walks walks;
    struct locks locks;
    struct births births;
    struct ephemerals ephemerals;
    struct drafts drafts;
    struct quota quota;
    struct handles handles;
    struct replay_queue replays;
    struct player player;
    struct statuses statuses;
    GQueue requests;
    struct keep *keep; /* NULL without -o keep. */

    struct inode *root;
    bool is_attached;
    uint64_t inherited_ids;  /* Inodes and handles up to this id are from daemons that crashed. */
    int64_t renewal_sent_ms; /* Until what was looked up before then has been confirmed; else 0. */
    struct waiter lease_end, trim;
};
