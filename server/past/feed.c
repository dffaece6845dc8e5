/* feed.c: takes in the stream commit by commit, and gathers it in memory between writes. A trim or
 * a purge that a commit makes due is done before the next commit is looked at. That alone keeps
 * promise H1 of store.h. */
#include "server/past/state.h"

enum { UNWRITTEN_BYTES_MAX = 4 << 20, IDLE_INPUT_BYTES_MAX = 1 << 20 };

void feed_drop_unwritten(struct past_store *s)
{
    g_hash_table_remove_all(s->open_runs);
    s->last_run = NULL;
    buffer_free(&s->values);
    buffer_free(&s->purges);
    s->unwritten_bytes = 0;
    s->must_clear = false;
}

static void restart(struct past_store *s, const struct past_commit *commit)
{
    feed_drop_unwritten(s);
    g_array_set_size(s->marks, 0);
    s->must_clear = true;
    s->totals = (struct past_totals){.zxid = commit->zxid,
                                     .wall_ns = commit->wall_ns,
                                     .limits = commit->limits,
                                     .oldest_zxid = commit->zxid,
                                     .oldest_ns = commit->wall_ns,
                                     .aged_ns = commit->wall_ns,
                                     .purged_zxid = s->totals.purged_zxid};
}

void feed_write(struct past_store *s)
{
    struct past_totals before = s->totals;
    struct past_item item;

    database_run(&s->db, s->db.begin);
    if (s->must_clear)
        database_execute(&s->db, "DELETE FROM runs; DELETE FROM data; DELETE FROM seconds;"
                                 "PRAGMA incremental_vacuum");
    runs_write(s);
    values_write(s);
    clock_write(s);
    for (struct reader r = reader_of(buffer_bytes(&s->purges)); reader_has_more(&r);) {
        past_take_item(&r, &item);
        purge_run(s, &item.purge);
    }
    if (trim_is_due(s))
        trim_run(s);
    past_save_totals(s);
    database_run(&s->db, s->db.commit);
    if (s->db.error != 0) {
        s->totals = before;
        return;
    }
    feed_drop_unwritten(s);
    clock_load(s);
}

/* Returns whether the commit's versions are to be kept. */
static bool begin_commit(struct past_store *s, const struct past_commit *commit)
{
    struct past_totals *totals = &s->totals;

    if ((totals->limits.bytes > 0) != (commit->limits.bytes > 0)) {
        restart(s, commit);
        return false;
    }
    if (totals->limits.age_ms != commit->limits.age_ms ||
        totals->limits.bytes != commit->limits.bytes)
        totals->aged_ns = 0;
    totals->zxid = commit->zxid;
    totals->wall_ns = commit->wall_ns;
    totals->limits = commit->limits;
    if (totals->limits.bytes > 0)
        clock_add_mark(s, (struct past_mark){commit->wall_ns, commit->zxid});
    return totals->limits.bytes > 0;
}

static void take_commit(struct past_store *s, struct reader *stream)
{
    struct past_item item;

    past_take_item(stream, &item);
    INVARIANT(item.kind == PAST_COMMIT);
    bool is_new = item.commit.zxid > s->totals.zxid;
    bool keeps = is_new && begin_commit(s, &item.commit);

    while (reader_has_more(stream) && stream->rest.at[0] != PAST_COMMIT) {
        past_take_item(stream, &item);
        if (item.kind == PAST_PURGE && is_new) {
            past_put_purge(&s->purges, &item.purge);
            s->totals.purged_zxid = item.commit.zxid;
        } else if (item.kind == PAST_VERSION && keeps) {
            item.version.until = item.commit.zxid;
            item.version.until_ns = (uint64_t)item.commit.wall_ns;
            item.version.author = item.commit.author;
            runs_add(s, item.place, &item.version);
            if (item.version.flags & PAST_OWNS_VALUE)
                values_add(s, &item.version);
        }
    }
}

static void write_if_due(struct past_store *s)
{
    if (s->unwritten_bytes >= UNWRITTEN_BYTES_MAX || s->purges.len > 0 || s->must_clear ||
        trim_is_due(s))
        feed_write(s);
}

void feed_take(struct past_store *s, struct buffer *stream)
{
    if (s->input.len == 0 && stream->len > 0) {
        struct buffer spare = s->input;

        s->input = *stream;
        *stream = spare;
    }
    buffer_put(&s->input, stream->at, stream->len);
    stream->len = 0;

    struct reader r = reader_of(buffer_bytes(&s->input));
    for (write_if_due(s); s->db.error == 0 && reader_has_more(&r); write_if_due(s))
        take_commit(s, &r);
    buffer_consume(&s->input, s->input.len - r.rest.len);
    if (s->input.len == 0 && s->input.capacity > IDLE_INPUT_BYTES_MAX)
        buffer_free(&s->input);
}

int past_store_feed(struct past_store *s, struct buffer *stream)
{
    feed_take(s, stream);
    return database_finish(&s->db);
}

int past_store_restart(struct past_store *s, const struct past_commit *commit)
{
    restart(s, commit);
    return past_store_sync(s, commit->zxid);
}
