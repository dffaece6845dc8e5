/* queue.h: the replays that are still to run, found by order, by inode and by name. */
#pragma once

#include "fs/host/child.h"

#include <glib.h>

struct inode;

enum replay_kind {
    REPLAY_CREATE,
    REPLAY_WRITE, /* MODIFY and CLOSE_WRITE. */
    REPLAY_MODIFY,
    REPLAY_ATTRIB,
    REPLAY_REMOVE,
    REPLAY_MOVE,
};

/* A name in a directory. Without one it is in limbo, a directory that nobody watches, so that only
 * the inode's own watchers hear of it. */
struct site {
    struct inode *dir; /* Held. */
    char *name;
    struct replay *replay;
    struct site *previous, *next; /* Of the same name. */
};

struct replay {
    enum replay_kind kind;
    struct inode *inode;  /* Held. */
    struct inode *victim; /* Held: what it removes or replaces, if anything. */
    struct site from, to; /* CREATE has only `to`, MOVE both, the others only `from`. */
    bool written;         /* CREATE: with bytes in it. */
    bool by_proxy;        /* The inode has moved on locally, and a stand-in takes its part. */
    unsigned attempts;
    GList link, inode_link;
};

struct replays {
    GQueue queue;
    GHashTable *sites; /* Lists of them, by directory and name. */

    struct child helper;
    bool busy;
    struct replay *running; /* NULL while busy: it is done with, or was recalled. */
    GArray *script;         /* What the helper's lookups find. */
    struct inode *actor;    /* Held: the running replay's inode, or its stand-in. */
};

void replays_init(struct replays *q);

/* Appends a replay without sites. It holds the inode. */
struct replay *replays_add(struct replays *q, enum replay_kind kind, struct inode *inode);
/* The same, at the front. */
struct replay *replays_add_first(struct replays *q, enum replay_kind kind, struct inode *inode);
void replays_remove(struct replays *q, struct replay *replay);

void replay_set_victim(struct replay *replay, struct inode *victim);

/* Moves the site to a name, or into limbo if dir is NULL. */
void site_set(struct replays *q, struct site *site, struct inode *dir, const char *name);

/* Any one site with that name, or NULL. */
struct site *replays_find_site(const struct replays *q, struct inode *dir, const char *name);

/* Call before changing a replay. If the helper has it, its calls fail, and it gets it again. */
void replays_recall(struct replays *q, const struct replay *replay);
