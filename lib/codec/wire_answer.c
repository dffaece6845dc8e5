/* wire_answer.c: the answer to a query, laid out so that a server can encode it as it reads. */
#include <coord/wire.h>

#include "lib/codec/extras.h"
#include "lib/codec/node_codec.h"

static const struct extra answer_extras[] = {{0}};

enum mark { LAST_PAGE, MORE_PAGES, CHILD };

void wire_answer_put_head(struct buffer *out, const struct coord_answer *answer, uint32_t version)
{
    bool has_node = answer->node.stat.id != 0;

    wire_error_put(out, answer->error);
    buffer_u64(out, answer->zxid);
    buffer_u8(out, answer->unchanged);
    buffer_sized(out, answer->text);
    buffer_u8(out, has_node);
    if (has_node)
        coord_entry_encode(out, &answer->node, version);
}

void wire_answer_put_child(struct buffer *out, const struct coord_entry *child, uint32_t version)
{
    buffer_u8(out, CHILD);
    coord_entry_encode(out, child, version);
}

void wire_answer_put_end(struct buffer *out, const struct coord_answer *answer, bool more,
                         uint32_t version)
{
    buffer_u8(out, more ? MORE_PAGES : LAST_PAGE);
    if (extras_are_due(answer_extras, answer, version))
        extras_put(out, answer_extras, answer);
}

int wire_answer_decode(struct bytes input, struct buffer *scratch, struct coord_answer *answer)
{
    struct reader r = reader_of(input);
    struct coord_entry child = {0};
    uint8_t mark;

    *answer = (struct coord_answer){.error = wire_error_take(&r)};
    answer->zxid = reader_u64(&r);
    answer->unchanged = reader_u8(&r);
    answer->text = reader_sized(&r);
    if (reader_u8(&r))
        coord_entry_decode(&r, &answer->node);

    scratch->len = 0;
    while ((mark = reader_u8(&r)) == CHILD) {
        coord_entry_decode(&r, &child);
        buffer_put(scratch, &child, sizeof child);
        answer->child_count++;
    }
    answer->children = (const void *)scratch->at;
    if (mark == MORE_PAGES)
        answer->cursor = child.name;
    r.failed |= mark != LAST_PAGE && answer->cursor.len == 0;
    if (reader_has_more(&r))
        extras_take(&r, answer_extras, answer);
    return reader_finish(&r);
}
