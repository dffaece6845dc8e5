#include "server/store/tree_store.h"

#include "lib/base.h"

#include <xxhash.h>

enum {
    TREE_APPLICATION_ID = 0x43647472,   /* "Cdtr" */
    BACKUP_APPLICATION_ID = 0x4364626b, /* "Cdbk" */
    LOAD_CHUNK_BYTES = 64 << 10,
};

/* Others may read tree.db while the server runs, so it is not locked exclusively. */
static const char *const pragmas[] = {
    [TREE_STORE_CHECKPOINTS] = "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;"
                               "PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -1024",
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
        sqlite3_str_appendall(sql, "checksum INTEGER);");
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
    s->tables[table].select = prepare(
        s, sqlite3_mprintf("SELECT * FROM \"%w\" WHERE rowid >= ? ORDER BY rowid", t->name));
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
    buffer_free(&s->records);
    buffer_free(&s->cursor);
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

static void write_part(struct tree_store *s, const struct disk_tree_job *job)
{
    if (job->begins)
        database_run(&s->db, s->db.begin);
    else if (sqlite3_get_autocommit(s->db.sqlite))
        database_fail(&s->db, -EIO, "the checkpoint was abandoned");
    for (size_t table = 0; job->begins && job->replaces && table < RECORD_TABLES; table++)
        database_run(&s->db, s->tables[table].clear);
    store_records(s, job->records);
    if (!job->commits)
        return;
    database_bind_number(s->put_position, 1, job->zxid);
    database_bind_blob(s->put_position, 2, job->meta);
    database_bind_number(s->put_position, 3, checksum_of_position(job->zxid, job->meta));
    database_run(&s->db, s->put_position);
    database_run(&s->db, s->db.commit);
}

static void take_row(struct tree_store *s, uint8_t table)
{
    const struct record_schema *t = &record_schema[table];
    sqlite3_stmt *row = s->tables[table].select;
    struct record record = {.table = table};
    size_t start = s->records.len;

    for (int i = 0; i < (int)t->column_count; i++) {
        if (t->columns[i].type == RECORD_NUMBER)
            record_set_number(&record, &t->columns[i], database_number(row, i));
        else
            record_set_bytes(&record, &t->columns[i], database_bytes(row, i));
    }
    record_encode(&s->records, &record);
    if (XXH3_64bits(s->records.at + start, s->records.len - start) !=
        database_number(row, (int)t->column_count))
        database_fail(&s->db, -EBADMSG, "a row fails its checksum");
}

/* A cursor is the table and the key of the next row. SQLite orders keys as signed numbers. */
static struct disk_chunk read_chunk(struct tree_store *s, struct bytes cursor, size_t chunk_bytes)
{
    struct reader from = reader_of(cursor);
    uint8_t table = reader_u8(&from);
    int64_t key = cursor.len > 0 ? (int64_t)reader_u64(&from) : INT64_MIN;

    s->records.len = s->cursor.len = 0;
    for (; table < RECORD_TABLES && s->cursor.len == 0; table++, key = INT64_MIN) {
        sqlite3_stmt *select = s->tables[table].select;

        database_bind_number(select, 1, (uint64_t)key);
        while (database_next(&s->db, select)) {
            int64_t found = (int64_t)database_number(select, 0);

            if (found < key) {
                database_fail(&s->db, -EBADMSG, "its rows are out of order");
            } else if (s->records.len >= MAX(chunk_bytes, 1)) {
                buffer_u8(&s->cursor, table);
                buffer_u64(&s->cursor, (uint64_t)found);
                sqlite3_reset(select);
                break;
            }
            take_row(s, table);
            key = found;
        }
    }
    return (struct disk_chunk){buffer_bytes(&s->records), buffer_bytes(&s->cursor)};
}

int tree_store_run(struct tree_store *s, const struct disk_tree_job *job, struct disk_chunk *chunk)
{
    if ((job->kind == DISK_TREE_READ || job->begins) && !sqlite3_get_autocommit(s->db.sqlite))
        database_execute(&s->db, "ROLLBACK");
    if (job->kind == DISK_TREE_READ)
        *chunk = read_chunk(s, job->cursor, job->chunk_bytes);
    else
        write_part(s, job);
    return database_finish(&s->db);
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
    struct disk_chunk chunk = {0};
    bool has_records = false;

    do {
        chunk = read_chunk(s, chunk.cursor, LOAD_CHUNK_BYTES);
        has_records |= chunk.records.len > 0;
        if (s->db.error == 0 && chunk.records.len > 0 &&
            reader->records(reader->context, chunk.records) != 0)
            database_fail(&s->db, -EBADMSG, "a row does not fit the tree");
    } while (s->db.error == 0 && chunk.cursor.len > 0);
    load_position(s, reader, has_records);
    return database_finish(&s->db);
}
