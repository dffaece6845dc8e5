/* quotas.h: the limits on what directories contain. A directory's use is its own data, plus what
 * the tree's quota counts for all nodes below it. Quotas nest, and every one of them is
 * enforced. */
#pragma once

#include "server/tree/tree.h"

struct tree_quota {
    uint64_t quota_bytes; /* 0 if there is none. */
    uint64_t used_bytes;
    uint64_t directory; /* The directory that has the quota. */
};

/* The directory's own quota and use. If it has no quota, this visits every node below it. */
struct tree_quota tree_quota_of(const struct tree *t, uint64_t directory);
/* The quota with the least room among those at or above the node; or zeroes. */
struct tree_quota tree_tightest_quota(const struct tree *t, uint64_t node);
