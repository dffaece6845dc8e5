/* ephemerals.h: this mount's registrations, which it restores after an expiry, and its held files,
 * which it removes at their last close.
 * A mount that was cut off cannot know why a registration went. So it always asks to restore it,
 * and the servers agree only if it went with the session. */
#pragma once

#include "fs/mount/inode.h"

/* A file from a drop box has been published in dir. Its node has a value. */
void ephemerals_add(struct inode *inode, struct node *dir, struct bytes name, uint64_t session);

/* The node has changed, or has been removed. */
void ephemerals_check(struct mount *m, struct node *node);

/* The inode's last handle has closed. */
void ephemerals_closed(struct inode *inode);

bool ephemerals_is_restoring(const struct inode *inode);

/* Whether the inode was made in a box, and another registration has taken its file over. */
bool ephemerals_is_superseded(const struct inode *inode);
