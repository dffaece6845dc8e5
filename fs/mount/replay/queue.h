/* queue.h: the replays that are still to run, found by order, by file and by name. */
#pragma once

#include "fs/mount/inodes/inode.h"
#include "fs/mount/replay/order.h"

/* A name in a directory. With no directory the site is in limbo, a directory that nobody watches,
 * so that only the inode's own watchers hear of it. */
struct site {
    struct file *dir; /* Referenced. */
    char *name;
    struct replay *replay;
    struct site *previous, *next; /* The other sites with the same directory and name. */
};

struct replay {
    enum replay_kind kind;
    struct file *file;    /* Referenced. */
    struct file *victim;  /* A reference to what it removes or replaces, if anything. */
    struct site from, to; /* CREATE has only `to`, MOVE both, the others only `from`. */
    bool written;         /* CREATE: with bytes in it. */
    bool by_proxy;        /* The file has moved on locally, and a stand-in inode takes its part. */
    /* A watch on a file stays on the inode of the version that it was set on. An echo repeats a
     * change, in limbo, for one such inode. It is not among its file's replays. */
    uint64_t echo_inode, echo_key;
    unsigned attempts;
    GList link, file_link;
};

struct replay_queue {
    GQueue all;
    GHashTable *sites;      /* Lists of sites, by directory and name. */
    GHashTable *echoes;     /* By inode and kind. */
    struct replay *running; /* The helper has it, and has not yet raised its events. */
    bool has_reparented;    /* Some directory has moved to another parent since the mount began. */
    int64_t reparented_ms;  /* When the last such move was replayed, or 0. */
};

void replay_queue_init(struct replay_queue *q);
void replay_queue_destroy(struct replay_queue *q);

/* Appends a replay without sites. It takes a reference to the file. */
struct replay *replays_add(struct replay_queue *q, enum replay_kind kind, struct file *file);
/* As replays_add(), but at the front. */
struct replay *replays_add_first(struct replay_queue *q, enum replay_kind kind, struct file *file);
void replays_remove(struct replay_queue *q, struct replay *replay);

/* One waiting echo of a kind stands for all. replays_remove_echo() accepts a NULL inode. */
void replays_add_echo(struct replay_queue *q, enum replay_kind kind, const struct inode *inode);
void replays_remove_echo(struct replay_queue *q, enum replay_kind kind, const struct inode *inode);

/* Whether it moves a directory to another parent. */
bool replay_reparents(const struct replay *replay);
/* Such a replay has left the queue, or its directory has left the stage. */
void replays_note_reparented(struct replay_queue *q, struct file *dir);
/* When the last such replay ended, or INT64_MAX if one may be waiting. */
int64_t replays_reparented_ms(const struct replay_queue *q);

void replay_set_victim(struct replay *replay, struct file *victim);

/* Moves the site to a name, or into limbo if dir is NULL. */
void site_set(struct replay_queue *q, struct site *site, struct file *dir, const char *name);

/* Any one site with that name, or NULL. */
struct site *replays_find_site(const struct replay_queue *q, struct file *dir, const char *name);

/* Call before changing a replay. If the helper has it, its calls fail, and it gets it again. */
void replays_recall(struct replay_queue *q, const struct replay *replay);
