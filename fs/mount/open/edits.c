#include "fs/mount/open/edits.h"

#include <sys/param.h>

void edits_clear(struct edits *edits)
{
    g_clear_pointer(&edits->mask, g_byte_array_unref);
    *edits = NO_EDITS;
}

void edits_note_write(struct edits *edits, size_t offset, size_t len)
{
    if (edits_replace(edits) || len == 0)
        return;
    if (!edits->mask)
        edits->mask = g_byte_array_new();
    size_t had = edits->mask->len, needs = howmany(offset + len, NBBY);

    if (needs > had)
        memset(g_byte_array_set_size(edits->mask, (unsigned)needs)->data + had, 0, needs - had);
    for (size_t i = offset; i < offset + len; i++)
        edits->mask->data[i / NBBY] |= (uint8_t)(1 << i % NBBY);
    edits->end = MAX(edits->end, offset + len);
}

void edits_note_truncation(struct edits *edits, size_t size)
{
    size_t needs = howmany(size, NBBY);

    if (size == 0)
        edits_clear(edits);
    if (edits->mask && needs < edits->mask->len)
        edits->mask =
            g_byte_array_new_take(g_realloc(g_byte_array_free(edits->mask, FALSE), needs), needs);
    edits->kept = MIN(edits->kept, size);
    edits->end = MIN(edits->end, size);
}

struct value *edits_redo(const struct edits *edits, const struct value *edited, struct bytes base)
{
    struct value *value = value_new(bytes_of(base.at, MIN(base.len, edits->kept)));

    value_resize(value, edits->kept == SIZE_MAX ? MAX(base.len, edits->end) : edited->bytes.len);
    for (size_t i = 0; i < edits->end; i++)
        if (isset(edits->mask->data, i))
            value->bytes.at[i] = edited->bytes.at[i];
    value->mtime_ns = edited->mtime_ns;
    return value;
}
