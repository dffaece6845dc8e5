/* cut.c: reads out the tree as it was at one zxid, in steps, while commits go on. A cut walks the
 * tables in the order of their keys. A row that is about to change before the walk has reached it
 * is saved early, and the walk later skips it. */
#include "server/tree/rows/state.h"

#include <stdlib.h>

/* What passing over a row counts for, so that a step's time is bounded too. */
enum { SKIPPED_ROW_BYTES = 32 };

struct tree_cut {
    struct tree *tree;
    struct tree_cut *next;
    bool all;
    struct set keys[RECORD_TABLES];  /* The rows to give, unless the cut is of `all`. */
    struct set saved[RECORD_TABLES]; /* The rows ahead of the walk that were saved early. */
    struct buffer early;             /* The records of those rows. */
    size_t early_given;              /* How many bytes of `early` have been handed out. */
    int table;                       /* With key, the first row that the walk has not reached. */
    uint64_t key;
};

static struct tree_cut *cut_new(struct tree *t, bool all)
{
    struct tree_cut *cut = allocated(malloc(sizeof *cut));
    struct record counters = {.table = RECORD_COUNTERS, .counters = t->counters};

    *cut = (struct tree_cut){.tree = t, .next = t->cuts, .all = all};
    t->cuts = cut;
    /* The stored digest covers the counters as well. */
    counters.counters.digest = 0;
    counters.counters.digest = t->counters.digest + record_hash(&counters);
    record_encode(&cut->early, &counters);
    return cut;
}

struct tree_cut *tree_cut_all(struct tree *t)
{
    return cut_new(t, true);
}

struct tree_cut *tree_cut_changes(struct tree *t)
{
    struct tree_cut *cut = cut_new(t, false);

    memcpy(cut->keys, t->changed, sizeof cut->keys);
    memset(t->changed, 0, sizeof t->changed);
    return cut;
}

static void put_row(const struct tree_cut *cut, struct buffer *run, int table, uint64_t key,
                    const void *row)
{
    struct record r;

    if (row)
        row_read(table, row, &r);
    else if (cut->all)
        return;
    else
        r = (struct record){.table = (uint8_t)table, .deleted = true, .key = key};
    record_encode(run, &r);
}

void cuts_note_change(struct tree *t, int table, uint64_t key, const void *before)
{
    set_add(&t->changed[table], key);
    for (struct tree_cut *cut = t->cuts; cut; cut = cut->next) {
        bool ahead = table > cut->table || (table == cut->table && key >= cut->key);
        if (ahead && (cut->all || set_has(&cut->keys[table], key)) &&
            set_add(&cut->saved[table], key))
            put_row(cut, &cut->early, table, key, before);
    }
}

static void give_early(struct tree_cut *cut, struct buffer *run, size_t bytes)
{
    if (cut->early.len == 0)
        return;
    struct bytes waiting =
        bytes_of(cut->early.at + cut->early_given, cut->early.len - cut->early_given);
    struct reader r = reader_of(waiting);
    struct record record;

    while (waiting.len - r.rest.len < bytes && record_decode(&r, &record))
        continue;
    buffer_put(run, waiting.at, waiting.len - r.rest.len);
    cut->early_given = cut->early.len - r.rest.len;
    if (r.rest.len == 0)
        cut->early.len = cut->early_given = 0;
}

/* Returns whether it wrote the next row. */
static bool walk(struct tree_cut *cut, struct buffer *run)
{
    const struct map *rows = &cut->tree->rows[cut->table];
    const void *row = cut->all ? map_seek(rows, &cut->key) : NULL;
    bool found = cut->all ? row != NULL : set_seek(&cut->keys[cut->table], &cut->key);
    bool wanted = found && !set_has(&cut->saved[cut->table], cut->key);

    if (wanted)
        put_row(cut, run, cut->table, cut->key, row ? row : map_get(rows, cut->key));
    if (!found || ++cut->key == 0) {
        cut->table++;
        cut->key = 0;
    }
    return wanted;
}

bool tree_cut_step(struct tree_cut *cut, struct buffer *run, size_t bytes)
{
    size_t start = run->len;
    size_t skipped = 0;

    give_early(cut, run, bytes);
    while (cut->table < RECORD_TABLES && run->len - start + skipped < bytes)
        skipped += walk(cut, run) ? 0 : SKIPPED_ROW_BYTES;
    return cut->table == RECORD_TABLES && cut->early.len == 0;
}

void tree_cut_end(struct tree_cut *cut, bool stored)
{
    struct tree_cut **link = &cut->tree->cuts;

    while (*link != cut)
        link = &(*link)->next;
    *link = cut->next;
    for (int table = 0; table < RECORD_TABLES; table++) {
        for (uint64_t key = 0; !stored && set_seek(&cut->keys[table], &key);) {
            set_add(&cut->tree->changed[table], key);
            if (++key == 0)
                break;
        }
        set_free(&cut->keys[table]);
        set_free(&cut->saved[table]);
    }
    buffer_free(&cut->early);
    free(cut);
}
