/* A client's session, with a call of each kind in flight, against a server that says anything. */
#include "lib/session/driver.h"
#include "tests/fuzz/fuzz.h"

#include <coord/wire.h>

enum { CALLS = 3, PIECE_MS = 30 };

static void on_result(void *runs, const struct coord_result *result)
{
    (void)result;
    INVARIANT(++*(int *)runs == 1);
}

static void on_answer(void *runs, const struct coord_answer *answer)
{
    for (uint32_t i = 0; i < answer->child_count; i++)
        coord_name_check(answer->children[i].name);
    INVARIANT(++*(int *)runs == 1);
}

static void on_event(void *context, const struct coord_event *event)
{
    (void)context;
    coord_name_check(event->entry.name);
}

static void receive(struct coord_session *s, struct buffer *frame, int64_t now_ms)
{
    coord_session_advance(s, now_ms);
    uint64_t link = coord_session_link(s).number, zxid = coord_session_status(s)->zxid;

    coord_session_link_up(s, link, now_ms);
    coord_session_receive(s, link, bytes_of(frame->at, frame->len / 2), now_ms);
    coord_session_receive(
        s, link, bytes_of(frame->at + frame->len / 2, frame->len - frame->len / 2), now_ms);
    frame->len = 0;
    INVARIANT(coord_session_status(s)->zxid >= zxid);
    INVARIANT(coord_session_status(s)->lease_until_ms < now_ms + COORD_SESSION_TIMEOUT_MS_MIN);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct coord_session_options options = {.servers = (const char *[]){"a", "b"},
                                            .server_count = 2,
                                            .timeout_ms = COORD_SESSION_TIMEOUT_MS_MIN,
                                            .handlers =
                                                &(struct coord_handlers){.event = on_event}};
    struct coord_session *s = coord_session_new(&options, 0);
    struct reader r = reader_of(bytes_of(data, size));
    struct buffer frame = {0};
    int runs[CALLS] = {0};

    coord_session_submit(s, &(struct coord_txn){0}, on_result, &runs[0]);
    coord_session_sync(s, on_result, &runs[1]);
    coord_session_query(s, &(struct coord_query){0}, on_answer, &runs[2]);
    wire_put(&frame, &(struct wire_frame){.type = WIRE_OPENED, .session_id = 1});
    receive(s, &frame, 0);
    for (int64_t now_ms = 0; reader_has_more(&r); now_ms += PIECE_MS) {
        buffer_sized(&frame, fuzz_piece(&r));
        receive(s, &frame, now_ms);
    }
    coord_session_free(s);
    buffer_free(&frame);
    return 0;
}
