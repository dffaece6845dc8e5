/* runs.c: stores versions in *runs*: rows that each have many versions of one place.
 * A row costs SQLite more than a write costs the rest of the server, so a place's versions
 * gather in memory and go into the table many at a time. Each is packed as its difference from the
 * one before: a mask of the fields that differ, and then those. Most rewrites change little, so
 * data is packed as its middle alone if its start and end are those of the *base*: the last data
 * that was packed whole. */
#include "lib/codec/varint.h"
#include "server/past/state.h"

#include <stdlib.h>
#include <xxhash.h>

enum {
    /* Reading one version unpacks its whole row. */
    RUN_BYTES_MAX = 16 << 10,
    RUN_VERSIONS_MAX = 256,
    AUTHOR_BIT = PAST_VERSION_NUMBERS,
    /* About what a version takes on the disk when it is alone in its row. */
    VERSION_CHARGE = 160,
    ARRIVAL_CHARGE = 48,
    NAME_COLUMN = 7,
    VERSIONS_COLUMN,
};

/* A row that is being packed. */
struct packing {
    struct past_place place;
    struct packing *older; /* Full, and not yet written. */
    struct buffer bytes;
    uint64_t last[PAST_VERSION_NUMBERS];
    size_t author_at, author_len, base_at, base_len;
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

/* How many bytes two values share at their start, or with a step of -1 at their end. */
static size_t shared_len(const uint8_t *a, const uint8_t *b, size_t most, ptrdiff_t step)
{
    size_t len = 0;

    while (len < most && a[(ptrdiff_t)len * step] == b[(ptrdiff_t)len * step])
        len++;
    return len;
}

static void pack_data(struct packing *p, struct bytes data)
{
    struct bytes base = bytes_of(p->bytes.at + p->base_at, p->base_len);
    size_t most = MIN(base.len, data.len);
    size_t head = bytes_equal(base, data) ? most : shared_len(base.at, data.at, most, 1);
    size_t tail = shared_len(base.at + base.len - 1, data.at + data.len - 1, most - head, -1);
    bool is_whole = head + tail <= data.len / 2;

    buffer_varint(&p->bytes, is_whole ? 0 : head);
    buffer_varint(&p->bytes, is_whole ? 0 : tail);
    if (is_whole) {
        p->base_at = p->bytes.len;
        p->base_len = data.len;
        buffer_put(&p->bytes, data.at, data.len);
    } else {
        buffer_put(&p->bytes, data.at + head, data.len - head - tail);
    }
}

static void unpack_data(struct reader *r, size_t len, struct bytes *base, struct buffer *out)
{
    size_t head = reader_varint_up_to(r, MIN(base->len, len));
    size_t tail = reader_varint_up_to(r, MIN(base->len, len) - head);
    struct bytes middle = reader_take(r, len - head - tail);

    buffer_put(out, base->at, head);
    buffer_put(out, middle.at, middle.len);
    if (tail > 0)
        buffer_put(out, base->at + base->len - tail, tail);
    if (head + tail == 0)
        *base = middle;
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
        pack_data(p, v->data);
    if (p->count++ == 0)
        p->first_zxid = v->until;
    p->last_zxid = v->until;
    p->charged += past_charge(p->place, v);
    p->is_vacated = v->flags & PAST_VACATED;
}

/* On entry *v is the version before. Its data is left for unpack_data(). */
static void unpack_fields(struct reader *r, struct past_version *v)
{
    uint64_t mask = reader_varint(r);

    for (unsigned i = 0; i < PAST_VERSION_NUMBERS; i++)
        if (mask >> i & 1)
            v->numbers[i] += unzigzag(reader_varint(r));
    if (mask >> AUTHOR_BIT & 1)
        v->author = reader_counted(r);
}

static void unpack(struct bytes packed, struct past_run *run)
{
    struct past_version v = {0};
    struct bytes base = {0};

    run->data.len = 0;
    for (struct reader r = reader_of(packed); reader_has_more(&r);) {
        unpack_fields(&r, &v);
        v.data.len = v.flags & PAST_INLINE ? v.size : 0;
        if (v.flags & PAST_INLINE)
            unpack_data(&r, v.size, &base, &run->data);
        if (!r.failed)
            g_array_append_val(run->versions, v);
    }
    /* Only now has the buffer stopped moving. */
    struct reader data = reader_of(buffer_bytes(&run->data));
    for (unsigned i = 0; i < run->versions->len; i++)
        past_run_at(run, i)->data = reader_take(&data, past_run_at(run, i)->data.len);
}

static uint64_t hash_of(struct past_place place)
{
    return XXH3_64bits_withSeed(place.name.at, place.name.len, place.parent);
}

uint64_t runs_seed_of(sqlite3_stmt *row)
{
    return hash_of((struct past_place){database_number(row, 0), database_bytes(row, NAME_COLUMN)});
}

static void insert(struct past_store *s, const struct packing *p)
{
    struct bytes versions = buffer_bytes(&p->bytes);
    sqlite3_stmt *add =
        PAST_SQL(s, SQL_ADD_RUN, p->place.parent, p->last_zxid, p->first_zxid, p->count, p->charged,
                 p->is_vacated, past_checksum(versions, hash_of(p->place)));

    database_bind_blob(add, NAME_COLUMN + 1, p->place.name);
    database_bind_blob(add, VERSIONS_COLUMN + 1, versions);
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
    bool is_again = s->last_run && is_same_place(s->last_run, &place);
    struct packing *p = is_again ? s->last_run : g_hash_table_lookup(s->open_runs, &place);

    if (!p || p->bytes.len >= RUN_BYTES_MAX || p->count == RUN_VERSIONS_MAX) {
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
    s->last_run = p;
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

    if (!run->versions)
        run->versions = g_array_new(false, false, sizeof(struct past_version));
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
        run->place.name.at = run->bytes.at + packed.len;
        unpack(bytes_of(run->bytes.at, packed.len), run);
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
    buffer_free(&run->data);
}
