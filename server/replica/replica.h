/* replica.h: this server's copy of the replicated state: the tree, and the work on its history.
 * It is the state machine that zab checkpoints, sends as a snapshot, and replaces by one. */
#pragma once

#include "server/replica/past_lane.h"
#include "server/zab/zab.h"

struct tree;

struct replica {
    struct tree *tree;     /* A snapshot replaces it, so do not keep this pointer across turns. */
    struct tree *incoming; /* The tree of a snapshot that is arriving, or NULL. */
    struct past_lane past;
    /* Called, unless NULL, when a snapshot has replaced the tree. That happens only while the
     * server is not serving. The old tree is freed after the call. */
    void (*on_installed)(void *context);
    void *installed_context;
};

/* Starts with an empty tree. With keeps_past, somebody must do the jobs of r->past. */
void replica_init(struct replica *r, bool keeps_past);
/* Call it after zab_free(), which ends any cut of the tree. */
void replica_free(struct replica *r);

struct zab_machine replica_machine(struct replica *r);
