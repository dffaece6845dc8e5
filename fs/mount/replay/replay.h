/* replay.h: makes the kernel raise inotify events for changes that it did not see.
 * FUSE cannot raise them. So a helper process repeats each change as a system call on the mount,
 * and we, knowing its pid, answer as the tree was before the change and commit nothing.
 *   R1  Replays run one at a time, in commit order, after the cache shows their change.
 *   R2  Nothing waits for a replay: the helper needs directory locks that callers may hold.
 *   R3  No replay contradicts what the kernel has reported since about a local change. */
#pragma once

#include "fs/mount/request.h"

void replay_change(struct mount *m, const struct change *change);

/* Call these before replying to a local call, whose events the kernel raises itself. */

/* The kernel is about to report that the name leads to `told`, or to nothing if that is NULL. */
void replay_overtake_name(struct inode *dir, const char *name, struct inode *told);
/* It is about to rename or remove that inode, which may be NULL. */
void replay_overtake_inode(struct inode *inode);
/* It is about to report what a REPLAY_WRITE, REPLAY_MODIFY or REPLAY_ATTRIB would. */
void replay_overtake_event(struct inode *inode, enum replay_kind kind);

/* The kernel has reported a new file that does not exist. */
void replay_vanished(struct inode *dir, const char *name, struct inode *inode);

/* Hands the next replay to the helper, if it is idle. */
void replay_advance(struct mount *m);
/* The helper's socket is readable. Returns false if the helper is gone. */
bool replay_receive(struct mount *m);

/* The steps for the helper's calls. */
void replay_lookup(struct request *r);
void replay_make(struct request *r);
void replay_create(struct request *r);
void replay_open(struct request *r);
void replay_set_times(struct request *r);
void replay_unlink(struct request *r); /* Also rmdir and rename. */
