/* tree_store.c: stores the tree's records in SQLite tables that record_schema describes. */
#include "server/store/tree_store.h"

#include "lib/base.h"

#include <xxhash.h>

enum {
    TREE_APPLICATION_ID = 0x43647472,   /* "Cdtr" */
    BACKUP_APPLICATION_ID = 0x4364626b, /* "Cdbk" */
};

/* Others may read tree.db while the server runs, so it is not locked exclusively. Large pages
 * save system calls, and a WAL that is kept saves allocating its blocks again. */
static const char *const pragmas[] = {
    [TREE_STORE_CHECKPOINTS] = "PRAGMA page_size = 16384; PRAGMA wal_autocheckpoint = 250;"
                               "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;"
                               "PRAGMA journal_size_limit = 33554432; PRAGMA cache_size = -1024",
    [TREE_STORE_NEW_BACKUP] = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768",
    [TREE_STORE_OLD_BACKUP] = "",
};

static const char *const type_names[] = {
    [RECORD_NUMBER] = "INTEGER", [RECORD_TEXT] = "TEXT", [RECORD_BLOB] = "BLOB"};

static void describe_table(sqlite3_str *sql, const struct record_schema *t)
{
    sqlite3_str_appendf(sql, "CREATE TABLE \"%w\" (", t->name);
    for (size_t i = 0; i < t->original_count; i++)
        sqlite3_str_appendf(sql, "\"%w\" %s%s, ", t->columns[i].name,
                            type_names[t->columns[i].type], i == 0 ? " PRIMARY KEY" : "");
    sqlite3_str_appendall(sql, "row_checksum INTEGER);");
}

static char *describe_tables(void)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);

    for (size_t table = 0; table < RECORD_ORIGINAL_TABLES; table++)
        describe_table(sql, &record_schema[table]);
    sqlite3_str_appendall(sql, "CREATE TABLE checkpoint (one INTEGER PRIMARY KEY, zxid INTEGER, "
                               "meta BLOB, checksum INTEGER)");
    return allocated(sqlite3_str_finish(sql));
}

/* In the file, the checksum stands between the original columns and the added ones. */
static int file_column_of(const struct record_schema *t, size_t column)
{
    return (int)(column + (column >= t->original_count));
}

static sqlite3_stmt *prepare(struct tree_store *s, char *sql)
{
    sqlite3_stmt *statement = database_prepare(&s->db, allocated(sql));

    sqlite3_free(sql);
    return statement;
}

static size_t width_in_file(struct tree_store *s, size_t table)
{
    const struct record_schema *t = &record_schema[table];
    sqlite3_stmt *columns = prepare(s, sqlite3_mprintf("PRAGMA table_info(\"%w\")", t->name));
    size_t count = 0;

    while (database_next(&s->db, columns))
        count++;
    sqlite3_finalize(columns);
    if (count == 0) /* If it had rows, the digest will show that. */
        return 0;
    if (count <= t->original_count || count > t->column_count + 1)
        database_fail(&s->db, -EBADMSG, "a table has other columns");
    return s->db.error == 0 ? count - 1 : 0;
}

static void prepare_table(struct tree_store *s, size_t table)
{
    const char *name = record_schema[table].name;
    typeof(*s->tables) *t = &s->tables[table];

    sqlite3_finalize(t->put);
    sqlite3_finalize(t->remove);
    sqlite3_finalize(t->clear);
    sqlite3_finalize(t->select);
    *t = (typeof(*t)){.width = width_in_file(s, table)};
    if (t->width == 0)
        return;

    sqlite3_str *put = sqlite3_str_new(NULL);
    sqlite3_str_appendf(put, "REPLACE INTO \"%w\" VALUES (", name);
    for (size_t i = 0; i < t->width; i++)
        sqlite3_str_appendall(put, "?, ");
    sqlite3_str_appendall(put, "?)");
    t->put = prepare(s, sqlite3_str_finish(put));
    t->remove = prepare(s, sqlite3_mprintf("DELETE FROM \"%w\" WHERE rowid = ?", name));
    t->clear = prepare(s, sqlite3_mprintf("DELETE FROM \"%w\"", name));
    t->select = prepare(s, sqlite3_mprintf("SELECT * FROM \"%w\"", name));
}

static void prepare_tables(struct tree_store *s)
{
    for (size_t table = 0; table < RECORD_TABLES; table++)
        prepare_table(s, table);
}

/* Gives the file every table and column. The rows that it has are not rewritten. */
static void widen(struct tree_store *s)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);

    for (size_t table = 0; table < RECORD_TABLES; table++) {
        const struct record_schema *t = &record_schema[table];

        if (s->tables[table].width == 0)
            describe_table(sql, t);
        for (size_t i = MAX(s->tables[table].width, t->original_count); i < t->column_count; i++)
            sqlite3_str_appendf(sql, "ALTER TABLE \"%w\" ADD COLUMN \"%w\" %s;", t->name,
                                t->columns[i].name, type_names[t->columns[i].type]);
    }
    char *text = allocated(sqlite3_str_finish(sql));
    s->is_widening = true;
    database_execute(&s->db, text);
    sqlite3_free(text);
    database_raise_version(&s->db);
    prepare_tables(s);
}

int tree_store_open(struct tree_store *s, const char *path, enum tree_store_use use)
{
    char *schema = describe_tables();
    struct database_layout layout = {
        .application_id =
            use == TREE_STORE_CHECKPOINTS ? TREE_APPLICATION_ID : BACKUP_APPLICATION_ID,
        .pragmas = pragmas[use],
        .schema = use == TREE_STORE_OLD_BACKUP ? NULL : schema,
    };

    *s = (struct tree_store){0};
    database_open(&s->db, path, &layout);
    sqlite3_free(schema);
    prepare_tables(s);
    s->put_position = database_prepare(&s->db, "REPLACE INTO checkpoint VALUES (1, ?, ?, ?)");
    s->select_position = database_prepare(&s->db, "SELECT zxid, meta, checksum FROM checkpoint");
    return database_finish(&s->db);
}

void tree_store_close(struct tree_store *s)
{
    database_close(&s->db);
}

static void store_record(struct tree_store *s, const struct record *r, struct bytes encoded)
{
    const struct record_schema *t = &record_schema[r->table];

    if (s->db.error == 0 && record_width(r) > s->tables[r->table].width)
        widen(s);
    if (s->db.error != 0)
        return;
    if (r->deleted) {
        database_bind_number(s->tables[r->table].remove, 1, r->key);
        database_run(&s->db, s->tables[r->table].remove);
        return;
    }
    sqlite3_stmt *put = s->tables[r->table].put;
    for (size_t i = 0; i < s->tables[r->table].width; i++) {
        const struct record_column *column = &t->columns[i];
        int parameter = file_column_of(t, i) + 1;

        if (column->type == RECORD_NUMBER)
            database_bind_number(put, parameter, record_number(r, column));
        else if (column->type == RECORD_TEXT)
            database_bind_text(put, parameter, record_bytes(r, column));
        else
            database_bind_blob(put, parameter, record_bytes(r, column));
    }
    database_bind_number(put, (int)t->original_count + 1, XXH3_64bits(encoded.at, encoded.len));
    database_run(&s->db, put);
}

static void store_records(struct tree_store *s, struct bytes records)
{
    struct reader run = reader_of(records);
    struct record record;

    for (struct bytes before = run.rest; record_decode(&run, &record); before = run.rest)
        store_record(s, &record, bytes_of(before.at, before.len - run.rest.len));
    if (run.failed)
        database_fail(&s->db, -EIO, "the records to store are malformed");
}

static uint64_t checksum_of_position(uint64_t zxid, struct bytes meta)
{
    return XXH3_64bits_withSeed(meta.at, meta.len, zxid);
}

int tree_store_write(struct tree_store *s, const struct disk_tree_job *job)
{
    if (job->begins && !sqlite3_get_autocommit(s->db.sqlite))
        database_execute(&s->db, "ROLLBACK");
    if (job->begins && s->is_widening) /* The widening was rolled back. */
        prepare_tables(s);
    if (job->begins)
        database_run(&s->db, s->db.begin);
    else if (sqlite3_get_autocommit(s->db.sqlite))
        database_fail(&s->db, -EIO, "the checkpoint was abandoned");
    for (size_t table = 0; job->begins && job->replaces && table < RECORD_TABLES; table++)
        if (s->tables[table].width > 0)
            database_run(&s->db, s->tables[table].clear);
    store_records(s, job->records);
    if (job->commits) {
        database_bind_number(s->put_position, 1, job->zxid);
        database_bind_blob(s->put_position, 2, job->meta);
        database_bind_number(s->put_position, 3, checksum_of_position(job->zxid, job->meta));
        database_run(&s->db, s->put_position);
        database_run(&s->db, s->db.commit);
        s->is_widening &= s->db.error != 0;
    }
    return database_finish(&s->db);
}

/* Encodes the row at which `select` stands. */
static void take_row(struct tree_store *s, size_t table, struct buffer *encoded)
{
    const struct record_schema *t = &record_schema[table];
    sqlite3_stmt *row = s->tables[table].select;
    struct record record;

    memset(&record, 0, sizeof record);
    record.table = (uint8_t)table;
    for (size_t i = 0; i < s->tables[table].width; i++) {
        if (t->columns[i].type == RECORD_NUMBER)
            record_set_number(&record, &t->columns[i], database_number(row, file_column_of(t, i)));
        else
            record_set_bytes(&record, &t->columns[i], database_bytes(row, file_column_of(t, i)));
    }
    encoded->len = 0;
    record_encode(encoded, &record);
    if (XXH3_64bits(encoded->at, encoded->len) != database_number(row, (int)t->original_count))
        database_fail(&s->db, -EBADMSG, "a row fails its checksum");
}

static void load_position(struct tree_store *s, const struct tree_store_reader *reader,
                          bool has_records)
{
    bool found = false;

    while (database_next(&s->db, s->select_position)) {
        uint64_t zxid = database_number(s->select_position, 0);
        struct bytes meta = database_bytes(s->select_position, 1);

        if (found || database_number(s->select_position, 2) != checksum_of_position(zxid, meta))
            database_fail(&s->db, -EBADMSG, "the checkpoint's position fails its checksum");
        else if (reader->position(reader->context, zxid, meta) != 0)
            database_fail(&s->db, -EBADMSG, "its rows do not add up to the tree that was stored");
        found = true;
    }
    if (has_records && !found)
        database_fail(&s->db, -EBADMSG, "the checkpoint has no position");
}

int tree_store_load(struct tree_store *s, const struct tree_store_reader *reader)
{
    struct buffer encoded = {0};

    for (size_t table = 0; table < RECORD_TABLES; table++) {
        while (s->tables[table].width > 0 && database_next(&s->db, s->tables[table].select)) {
            take_row(s, table, &encoded);
            if (s->db.error == 0 && reader->records(reader->context, buffer_bytes(&encoded)) != 0)
                database_fail(&s->db, -EBADMSG, "a row does not fit the tree");
        }
    }
    load_position(s, reader, encoded.len > 0);
    buffer_free(&encoded);
    return database_finish(&s->db);
}
