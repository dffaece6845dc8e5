/* names.h: ZooKeeper's clients may use names that no file can have. Such a node's `long_name` is
 * the client's name. Its `name` is a short form, which is all that mounts and the rest of the tree
 * know.
 *   N1  The short form is the name's start, "~" and half of its SHA-256 in hexadecimal. It is
 *       stored, so the way that it is made must never change.
 *   N2  A client's name that looks like a short form gets a short form too, and a mount may not
 *       make up such a name in the subtree. So no two names collide. */
#pragma once

#include <coord/limits.h>

#include "server/tree/records/record.h"

bool zk_name_looks_shortened(struct bytes name);
/* Whether it is too long for a file, is reserved by mounts, or looks shortened. */
bool zk_name_needs_short_form(struct bytes name);
struct bytes zk_name_shorten(uint8_t storage[COORD_NAME_BYTES_MAX], struct bytes name);

/* The name by which clients know the node. */
static inline struct bytes zk_name_of(const struct node_record *node)
{
    return node->long_name.len > 0 ? node->long_name : node->name;
}
