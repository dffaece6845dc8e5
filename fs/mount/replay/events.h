/* events.h: makes the kernel raise inotify events for changes that it did not see.
 * FUSE cannot raise them. So a helper process repeats each change as a system call on the mount,
 * and we, knowing its pid, answer as the tree was before the change and commit nothing.
 *   R1  Replays run one at a time, in commit order, after the cache shows their change.
 *   R2  No call depends on a replay: the helper needs directory locks that callers may hold.
 *   R3  No replay contradicts what the kernel has reported since about a local change. */
#pragma once

#include "fs/mount/replay/queue.h"

void replay_change(struct replay_queue *q, struct cluster *c, const struct change *change);

/* Raises DELETE for a new file that does not exist after all, though watchers heard CREATE. */
void replay_vanished(struct replay_queue *q, struct file *dir, const char *name, struct file *file);

/* Whether a move of that directory to another parent is still to be replayed, or was since then. */
bool replay_moves_entry_since(const struct file *dir, int64_t since_ms);
/* Whether the kernel may still have that name for a file whose move or removal has yet to be
 * replayed. */
bool replay_will_vacate(const struct replay_queue *q, struct file *dir, const char *name);

/* Call these before replying to a local call, whose events the kernel raises itself. */

/* The kernel is about to report that the name leads to `told`, or to nothing if that is NULL. */
void replay_overtake_name(struct replay_queue *q, struct file *dir, const char *name,
                          struct file *told);
/* The kernel is about to report a REPLAY_MOVE or REPLAY_REMOVE of that file, which may be NULL. */
void replay_overtake_file(struct replay_queue *q, struct file *file, enum replay_kind kind);
/* The kernel is about to report what a REPLAY_WRITE, REPLAY_MODIFY or REPLAY_ATTRIB would. */
void replay_overtake_event(struct replay_queue *q, const struct inode *inode,
                           enum replay_kind kind);
