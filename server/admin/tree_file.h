/* tree_file.h: whole trees to and from the files of tree_store.h, for backup and restore.
 * These show progress, and log why they fail. */
#pragma once

#include "server/store/tree_store.h"
#include "server/tree/tree.h"

struct tree_file_position {
    uint64_t zxid;
    int64_t taken_ns;          /* The wall time of that zxid's state, or 0 if that is not known. */
    uint64_t history_checksum; /* A backup's: see past_file.h. 0 if it has no history. */
};

/* Returns NULL unless every checksum and the tree's digest are right. A server's file may have no
 * checkpoint yet, which reads as a new tree at zxid 0. */
struct tree *tree_file_load(const char *path, enum tree_store_use use,
                            struct tree_file_position *position);

struct tree_file {
    struct tree_store store;
    uint64_t bytes, history_checksum;
};

/* Whatever the outcome, tree_file_close() follows. */
bool tree_file_create(struct tree_file *f, const char *path, enum tree_store_use use);
/* The first part begins the checkpoint. */
bool tree_file_save(struct tree_file *f, struct disk_tree_job part);
/* The last part of a backup, which records the time. */
bool tree_file_end_backup(struct tree_file *f, uint64_t zxid);
void tree_file_close(struct tree_file *f);
