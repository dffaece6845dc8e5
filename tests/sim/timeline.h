/* timeline.h: every version that each node has had, built from the true tree's changes alone.
 * It checks these as it grows:
 *   N1  Every node can be reached from the root, by the same path as in the true tree.
 *   N2  A directory's sequence numbers rise, wherever it is moved and whatever is removed. */
#pragma once

#include "server/tree/tree.h"
#include "tests/sim/sim.h"

/* Only sequential nodes have names that begin so. */
#define SEQUENTIAL_PREFIX "s-"

struct version {
    uint64_t zxid; /* From which it holds. */
    uint64_t id, parent;
    char name[16];
    uint8_t kind;
    bool is_gone;
    uint64_t mzxid, owner;
    uint32_t size;
    uint32_t head, tail; /* With data: the tags of the last rewrite, and of the last write. */
};

/* The nodes below the root as of one zxid. */
struct view {
    unsigned versions_seen;
    GPtrArray *nodes; /* Of struct version. */
};

struct timeline *timeline_new(struct sim *sim);
void timeline_free(struct timeline *t);

/* Takes a change of a node of `tree`, and returns that node's new version. */
const struct version *timeline_add(struct timeline *t, const struct tree *tree,
                                   const struct tree_change *change);
const struct view *timeline_now(const struct timeline *t);
/* Whether the node had this place once that zxid had applied. */
bool timeline_placed(const struct timeline *t, uint64_t zxid, uint64_t id, uint64_t parent,
                     struct bytes name);

/* A new view is that of zxid 0, and only moves forward. */
struct view view_new(void);
void view_free(struct view *view);
void view_advance(struct view *view, const struct timeline *t, uint64_t zxid);
/* Returns NULL if there is none. */
const struct version *view_find(const struct view *view, uint64_t id);
