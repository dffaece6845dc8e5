/* ephemerals.h: this mount's registrations, which it restores after an expiry, and its @held files,
 * which it removes at their last close. A mount that was disconnected cannot know why a
 * registration went. So it always asks to restore it, and the servers agree only if it went with
 * the session. */
#pragma once

#include "fs/mount/inodes/inode.h"

struct ephemeral {
    struct ephemerals *all;
    struct node *node, *dir; /* Kept in use, so that the mirror follows them. */
    char *name;
    uint64_t session;
    const struct inode *maker; /* The inode from the box, while it is open. */
    struct coord_call *restoring;
};

struct ephemerals {
    struct cluster *cluster;
    GHashTable *by_node;
};

void ephemerals_init(struct ephemerals *all, struct cluster *c);
void ephemerals_destroy(struct ephemerals *all);

/* A file from a drop box has been published in dir, through the inode `maker`. Its node has a
 * value. */
void ephemerals_add(struct ephemerals *all, const struct inode *maker, struct node *dir,
                    struct bytes name, uint64_t session);

/* The node has changed, or has been removed. */
void ephemerals_check(struct ephemerals *all, struct node *node);

/* The inode's last writer has closed it. */
void ephemerals_closed(struct ephemerals *all, const struct inode *inode, bool was_held);

/* Whether the registration is being restored. The cluster's `news` is woken when that ends. */
bool ephemerals_is_restoring(const struct ephemerals *all, const struct node *node);

/* Whether the inode made its file, and no other registration has taken that over since. */
bool ephemerals_is_maker(const struct ephemerals *all, const struct inode *inode);
