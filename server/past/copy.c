/* copy.c: reads the history out in chunks, for a snapshot or a backup, and installs such a copy. A
 * copy is the rows of the tables as they are, checksums included. It reads through a connection of
 * its own, whose transaction sees one state of the file while the store goes on. */
#include "lib/codec/varint.h"
#include "lib/text.h"
#include "server/past/state.h"
#include "server/store/directory.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define INCOMING ".incoming"

static uint64_t seed_of_totals(sqlite3_stmt *row)
{
    (void)row;
    return 0;
}

static uint64_t seed_of_second(sqlite3_stmt *row)
{
    return database_number(row, 0);
}

static uint64_t seed_of_value(sqlite3_stmt *row)
{
    return database_number(row, 0) ^ database_number(row, 1);
}

/* The tables to copy. A chunk names each by its index here, so never reorder them. Each has its
 * numbers first, and then its blobs. The last number is the checksum of the last blob. */
static const struct {
    const char *select;
    enum past_statement insert;
    int numbers, blobs;
    uint64_t (*seed_of)(sqlite3_stmt *row);
} tables[] = {
    {"SELECT checksum, numbers FROM totals", SQL_PUT_TOTALS, 1, 1, seed_of_totals},
    {"SELECT * FROM seconds", SQL_PUT_SECOND, 3, 1, seed_of_second},
    {"SELECT * FROM runs INDEXED BY places ORDER BY parent, name", SQL_ADD_RUN, 7, 2, runs_seed_of},
    {"SELECT * FROM data", SQL_PUT_VALUE, 3, 1, seed_of_value},
};

struct copy {
    uint64_t number;
    struct database db;
    sqlite3_stmt *select; /* NULL between tables. */
    size_t table;
};

static void free_copy(void *copy)
{
    database_close(&((struct copy *)copy)->db);
    free(copy);
}

GHashTable *copies_new(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_copy);
}

void past_store_end_copy(struct past_store *s, uint64_t copy)
{
    g_hash_table_remove(s->copies, &copy);
}

/* Makes another connection's trouble the store's. */
static int finish_for(struct past_store *s, struct database *other)
{
    if (other->error != 0)
        memcpy(s->db.trouble, other->trouble, sizeof s->db.trouble);
    return database_finish(other);
}

int past_store_begin_copy(struct past_store *s, uint64_t copy)
{
    feed_take(s, &(struct buffer){0});
    feed_write(s);
    if (s->db.error != 0)
        return database_finish(&s->db);

    struct copy *c = allocated(calloc(1, sizeof *c));
    c->number = copy;
    past_open_reader(&c->db, s->db.path);
    database_execute(&c->db, "BEGIN; SELECT * FROM totals");
    g_hash_table_replace(s->copies, &c->number, c);

    int error = finish_for(s, &c->db);
    if (error != 0)
        past_store_end_copy(s, copy);
    return error;
}

/* Damage must not spread to other servers, nor hide in a backup. */
static void put_row(struct copy *c, struct buffer *chunk)
{
    int column = 0, numbers = tables[c->table].numbers;
    struct bytes last = database_bytes(c->select, numbers + tables[c->table].blobs - 1);

    if (database_number(c->select, numbers - 1) !=
        past_checksum(last, tables[c->table].seed_of(c->select)))
        database_fail(&c->db, -EBADMSG, "a row fails its checksum");
    buffer_varint(chunk, c->table);
    for (int i = 0; i < numbers; i++)
        buffer_varint(chunk, database_number(c->select, column++));
    for (int i = 0; i < tables[c->table].blobs; i++)
        buffer_counted(chunk, database_bytes(c->select, column++));
}

int past_store_step_copy(struct past_store *s, uint64_t copy, struct buffer *chunk, bool *is_last)
{
    struct copy *c = g_hash_table_lookup(s->copies, &copy);
    size_t full = chunk->len + PAST_CHUNK_BYTES;

    if (!c) {
        database_fail(&s->db, -ECANCELED, "a purge or a refill has ended the copy");
        return database_finish(&s->db);
    }
    while (c->table < COUNT(tables) && chunk->len < full) {
        if (!c->select)
            c->select = database_prepare(&c->db, tables[c->table].select);
        if (database_next(&c->db, c->select)) {
            put_row(c, chunk);
        } else {
            c->select = NULL;
            c->table++;
        }
    }
    *is_last = c->table == COUNT(tables);

    int error = finish_for(s, &c->db);
    if (*is_last)
        past_store_end_copy(s, copy);
    return error;
}

static void remove_incoming(const struct past_store *s)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};

    for (size_t i = 0; s->db.path && i < COUNT(suffixes); i++) {
        g_autofree char *path = text_format("%s" INCOMING "%s", s->db.path, suffixes[i]);

        unlink(path);
    }
}

void past_store_discard(struct past_store *s)
{
    g_clear_pointer(&s->incoming, past_store_close);
    remove_incoming(s);
}

static struct past_store *incoming_of(struct past_store *s)
{
    if (!s->incoming) {
        g_autofree char *path = text_format("%s" INCOMING, s->db.path);

        remove_incoming(s);
        int error = past_store_open(&s->incoming, path);
        s->incoming->db.error = error;
    }
    return s->incoming;
}

int past_store_receive(struct past_store *s, struct bytes chunk)
{
    struct past_store *to = incoming_of(s);
    struct reader r = reader_of(chunk);

    database_run(&to->db, to->db.begin);
    while (reader_has_more(&r) && to->db.error == 0) {
        size_t table = reader_varint_up_to(&r, COUNT(tables) - 1);
        sqlite3_stmt *insert = to->statements[tables[table].insert];
        int parameter = 1;

        for (int i = 0; i < tables[table].numbers; i++)
            database_bind_number(insert, parameter++, reader_varint(&r));
        for (int i = 0; i < tables[table].blobs; i++)
            database_bind_blob(insert, parameter++, reader_counted(&r));
        if (r.failed)
            database_fail(&to->db, -EIO, "the history that came is malformed");
        database_run(&to->db, insert);
    }
    database_run(&to->db, to->db.commit);
    return finish_for(s, &to->db);
}

/* Closing folds a write-ahead log into its file and removes it, unless the disk is full. */
static bool is_folded(const char *path)
{
    g_autofree char *log = text_format("%s-wal", path);

    errno = ENOSPC;
    return access(log, F_OK) != 0;
}

int past_store_install(struct past_store *s, uint64_t zxid)
{
    struct past_store *from = incoming_of(s);
    g_autofree char *path = g_strdup(s->db.path), *from_path = g_strdup(from->db.path);

    past_load(from);
    int error = past_store_sync(from, zxid);
    from->db.error = error;
    if (error != 0)
        return finish_for(s, &from->db);
    g_clear_pointer(&s->incoming, past_store_close);
    g_hash_table_remove_all(s->copies);
    past_close_file(s);
    if (is_folded(path) && is_folded(from_path) && rename(from_path, path) == 0 &&
        directory_sync_parent(path)) {
        past_open_file(s, path);
    } else {
        s->db.path = text_format("%s", path);
        database_fail_with_errno(&s->db);
    }
    return database_finish(&s->db);
}
