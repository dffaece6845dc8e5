/* past.c: the queries and changes of <coord/past.h> on the wire. */
#include <coord/past.h>
#include <coord/wire.h>

#include "lib/codec/node_codec.h"
#include "lib/codec/varint.h"

void coord_past_query_encode(struct buffer *out, const struct coord_past_query *query)
{
    buffer_varint(out, query->kind);
    buffer_varint(out, query->at);
    buffer_counted(out, query->path);
    buffer_varint(out, query->moment.kind);
    buffer_varint(out, query->moment.value);
    buffer_counted(out, query->cursor);
    buffer_varint(out, query->uid);
    buffer_varint(out, query->group_count);
    for (uint32_t i = 0; i < query->group_count; i++)
        buffer_varint(out, query->groups[i]);
}

int coord_past_query_decode(struct bytes input, struct coord_past_query *query)
{
    struct reader r = reader_of(input);

    query->kind = (uint8_t)reader_varint_up_to(&r, COORD_PAST_KINDS - 1);
    query->at = reader_varint(&r);
    query->path = reader_counted(&r);
    query->moment.kind = (uint8_t)reader_varint_up_to(&r, COORD_AT_AGO);
    query->moment.value = reader_varint_up_to(&r, INT64_MAX);
    query->cursor = reader_take(&r, reader_varint_up_to(&r, COORD_NAME_BYTES_MAX));
    query->uid = reader_varint32(&r);
    query->group_count = (uint32_t)reader_varint_up_to(&r, COORD_GROUPS_MAX);
    for (uint32_t i = 0; i < query->group_count; i++)
        query->groups[i] = reader_varint32(&r);
    return reader_finish(&r);
}

void coord_author_put(struct buffer *out, const struct coord_author *author)
{
    buffer_varint(out, author->has_uid ? (uint64_t)author->uid + 1 : 0);
    buffer_counted(out, author->host);
    buffer_counted(out, author->key);
}

void coord_author_take(struct reader *r, struct coord_author *author)
{
    uint64_t uid_and_one = reader_varint_up_to(r, (uint64_t)UINT32_MAX + 1);

    author->has_uid = uid_and_one != 0;
    author->uid = author->has_uid ? (uint32_t)(uid_and_one - 1) : 0;
    author->host = reader_counted(r);
    author->key = reader_counted(r);
}

void coord_change_put(struct buffer *out, const struct coord_change *change)
{
    buffer_varint(out, change->kind);
    buffer_varint(out, change->zxid);
    buffer_u64(out, (uint64_t)change->wall_ns);
    coord_author_put(out, &change->author);
    coord_stat_encode(out, &change->before, WIRE_VERSION);
    coord_stat_encode(out, &change->after, WIRE_VERSION);
}

bool coord_change_take(struct reader *r, struct coord_change *change)
{
    if (!reader_has_more(r))
        return false;
    change->kind = (uint8_t)reader_varint_up_to(r, COORD_CHANGE_FORGOTTEN);
    change->zxid = reader_varint(r);
    change->wall_ns = (int64_t)reader_u64(r);
    coord_author_take(r, &change->author);
    coord_stat_decode(r, &change->before);
    coord_stat_decode(r, &change->after);
    return !r->failed;
}
