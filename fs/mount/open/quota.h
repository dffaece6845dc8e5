/* quota.h: judges at open() and write() what the cluster's size quota allows, since a publication
 * is never refused for it. Hosts do not know of each other's drafts, so together they can take the
 * tree past its quota by as much as they have open. */
#pragma once

#include "fs/mount/inodes/file.h"

struct quota {
    const struct cluster *cluster;
    uint64_t reported_bytes; /* How much the cluster last said that it uses. */
    uint64_t grown_bytes;    /* How much more this mount has admitted since. */
};

/* What publishing the file at that size would add, at most. `file` is NULL for a new one. */
uint64_t quota_growth(const struct file *file, size_t size);

enum quota_verdict { QUOTA_ALLOWS, QUOTA_REFUSES, QUOTA_NEEDS_CATCH_UP };

/* Whether a file may grow from `size` to `new_size`, or a new one be made if `file` is NULL. Far
 * from the quota that needs no catching up. */
enum quota_verdict quota_admit(struct quota *quota, const struct file *file, size_t size,
                               size_t new_size, bool has_caught_up);
