/* quotas.h: the limits on what directories hold. A directory's use is what the tree's quota counts
 * for all nodes below it, and its own data. Quotas nest, and each is kept. */
#pragma once

#include "server/tree/tree.h"

struct tree_quota {
    uint64_t quota_bytes; /* 0 if there is none. */
    uint64_t used_bytes;
    uint64_t directory; /* Whose it is. */
};

/* The directory's own. Without a quota, finding its use takes a look at every node below it. */
struct tree_quota tree_quota_of(const struct tree *t, uint64_t directory);
/* Of the quotas at the node or above it, the one with the least room; or zeroes. */
struct tree_quota tree_tightest_quota(const struct tree *t, uint64_t node);
