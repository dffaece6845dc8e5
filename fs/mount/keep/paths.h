/* paths.h: where the paths of `-o keep` lead at present. Symlinks on them are followed. */
#pragma once

#include "fs/mount/cache/mirror.h"

struct kept_paths {
    GPtrArray *nodes; /* All that the paths pass or end at, from the root down. Referenced. */
    GPtrArray *tops;  /* The nodes that a path ends at. */
    GArray *names;    /* As struct place: the names that were looked for, found or not. */
    bool is_settled;  /* False while a directory on the way has yet to be listed. */
};

/* Starts with no path. */
void kept_paths_init(struct kept_paths *p, struct mirror *m);
void kept_paths_destroy(struct kept_paths *p, struct mirror *m);

/* Follows a path from the mount's root as far as the cache allows, and asks for what is missing.
 * A symlink that leads out of the mount ends it. */
void kept_paths_add(struct kept_paths *p, struct mirror *m, const char *path,
                    const char *mountpoint);

bool kept_paths_name(const struct kept_paths *p, const struct node *dir, const char *name);
