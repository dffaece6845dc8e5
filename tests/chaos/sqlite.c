/* The workload in which all hosts write one SQLite file. Its table must behave as a log, so no
 * committed row is lost. There is no sync, and a connection lasts until it fails: SQLite's own
 * locks must bring each open file up to date. */
#include "tests/chaos/client.h"

#include <err.h>
#include <glib.h>
#include <inttypes.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

/* So many rows, with their index, stay well below a file's limit of 1 MiB. */
enum { ROWS_MAX = 4000, PADDING_BYTES = 100, BUSY_TIMEOUT_MS = 1000 };

static sqlite3 *db;

typedef int row_reader(void *context, int count, char **values, char **names);

/* SQLite also calls a file corrupt when reading it fails with EIO. */
static bool is_damaged(int result)
{
    int error = 0;

    if (result != SQLITE_CORRUPT && result != SQLITE_NOTADB)
        return false;
    sqlite3_file_control(db, "main", SQLITE_FCNTL_LAST_ERRNO, &error);
    return error == 0;
}

/* Returns SQLite's result. A failure closes the connection, which rolls its transaction back. */
static int execute(const char *sql, row_reader *read_row, void *context)
{
    int result = SQLITE_OK;

    if (!db) {
        g_autofree char *path = g_build_filename(dir_path, "../sqlite.db", NULL);

        result = sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE, NULL);
        sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    }
    if (result == SQLITE_OK)
        result = sqlite3_exec(db, sql, read_row, context, NULL);
    if (is_damaged(result))
        errx(1, "%s: %s", sql, sqlite3_errmsg(db));
    if (result != SQLITE_OK)
        sqlite3_close(g_steal_pointer(&db));
    return result;
}

static int chain_item(void *chain, int count, char **values, char **names)
{
    (void)count, (void)names;
    *(uint64_t *)chain = history_chain(*(uint64_t *)chain, strtoull(values[0], NULL, 10));
    return 0;
}

static int require_ok(void *context, int count, char **values, char **names)
{
    (void)context, (void)count;
    if (strcmp(values[0], "ok") != 0)
        errx(1, "%s: %s", names[0], values[0]);
    return 0;
}

static bool read_rows(void)
{
    struct operation o = begin(VERB_READ, 0, 0);

    return execute("SELECT item FROM log ORDER BY rowid", chain_item, &o.a) == SQLITE_OK &&
           finish(&o, true);
}

/* Returns whether the transaction was committed. It adds no row to a full table. */
static bool insert_row(void)
{
    uint64_t item = unique();
    g_autofree char *sql = g_strdup_printf("BEGIN IMMEDIATE; INSERT INTO log SELECT %" PRIu64
                                           ", randomblob(%d) WHERE (SELECT count(*) FROM log) < %d",
                                           item, PADDING_BYTES, ROWS_MAX);
    struct operation o;
    int result;

    if (execute(sql, NULL, NULL) != SQLITE_OK)
        return false;
    if (sqlite3_changes(db) == 0)
        return execute("COMMIT", NULL, NULL) == SQLITE_OK;
    o = announce(VERB_APPEND, item, 0);
    result = execute("COMMIT", NULL, NULL);
    return conclude(&o, result == SQLITE_OK     ? OUTCOME_OK
                        : result == SQLITE_BUSY ? OUTCOME_FAILED
                                                : OUTCOME_UNKNOWN);
}

/* integrity_check reports a page that it cannot read as damage, so it waits for the faults' end. */
static bool observe_sqlite(void)
{
    if (tick_ms > 0)
        return read_rows();
    return insert_row() && execute("PRAGMA integrity_check", require_ok, NULL) == SQLITE_OK &&
           read_rows();
}

static void change_sqlite(void)
{
    insert_row();
    read_rows();
}

const struct workload sqlite_workload = {"sqlite", observe_sqlite, change_sqlite};
