/* salvage.h: the tree in a stopped server's data directory, for when its quorum is lost. */
#pragma once

#include "server/admin/tree_file.h"

/* Applies the whole log to the checkpoint, also what is not known to be committed: the lost servers
 * may have acknowledged it. Returns NULL, and logs why, if it cannot. */
struct tree *salvage_load(const char *data, struct tree_file_position *position);
