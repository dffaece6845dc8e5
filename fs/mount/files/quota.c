#include "fs/mount/files/quota.h"

enum {
    NODE_BYTES_MAX = 512, /* More than the servers charge for a node and its name. */
    MARGIN_DIVISOR = 4,   /* Of the quota: what other hosts may write between two heartbeats. */
};

static uint64_t growth(const struct inode *inode, size_t size)
{
    if (!inode || inode->birth)
        return NODE_BYTES_MAX + size;
    return size - MIN(size, inode->node->stat.size);
}

bool quota_allows(struct request *r, const struct inode *inode, size_t size)
{
    struct mount *m = r->mount;
    const struct coord_status *status = mount_status(m);
    uint64_t more = growth(inode, size), quota = status->quota_bytes;

    if (m->usage.used_bytes != status->used_bytes || r->synced) {
        m->usage.used_bytes = status->used_bytes;
        m->usage.grown_bytes = 0;
    }
    if (more == 0 || quota == 0 ||
        status->used_bytes + m->usage.grown_bytes + more <= quota - quota / MARGIN_DIVISOR)
        return true;
    if (!request_sync(r))
        return false;
    if (status->used_bytes + more <= quota)
        return true;
    request_reply(r, -ENOSPC);
    return false;
}

void quota_note_growth(const struct inode *inode, size_t size)
{
    inode->mount->usage.grown_bytes += growth(inode, size);
}
