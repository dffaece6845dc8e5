/* wire_answer.c: the answer to a query, laid out so that a server can encode it as it reads. */
#include <coord/wire.h>

#include "lib/codec/extras.h"
#include "lib/codec/node_codec.h"

static const struct extra answer_extras[] = {
    EXTRA(8, struct coord_answer, quota_bytes),
    EXTRA(9, struct coord_answer, used_bytes),
    EXTRA(10, struct coord_answer, is_read_only),
    {0},
};

/* A lock is nothing but extras. */
static const struct extra lock_extras[] = {
    EXTRA(1, struct coord_lock, session), EXTRA(2, struct coord_lock, token),
    EXTRA(3, struct coord_lock, fence),   EXTRA(4, struct coord_lock, pid),
    EXTRA(5, struct coord_lock, shared),  EXTRA(6, struct coord_lock, is_range),
    EXTRA(7, struct coord_lock, owner),   EXTRA(8, struct coord_lock, start),
    EXTRA(9, struct coord_lock, end),     EXTRA(10, struct coord_lock, since_ns),
    EXTRA(11, struct coord_lock, host),   {0},
};

enum mark { LAST_PAGE, MORE_PAGES, CHILD, LOCK };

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

void wire_answer_put_lock(struct buffer *out, const struct coord_lock *lock, uint32_t version)
{
    if (!extras_are_due(lock_extras, lock, version))
        return;
    buffer_u8(out, LOCK);
    extras_put(out, lock_extras, lock);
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
    for (; mark == LOCK && answer->child_count == 0; mark = reader_u8(&r)) {
        struct coord_lock lock = {0};

        extras_take(&r, lock_extras, &lock);
        r.failed |= lock.session == 0;
        buffer_put(scratch, &lock, sizeof lock);
        answer->lock_count++;
    }
    answer->children = (const void *)scratch->at;
    answer->locks = (const void *)scratch->at;
    if (mark == MORE_PAGES)
        answer->cursor = child.name;
    r.failed |= mark != LAST_PAGE && answer->cursor.len == 0;
    if (reader_has_more(&r))
        extras_take(&r, answer_extras, answer);
    return reader_finish(&r);
}
