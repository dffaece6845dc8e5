/* permissions.c: a local disk's rules for permission bits, the sticky bit and the set-id bits. */
#include <coord/node.h>
#include <coord/permissions.h>

#include <sys/stat.h>
#include <unistd.h>

bool coord_in_groups(uint32_t gid, const uint32_t *groups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (groups[i] == gid)
            return true;
    return false;
}

bool coord_stat_permits(const struct coord_stat *stat, uint32_t uid, const uint32_t *groups,
                        size_t group_count, int want)
{
    if (uid == 0)
        return true;
    unsigned shift = uid == stat->uid ? 6 : coord_in_groups(stat->gid, groups, group_count) ? 3 : 0;
    return ((int)(stat->mode >> shift & (R_OK | W_OK | X_OK)) & want) == want;
}

bool coord_sticky_permits(uint32_t dir_mode, uint32_t dir_uid, uint32_t node_uid, uint32_t uid)
{
    return !(dir_mode & S_ISVTX) || uid == 0 || uid == node_uid || uid == dir_uid;
}

uint32_t coord_mode_after_write(uint32_t mode, uint32_t uid, bool in_group)
{
    uint32_t lost = mode & S_IXGRP || !in_group ? S_ISUID | S_ISGID : S_ISUID;
    return uid == 0 ? mode : mode & ~lost;
}
