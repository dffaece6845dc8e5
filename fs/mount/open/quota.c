#include "fs/mount/open/quota.h"

enum {
    NODE_BYTES_MAX = 512, /* More than the servers charge for a node and its name. */
    MARGIN_DIVISOR = 4,   /* Of the quota: what other hosts may write between two heartbeats. */
};

uint64_t quota_growth(const struct file *file, size_t size)
{
    if (!file || file->birth)
        return NODE_BYTES_MAX + size;
    return size - MIN(size, file->node->stat.size);
}

enum quota_verdict quota_admit(struct quota *quota, const struct file *file, size_t size,
                               size_t new_size, bool has_caught_up)
{
    const struct coord_status *status = cluster_status(quota->cluster);
    uint64_t more = quota_growth(file, new_size), limit = status->quota_bytes;

    if (quota->reported_bytes != status->used_bytes || has_caught_up) {
        quota->reported_bytes = status->used_bytes;
        quota->grown_bytes = 0;
    }
    if (more == 0 || limit == 0 || (file && new_size <= size))
        return QUOTA_ALLOWS;
    if (has_caught_up && status->used_bytes + more > limit)
        return QUOTA_REFUSES;
    if (!has_caught_up &&
        status->used_bytes + quota->grown_bytes + more > limit - limit / MARGIN_DIVISOR)
        return QUOTA_NEEDS_CATCH_UP;
    quota->grown_bytes += more - (file ? quota_growth(file, size) : 0);
    return QUOTA_ALLOWS;
}
