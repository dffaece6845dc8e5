/* log_store.h: disk.h's log lane, in the files log.db and log.mark.
 * SQLite takes a damaged write-ahead log for one that a crash truncated, and drops commits without
 * a word. So the mark notes, outside SQLite, how far the log has been durable. It is written after
 * a commit and without a sync: it may trail the log, and never leads it.
 * Calls return 0 or an error of database.h, and leave its words in db.trouble. */
#pragma once

#include "lib/sqlite/database.h"
#include "server/store/disk.h"

#define LOG_STORE_FILE "log.db"
#define LOG_STORE_MARK_FILE "log.mark"

enum { LOG_STORE_ANY_ID = 0 }; /* For a reader that is not the log's server. */

struct log_mark {
    uint64_t zxid, epoch;
};

struct log_store {
    struct database db;
    sqlite3_stmt *append, *trim, *truncate, *promise;
    uint32_t id;
    int mark_fd;
    struct log_mark mark;
};

/* Whatever the outcome, log_store_close() follows. */
int log_store_open(struct log_store *s, const char *directory, uint32_t id);
void log_store_close(struct log_store *s);

/* Comes before any write. Gives the batches in order, and stops if `take` fails. -EINVAL if the log
 * is another server's. */
int log_store_load(struct log_store *s, int (*take)(void *context, struct bytes batch),
                   void *context, struct disk_promise *promise);

int log_store_write(struct log_store *s, const struct disk_log_write *write);

/* Rewrites the file, as database_scrub() does. */
int log_store_scrub(struct log_store *s);
