/* export.h: writes nodes as files into a local directory, which is made if it is missing and must
 * be empty. Modes and times are kept, and so are owners if root does it. */
#pragma once

#include <coord/node.h>

struct export
{
    const char *directory;
    int fd;
    bool has_made_directory;
    struct buffer made; /* Each file's path and stat, in order. */
};

/* Each returns 0 or a negative errno value. Whatever the outcome, export_end() follows. */
int export_begin(struct export *e, const char *directory);

/* `path` is below the top node, which comes first with the path "". A directory comes before all
 * that is in it. A top node that is no directory is written under its own name. */
int export_put(struct export *e, const char *path, const struct coord_entry *node);

/* Completes the directories, or after an error removes all that was written. Returns the error. */
int export_end(struct export *e, int error);
