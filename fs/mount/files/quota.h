/* quota.h: refuses at open() and write() what the cluster's size quota would refuse at close(),
 * where shells do not look. Far from the quota that costs nothing; near it, one sync a call. */
#pragma once

#include "fs/mount/request.h"

/* Whether the file, or a new one if inode is NULL, may have `size` bytes. */
bool quota_allows(struct request *r, const struct inode *inode, size_t size);

/* The file is being published with `size` bytes. */
void quota_note_growth(const struct inode *inode, size_t size);
