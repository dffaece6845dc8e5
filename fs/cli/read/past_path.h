/* past_path.h: reads a path, and all below it, as it was at one moment of the history. */
#pragma once

#include "fs/cli/read/control.h"
#include "fs/cli/read/location.h"

/* A path on a mount, and one moment of it. */
struct past_path {
    struct location location;
    const char *path; /* Below the location's anchor (see location.h). */
    uint64_t zxid;
};

/* Finds the path as it is now, and the zxid of `when`. Nothing need be there, now or then.
 * A `when` that is no moment is bad usage. Close the location whatever the outcome. */
int past_path_find(struct past_path *p, const char *path, unsigned flags, const char *when);

/* Sends a query of that COORD_PAST_ kind about `path`, which is below the anchor, at p's moment. */
int past_path_ask(const struct past_path *p, uint8_t kind, const char *path,
                  struct control_answer *a);

typedef int past_child_visitor(void *context, const char *path, const struct coord_entry *child);

/* Visits each child of `path`, until a visit returns an error. `kind` is one of the
 * COORD_PAST_ kinds that list. */
int past_path_each_child(const struct past_path *p, uint8_t kind, const char *path,
                         past_child_visitor *visit, void *context);

typedef int past_node_visitor(void *context, const char *path, const struct coord_entry *node);

/* Visits p's node with its data, and then all below it in the order of their names. Paths are
 * relative to p's node. After an error *failed is the path at fault, for the caller to free. */
int past_path_walk(const struct past_path *p, past_node_visitor *visit, void *context,
                   char **failed);
