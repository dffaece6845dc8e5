/* transfer.c: the bytes of a link, on their way in and out. */
#include "lib/link/private.h"

#include "lib/base.h"

enum {
    RECEIVE_BYTES_MIN = 2 << 10,
    RECEIVE_BYTES_MAX = 128 << 10,
    IDLE_BUFFER_BYTES_MAX = 256 << 10,
};

static void fail_with(struct link *l, int nng_error)
{
    bool hung_up = nng_error == NNG_ECONNSHUT || nng_error == NNG_ECLOSED;

    if (hung_up && l->state == LINK_HANDSHAKING)
        link_fail(l, "it hung up during the TLS handshake");
    else
        link_fail(l, hung_up ? "it closed the connection" : nng_strerror(nng_error));
}

static void swap(struct buffer *a, struct buffer *b)
{
    struct buffer kept = *a;

    *a = *b;
    *b = kept;
}

static void trim_if_idle(struct buffer *b)
{
    if (b->len == 0 && b->capacity > IDLE_BUFFER_BYTES_MAX)
        buffer_free(b);
}

static void set_span(nng_aio *aio, const uint8_t *at, size_t len)
{
    INVARIANT(nng_aio_set_iov(aio, 1, &(nng_iov){.iov_buf = (void *)at, .iov_len = len}) == 0);
}

/* Returns whether there is something in `sending`. */
static bool fill_sending(struct link *l)
{
    if (l->sent < l->sending.len)
        return true;
    l->sent = l->sending.len = 0;
    trim_if_idle(&l->sending);
    if (l->tls && l->state >= LINK_OPEN && l->output.len > 0) {
        (void)tls_encrypt(l->tls, &l->output, &l->sealed_output); /* Receiving fails as well. */
        trim_if_idle(&l->output);
    }
    swap(&l->sending, l->tls ? &l->sealed_output : &l->output);
    return l->sending.len > 0;
}

/* nng writes at once what the kernel will take. An aio without a callback then wakes no thread.
 * If nothing went, the attempt is called off, and an ordinary send waits or reports the error. */
static size_t send_quickly(struct link *l, const uint8_t *at, size_t len)
{
    set_span(l->quick_send_aio, at, len);
    nng_stream_send(l->stream, l->quick_send_aio);
    if (nng_aio_count(l->quick_send_aio) == 0)
        nng_aio_cancel(l->quick_send_aio);
    nng_aio_wait(l->quick_send_aio);
    return nng_aio_count(l->quick_send_aio);
}

static void send_output(struct link *l)
{
    while (!l->is_sending && fill_sending(l)) {
        l->sent += send_quickly(l, l->sending.at + l->sent, l->sending.len - l->sent);
        if (l->sent < l->sending.len) {
            l->is_sending = true;
            l->users++;
            set_span(l->send_aio, l->sending.at + l->sent, l->sending.len - l->sent);
            nng_stream_send(l->stream, l->send_aio);
        }
    }
}

bool link_send_now(struct link *l, struct bytes bytes)
{
    bool is_direct = !l->tls && link_backlog(l) == 0;
    size_t sent = is_direct ? send_quickly(l, bytes.at, bytes.len) : 0;

    buffer_put(&l->output, bytes.at + sent, bytes.len - sent);
    send_output(l);
    return !l->is_sending;
}

void link_transmit(struct link *l)
{
    if (l->state == LINK_DIALLING || l->state == LINK_CLOSED)
        return;
    send_output(l);
    if (l->state == LINK_LINGERING && !l->is_sending)
        link_shut(l);
}

static struct buffer *wire_input(struct link *l)
{
    return l->tls ? &l->sealed_input : &l->input;
}

/* Starts a receive. nng writes into the input buffer, so that must not move until the callback. */
void link_listen(struct link *l)
{
    struct buffer *to = wire_input(l);

    if ((l->state != LINK_OPEN && l->state != LINK_HANDSHAKING) || l->is_receiving || l->paused)
        return;
    buffer_consume(&l->input, l->consumed);
    l->consumed = 0;
    trim_if_idle(&l->input);
    buffer_reserve(to, l->receive_bytes);
    set_span(l->receive_aio, to->at + to->len, l->receive_bytes);
    l->is_receiving = true;
    l->users++;
    nng_stream_recv(l->stream, l->receive_aio);
}

bool link_deliver(struct link *l)
{
    if (l->failure && l->state != LINK_CLOSED) {
        link_fail(l, l->failure);
        return true;
    }
    if (!l->has_news || l->state != LINK_OPEN || l->paused)
        return false;
    l->has_news = false;
    bool is_broken =
        l->tls && !l->is_receiving && tls_decrypt(l->tls, &l->sealed_input, &l->input) != 0;
    if (l->input.len > l->consumed) {
        struct bytes input = bytes_of(l->input.at + l->consumed, l->input.len - l->consumed);

        l->consumed += l->handlers->received(l->context, l, input);
    }
    if (is_broken)
        link_fail(l, tls_trouble(l->tls));
    return true;
}

static void on_receive(void *context)
{
    struct link *l = context;
    size_t count = nng_aio_count(l->receive_aio);

    hub_resume(l->hub);
    if (nng_aio_result(l->receive_aio) != 0) {
        fail_with(l, nng_aio_result(l->receive_aio));
    } else {
        wire_input(l)->len += count;
        if (count == l->receive_bytes)
            l->receive_bytes = MIN(2 * count, (size_t)RECEIVE_BYTES_MAX);
        l->has_news = true;
        if (l->state == LINK_HANDSHAKING)
            link_queue_handshake(l);
        else
            l->is_receiving = false;
    }
    link_end_callback(l);
}

static void on_send(void *context)
{
    struct link *l = context;

    hub_resume(l->hub);
    l->is_sending = false;
    l->sent += nng_aio_count(l->send_aio);
    if (nng_aio_result(l->send_aio) != 0) {
        fail_with(l, nng_aio_result(l->send_aio));
    } else if (l->state == LINK_OPEN && !l->hub->is_ending) {
        send_output(l);
        if (!l->is_sending && l->handlers->drained)
            l->handlers->drained(l->context, l);
    }
    link_end_callback(l);
}

void link_init_transfers(struct link *l)
{
    l->receive_aio = hub_new_aio(on_receive, l);
    l->send_aio = hub_new_aio(on_send, l);
    l->quick_send_aio = hub_new_aio(NULL, NULL);
    l->receive_bytes = RECEIVE_BYTES_MIN;
}

struct buffer *link_output(struct link *l)
{
    link_make_due(l);
    return &l->output;
}

void link_send(struct link *l, struct buffer *from)
{
    if (from->len == 0)
        return;
    if (link_output(l)->len == 0) {
        swap(&l->output, from);
    } else {
        buffer_put(&l->output, from->at, from->len);
        from->len = 0;
    }
}

size_t link_backlog(const struct link *l)
{
    return l->output.len + l->sealed_output.len + l->sending.len - l->sent;
}

void link_pause(struct link *l, bool paused)
{
    if (l->paused && !paused) {
        l->has_news = true;
        link_make_due(l);
    }
    l->paused = paused;
}
