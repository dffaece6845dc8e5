/* keep.h: `-o keep`. Keeps whole subtrees in the cache, and has the host save a copy of them.
 *   K1  A copy is saved only while all of it is in the cache, so it shows one moment.
 *   K2  A change costs what it touches. Only a run's first save, or one after a failure, is whole.
 *   K3  A restored cache has only the kept names of the directories above the subtrees, and counts
 *       those as listed. Until it has caught up, keep_covers() says what may be served from it.
 *   K4  A mount that is disconnected while a part is still on its way goes back to its saved copy.
 *   K5  Any news of a change to the key erases the saved copy, until the cache is whole again. */
#pragma once

#include "fs/mount/base/cluster.h"

struct keep;

/* What outlasts an upgrade, besides the cache. */
struct keep_legacy {
    GArray *nodes; /* References to nodes, as struct node *. */
    char *restored;
    int64_t current_ns;
    uint64_t key_zxid;
};

/* The paths start at the mount's root, and have colons between them. Borrows the mount point. */
struct keep *keep_new(struct cluster *c, const char *paths, const char *mountpoint);
/* Call once no job is under way. */
void keep_free(struct keep *k);

/* Tells of the saved copy, for K4. It is not loaded before `until_ms`. */
void keep_in_reserve(struct keep *k, const struct copy *copy, int64_t until_ms);
/* Call while the mirror is disconnected. */
void keep_restore(struct keep *k, const struct copy *copy);
/* Whether the cache is still what was restored. */
bool keep_is_restored(const struct keep *k);
/* Whether it is, and the key is not known to have changed since that copy was saved. */
bool keep_fits_key(const struct keep *k);

/* The caller owns the array and the text. A new keep takes over those, and the references. */
struct keep_legacy keep_bequeath(const struct keep *k);
void keep_inherit(struct keep *k, struct keep_legacy legacy);

/* Call for every change of the cache. */
void keep_changed(struct keep *k, const struct change *change);

/* Whether a node is kept, or what a name in it is. The name "" asks about the node's listing or
 * data, and NULL about its stat or target. */
bool keep_covers(const struct keep *k, const struct node *node, const char *name);

/* How long ago the saved copy was last known to be current, or -1 if there is none. */
int64_t keep_age_s(const struct keep *k);

/* Whether a mount that has stopped is still to save its last copy. */
bool keep_is_finishing(const struct keep *k);
