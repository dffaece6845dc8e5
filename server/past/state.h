/* state.h: the inside of a past_store.
 *   store.c    the file, its tables and its one row of totals
 *   runs.c     versions, packed into rows by place
 *   values.c   data that is too large to pack, or that several versions share
 *   clock.c    which zxid a time stands for
 *   feed.c     from the stream to the tables
 *   trim.c     what is forgotten for its age or its size
 *   purge.c    what is forgotten on request
 *   sight.c    what was at a path at a moment
 *   answer.c   queries, with log.c
 *   copy.c     to and from other servers and backups
 * Errors stick in `db`, as database.h says, until the call that store.h declares returns. */
#pragma once

#include "lib/base.h"
#include "lib/sqlite/database.h"
#include "server/past/store.h"

#include <glib.h>

enum { PAST_NS_PER_MS = 1000000, PAST_NS_PER_S = 1000000000, PAST_TOTALS_NUMBERS = 10 };

/* Two names that no node can have. A directory's PAST_ARRIVAL versions are kept under
 * PAST_ARRIVALS. Under PAST_LOST_NAMES is one PAST_FORGOTTEN version, which spans the time in which
 * the directory had names that have since been forgotten without a trace. */
#define PAST_ARRIVALS ""
#define PAST_LOST_NAMES "/"

struct past_totals {
    union {
        uint64_t numbers[PAST_TOTALS_NUMBERS]; /* Their order is stored. */
        struct {
            uint64_t zxid;
            int64_t wall_ns; /* The time of the last commit. */
            struct past_limits limits;
            uint64_t oldest_zxid;
            int64_t oldest_ns;
            int64_t aged_ns; /* When the age limit was last applied. */
            uint64_t version_bytes, mark_bytes;
            uint64_t purged_zxid;
        };
    };
};

enum past_statement {
    SQL_PUT_TOTALS,
    SQL_ADD_RUN,
    SQL_REMOVE_RUN,
    SQL_RUN,
    SQL_RUNS_OF_PLACE,
    SQL_RUNS_OF_DIRECTORY,
    SQL_RUNS_THROUGH,
    SQL_RUN_AFTER,
    SQL_RUN_THROUGH,
    SQL_NEXT_NAME,
    SQL_PLACES,
    SQL_PLACES_BY_AGE,
    SQL_PUT_VALUE,
    SQL_VALUE,
    SQL_REMOVE_VALUES,
    SQL_PUT_SECOND,
    SQL_SECONDS_BACK_FROM,
    SQL_REMOVE_SECONDS,
    SQL_EARLY_SECOND,
    PAST_STATEMENTS,
};

struct past_store {
    struct database db;
    sqlite3_stmt *statements[PAST_STATEMENTS];
    struct past_totals totals;
    uint64_t scrubbed_zxid;

    /* Fed, and not yet in the tables. */
    struct buffer input;
    GHashTable *open_runs;    /* By place. */
    struct packing *last_run; /* The one that was added to last, or NULL. */
    struct buffer values, purges;
    GArray *marks; /* struct past_mark. Always includes all marks of the last second. */
    size_t unwritten_bytes;
    bool must_clear; /* The next write empties the tables first. */

    GHashTable *copies;          /* The copies that are being read out, by number. */
    struct past_store *incoming; /* The store into which a copy is being received, or NULL. */
};

/* store.c */

/* Binds the numbers to the statement's first parameters, and returns it. */
#define PAST_SQL(s, statement, ...)                   \
    past_sql(s, statement, (uint64_t[]){__VA_ARGS__}, \
             sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))
sqlite3_stmt *past_sql(struct past_store *s, enum past_statement statement, const uint64_t *numbers,
                       size_t count);
/* As past_sql(), for a statement whose parameters are a place and a zxid. */
sqlite3_stmt *past_sql_at(struct past_store *s, enum past_statement statement,
                          struct past_place place, uint64_t zxid);
uint64_t past_checksum(struct bytes bytes, uint64_t seed);
/* Fails the store, and returns false, unless the row's column has this checksum. */
bool past_verify(struct past_store *s, sqlite3_stmt *row, int column, uint64_t checksum);
void past_save_totals(struct past_store *s);
/* Opening and closing the file leave `copies` and `incoming` alone. */
void past_open_file(struct past_store *s, const char *path);
void past_close_file(struct past_store *s);
void past_open_reader(struct database *db, const char *path);
void past_load(struct past_store *s);

/* runs.c */

/* One row, unpacked: versions of one place, oldest first, which borrow from its buffers. */
struct past_run {
    uint64_t row;
    struct past_place place;
    GArray *versions;
    uint64_t charged;
    struct buffer bytes, data;
};

static inline struct past_version *past_run_at(const struct past_run *run, unsigned index)
{
    return &g_array_index(run->versions, struct past_version, index);
}

/* What the version counts for towards the limit, however it is packed. */
uint64_t past_charge(struct past_place place, const struct past_version *v);

GHashTable *runs_new_open(void);
/* Adds the newest version of a place, in memory, until runs_write() puts all such in the table. */
void runs_add(struct past_store *s, struct past_place place, const struct past_version *v);
bool runs_is_open(const struct past_store *s, struct past_place place);
void runs_write(struct past_store *s);
/* Adds a version to the table at once, as a row of its own. */
void runs_add_row(struct past_store *s, struct past_place place, const struct past_version *v);

/* The first column of all of the statement's rows. The caller frees the array. */
GArray *runs_select(struct past_store *s, sqlite3_stmt *statement);
/* `run` is all zeroes, or was loaded before. After an error it has no versions. */
void runs_load(struct past_store *s, uint64_t row, struct past_run *run);
/* Replaces the run's row by the versions that the run has now, or removes it if there are none. */
void runs_save(struct past_store *s, const struct past_run *run);
void runs_free(struct past_run *run);
/* The seed of the checksum, for a row that has all of the table's columns. */
uint64_t runs_seed_of(sqlite3_stmt *row);

/* values.c */

void values_add(struct past_store *s, const struct past_version *v);
void values_write(struct past_store *s);
/* Appends the version's data, if the value that it names is in the table. */
bool values_read(struct past_store *s, const struct past_version *v, struct buffer *data);
void values_remove(struct past_store *s, uint64_t id, uint64_t first_zxid, uint64_t last_zxid);

/* clock.c */

struct past_mark {
    int64_t ns;
    uint64_t zxid; /* The last commit of that time. */
};

void clock_add_mark(struct past_store *s, struct past_mark mark);
void clock_write(struct past_store *s);
/* Leaves in memory the marks of the table's last second, and no others. */
void clock_load(struct past_store *s);
/* The calls below see only the marks that have been written to the table. */
uint64_t clock_zxid_at(struct past_store *s, int64_t ns);
/* Finds the mark that ends the oldest eighth of the stored seconds. False if there are none. */
bool clock_early_mark(struct past_store *s, struct past_mark *mark);
void clock_forget_through(struct past_store *s, int64_t ns);
/* Leaves only the last mark of each second, in all but the newest `bytes` of marks. */
void clock_thin(struct past_store *s, uint64_t bytes);

/* feed.c */

/* Takes in the stream, and does the trims and purges that are due. */
void feed_take(struct past_store *s, struct buffer *stream);
/* Puts all that has been taken in into the tables, in one transaction. */
void feed_write(struct past_store *s);
void feed_drop_unwritten(struct past_store *s);

/* trim.c and purge.c, inside feed_write() */

bool trim_is_due(const struct past_store *s);
void trim_run(struct past_store *s);
void purge_run(struct past_store *s, const struct past_purge *purge);

/* copy.c */

GHashTable *copies_new(void);
