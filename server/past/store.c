/* store.c: opens the history's SQLite file, and keeps its statements and its row of totals. */
#include "server/past/state.h"

#include <stdlib.h>
#include <xxhash.h>

enum { PAST_APPLICATION_ID = 0x43646869 /* "Cdhi" */ };

/* A run packs successive versions of one name in one directory. The index has all that trimming
 * asks about, so that a trim reads no versions that it keeps. */
static const struct database_layout layout = {
    .application_id = PAST_APPLICATION_ID,
    .pragmas = "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL;"
               "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 500;"
               "PRAGMA journal_size_limit = 33554432; PRAGMA cache_size = -512",
    .schema = "CREATE TABLE runs (parent INTEGER, last_zxid INTEGER, first_zxid INTEGER,"
              "  count INTEGER, charge INTEGER, vacated INTEGER, checksum INTEGER, name BLOB,"
              "  versions BLOB);"
              "CREATE INDEX places ON runs"
              "  (parent, name, last_zxid, first_zxid, count, charge, vacated);"
              "CREATE TABLE data (id INTEGER, zxid INTEGER, checksum INTEGER, value BLOB,"
              "  PRIMARY KEY (id, zxid));"
              "CREATE TABLE seconds (second INTEGER PRIMARY KEY, count INTEGER, checksum INTEGER,"
              "  marks BLOB);"
              "CREATE TABLE totals (one INTEGER PRIMARY KEY, checksum INTEGER, numbers BLOB);"
              "CREATE TABLE scrubbed (one INTEGER PRIMARY KEY, zxid INTEGER)",
};

#define OF_PLACE "SELECT rowid FROM runs WHERE parent = ?1 AND name = ?2 "
#define SUMS "SELECT parent, name, sum(charge), sum(count), vacated, max(last_zxid) AS z FROM runs "

static const char *const texts[PAST_STATEMENTS] = {
    [SQL_PUT_TOTALS] = "REPLACE INTO totals VALUES (1, ?, ?)",
    [SQL_ADD_RUN] = "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [SQL_REMOVE_RUN] = "DELETE FROM runs WHERE rowid = ?",
    [SQL_RUN] = "SELECT parent, name, versions, charge, checksum FROM runs WHERE rowid = ?",
    [SQL_RUNS_OF_PLACE] = OF_PLACE "AND last_zxid >= ?3 ORDER BY last_zxid",
    [SQL_RUNS_OF_DIRECTORY] = "SELECT rowid FROM runs WHERE parent = ?",
    [SQL_RUNS_THROUGH] = "SELECT rowid FROM runs INDEXED BY places WHERE first_zxid <= ?",
    [SQL_RUN_AFTER] = OF_PLACE "AND last_zxid > ?3 ORDER BY last_zxid LIMIT 1",
    [SQL_RUN_THROUGH] = OF_PLACE "AND last_zxid <= ?3 ORDER BY last_zxid DESC LIMIT 1",
    [SQL_NEXT_NAME] = "SELECT name FROM runs WHERE parent = ?1 AND name > ?2 AND last_zxid > ?3 "
                      "ORDER BY name LIMIT 1",
    [SQL_PLACES] = SUMS "GROUP BY parent, name",
    [SQL_PLACES_BY_AGE] = SUMS "WHERE parent = ? GROUP BY name ORDER BY z, name",
    [SQL_PUT_VALUE] = "REPLACE INTO data VALUES (?, ?, ?, ?)",
    [SQL_VALUE] = "SELECT value, checksum FROM data WHERE id = ? AND zxid = ?",
    [SQL_REMOVE_VALUES] = "DELETE FROM data WHERE id = ? AND zxid BETWEEN ? AND ?",
    [SQL_PUT_SECOND] = "REPLACE INTO seconds VALUES (?, ?, ?, ?)",
    [SQL_SECONDS_BACK_FROM] = "SELECT * FROM seconds WHERE second <= ? ORDER BY second DESC",
    [SQL_REMOVE_SECONDS] = "DELETE FROM seconds WHERE second BETWEEN ? AND ?",
    [SQL_EARLY_SECOND] = "SELECT * FROM seconds ORDER BY second LIMIT ? "
                         "OFFSET (SELECT count(*) / 8 FROM seconds)",
};

sqlite3_stmt *past_sql(struct past_store *s, enum past_statement statement, const uint64_t *numbers,
                       size_t count)
{
    sqlite3_stmt *prepared = s->statements[statement];

    sqlite3_reset(prepared);
    for (size_t i = 0; i < count; i++)
        database_bind_number(prepared, (int)i + 1, numbers[i]);
    return prepared;
}

sqlite3_stmt *past_sql_at(struct past_store *s, enum past_statement statement,
                          struct past_place place, uint64_t zxid)
{
    sqlite3_stmt *prepared = PAST_SQL(s, statement, place.parent, 0, zxid);

    database_bind_blob(prepared, 2, place.name);
    return prepared;
}

uint64_t past_checksum(struct bytes bytes, uint64_t seed)
{
    return XXH3_64bits(bytes.at, bytes.len) ^ seed;
}

bool past_verify(struct past_store *s, sqlite3_stmt *row, int column, uint64_t checksum)
{
    if (database_number(row, column) != checksum)
        database_fail(&s->db, -EBADMSG, "a row fails its checksum");
    return s->db.error == 0;
}

void past_save_totals(struct past_store *s)
{
    struct buffer numbers = {0};

    for (size_t i = 0; i < PAST_TOTALS_NUMBERS; i++)
        buffer_u64(&numbers, s->totals.numbers[i]);
    /* SQLite neither writes nor syncs for a row that is replaced by its equal. */
    database_execute(&s->db, "DELETE FROM totals");
    sqlite3_stmt *put = PAST_SQL(s, SQL_PUT_TOTALS, past_checksum(buffer_bytes(&numbers), 0));
    database_bind_blob(put, 2, buffer_bytes(&numbers));
    database_run(&s->db, put);
    buffer_free(&numbers);
}

void past_load(struct past_store *s)
{
    sqlite3_stmt *totals = database_prepare(&s->db, "SELECT numbers, checksum FROM totals");
    sqlite3_stmt *scrubbed = database_prepare(&s->db, "SELECT zxid FROM scrubbed");

    s->totals = (struct past_totals){0};
    s->scrubbed_zxid = 0;
    while (database_next(&s->db, totals)) {
        struct reader numbers = reader_of(database_bytes(totals, 0));

        past_verify(s, totals, 1, past_checksum(numbers.rest, 0));
        for (size_t i = 0; i < PAST_TOTALS_NUMBERS; i++)
            s->totals.numbers[i] = reader_u64(&numbers);
    }
    while (database_next(&s->db, scrubbed))
        s->scrubbed_zxid = database_number(scrubbed, 0);
    sqlite3_finalize(totals);
    sqlite3_finalize(scrubbed);
    clock_load(s);
}

/* What a crash loses here is replayed from the replicated log, so only past_store_sync() need wait
 * for the disk. */
void past_open_file(struct past_store *s, const char *path)
{
    database_open(&s->db, path, &layout);
    database_execute(&s->db, "PRAGMA synchronous = NORMAL");
    for (size_t i = 0; i < PAST_STATEMENTS; i++)
        s->statements[i] = database_prepare(&s->db, texts[i]);
    past_load(s);
}

void past_open_reader(struct database *db, const char *path)
{
    database_open(db, path,
                  &(struct database_layout){.application_id = PAST_APPLICATION_ID,
                                            .pragmas = "PRAGMA cache_size = -256"});
}

void past_close_file(struct past_store *s)
{
    feed_drop_unwritten(s);
    buffer_free(&s->input);
    database_close(&s->db);
    memset(s->statements, 0, sizeof s->statements);
}

int past_store_open(struct past_store **store, const char *path)
{
    struct past_store *s = *store = allocated(calloc(1, sizeof *s));

    s->open_runs = runs_new_open();
    s->marks = g_array_new(false, false, sizeof(struct past_mark));
    s->copies = copies_new();
    past_open_file(s, path);
    return database_finish(&s->db);
}

void past_store_close(struct past_store *s)
{
    if (!s)
        return;
    past_store_discard(s);
    g_hash_table_unref(s->copies);
    past_close_file(s);
    g_hash_table_unref(s->open_runs);
    g_array_unref(s->marks);
    free(s);
}

const char *past_store_trouble(const struct past_store *s)
{
    return s->db.trouble;
}

struct past_summary past_store_summary(const struct past_store *s)
{
    return (struct past_summary){.zxid = s->totals.zxid,
                                 .oldest_zxid = s->totals.oldest_zxid,
                                 .oldest_ns = s->totals.oldest_ns,
                                 .bytes = s->totals.version_bytes + s->totals.mark_bytes,
                                 .limits = s->totals.limits,
                                 .purged_zxid = s->totals.purged_zxid,
                                 .scrubbed_zxid = s->scrubbed_zxid};
}

int past_store_sync(struct past_store *s, uint64_t zxid)
{
    feed_take(s, &(struct buffer){0});
    if (s->db.error == 0)
        s->totals.zxid = MAX(s->totals.zxid, zxid);
    database_execute(&s->db, "PRAGMA synchronous = FULL");
    feed_write(s);
    database_execute(&s->db, "PRAGMA synchronous = NORMAL");
    return database_finish(&s->db);
}

int past_store_scrub(struct past_store *s)
{
    g_hash_table_remove_all(s->copies);
    feed_write(s);
    database_scrub(&s->db);
    return database_finish(&s->db);
}

int past_store_note_scrubbed(struct past_store *s, uint64_t zxid)
{
    sqlite3_stmt *put = database_prepare(&s->db, "REPLACE INTO scrubbed VALUES (1, ?)");

    database_bind_number(put, 1, zxid);
    database_run(&s->db, put);
    sqlite3_finalize(put);
    if (s->db.error == 0)
        s->scrubbed_zxid = zxid;
    return database_finish(&s->db);
}
