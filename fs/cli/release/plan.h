/* plan.h: the operations that make a path on a mount equal to an image. What differs is written,
 * and what does not is checked. So if the plan commits, the path is equal to the image, whatever
 * others did while it was being made. Ephemerals stay, and so do the directories that contain
 * them. */
#pragma once

#include "fs/cli/release/image.h"
#include "fs/cli/write/batch.h"

struct plan_options {
    bool sets_owners;      /* Give nodes the image's owners, as far as this user may. */
    bool keeps_top_mode;   /* Leave the top directory's mode as it is, if that directory exists. */
    bool prints;           /* Print a line for each change. */
    const char *shown_top; /* What those lines call the path. */
};

/* All zeroes is an empty plan. */
struct plan {
    struct batch checks, changes; /* Data is borrowed from the image. */
    char *failed;                 /* After an error: the path of its cause, as in an operation. */
};

/* Plans to make `name` in `dir` equal to the image; or, if `name` is empty, `dir` itself. `path` is
 * that same node's path below the anchor, with which the operations' paths start. */
int plan_make(struct plan *plan, const struct image *image, int dir, const char *name,
              const char *path, const struct plan_options *options);

/* Commits the whole plan at once, through the anchor's @status. */
int plan_commit(struct plan *plan, int anchor_status_fd);

void plan_free(struct plan *plan);
