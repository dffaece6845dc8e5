/* replica_private.h: what core.c needs to make a replica. */
#pragma once

#include "server/core/past_lane.h"
#include "server/core/replica.h"
#include "server/zab/zab.h"

struct replica {
    struct zab *zab;
    struct tree *tree;
    struct tree *incoming; /* A snapshot that is arriving, or NULL. */
    struct replica_hooks hooks;
    struct past_lane past;
};

void replica_init(struct replica *r, struct zab *zab, bool keeps_past);

/* The replica's tree and hooks, as the state machine of its zab. */
struct zab_machine replica_machine(struct replica *r);
