/* database.h: one SQLite file, with one connection, used by one thread at a time.
 * The first error sticks: later calls do nothing until database_finish() reports it, so a
 * transaction reads as a straight line. Errors are -ENOSPC, -EIO, -EBADMSG for damage, and -EPROTO
 * for a file from a newer version. */
#pragma once

#include <coord/bytes.h>

#include <sqlite3.h>

/* A file has the first format until it contains something that the first release cannot read. */
enum { DATABASE_VERSION_FIRST = 1, DATABASE_VERSION = 2, DATABASE_TROUBLE_BYTES = 512 };

struct database {
    sqlite3 *sqlite;
    char *path;
    sqlite3_stmt *begin, *commit;
    int error;
    char trouble[DATABASE_TROUBLE_BYTES]; /* The last error in words, with the file's path. */
};

struct database_layout {
    int32_t application_id;
    const char *pragmas;
    const char *schema; /* For a new file. NULL opens an existing one, read-only. */
};

/* A new file is private. What a killed process left in the page cache is made durable, since it is
 * about to be believed. Whatever the outcome, database_close() follows. */
void database_open(struct database *db, const char *path, const struct database_layout *layout);
/* Also finalizes all statements. */
void database_close(struct database *db);

/* Marks the file as of DATABASE_VERSION, in the present transaction. */
void database_raise_version(struct database *db);

/* Rewrites the file and empties its write-ahead log, so that no deleted row is left in either. */
void database_scrub(struct database *db);

sqlite3_stmt *database_prepare(struct database *db, const char *sql);
void database_execute(struct database *db, const char *sql);
/* The number in the first row of a query, or 0. */
uint64_t database_ask(struct database *db, const char *sql);
void database_bind_number(sqlite3_stmt *statement, int index, uint64_t number);
void database_bind_blob(sqlite3_stmt *statement, int index, struct bytes bytes);
void database_bind_text(sqlite3_stmt *statement, int index, struct bytes bytes);

/* Steps to the next row. At the end, or after an error, it resets the statement. */
bool database_next(struct database *db, sqlite3_stmt *statement);
/* Runs a statement whose rows do not matter. */
void database_run(struct database *db, sqlite3_stmt *statement);
uint64_t database_number(sqlite3_stmt *statement, int column);
struct bytes database_bytes(sqlite3_stmt *statement, int column);

void database_fail(struct database *db, int error, const char *why);
/* For a system call that has just failed. */
void database_fail_with_errno(struct database *db);

/* Returns the error that stuck, if any, after rolling back. */
int database_finish(struct database *db);
