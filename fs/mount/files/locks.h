/* locks.h: a handle's place in the queue of a file's lock, which the servers keep.
 * A lock is LOCK_GRANTED when they say so, and LOCK_HELD when flock(2) has returned. From then on
 * the guard stops whoever shares the descriptor if the lease runs out. */
#pragma once

#include "fs/mount/files/handle.h"

/* Joins the queue. Then lock.state leaves LOCK_WAITING, for LOCK_NONE if lock.error is set. */
void lock_ask(struct handle *handle, bool shared, bool no_wait, pid_t pid);

/* Turns LOCK_GRANTED into LOCK_HELD, if the mount has seen all that came before the grant and the
 * guard would have time to act. */
bool lock_try_accept(struct handle *handle);

/* Leaves the queue, holding or waiting, without waiting for the commit. */
void lock_release(struct handle *handle);

void locks_granted(struct mount *m, uint64_t token, uint64_t fence);
void locks_connected(struct mount *m);
void locks_expired(struct mount *m);

/* A host that was paused wakes past its lease, and serves nothing until its holders are gone. */
void locks_check_lease(struct mount *m);
