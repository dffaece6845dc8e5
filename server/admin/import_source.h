/* import_source.h: reads a live ZooKeeper's tree, parents first, with many requests in flight.
 * On failure *error is one line, which the caller frees. */
#pragma once

#include "server/admin/zk_client.h"
#include "server/tree/entry.h"

enum source_finding {
    SOURCE_NODE,       /* A persistent node, whole. */
    SOURCE_EPHEMERAL,  /* From here on, only the node's path is filled in. */
    SOURCE_FORBIDDEN,  /* Its data or its ACL's hashes are hidden from us; so is all below it. */
    SOURCE_UNNAMEABLE, /* No node of ours can have its name, or be that deep; nor any below it. */
    SOURCE_SYSTEM,     /* Something that was put in /zookeeper, which our port makes up. */
    SOURCE_FINDINGS,
};

/* The node lasts until the visitor returns. Returning false stops the walk. */
typedef bool source_visitor(void *context, enum source_finding finding,
                            const struct tree_import *node, char **error);

/* Visits the ancestors of `top` but for the root, then `top`, an absolute path, and all below it
 * but for ZooKeeper's own nodes. */
bool source_walk(struct zk_client *s, const char *top, source_visitor *visit, void *context,
                 char **error);
