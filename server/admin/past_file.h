/* past_file.h: the history in a backup, and on its way into a new cluster. A backup has the
 * chunks of a copy (server/past/store.h) as they came, in a table beside the tree's. These show
 * progress, and log why they fail. */
#pragma once

#include "server/admin/tree_file.h"
#include "server/past/store.h"

/* Adds a chunk of history. Call it between the first part of a backup and its last. */
bool past_file_save(struct tree_file *backup, struct bytes chunk);

/* Checks the backup's history against the checksum of its position, and has `to` receive it, unless
 * that is NULL. */
bool past_file_load(const char *backup, uint64_t history_checksum, struct past_store *to);

/* Has `to` receive the history in a data directory, if that reaches as far as zxid. */
bool past_file_salvage(const char *data, uint64_t zxid, struct past_store *to);

/* Returns whether the call succeeded. */
bool past_file_check(const struct past_store *store, int error);
