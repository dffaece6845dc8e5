/* A row costs SQLite more than a write costs the rest of the server, so a place's versions gather
 * in memory and go into the table many at a time. Each is packed as its difference from the one
 * before: a mask of the fields that differ, and then those. */
#include "lib/codec/varint.h"
#include "server/past/state.h"

#include <stdlib.h>
#include <xxhash.h>

enum {
    RUN_BYTES_MAX = 16 << 10, /* Reading one version unpacks its whole row. */
    AUTHOR_BIT = PAST_VERSION_NUMBERS,
    /* About what a version takes on the disk when it is alone in its row. */
    VERSION_CHARGE = 160,
    ARRIVAL_CHARGE = 48,
};

/* A row that is being packed. */
struct packing {
    struct past_place place;
    struct packing *older; /* Full, and not yet written. */
    struct buffer bytes;
    uint64_t last[PAST_VERSION_NUMBERS];
    size_t author_at, author_len;
    uint64_t first_zxid, last_zxid, count, charged;
    bool is_vacated;
    uint8_t name[];
};

uint64_t past_charge(struct past_place place, const struct past_version *v)
{
    return (v->flags & PAST_ARRIVAL ? ARRIVAL_CHARGE : VERSION_CHARGE) + 2 * place.name.len +
           v->author.len + (v->flags & (PAST_INLINE | PAST_OWNS_VALUE) ? v->size : 0);
}

static uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ -(difference >> 63);
}

static uint64_t unzigzag(uint64_t packed)
{
    return packed >> 1 ^ -(packed & 1);
}

static void pack(struct packing *p, const struct past_version *v)
{
    bool same_author =
        p->count > 0 && bytes_equal(v->author, bytes_of(p->bytes.at + p->author_at, p->author_len));
    uint32_t mask = (uint32_t)!same_author << AUTHOR_BIT;

    for (unsigned i = 0; i < PAST_VERSION_NUMBERS; i++)
        mask |= (uint32_t)(v->numbers[i] != p->last[i]) << i;
    buffer_varint(&p->bytes, mask);
    for (uint32_t left = mask & ~(1U << AUTHOR_BIT); left != 0; left &= left - 1) {
        int i = __builtin_ctz(left);

        buffer_varint(&p->bytes, zigzag(v->numbers[i] - p->last[i]));
        p->last[i] = v->numbers[i];
    }
    if (!same_author) {
        buffer_counted(&p->bytes, v->author);
        p->author_len = v->author.len;
        p->author_at = p->bytes.len - p->author_len;
    }
    if (v->flags & PAST_INLINE)
        buffer_put(&p->bytes, v->data.at, v->size);
    if (p->count++ == 0)
        p->first_zxid = v->until;
    p->last_zxid = v->until;
    p->charged += past_charge(p->place, v);
    p->is_vacated = v->flags & PAST_VACATED;
}

/* On entry *v is the version before. */
static void unpack(struct reader *r, struct past_version *v)
{
    uint64_t mask = reader_varint(r);

    for (unsigned i = 0; i < PAST_VERSION_NUMBERS; i++)
        if (mask >> i & 1)
            v->numbers[i] += unzigzag(reader_varint(r));
    if (mask >> AUTHOR_BIT & 1)
        v->author = reader_counted(r);
    v->data = reader_take(r, v->flags & PAST_INLINE ? v->size : 0);
}

static uint64_t hash_of(struct past_place place)
{
    return XXH3_64bits_withSeed(place.name.at, place.name.len, place.parent);
}

static void insert(struct past_store *s, const struct packing *p)
{
    enum { NAME = 8, VERSIONS };
    struct bytes versions = buffer_bytes(&p->bytes);
    sqlite3_stmt *add =
        PAST_SQL(s, SQL_ADD_RUN, p->place.parent, p->last_zxid, p->first_zxid, p->count, p->charged,
                 p->is_vacated, past_checksum(versions, hash_of(p->place)));

    database_bind_blob(add, NAME, p->place.name);
    database_bind_blob(add, VERSIONS, versions);
    database_run(&s->db, add);
}

static guint hash_place(const void *place)
{
    return (guint)hash_of(*(const struct past_place *)place);
}

static gboolean is_same_place(const void *first, const void *second)
{
    const struct past_place *a = first, *b = second;

    return a->parent == b->parent && bytes_equal(a->name, b->name);
}

static void free_packing(void *packing)
{
    for (struct packing *p = packing, *older; p; p = older) {
        older = p->older;
        buffer_free(&p->bytes);
        free(p);
    }
}

GHashTable *runs_new_open(void)
{
    return g_hash_table_new_full(hash_place, is_same_place, free_packing, NULL);
}

void runs_add(struct past_store *s, struct past_place place, const struct past_version *v)
{
    struct packing *p = g_hash_table_lookup(s->open_runs, &place);

    if (!p || p->bytes.len >= RUN_BYTES_MAX) {
        struct packing *older = p;

        g_hash_table_steal(s->open_runs, &place);
        p = allocated(malloc(sizeof *p + place.name.len));
        *p = (struct packing){.place = {place.parent, {p->name, place.name.len}}, .older = older};
        if (place.name.len > 0)
            memcpy(p->name, place.name.at, place.name.len);
        g_hash_table_add(s->open_runs, p);
        s->unwritten_bytes += sizeof *p + place.name.len;
    }
    size_t capacity = p->bytes.capacity;
    pack(p, v);
    s->unwritten_bytes += p->bytes.capacity - capacity;
    s->totals.version_bytes += past_charge(place, v);
}

bool runs_is_open(const struct past_store *s, struct past_place place)
{
    return g_hash_table_contains(s->open_runs, &place);
}

static int compare_places(const void *first, const void *second)
{
    const struct past_place *a = *(void *const *)first, *b = *(void *const *)second;

    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    return bytes_compare(a->name, b->name);
}

/* In the order of the index, so that each of its pages is written once. */
void runs_write(struct past_store *s)
{
    guint count;
    g_autofree void **open = g_hash_table_get_keys_as_array(s->open_runs, &count);

    qsort(open, count, sizeof *open, compare_places);
    for (guint i = 0; i < count; i++)
        for (const struct packing *p = open[i]; p; p = p->older)
            insert(s, p);
}

void runs_add_row(struct past_store *s, struct past_place place, const struct past_version *v)
{
    struct packing p = {.place = place};

    pack(&p, v);
    insert(s, &p);
    s->totals.version_bytes += p.charged;
    buffer_free(&p.bytes);
}

GArray *runs_select(struct past_store *s, sqlite3_stmt *statement)
{
    GArray *rows = g_array_new(false, false, sizeof(uint64_t));

    while (database_next(&s->db, statement))
        g_array_append_vals(rows, &(uint64_t){database_number(statement, 0)}, 1);
    return rows;
}

void runs_load(struct past_store *s, uint64_t row, struct past_run *run)
{
    enum { PARENT, NAME, VERSIONS, CHARGE, CHECKSUM };
    sqlite3_stmt *select = PAST_SQL(s, SQL_RUN, row);
    struct past_version v = {0};

    if (!run->versions)
        run->versions = g_array_new(false, false, sizeof v);
    g_array_set_size(run->versions, 0);
    run->row = row;
    run->bytes.len = 0;
    while (database_next(&s->db, select)) {
        struct bytes name = database_bytes(select, NAME), packed = database_bytes(select, VERSIONS);

        buffer_put(&run->bytes, packed.at, packed.len);
        buffer_put(&run->bytes, name.at, name.len);
        run->place = (struct past_place){database_number(select, PARENT), name};
        run->charged = database_number(select, CHARGE);
        if (!past_verify(s, select, CHECKSUM, past_checksum(packed, hash_of(run->place))))
            continue;
        struct reader r = reader_of(bytes_of(run->bytes.at, packed.len));
        run->place.name.at = run->bytes.at + packed.len;
        while (reader_has_more(&r)) {
            unpack(&r, &v);
            if (!r.failed)
                g_array_append_val(run->versions, v);
        }
    }
}

void runs_save(struct past_store *s, const struct past_run *run)
{
    struct packing p = {.place = run->place};

    for (unsigned i = 0; i < run->versions->len; i++)
        pack(&p, past_run_at(run, i));
    database_run(&s->db, PAST_SQL(s, SQL_REMOVE_RUN, run->row));
    if (p.count > 0)
        insert(s, &p);
    s->totals.version_bytes += p.charged - run->charged;
    buffer_free(&p.bytes);
}

void runs_free(struct past_run *run)
{
    g_clear_pointer(&run->versions, g_array_unref);
    buffer_free(&run->bytes);
}
