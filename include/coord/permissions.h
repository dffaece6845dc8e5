/* permissions.h: a local disk's rules for owners and modes, as servers and mounts both apply them.
 * coord_stat_permits(), in node.h, is the rule for the nine permission bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A user who owns nothing and is in no group, as clients of the ZooKeeper port are. */
#define COORD_UID_OTHER UINT32_MAX

bool coord_in_groups(uint32_t gid, const uint32_t *groups, size_t count);

/* Whether a directory's sticky bit lets the user remove or replace a node in it. */
bool coord_sticky_permits(uint32_t dir_mode, uint32_t dir_uid, uint32_t node_uid, uint32_t uid);

/* A file's mode after the user has changed its data. Unless the user is root, it loses set-user-id,
 * and also set-group-id if its group may execute it or the user is not `in_group`. */
uint32_t coord_mode_after_write(uint32_t mode, uint32_t uid, bool in_group);
