/* player.h: runs one replay at a time. It works out the paths as watchers last heard them, sends
 * them to the helper, and has the helper's lookups answered from that script, not from the cache.
 */
#pragma once

#include "fs/mount/replay/queue.h"

struct player {
    struct replay_queue *queue;
    struct inode *root;
    bool is_paused;       /* The player is paused, and gives no more orders. */
    bool is_busy;         /* The helper has an order. */
    struct waitlist done; /* Woken when it has answered one. */
    GArray *script;       /* What the helper's lookups find. */
    struct inode *actor;  /* A reference to the inode on which the helper raises the events. */
    struct inode *victim; /* A reference to the inode that a rename replaces, or NULL. */
};

void player_init(struct player *p, struct replay_queue *queue, struct inode *root);
void player_destroy(struct player *p);

/* Hands the next replay to the helper, if it is idle. */
void player_advance(struct player *p);

/* The helper has answered its order with 0 or an errno. ESTALE has the order made again. */
void player_finish(struct player *p, int error);

/* Whether the helper is moving a directory to another parent, or will within a few replays. */
bool player_moves_directory(const struct player *p);

/* What the helper's lookup finds, or NULL. */
struct inode *player_find(const struct player *p, const struct inode *dir, const char *name);

/* For the helper's call that raises the events, which cannot be stopped once it is answered.
 * Returns the inode that it acts on, or NULL if the call must fail. */
struct inode *player_commit(struct player *p);
