/* extras.c: encodes and decodes a struct's optional fields, each after its tag. A tag's lowest bit
 * on the wire tells bytes from a number, so that any value can be skipped. */
#include "lib/codec/extras.h"

#include "lib/codec/varint.h"

#include <coord/wire.h>

/* The field's value, or for bytes their length. */
static uint64_t number_of(const struct extra *e, const void *object)
{
    const void *field = (const char *)object + e->offset;

    switch (e->type) {
    case EXTRA_BOOL:
        return *(const bool *)field;
    case EXTRA_U8:
        return *(const uint8_t *)field;
    case EXTRA_U32:
        return *(const uint32_t *)field;
    case EXTRA_U64:
        return *(const uint64_t *)field;
    default:
        return ((const struct bytes *)field)->len;
    }
}

bool extras_are_due(const struct extra *list, const void *object, uint32_t version)
{
    for (const struct extra *e = list; version != WIRE_VERSION_FIRST && e && e->tag; e++)
        if (number_of(e, object) != 0)
            return true;
    return false;
}

void extras_put(struct buffer *out, const struct extra *list, const void *object)
{
    for (const struct extra *e = list; e->tag; e++) {
        uint64_t number = number_of(e, object);
        const void *field = (const char *)object + e->offset;

        if (number == 0)
            continue;
        buffer_varint(out, e->tag << 1 | (e->type == EXTRA_BYTES));
        buffer_varint(out, number);
        if (e->type == EXTRA_BYTES)
            buffer_put(out, ((const struct bytes *)field)->at, number);
    }
    buffer_u8(out, 0);
}

static void take_field(struct reader *r, const struct extra *e, void *object)
{
    void *field = (char *)object + e->offset;

    if (e->type == EXTRA_BOOL)
        *(bool *)field = reader_varint_up_to(r, 1);
    else if (e->type == EXTRA_U8)
        *(uint8_t *)field = (uint8_t)reader_varint_up_to(r, UINT8_MAX);
    else if (e->type == EXTRA_U32)
        *(uint32_t *)field = reader_varint32(r);
    else if (e->type == EXTRA_U64)
        *(uint64_t *)field = reader_varint(r);
    else
        *(struct bytes *)field = reader_counted(r);
}

static const struct extra *find(const struct extra *list, uint64_t head)
{
    for (const struct extra *e = list; e && e->tag; e++)
        if (head == (e->tag << 1 | (e->type == EXTRA_BYTES)))
            return e;
    return NULL;
}

bool extras_take(struct reader *r, const struct extra *list, void *object)
{
    bool all_known = true;

    for (uint64_t head; (head = reader_varint(r)) != 0;) {
        const struct extra *e = find(list, head);

        all_known &= e != NULL;
        if (e)
            take_field(r, e, object);
        else if (head & 1)
            reader_counted(r);
        else
            reader_varint(r);
    }
    return all_known;
}
