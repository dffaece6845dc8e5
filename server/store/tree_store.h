/* tree_store.h: disk.h's tree lane: a checkpoint as one table for each kind of record, with a
 * checksum in every row. A backup is the same tables in a file of its own.
 * A file starts with the original tables and columns, and gains the rest with the first record that
 * needs one. So a server can go back to its last release until the cluster's rules are raised.
 * Calls return 0 or an error of database.h, and leave its words in db.trouble. */
#pragma once

#include "lib/sqlite/database.h"
#include "server/store/disk.h"
#include "server/tree/records/record.h"

#define TREE_STORE_FILE "tree.db"

enum tree_store_use { TREE_STORE_CHECKPOINTS, TREE_STORE_NEW_BACKUP, TREE_STORE_OLD_BACKUP };

struct tree_store {
    struct database db;
    struct {
        sqlite3_stmt *put, *remove, *clear, *select;
        size_t width; /* The columns that the file has, or 0 if it lacks the table. */
    } tables[RECORD_TABLES];
    bool is_widening; /* Tables or columns were added by a transaction that has not committed. */
    sqlite3_stmt *put_position, *select_position;
};

/* Whatever the outcome, tree_store_close() follows. */
int tree_store_open(struct tree_store *s, const char *path, enum tree_store_use use);
void tree_store_close(struct tree_store *s);

int tree_store_write(struct tree_store *s, const struct disk_tree_job *job);

struct tree_store_reader {
    void *context;
    int (*records)(void *context, struct bytes run);
    int (*position)(void *context, uint64_t zxid, struct bytes meta);
};

/* Gives all records and then the position, or nothing if no checkpoint was ever committed. If the
 * reader fails, the file counts as damaged. */
int tree_store_load(struct tree_store *s, const struct tree_store_reader *reader);
