/* control.h: the questions that a mount's @status answers (see fs/control.h). */
#pragma once

#include "fs/cli/read/location.h"

#include <coord/past.h>
#include <coord/session.h>

/* All zeroes is an empty one. The answer borrows from the rest. */
struct control_answer {
    struct coord_answer answer;
    struct buffer reply, scratch;
};

/* These two return the answer's error, which may be that of the call. */
int control_ask_past(int status_fd, const struct coord_past_query *query, struct control_answer *a);
/* The directory as the servers have it, with all of its children, or only with `name`. */
int control_list(int dir, const char *name, struct control_answer *a);
void control_answer_free(struct control_answer *a);

/* A path on a mount, and one moment of it. */
struct past_path {
    struct location location;
    const char *path; /* Below the location's anchor. */
    uint64_t zxid;
};

/* Finds the path as it is now, and the zxid of `when`. Nothing need be there, now or then.
 * A `when` that is no moment is bad usage. Close the location whatever the outcome. */
int past_path_find(struct past_path *p, const char *path, unsigned flags, const char *when);

/* Asks about `path` below the anchor, at the moment. */
int past_path_ask(const struct past_path *p, uint8_t kind, const char *path,
                  struct control_answer *a);

typedef int past_name_visitor(void *context, const char *child_path);

/* Visits each child that a COORD_PAST_LIST or COORD_PAST_NAMES gives, until one returns an error.
 */
int past_path_each_child(const struct past_path *p, uint8_t kind, const char *path,
                         past_name_visitor *visit, void *context);

typedef int past_node_visitor(void *context, const char *path, const struct coord_entry *node);

/* Visits the node with its data, and then all below it in the order of their names, each with its
 * path below the first. After an error *failed is the node's path, for the caller to free. */
int past_path_walk(const struct past_path *p, past_node_visitor *visit, void *context,
                   char **failed);

/* A path below `directory`, which the caller frees. Either part may be empty. */
char *path_join(const char *directory, const char *name);
