/* plan.h: the operations that make a path on a mount equal to an image.
 * What differs is written, and what does not is checked. So if the plan commits, the path is equal
 * to the image, whatever others did while it was being made. Ephemerals stay, and so do the
 * directories that hold them. */
#pragma once

#include "fs/cli/release/image.h"
#include "fs/cli/write/batch.h"

struct plan_options {
    bool sets_owners;      /* As far as this user may. Otherwise owners stay as they are. */
    bool keeps_top_mode;   /* Of a directory that is there already. */
    bool prints;           /* A line for each change. */
    const char *shown_top; /* What those lines call the path. */
};

/* All zeroes is an empty one. */
struct plan {
    struct batch checks, changes; /* Data is borrowed from the image. */
    char *failed;                 /* After an error: the path of its cause, as in an operation. */
};

/* `dir` holds the path's last name, or is the path itself if `name` is empty. Operations have paths
 * below the anchor, as `path` is. */
int plan_make(struct plan *plan, const struct image *image, int dir, const char *name,
              const char *path, const struct plan_options *options);

/* Commits all of it at once, through the anchor's @status. */
int plan_commit(struct plan *plan, int anchor_status_fd);

void plan_free(struct plan *plan);
