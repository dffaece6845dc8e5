/* trim.c: keeps the history within its age and its size. What is too old goes for the whole tree at
 * once. Room is made at the cost of whoever takes the most: each *account* that is above a common
 * level loses its oldest versions, down to that level. An account is one place, or all of a
 * directory's *passers-by*: places that are now empty and had few versions, such as the items of a
 * queue. Only when all accounts are small does the oldest moment of the whole tree move on. */
#include "server/past/state.h"
#include "server/tree/past/past.h"

enum {
    SMALL_ACCOUNTS = 16384, /* An account is small while this many would fit the limit. */
    SMALL_BYTES_MIN = 8192,
    MARKS_SHARE = 8,
    PASSER_VERSIONS_MAX = 16,
};

enum sum_column { PARENT, NAME, BYTES, VERSIONS, VACATED };

struct account {
    uint64_t bytes, parent;
    bool is_passers_by;
    uint8_t name_len, name[COORD_NAME_BYTES_MAX];
};

static bool is_aging_due(const struct past_totals *totals)
{
    return (uint64_t)ABS(totals->wall_ns / PAST_NS_PER_MS - totals->aged_ns / PAST_NS_PER_MS) >=
           past_aging_step_ms(totals->limits) / 2;
}

static uint64_t bytes_over(const struct past_store *s, uint64_t limit)
{
    uint64_t bytes = s->totals.version_bytes + s->totals.mark_bytes;

    return bytes - MIN(bytes, limit);
}

bool trim_is_due(const struct past_store *s)
{
    return s->totals.limits.bytes > 0 &&
           (bytes_over(s, s->totals.limits.bytes) > 0 || is_aging_due(&s->totals));
}

static void release_value(struct past_store *s, const struct past_version *v)
{
    if (v->flags & PAST_OWNS_VALUE)
        values_remove(s, v->id, v->rewrite_zxid, v->rewrite_zxid);
}

static void move_oldest_moment(struct past_store *s, struct past_mark mark)
{
    struct past_run run = {0};

    s->totals.oldest_ns = MAX(s->totals.oldest_ns, mark.ns);
    clock_forget_through(s, mark.ns);
    if (mark.zxid <= s->totals.oldest_zxid)
        return;
    s->totals.oldest_zxid = mark.zxid;

    g_autoptr(GArray) rows = runs_select(s, PAST_SQL(s, SQL_RUNS_THROUGH, mark.zxid));
    for (unsigned i = 0; i < rows->len && s->db.error == 0; i++) {
        unsigned count = 0;

        runs_load(s, g_array_index(rows, uint64_t, i), &run);
        for (; count < run.versions->len && past_run_at(&run, count)->until <= mark.zxid; count++)
            release_value(s, past_run_at(&run, count));
        g_array_remove_range(run.versions, 0, count);
        runs_save(s, &run);
    }
    runs_free(&run);
}

/* Forgets the place's oldest versions, until they make up `bytes`. Unless `bytes` is UINT64_MAX,
 * the last of them stays as a PAST_FORGOTTEN version that stands for them all. *span is widened to
 * cover their zxids. */
static void forget_oldest(struct past_store *s, struct past_place place, uint64_t bytes,
                          struct past_version *span)
{
    g_autoptr(GArray) rows = runs_select(s, past_sql_at(s, SQL_RUNS_OF_PLACE, place, 0));
    struct past_run run = {0};

    for (unsigned i = 0; i < rows->len && bytes > 0 && s->db.error == 0; i++) {
        unsigned count = 0;

        runs_load(s, g_array_index(rows, uint64_t, i), &run);
        while (count < run.versions->len && bytes > 0) {
            struct past_version *v = past_run_at(&run, count);

            release_value(s, v);
            span->since = MIN(span->since, v->since);
            span->until = MAX(span->until, v->until);
            bytes -= MIN(bytes, past_charge(place, v));
            if (bytes > 0) {
                count++;
                continue;
            }
            v->flags = (v->flags & (PAST_VACATED | PAST_MOVED | PAST_ARRIVAL)) | PAST_FORGOTTEN;
            v->since = span->since;
        }
        g_array_remove_range(run.versions, 0, count);
        runs_save(s, &run);
    }
    runs_free(&run);
}

static bool is_passer_by(sqlite3_stmt *sums)
{
    return database_number(sums, VACATED) && database_number(sums, VERSIONS) <= PASSER_VERSIONS_MAX;
}

static void forget_passers_by(struct past_store *s, uint64_t directory, uint64_t bytes)
{
    struct past_place lost = {directory, bytes_of_text(PAST_LOST_NAMES)};
    struct past_version span = {.since = UINT64_MAX, .flags = PAST_FORGOTTEN};
    sqlite3_stmt *sums = PAST_SQL(s, SQL_PLACES_BY_AGE, directory);

    /* The rows are sorted, and so have all been read, before the first is given. */
    while (bytes > 0 && database_next(&s->db, sums)) {
        if (!is_passer_by(sums))
            continue;
        forget_oldest(s, (struct past_place){directory, database_bytes(sums, NAME)}, UINT64_MAX,
                      &span);
        bytes -= MIN(bytes, database_number(sums, BYTES));
    }
    sqlite3_reset(sums);
    forget_oldest(s, lost, UINT64_MAX, &span);
    runs_add_row(s, lost, &span);
}

static void keep_if_large(GArray *accounts, const struct account *account, uint64_t small_bytes)
{
    if (account->bytes > small_bytes)
        g_array_append_vals(accounts, account, 1);
}

static GArray *find_large_accounts(struct past_store *s, uint64_t small_bytes)
{
    GArray *accounts = g_array_new(false, false, sizeof(struct account));
    sqlite3_stmt *sums = past_sql(s, SQL_PLACES, NULL, 0);
    struct account passers_by = {.is_passers_by = true};

    while (database_next(&s->db, sums)) {
        struct bytes name = database_bytes(sums, NAME);
        struct account place = {.bytes = database_number(sums, BYTES),
                                .parent = database_number(sums, PARENT),
                                .name_len = (uint8_t)name.len};

        if (place.parent != passers_by.parent) {
            keep_if_large(accounts, &passers_by, small_bytes);
            passers_by.parent = place.parent;
            passers_by.bytes = 0;
        }
        if (place.name_len > 0)
            memcpy(place.name, name.at, place.name_len);
        if (is_passer_by(sums))
            passers_by.bytes += place.bytes;
        else
            keep_if_large(accounts, &place, small_bytes);
    }
    keep_if_large(accounts, &passers_by, small_bytes);
    return accounts;
}

/* The highest level, from `low` up, above which the accounts have `bytes` together. */
static uint64_t find_level(const GArray *accounts, uint64_t bytes, uint64_t low)
{
    for (uint64_t high = INT64_MAX; low < high;) {
        uint64_t level = high - (high - low) / 2, above = 0;

        for (unsigned i = 0; i < accounts->len; i++)
            above += MAX(g_array_index(accounts, struct account, i).bytes, level) - level;
        if (above >= bytes)
            low = level;
        else
            high = level - 1;
    }
    return low;
}

/* The passers-by go first, since trimming a place can make it one of them. */
static void level_accounts(struct past_store *s, uint64_t bytes)
{
    uint64_t small_bytes = MAX(s->totals.limits.bytes / SMALL_ACCOUNTS, SMALL_BYTES_MIN);
    g_autoptr(GArray) accounts = find_large_accounts(s, small_bytes);
    uint64_t level = find_level(accounts, bytes, small_bytes);

    for (unsigned i = accounts->len; i-- > 0;) {
        const struct account *a = &g_array_index(accounts, struct account, i);

        if (a->bytes > level && a->is_passers_by)
            forget_passers_by(s, a->parent, a->bytes - level);
        else if (a->bytes > level)
            forget_oldest(s, (struct past_place){a->parent, {a->name, a->name_len}},
                          a->bytes - level, &(struct past_version){.since = UINT64_MAX});
    }
}

/* A trim reads the whole index, so it frees a quarter of the limit, or at least an eighth. */
static void make_room(struct past_store *s)
{
    uint64_t limit = s->totals.limits.bytes;
    struct past_mark mark;

    clock_thin(s, limit / MARKS_SHARE);
    level_accounts(s, bytes_over(s, limit - limit / 4));
    while (s->db.error == 0 && bytes_over(s, limit - limit / 8) > 0 && clock_early_mark(s, &mark)) {
        move_oldest_moment(s, mark);
        clock_thin(s, limit / MARKS_SHARE);
    }
}

void trim_run(struct past_store *s)
{
    struct past_totals *totals = &s->totals;

    if (is_aging_due(totals)) {
        uint64_t age_ms = MIN(totals->limits.age_ms, (uint64_t)INT64_MAX / PAST_NS_PER_MS);
        int64_t oldest_ns = MAX(totals->wall_ns, 0) - (int64_t)age_ms * PAST_NS_PER_MS;

        totals->aged_ns = totals->wall_ns;
        if (oldest_ns > totals->oldest_ns) {
            move_oldest_moment(s, (struct past_mark){oldest_ns, clock_zxid_at(s, oldest_ns)});
            clock_thin(s, totals->limits.bytes);
        }
        database_execute(&s->db, "PRAGMA incremental_vacuum");
    }
    if (bytes_over(s, totals->limits.bytes) > 0)
        make_room(s);
}
