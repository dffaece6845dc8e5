/* message.c: encodes and decodes the messages between servers. */
#include "server/zab/message.h"

#define NUMBERS_IN(type) (sizeof(type) / sizeof(uint64_t))

static const size_t number_counts[MESSAGE_KINDS] = {
    [MESSAGE_HELLO] = NUMBERS_IN(struct hello),   [MESSAGE_STATE] = NUMBERS_IN(struct state),
    [MESSAGE_FOLLOW] = NUMBERS_IN(struct follow), [MESSAGE_ACK] = NUMBERS_IN(struct ack),
    [MESSAGE_SYNC] = NUMBERS_IN(struct sync),     [MESSAGE_CHUNK] = NUMBERS_IN(struct chunk),
    [MESSAGE_COMMIT] = NUMBERS_IN(struct commit),
};

_Static_assert(NUMBERS_IN(struct state) == MESSAGE_NUMBERS_MAX, "a state is the longest message");

void message_encode(struct buffer *out, const struct message *m)
{
    size_t frame = buffer_open_sized(out);

    buffer_u8(out, m->kind);
    buffer_u32(out, m->epoch);
    for (size_t i = 0; i < number_counts[m->kind]; i++)
        buffer_u64(out, m->numbers[i]);
    buffer_put(out, m->payload.at, m->payload.len);
    buffer_close_sized(out, frame);
}

int message_decode(struct bytes frame, struct message *m)
{
    struct reader r = reader_of(frame);

    m->kind = reader_u8(&r);
    m->epoch = reader_u32(&r);
    if (m->kind >= MESSAGE_KINDS)
        return -EBADMSG;
    for (size_t i = 0; i < number_counts[m->kind]; i++)
        m->numbers[i] = reader_u64(&r);
    m->payload = r.rest;
    return r.failed ? -EBADMSG : 0;
}
