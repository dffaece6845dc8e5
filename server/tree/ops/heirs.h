/* heirs.h: a shell's tools edit a file by putting a new one in its place. If the old one was a
 * ZooKeeper client's, the new one is its heir: to clients it is the same node, written once more.
 * A file is an heir if it takes the name
 *   - by a rename over the old one, as sed -i does;
 *   - after the same mount has renamed the old one, as vim does; or
 *   - after the same process has removed the old one, as mv does from another filesystem.
 * For the last two, a session remembers the last few nodes that it took from their names.
 * All of this needs rules 2, and does nothing before. */
#pragma once

#include "server/tree/ops/ops.h"

/* Whether a persistent file that the operation put there would be an heir. */
bool heirs_are_expected(const struct op_context *c, const struct place *p);

/* Returns -EINVAL for a name that looks shortened, which only an heir may take (names.h, N2). */
int heirs_check_name(const struct op_context *c, const struct place *p, bool is_heir);

/* Call just before the operation renames or removes the node, and after heirs_inherit(). */
void heirs_note_leaving(const struct op_context *c, const struct node_record *node);

/* Call just before the node takes the place. Changes only the record, if it is an heir. */
void heirs_inherit(const struct op_context *c, const struct place *p, struct node_record *node);
