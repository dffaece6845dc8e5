/* calls.c: a session's calls, from being asked until their handlers run.
 * Each link carries the transactions in order, from the first that has no result. That, with the
 * servers' memory of results, keeps promise S3 of <coord/session.h>. */
#include "lib/base.h"
#include "lib/session/state.h"

#include <stdlib.h>

void calls_init(struct coord_session *s)
{
    TAILQ_INIT(&s->txns.calls);
    TAILQ_INIT(&s->syncs.calls);
    TAILQ_INIT(&s->queries.calls);
    TAILQ_INIT(&s->past_queries.calls);
    TAILQ_INIT(&s->oversized.calls);
}

static struct coord_call *enqueue(struct coord_session *s, struct call_queue *queue,
                                  enum call_kind kind, struct bytes bytes)
{
    struct coord_call *call = allocated(malloc(sizeof *call + bytes.len));

    *call = (struct coord_call){
        .queue = queue, .kind = (uint8_t)kind, .number = ++s->last_number, .len = bytes.len};
    if (bytes.len > 0)
        memcpy(call->bytes, bytes.at, bytes.len);
    TAILQ_INSERT_TAIL(&queue->calls, call, in_queue);
    if (!queue->unsent)
        queue->unsent = call;
    return call;
}

static void dequeue(struct coord_call *call)
{
    struct call_queue *queue = call->queue;

    if (call->link != 0) {
        queue->flying--;
        queue->flying_bytes -= call->len;
        queue->flying_ops -= call->op_count;
    }
    if (queue->unsent == call)
        queue->unsent = TAILQ_NEXT(call, in_queue);
    TAILQ_REMOVE(&queue->calls, call, in_queue);
    call->queue = NULL;
}

static void discard(struct coord_call *call)
{
    dequeue(call);
    free(call);
}

void calls_free(struct coord_session *s)
{
    struct call_queue *queues[] = {&s->txns, &s->syncs, &s->queries, &s->past_queries,
                                   &s->oversized};

    for (size_t i = 0; i < COUNT(queues); i++) {
        for (struct coord_call *call = TAILQ_FIRST(&queues[i]->calls), *next; call; call = next) {
            next = TAILQ_NEXT(call, in_queue);
            free(call);
        }
    }
}

struct coord_call *coord_session_submit(struct coord_session *s, const struct coord_txn *txn,
                                        coord_on_result *handler, void *context)
{
    s->encoded.len = 0;
    coord_txn_encode(&s->encoded, txn);
    struct coord_call *call =
        s->encoded.len > COORD_TXN_BYTES_MAX || txn->op_count > COORD_TXN_OPS_MAX
            ? enqueue(s, &s->oversized, CALL_TXN, (struct bytes){0})
            : enqueue(s, &s->txns, CALL_TXN, buffer_bytes(&s->encoded));
    call->op_count = txn->op_count;
    call->session = s->session;
    call->on_result = handler;
    call->context = context;
    return call;
}

struct coord_call *coord_session_sync(struct coord_session *s, coord_on_result *handler,
                                      void *context)
{
    struct coord_call *call = enqueue(s, &s->syncs, CALL_SYNC, (struct bytes){0});

    call->on_result = handler;
    call->context = context;
    return call;
}

static struct coord_call *enqueue_frame(struct coord_session *s, enum call_kind kind,
                                        const struct wire_frame *frame)
{
    s->encoded.len = 0;
    wire_put(&s->encoded, frame);
    return enqueue(s, &s->queries, kind, buffer_bytes(&s->encoded));
}

struct coord_call *coord_session_query(struct coord_session *s, const struct coord_query *query,
                                       coord_on_answer *handler, void *context)
{
    struct wire_frame frame = {.type = WIRE_QUERY, .query = *query};

    /* One byte too many earns the same error as any number. */
    frame.query.path.len = MIN(query->path.len, COORD_PATH_BYTES_MAX + 1);
    frame.query.cursor.len = MIN(query->cursor.len, COORD_NAME_BYTES_MAX + 1);
    struct coord_call *call = enqueue_frame(s, CALL_QUERY, &frame);
    call->on_answer = handler;
    call->context = context;
    return call;
}

struct coord_call *coord_session_ask_past(struct coord_session *s,
                                          const struct coord_past_query *query,
                                          coord_on_answer *handler, void *context)
{
    struct coord_past_query bounded = *query;

    bounded.path.len = MIN(query->path.len, COORD_PATH_BYTES_MAX + 1);
    bounded.cursor.len = MIN(query->cursor.len, COORD_NAME_BYTES_MAX + 1);
    s->encoded.len = 0;
    size_t opened = wire_begin(&s->encoded, &(struct wire_frame){.type = WIRE_ASK_PAST});
    coord_past_query_encode(&s->encoded, &bounded);
    buffer_close_sized(&s->encoded, opened);

    struct coord_call *call = enqueue(s, &s->past_queries, CALL_QUERY, buffer_bytes(&s->encoded));
    call->on_answer = handler;
    call->context = context;
    return call;
}

void coord_session_unsubscribe(struct coord_session *s, uint64_t node)
{
    if (s->phase == LINK_OPEN || s->queries.unsent)
        enqueue_frame(s, CALL_UNSUBSCRIBE,
                      &(struct wire_frame){.type = WIRE_UNSUBSCRIBE, .number = node});
}

bool coord_session_abandon(struct coord_session *s, struct coord_call *call)
{
    bool never_sent = !call->ever_sent;

    (void)s;
    call->abandoned = true; /* A call in flight stays queued, for the reply that will come. */
    if (call->queue && call->link == 0)
        discard(call);
    return never_sent;
}

static void mark_sent(struct coord_session *s, struct coord_call *call)
{
    call->ever_sent = true;
    call->link = s->link;
    call->queue->flying++;
    call->queue->flying_bytes += call->len;
    call->queue->flying_ops += call->op_count;
    call->queue->unsent = TAILQ_NEXT(call, in_queue);
}

static void send_queries(struct coord_session *s, struct call_queue *queue)
{
    for (struct coord_call *call; (call = queue->unsent) && queue->flying < WIRE_WINDOW_QUERIES;) {
        buffer_put(&s->output, call->bytes, call->len);
        mark_sent(s, call);
        if (call->kind == CALL_UNSUBSCRIBE)
            discard(call);
    }
}

static bool fits_window(const struct coord_call *txn)
{
    return txn->queue->flying < WIRE_WINDOW_TXNS && txn->queue->flying_bytes < WIRE_WINDOW_BYTES &&
           txn->queue->flying_ops + txn->op_count <= WIRE_WINDOW_OPS;
}

static void send_txns(struct coord_session *s)
{
    struct call_queue *queue = &s->txns;
    struct wire_frame frame = {.type = WIRE_TXN};

    for (struct coord_call *call; (call = queue->unsent) && fits_window(call);) {
        frame.session_id = call->session;
        frame.number = call->number;
        frame.acknowledged = TAILQ_FIRST(&queue->calls)->number - 1;
        frame.payload = bytes_of(call->bytes, call->len);
        wire_put(&s->output, &frame);
        mark_sent(s, call);
    }
}

/* One frame stands for all the unsent syncs. */
static void send_syncs(struct coord_session *s)
{
    uint64_t last = 0;

    for (struct coord_call *call; (call = s->syncs.unsent); mark_sent(s, call))
        last = call->number;
    if (last != 0)
        wire_put(&s->output, &(struct wire_frame){.type = WIRE_SYNC, .number = last});
}

void calls_send(struct coord_session *s)
{
    send_queries(s, &s->queries);
    send_queries(s, &s->past_queries);
    if (!s->resumed)
        return;
    send_txns(s);
    send_syncs(s);
}

bool calls_are_flying(const struct coord_session *s)
{
    return s->txns.flying + s->syncs.flying + s->queries.flying > 0;
}

void calls_adopt(struct coord_session *s)
{
    for (struct coord_call *call = s->txns.unsent; call; call = TAILQ_NEXT(call, in_queue))
        if (call->session == 0)
            call->session = s->session;
}

static void rewind_queue(struct call_queue *queue)
{
    for (struct coord_call *call = TAILQ_FIRST(&queue->calls), *next; call && call->link != 0;
         call = next) {
        next = TAILQ_NEXT(call, in_queue);
        call->link = 0;
        if (call->abandoned)
            discard(call);
    }
    queue->unsent = TAILQ_FIRST(&queue->calls);
    queue->flying = queue->flying_bytes = queue->flying_ops = 0;
}

void calls_rewind(struct coord_session *s)
{
    rewind_queue(&s->txns);
    rewind_queue(&s->syncs);
    rewind_queue(&s->queries);
    rewind_queue(&s->past_queries);
}

static void complete(struct coord_session *s, struct coord_call *call,
                     const struct coord_result *result, const struct coord_answer *answer)
{
    dequeue(call);
    s->unsettled = true;
    if (!call->abandoned && !s->closing) {
        if (call->on_result)
            call->on_result(call->context, result);
        else if (call->on_answer)
            call->on_answer(call->context, answer);
    }
    free(call);
}

static void complete_up_to(struct coord_session *s, struct call_queue *queue, uint64_t number,
                           int error, uint64_t zxid)
{
    for (struct coord_call *call; (call = TAILQ_FIRST(&queue->calls)) && call->number <= number;)
        complete(s, call, &(struct coord_result){.error = error, .zxid = zxid},
                 &(struct coord_answer){.error = error});
}

void calls_fail_queries(struct coord_session *s, uint64_t up_to_number)
{
    complete_up_to(s, &s->queries, up_to_number, -ECONNRESET, 0);
    complete_up_to(s, &s->past_queries, up_to_number, -ECONNRESET, 0);
}

void calls_fail_oversized(struct coord_session *s)
{
    complete_up_to(s, &s->oversized, s->last_number, -E2BIG, 0);
}

void calls_synced(struct coord_session *s, uint64_t up_to_number, uint64_t zxid)
{
    complete_up_to(s, &s->syncs, up_to_number, 0, zxid);
}

bool calls_give_result(struct coord_session *s, uint64_t number, const struct coord_result *result)
{
    struct coord_call *call = TAILQ_FIRST(&s->txns.calls);

    if (s->txns.flying == 0 || call->number != number)
        return false;
    complete(s, call, result, NULL);
    return true;
}

bool calls_give_answer(struct coord_session *s, struct call_queue *queue,
                       const struct coord_answer *answer)
{
    if (queue->flying == 0)
        return false;
    complete(s, TAILQ_FIRST(&queue->calls), NULL, answer);
    return true;
}
