/* salvage.h: the tree in a stopped server's data directory, for when its quorum is lost. */
#pragma once

#include "server/admin/past_file.h"

/* Applies the whole log to the checkpoint, also what is not known to be committed: the lost servers
 * may have acknowledged it. Installs the history in `past`, and leaves what the log adds to it in
 * `stream`. Returns NULL, and logs why, if it cannot. */
struct tree *salvage_load(const char *data, struct tree_file_position *position,
                          struct past_store *past, struct buffer *stream);
