/* batch.h: what update.c, which changes the cache, leaves for difference.c, which reports it. */
#pragma once

#include "fs/mount/cache/cache.h"

/* A node as it was when the batch first touched it. Has references to the node and its parent. */
struct before {
    struct node *node, *parent;
    char *name;
    struct coord_stat stat;
    bool used;    /* The node was in use before the batch. */
    bool evicted; /* It has lost its place, and is removed unless the batch gives it another. */
    bool moved;   /* It came by a rename, perhaps from a place that we do not follow. */
    bool written;
    bool listed; /* Its listing is complete from the end of the batch on. */

    unsigned depth;
    bool left;             /* The observer has been told that the node left its old place. */
    struct node *replaced; /* The node whose name this one has taken by a rename, or NULL. */
};

/* Moves a node to a free name, or out of the tree if dir is NULL. */
void cache_place(struct cache *c, struct node *node, struct node *dir, const char *name);

/* Takes a node out of the tree, as part of the batch. */
void batch_evict(struct cache *c, struct node *node);
