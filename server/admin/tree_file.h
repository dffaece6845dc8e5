/* tree_file.h: whole trees to and from the files of tree_store.h, for backup and restore.
 * These show progress, and log why they fail. */
#pragma once

#include "server/store/tree_store.h"
#include "server/tree/tree.h"

/* Returns NULL unless every checksum and the tree's digest are right. A server's file may have no
 * checkpoint yet, which reads as a new tree at zxid 0. */
struct tree *tree_file_load(const char *path, enum tree_store_use use, uint64_t *zxid);

struct tree_file {
    struct tree_store store;
    uint64_t bytes;
};

/* Whatever the outcome, tree_file_close() follows. */
bool tree_file_create(struct tree_file *f, const char *path, enum tree_store_use use);
/* The first part begins the checkpoint. */
bool tree_file_save(struct tree_file *f, struct disk_tree_job part);
void tree_file_close(struct tree_file *f);
