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

static char *describe_tables(void)
{
    static const char *const types[] = {
        [RECORD_NUMBER] = "INTEGER", [RECORD_TEXT] = "TEXT", [RECORD_BLOB] = "BLOB"};
    sqlite3_str *sql = sqlite3_str_new(NULL);

    for (const struct record_schema *t = record_schema; t < record_schema + RECORD_TABLES; t++) {
        sqlite3_str_appendf(sql, "CREATE TABLE \"%w\" (", t->name);
        for (size_t i = 0; i < t->column_count; i++)
            sqlite3_str_appendf(sql, "\"%w\" %s%s, ", t->columns[i].name, types[t->columns[i].type],
                                i == 0 ? " PRIMARY KEY" : "");
        sqlite3_str_appendall(sql, "row_checksum INTEGER);");
    }
    sqlite3_str_appendall(sql, "CREATE TABLE checkpoint (one INTEGER PRIMARY KEY, zxid INTEGER, "
                               "meta BLOB, checksum INTEGER)");
    return allocated(sqlite3_str_finish(sql));
}

static sqlite3_stmt *prepare(struct tree_store *s, char *sql)
{
    sqlite3_stmt *statement = database_prepare(&s->db, allocated(sql));

    sqlite3_free(sql);
    return statement;
}

static void prepare_table(struct tree_store *s, size_t table)
{
    const struct record_schema *t = &record_schema[table];
    sqlite3_str *put = sqlite3_str_new(NULL);

    sqlite3_str_appendf(put, "REPLACE INTO \"%w\" VALUES (", t->name);
    for (size_t i = 0; i < t->column_count; i++)
        sqlite3_str_appendall(put, "?, ");
    sqlite3_str_appendall(put, "?)");
    s->tables[table].put = prepare(s, sqlite3_str_finish(put));
    s->tables[table].remove =
        prepare(s, sqlite3_mprintf("DELETE FROM \"%w\" WHERE rowid = ?", t->name));
    s->tables[table].clear = prepare(s, sqlite3_mprintf("DELETE FROM \"%w\"", t->name));
    s->tables[table].select = prepare(s, sqlite3_mprintf("SELECT * FROM \"%w\"", t->name));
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
    for (size_t table = 0; table < RECORD_TABLES; table++)
        prepare_table(s, table);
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
    sqlite3_stmt *put = s->tables[r->table].put;

    if (r->deleted) {
        database_bind_number(s->tables[r->table].remove, 1, r->key);
        database_run(&s->db, s->tables[r->table].remove);
        return;
    }
    for (int i = 0; i < (int)t->column_count; i++) {
        const struct record_column *column = &t->columns[i];

        if (column->type == RECORD_NUMBER)
            database_bind_number(put, i + 1, record_number(r, column));
        else if (column->type == RECORD_TEXT)
            database_bind_text(put, i + 1, record_bytes(r, column));
        else
            database_bind_blob(put, i + 1, record_bytes(r, column));
    }
    database_bind_number(put, (int)t->column_count + 1, XXH3_64bits(encoded.at, encoded.len));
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
    if (job->begins)
        database_run(&s->db, s->db.begin);
    else if (sqlite3_get_autocommit(s->db.sqlite))
        database_fail(&s->db, -EIO, "the checkpoint was abandoned");
    for (size_t table = 0; job->begins && job->replaces && table < RECORD_TABLES; table++)
        database_run(&s->db, s->tables[table].clear);
    store_records(s, job->records);
    if (job->commits) {
        database_bind_number(s->put_position, 1, job->zxid);
        database_bind_blob(s->put_position, 2, job->meta);
        database_bind_number(s->put_position, 3, checksum_of_position(job->zxid, job->meta));
        database_run(&s->db, s->put_position);
        database_run(&s->db, s->db.commit);
    }
    return database_finish(&s->db);
}

/* Encodes the row at which `select` stands. */
static void take_row(struct tree_store *s, size_t table, struct buffer *encoded)
{
    const struct record_schema *t = &record_schema[table];
    sqlite3_stmt *row = s->tables[table].select;
    struct record record = {.table = (uint8_t)table};

    for (int i = 0; i < (int)t->column_count; i++) {
        if (t->columns[i].type == RECORD_NUMBER)
            record_set_number(&record, &t->columns[i], database_number(row, i));
        else
            record_set_bytes(&record, &t->columns[i], database_bytes(row, i));
    }
    encoded->len = 0;
    record_encode(encoded, &record);
    if (XXH3_64bits(encoded->at, encoded->len) != database_number(row, (int)t->column_count))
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
        while (database_next(&s->db, s->tables[table].select)) {
            take_row(s, table, &encoded);
            if (s->db.error == 0 && reader->records(reader->context, buffer_bytes(&encoded)) != 0)
                database_fail(&s->db, -EBADMSG, "a row does not fit the tree");
        }
    }
    load_position(s, reader, encoded.len > 0);
    buffer_free(&encoded);
    return database_finish(&s->db);
}
