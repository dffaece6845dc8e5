/* unprivileged.h: what an ordinary user does in place of root's mount calls. fusermount3 mounts and
 * unmounts, and a user namespace of a moment's life clones the mount for the replay helper. */
#pragma once

#include "fs/mount/kernel/options.h"

/* Mounts on o->mountpoint, for this user alone. Returns the /dev/fuse descriptor, or exits. */
int unprivileged_mount(const struct options *o);

/* Lazily. Returns 0, or -1 and sets errno. */
int unprivileged_unmount(const char *mountpoint);

/* Returns what clone_mount(mountpoint) does, which runs where it has the right to: a descriptor or
 * a negative errno. clone_mount may only make system calls. */
int unprivileged_clone(const char *mountpoint, int (*clone_mount)(int dir, const char *path));

/* The setting that makes unprivileged_clone() fail with that error, as a sentence; or NULL. */
const char *unprivileged_clone_advice(int error);
