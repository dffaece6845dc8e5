/* receive.c: what a session does with its server's frames. One that makes no sense costs
 * the link and nothing else. Events are buffered until their WIRE_COMMIT, so that a link that
 * breaks never leaves a transaction half delivered (S2). */
#include "lib/base.h"
#include "lib/codec/node_codec.h"
#include "lib/session/state.h"

enum { BUFFERED_EVENT_BYTES_MAX = 256 << 20, KEPT_BUFFER_BYTES_MAX = 4 << 20 };

static void note_progress(struct coord_session *s, const struct wire_frame *frame)
{
    s->status.used_bytes = frame->usage.used_bytes;
    s->status.quota_bytes = frame->usage.quota_bytes;
    s->status.nodes = frame->usage.nodes;
    s->status.directory_quotas = frame->usage.directory_quotas;
    s->neighbours = frame->usage.sessions;
    s->unsettled = true;
    session_saw(s, frame->zxid);
}

/* Copies the text as one line, truncated if it must be. */
static void copy_text(char *to, size_t size, struct bytes text)
{
    size_t len = MIN(text.len, size - 1);

    for (size_t i = 0; i < len; i++)
        to[i] = (char)(text.at[i] < ' ' ? ' ' : text.at[i]);
    to[len] = '\0';
}

static bool on_opened(struct coord_session *s, const struct wire_frame *frame)
{
    if (s->phase != LINK_OPENING || frame->session_id == 0 || frame->zxid < s->seen_zxid ||
        (s->session != 0 && s->session != frame->session_id))
        return false;
    copy_text(s->key_name, sizeof s->key_name, frame->key.name);
    s->status.key = (struct coord_key){
        .name = s->key_name, .is_limited = frame->key.is_limited, .zxid = frame->key.zxid};
    note_progress(s, frame);
    session_opened(s, frame->session_id);
    return true;
}

static void on_bye(struct coord_session *s, const struct wire_frame *frame)
{
    char why[WIRE_TEXT_BYTES_MAX];

    if (frame->error == -EKEYREVOKED || frame->error == -ENOKEY)
        s->status.key.error = frame->error;
    s->status.key.has_changed |= frame->error == -EBUSY;
    copy_text(why, sizeof why, frame->text);
    session_leave(s, why);
}

static bool buffer_event(struct coord_session *s, struct bytes encoded)
{
    struct reader r = reader_of(encoded);
    struct coord_event event;

    coord_event_decode(&r, &event);
    if (reader_finish(&r) != 0 || s->events.len > BUFFERED_EVENT_BYTES_MAX)
        return false;
    buffer_sized(&s->events, encoded);
    return true;
}

static void deliver_events(struct coord_session *s, uint64_t zxid)
{
    struct reader r = reader_of(buffer_bytes(&s->events));

    while (reader_has_more(&r) && s->handlers.event && !s->closing) {
        struct reader one = reader_of(reader_sized(&r));
        struct coord_event event;

        coord_event_decode(&one, &event);
        s->handlers.event(s->context, &event);
    }
    s->events.len = 0;
    if (s->events.capacity > KEPT_BUFFER_BYTES_MAX)
        buffer_free(&s->events);
    s->unsettled = true;
    session_saw(s, zxid);
}

static bool on_result(struct coord_session *s, const struct wire_frame *frame)
{
    struct coord_result result;

    if (coord_result_decode(frame->payload, &s->decoded, &result) != 0)
        return false;
    /* Later transactions overtake one that is still wanted only if it was refused for the rules, on
     * a link that broke before it could say so. */
    if (result.error == -ECANCELED)
        result.error = -COORD_ERULES;
    session_saw(s, result.zxid);
    return calls_give_result(s, frame->number, &result);
}

static bool on_answer(struct coord_session *s, const struct wire_frame *frame)
{
    struct coord_answer answer;

    if (wire_answer_decode(frame->payload, &s->decoded, &answer) != 0)
        return false;
    session_saw(s, answer.zxid);
    return calls_give_answer(s, frame->type == WIRE_ANSWER ? &s->queries : &s->past_queries,
                             &answer);
}

static bool on_open_link(struct coord_session *s, const struct wire_frame *frame)
{
    switch (frame->type) {
    case WIRE_EVENT:
        return buffer_event(s, frame->payload);
    case WIRE_COMMIT:
        deliver_events(s, frame->zxid);
        return true;
    case WIRE_RESULT:
        return on_result(s, frame);
    case WIRE_ANSWER:
    case WIRE_PAST_ANSWER:
        return on_answer(s, frame);
    case WIRE_SYNCED:
        if (frame->number > s->last_number)
            return false;
        note_progress(s, frame);
        calls_synced(s, frame->number, frame->zxid);
        return true;
    case WIRE_PONG:
        if (!s->pinging || frame->number != s->ping)
            return false;
        note_progress(s, frame);
        session_renewed(s);
        return true;
    default:
        return false;
    }
}

static bool on_frame(struct coord_session *s, const struct wire_frame *frame)
{
    switch (frame->type) {
    case WIRE_OPENED:
        return on_opened(s, frame);
    case WIRE_MEMBERS:
        return s->fixed_servers || session_servers_learn(&s->servers, frame->payload) == 0;
    case WIRE_RULES:
        s->status.rules = (uint32_t)MIN(MAX(frame->number, COORD_RULES_FIRST), UINT32_MAX);
        s->unsettled = true;
        return true;
    case WIRE_WAITING:
        session_server_waits(s);
        return true;
    case WIRE_ENDED:
        session_ended(s);
        return true;
    case WIRE_BYE:
        on_bye(s, frame);
        return true;
    default:
        return s->phase == LINK_OPEN && on_open_link(s, frame);
    }
}

void coord_session_receive(struct coord_session *s, uint64_t link, struct bytes input,
                           int64_t now_ms)
{
    if (link != s->link || s->phase < LINK_OPENING)
        return;
    s->quiet_since_ms = s->now_ms = now_ms;

    bool continues = s->input.len > 0;
    if (continues) {
        buffer_put(&s->input, input.at, input.len);
        input = buffer_bytes(&s->input);
    }
    for (;;) {
        struct wire_frame frame;
        int error = wire_take(&input, &frame);

        if (error == -EAGAIN)
            break;
        if (error != 0 || !on_frame(s, &frame))
            session_leave(s, "it does not speak this protocol");
        if (s->phase == LINK_RESTING)
            return;
    }
    if (continues)
        buffer_consume(&s->input, s->input.len - input.len);
    else
        buffer_put(&s->input, input.at, input.len);
}
