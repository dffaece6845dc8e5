/* clock.c: finds the zxid that a time stands for. Each time at which something was committed has a
 * mark, and each second's marks are one row. Marks ascend in both time and zxid, whatever the
 * leaders' clocks do: after a small step back the time stands still, and after a large one the
 * marks that lie ahead are taken to have been wrong, and are dropped. */
#include "lib/codec/varint.h"
#include "server/past/state.h"

enum { MARK_CHARGE = 8, STEP_BACK_S_MIN = 5 };
enum second_column { SECOND, COUNT_OF_MARKS, CHECKSUM, MARKS };

static uint64_t second_of(int64_t ns)
{
    return (uint64_t)MAX(ns, 0) / PAST_NS_PER_S;
}

static struct past_mark *mark_at(const GArray *marks, unsigned index)
{
    return &g_array_index(marks, struct past_mark, index);
}

void clock_add_mark(struct past_store *s, struct past_mark mark)
{
    struct past_mark *last = s->marks->len > 0 ? mark_at(s->marks, s->marks->len - 1) : NULL;
    uint64_t second = second_of(mark.ns);

    s->totals.oldest_ns = MIN(s->totals.oldest_ns, mark.ns);
    if (last && second + STEP_BACK_S_MIN < second_of(last->ns)) {
        while (s->marks->len > 0 && second_of(mark_at(s->marks, s->marks->len - 1)->ns) >= second)
            g_array_set_size(s->marks, s->marks->len - 1);
    } else if (last && mark.ns <= last->ns) {
        last->zxid = mark.zxid;
        return;
    } else if (last && second == second_of(last->ns)) {
        /* A second's first mark is free: the age limit bounds those. */
        s->totals.mark_bytes += MARK_CHARGE;
    }
    g_array_append_val(s->marks, mark);
    s->unwritten_bytes += sizeof mark;
}

static void put_second(struct past_store *s, const struct past_mark *marks, unsigned count)
{
    uint64_t second = second_of(marks[0].ns);
    struct past_mark before = {0};
    struct buffer packed = {0};

    for (unsigned i = 0; i < count; before = marks[i++]) {
        buffer_varint(&packed, (uint64_t)marks[i].ns - (uint64_t)before.ns);
        buffer_varint(&packed, marks[i].zxid - before.zxid);
    }
    sqlite3_stmt *put =
        PAST_SQL(s, SQL_PUT_SECOND, second, count, past_checksum(buffer_bytes(&packed), second));
    database_bind_blob(put, MARKS + 1, buffer_bytes(&packed));
    database_run(&s->db, put);
    buffer_free(&packed);
}

/* Puts the marks of the row at which the statement stands in the array. False if there are none. */
static bool take_second(struct past_store *s, sqlite3_stmt *row, GArray *marks)
{
    struct reader r = reader_of(database_bytes(row, MARKS));
    struct past_mark mark = {0};

    g_array_set_size(marks, 0);
    if (!past_verify(s, row, CHECKSUM, past_checksum(r.rest, database_number(row, SECOND))))
        return false;
    while (reader_has_more(&r)) {
        mark.ns = (int64_t)((uint64_t)mark.ns + reader_varint(&r));
        mark.zxid += reader_varint(&r);
        g_array_append_val(marks, mark);
    }
    return marks->len > 0;
}

static GArray *marks_new(void)
{
    return g_array_new(false, false, sizeof(struct past_mark));
}

void clock_write(struct past_store *s)
{
    for (unsigned start = 0, end = 0; start < s->marks->len; start = end) {
        uint64_t second = second_of(mark_at(s->marks, start)->ns);

        if (start == 0)
            database_run(&s->db, PAST_SQL(s, SQL_REMOVE_SECONDS, second, INT64_MAX));
        while (end < s->marks->len && second_of(mark_at(s->marks, end)->ns) == second)
            end++;
        put_second(s, mark_at(s->marks, start), end - start);
    }
}

void clock_load(struct past_store *s)
{
    sqlite3_stmt *select = PAST_SQL(s, SQL_SECONDS_BACK_FROM, INT64_MAX);

    g_array_set_size(s->marks, 0);
    if (database_next(&s->db, select))
        take_second(s, select, s->marks);
    sqlite3_reset(select);
}

uint64_t clock_zxid_at(struct past_store *s, int64_t ns)
{
    sqlite3_stmt *select = PAST_SQL(s, SQL_SECONDS_BACK_FROM, second_of(ns));
    g_autoptr(GArray) marks = marks_new();
    uint64_t zxid = 0;

    while (zxid == 0 && database_next(&s->db, select) && take_second(s, select, marks))
        for (unsigned i = 0; i < marks->len && mark_at(marks, i)->ns <= ns; i++)
            zxid = mark_at(marks, i)->zxid;
    sqlite3_reset(select);
    return MAX(zxid, s->totals.oldest_zxid);
}

bool clock_early_mark(struct past_store *s, struct past_mark *mark)
{
    sqlite3_stmt *select = PAST_SQL(s, SQL_EARLY_SECOND, 1);
    g_autoptr(GArray) marks = marks_new();
    bool found = database_next(&s->db, select) && take_second(s, select, marks);

    if (found)
        *mark = *mark_at(marks, marks->len - 1);
    sqlite3_reset(select);
    return found;
}

/* The row for the second that contains `ns` stays if it has a mark after `ns`. */
void clock_forget_through(struct past_store *s, int64_t ns)
{
    sqlite3_stmt *select = PAST_SQL(s, SQL_SECONDS_BACK_FROM, second_of(ns));
    g_autoptr(GArray) marks = marks_new();
    bool stays = database_next(&s->db, select) && take_second(s, select, marks) &&
                 mark_at(marks, marks->len - 1)->ns > ns;

    sqlite3_reset(select);
    database_run(&s->db, PAST_SQL(s, SQL_REMOVE_SECONDS, 0, second_of(ns) - stays));
}

void clock_thin(struct past_store *s, uint64_t bytes)
{
    sqlite3_stmt *select = PAST_SQL(s, SQL_SECONDS_BACK_FROM, INT64_MAX);
    g_autoptr(GArray) marks = marks_new(), left = marks_new();
    uint64_t seen_bytes = 0;

    s->totals.mark_bytes = 0;
    while (database_next(&s->db, select)) {
        uint64_t charge = (database_number(select, COUNT_OF_MARKS) - 1) * MARK_CHARGE;

        seen_bytes += charge;
        if (seen_bytes <= bytes)
            s->totals.mark_bytes = seen_bytes;
        else if (charge > 0 && take_second(s, select, marks))
            g_array_append_vals(left, mark_at(marks, marks->len - 1), 1);
    }
    for (unsigned i = 0; i < left->len; i++)
        put_second(s, mark_at(left, i), 1);
}
