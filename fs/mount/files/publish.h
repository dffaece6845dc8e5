/* publish.h: commits a draft, whole. A publication belongs to its handle and not to a request, so
 * it goes on if an fsync stops waiting, and is never sent twice. */
#pragma once

#include "fs/mount/files/handle.h"

/* Publishes the handle's draft, if it has one, on behalf of r. True once that has committed. */
bool publish(struct request *r, struct handle *handle);

/* Publishes the inode if it is a new file, after giving another process that is writing it time to
 * finish. True once it is not a new file any more. */
bool publish_birth(struct request *r, struct inode *inode);

/* Publishes the opens with O_TRUNC that have yet to write, so that an append comes after them. */
bool publish_truncations(struct request *r, struct inode *inode);

/* Waits while a draft that nobody can be waiting for in close() is being published. */
bool publish_await_late(struct request *r, const struct inode *inode);

/* Stops trying, and keeps the draft's bytes in a local file. */
void publish_give_up(struct handle *handle, int error);

/* Whether a file of that name is on its way from one of the directory's boxes. */
bool publish_is_dropping(const struct mount *m, const struct node *dir, const char *name);
