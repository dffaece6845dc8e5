/* rows.h: the cache's nodes as the rows of a kept copy (struct copy in base/host.h).
 * A row is whether the node's listing is known, and then its entry as on the wire. */
#pragma once

#include "fs/mount/cache/mirror.h"

/* Appends the node's id and its row. The root's id is 0 here, since `-o root` may change it. */
void row_put(struct buffer *rows, const struct cache *c, const struct node *node, bool with_data);

/* Puts the nodes into the cache of a disconnected mirror, and leaves the batch open. Returns the
 * set of those nodes, with a reference to each. */
GHashTable *rows_restore(struct bytes rows, struct mirror *m);
