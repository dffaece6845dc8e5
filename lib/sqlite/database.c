/* database.c: opens a SQLite file, checks its kind and format, and turns SQLite's errors into
 * ours. */
#include "lib/sqlite/database.h"

#include "lib/base.h"
#include "lib/sqlite/pacing.h"
#include "lib/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PRIMARY_CODE_MASK = 0xff, BUSY_TIMEOUT_MS = 1000 };

void database_fail(struct database *db, int error, const char *why)
{
    if (db->error != 0)
        return;
    db->error = error;
    snprintf(db->trouble, sizeof db->trouble, "%s: %s", db->path, why);
}

void database_fail_with_errno(struct database *db)
{
    database_fail(db, errno == ENOSPC || errno == EDQUOT ? -ENOSPC : -EIO, strerror(errno));
}

static void check(struct database *db, int code)
{
    switch (code & PRIMARY_CODE_MASK) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        break;
    case SQLITE_FULL:
        database_fail(db, -ENOSPC, strerror(ENOSPC));
        break;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR: /* Our statements are sound, so the schema is not. */
        database_fail(db, -EBADMSG, sqlite3_errmsg(db->sqlite));
        break;
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        errno = sqlite3_system_errno(db->sqlite) ? sqlite3_system_errno(db->sqlite) : EIO;
        database_fail_with_errno(db);
        break;
    default:
        database_fail(db, -EIO, sqlite3_errmsg(db->sqlite));
    }
}

sqlite3_stmt *database_prepare(struct database *db, const char *sql)
{
    sqlite3_stmt *statement = NULL;

    if (db->error == 0)
        check(db, sqlite3_prepare_v2(db->sqlite, sql, -1, &statement, NULL));
    return statement;
}

void database_execute(struct database *db, const char *sql)
{
    if (db->error == 0)
        check(db, sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL));
}

void database_bind_number(sqlite3_stmt *statement, int index, uint64_t number)
{
    sqlite3_bind_int64(statement, index, (int64_t)number);
}

/* A null pointer would be stored as NULL. */
static const char *never_null(struct bytes bytes)
{
    return bytes.at ? (const char *)bytes.at : "";
}

void database_bind_blob(sqlite3_stmt *statement, int index, struct bytes bytes)
{
    sqlite3_bind_blob(statement, index, never_null(bytes), (int)bytes.len, SQLITE_STATIC);
}

void database_bind_text(sqlite3_stmt *statement, int index, struct bytes bytes)
{
    sqlite3_bind_text(statement, index, never_null(bytes), (int)bytes.len, SQLITE_STATIC);
}

bool database_next(struct database *db, sqlite3_stmt *statement)
{
    int code = db->error == 0 ? sqlite3_step(statement) : SQLITE_DONE;

    if (code == SQLITE_ROW)
        return true;
    check(db, code);
    sqlite3_reset(statement);
    return false;
}

void database_run(struct database *db, sqlite3_stmt *statement)
{
    while (database_next(db, statement))
        continue;
}

uint64_t database_number(sqlite3_stmt *statement, int column)
{
    return (uint64_t)sqlite3_column_int64(statement, column);
}

struct bytes database_bytes(sqlite3_stmt *statement, int column)
{
    const void *at = sqlite3_column_blob(statement, column);

    return bytes_of(at, (size_t)sqlite3_column_bytes(statement, column));
}

int database_finish(struct database *db)
{
    int error = db->error;

    if (error != 0 && db->sqlite && !sqlite3_get_autocommit(db->sqlite))
        (void)sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
    db->error = 0;
    return error;
}

uint64_t database_ask(struct database *db, const char *sql)
{
    sqlite3_stmt *statement = database_prepare(db, sql);
    uint64_t answer = database_next(db, statement) ? database_number(statement, 0) : 0;

    sqlite3_finalize(statement);
    return answer;
}

void database_scrub(struct database *db)
{
    database_execute(db, "VACUUM");
    if (database_ask(db, "PRAGMA wal_checkpoint(TRUNCATE)") != 0)
        database_fail(db, -EIO, "another program is reading it");
}

/* Syncs the file with that suffix, which may be missing unless it is the database itself. */
static void sync_existing(struct database *db, const char *suffix, int flags)
{
    char *path = text_format("%s%s", db->path, suffix);
    int fd = open(path, flags | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (fd < 0 ? errno != ENOENT || !*suffix : fdatasync(fd) != 0)
        database_fail_with_errno(db);
    if (fd >= 0)
        close(fd);
    free(path);
}

static void create_tables(struct database *db, const struct database_layout *layout)
{
    char *sql =
        text_format("BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s; COMMIT",
                    layout->application_id, DATABASE_VERSION_FIRST, layout->schema);

    database_execute(db, sql);
    free(sql);
}

void database_raise_version(struct database *db)
{
    char *sql = text_format("PRAGMA user_version = %d", DATABASE_VERSION);

    database_execute(db, sql);
    free(sql);
}

static void check_version(struct database *db, const struct database_layout *layout)
{
    uint64_t application = database_ask(db, "PRAGMA application_id");
    uint64_t version = database_ask(db, "PRAGMA user_version");

    if (layout->schema && application == 0 &&
        database_ask(db, "SELECT count(*) FROM sqlite_schema") == 0) {
        create_tables(db, layout);
    } else if (application != (uint64_t)layout->application_id) {
        database_fail(db, -EBADMSG, "it is another kind of file");
    } else if (version > DATABASE_VERSION) {
        char *why = text_format("it has format %lu, from a newer coordd; this one reads format %d",
                                (unsigned long)version, DATABASE_VERSION);

        database_fail(db, -EPROTO, why);
        free(why);
    }
}

void database_open(struct database *db, const char *path, const struct database_layout *layout)
{
    int rights = layout->schema ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;

    /* An absolute path is never taken for a URI or for ":memory:". */
    *db = (struct database){.path = text_absolute_path(path)};
    /* A reader must not open and close the file: that would drop this process's locks on it. */
    if (layout->schema) {
        sync_existing(db, "", O_RDWR | O_CREAT);
        sync_existing(db, "-wal", O_RDWR);
    } else if (access(db->path, R_OK) != 0) {
        database_fail_with_errno(db);
    }
    if (db->error != 0)
        return;
    check(db, sqlite3_open_v2(db->path, &db->sqlite, rights | SQLITE_OPEN_NOMUTEX, pacing_vfs()));
    sqlite3_busy_timeout(db->sqlite, BUSY_TIMEOUT_MS);
    database_execute(db, "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON");
    database_execute(db, layout->pragmas);
    database_execute(db, "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF");
    check_version(db, layout);
    db->begin = database_prepare(db, "BEGIN");
    db->commit = database_prepare(db, "COMMIT");
}

void database_close(struct database *db)
{
    for (sqlite3_stmt *left; db->sqlite && (left = sqlite3_next_stmt(db->sqlite, NULL));)
        sqlite3_finalize(left);
    sqlite3_close(db->sqlite);
    free(db->path);
    *db = (struct database){0};
}
