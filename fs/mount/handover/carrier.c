#include "fs/mount/handover/carrier.h"
#include "lib/base.h"
#include "lib/codec/varint.h"

struct errand {
    carry_function *run;
    void *object;
};

static void begin(struct carrier *c, bool loads, struct bytes saved)
{
    *c = (struct carrier){.loads = loads,
                          .version = CARRIER_VERSION,
                          .in = reader_of(saved),
                          .numbers = g_hash_table_new(NULL, NULL),
                          .objects = g_array_new(FALSE, FALSE, sizeof(struct errand)),
                          .repairs = g_array_new(FALSE, FALSE, sizeof(struct errand))};
    CARRY_NUMBER(c->version);
}

void carrier_begin_saving(struct carrier *c)
{
    begin(c, false, (struct bytes){0});
}

bool carrier_begin_loading(struct carrier *c, struct bytes saved)
{
    begin(c, true, saved);
    return c->version == CARRIER_VERSION;
}

/* Running an errand may append more. Nothing recurses, so no chain of pointers is too long for the
 * stack. */
static void run_all(struct carrier *c, GArray *errands)
{
    for (unsigned i = 0; i < errands->len && !c->in.failed; i++) {
        struct errand next = g_array_index(errands, struct errand, i);
        if (next.run)
            next.run(c, next.object);
    }
}

bool carrier_finish(struct carrier *c)
{
    run_all(c, c->objects);
    run_all(c, c->repairs);
    g_hash_table_unref(c->numbers);
    g_array_unref(c->objects);
    g_array_unref(c->repairs);
    return reader_finish(&c->in) == 0;
}

void carry_anchor(struct carrier *c, void *object, carry_function *carry)
{
    g_array_append_vals(c->objects, &(struct errand){carry, object}, 1);
    if (!c->loads)
        g_hash_table_insert(c->numbers, object, GUINT_TO_POINTER(c->objects->len));
}

void carry_repair(struct carrier *c, carry_function *repair, void *object)
{
    if (c->loads)
        g_array_append_vals(c->repairs, &(struct errand){repair, object}, 1);
}

void carry_number(struct carrier *c, void *field, size_t size)
{
    uint64_t value = c->loads ? reader_varint(&c->in) : 0;
    char *low_bytes = (char *)&value + (BYTE_ORDER == BIG_ENDIAN ? sizeof value - size : 0);

    if (c->loads) {
        memcpy(field, low_bytes, size);
    } else {
        memcpy(low_bytes, field, size);
        buffer_varint(&c->out, value);
    }
}

size_t carry_count(struct carrier *c, size_t count)
{
    CARRY_NUMBER(count);
    c->in.failed |= c->loads && count > c->in.rest.len + 1;
    return c->in.failed ? 0 : count;
}

void carry_buffer(struct carrier *c, struct buffer *buffer)
{
    if (c->loads) {
        struct bytes bytes = reader_counted(&c->in);
        *buffer = (struct buffer){g_memdup2(bytes.at, bytes.len), bytes.len, bytes.len};
    } else {
        buffer_counted(&c->out, buffer_bytes(buffer));
    }
}

void carry_text(struct carrier *c, char **text)
{
    size_t size = !c->loads && *text ? strlen(*text) + 1 : 0;
    struct buffer with_nul = {(uint8_t *)*text, size, size};

    carry_buffer(c, &with_nul);
    *text = (char *)with_nul.at;
}

void carry_array(struct carrier *c, GArray **array, size_t size, carry_function *carry)
{
    size_t count = carry_count(c, *array ? (*array)->len + 1 : 0);

    if (c->loads && count > 0)
        *array = g_array_set_size(g_array_new(FALSE, TRUE, (unsigned)size), (unsigned)count - 1);
    for (size_t i = 0; i + 1 < count; i++)
        carry(c, (*array)->data + i * size);
}

void carry_pointer(struct carrier *c, void *pointer, size_t size, carry_function *carry)
{
    void **slot = pointer;
    unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(c->numbers, *slot));

    if (!c->loads && *slot && number == 0) {
        INVARIANT(carry);
        carry_anchor(c, *slot, carry);
        number = c->objects->len;
    }
    CARRY_NUMBER(number);
    if (!c->loads)
        return;
    if (number == c->objects->len + 1 && carry)
        carry_anchor(c, g_malloc0(size), carry);
    c->in.failed |= number > c->objects->len;
    *slot = number == 0 || c->in.failed
                ? NULL
                : g_array_index(c->objects, struct errand, number - 1).object;
}

void carry_queue(struct carrier *c, GQueue *queue, size_t link_at, size_t size,
                 carry_function *carry)
{
    size_t count = carry_count(c, queue->length);

    if (c->loads)
        g_queue_init(queue);
    for (GList *link = queue->head; count-- > 0; link = link->next) {
        char *member = c->loads ? NULL : link->data;
        carry_pointer(c, &member, size, carry);
        if (!member)
            return;
        link = (GList *)(void *)(member + link_at);
        if (c->loads) {
            *link = (GList){.data = member};
            g_queue_push_tail_link(queue, link);
        }
    }
}

void carry_values(struct carrier *c, GHashTable *table, size_t size, carry_function *carry)
{
    GHashTableIter values;

    g_hash_table_iter_init(&values, table);
    for (size_t count = carry_count(c, g_hash_table_size(table)); count > 0; count--) {
        void *value = NULL;
        if (!c->loads)
            g_hash_table_iter_next(&values, NULL, &value);
        carry_pointer(c, &value, size, carry);
    }
}
