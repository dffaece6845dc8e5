/* link.c: one stream, from dial or accept to the moment that it can be freed. */
#include "lib/link/private.h"

#include "lib/base.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    RECEIVE_BYTES_MIN = 2 << 10,
    RECEIVE_BYTES_MAX = 128 << 10,
    IDLE_BUFFER_BYTES_MAX = 256 << 10,
    LINGER_MS = 1000,
    TIMED_LINKS_MAX = 4096, /* Beyond it the oldest gives way, so silent callers lock nobody out. */
};

static struct link_list *list_of(struct link *l)
{
    if (l->state == LINK_CLOSED)
        return &l->hub->closed;
    return l->state == LINK_OPEN ? &l->hub->open : &l->hub->timed;
}

static void enlist(struct link *l)
{
    struct hub *h = l->hub;

    TAILQ_INSERT_TAIL(list_of(l), l, in_hub);
    if (list_of(l) == &h->timed) {
        h->timed_count++;
        l->deadline_ms = clock_now_ms() + (l->state == LINK_LINGERING ? LINGER_MS : LINK_OPEN_MS);
        hub_sweep_at(h, l->deadline_ms);
    }
}

static void set_state(struct link *l, enum link_state state)
{
    l->hub->timed_count -= list_of(l) == &l->hub->timed;
    TAILQ_REMOVE(list_of(l), l, in_hub);
    l->state = state;
    enlist(l);
}

void link_make_due(struct link *l)
{
    if (l->is_due)
        return;
    l->is_due = true;
    l->users++;
    TAILQ_INSERT_TAIL(&l->hub->due, l, in_due);
}

void link_release(struct link *l)
{
    if (--l->users > 0 || l->state != LINK_CLOSED)
        return;
    TAILQ_REMOVE(&l->hub->closed, l, in_hub);
    TAILQ_INSERT_TAIL(&l->hub->unused, l, in_hub);
    hub_sweep_at(l->hub, 0);
}

void link_free(struct link *l)
{
    nng_aio_free(l->dial_aio);
    nng_aio_free(l->receive_aio);
    nng_aio_free(l->send_aio);
    nng_aio_free(l->quick_send_aio);
    if (l->dialer)
        nng_stream_dialer_free(l->dialer);
    if (l->stream)
        nng_stream_free(l->stream);
    tls_channel_free(l->tls);
    buffer_free(&l->input);
    buffer_free(&l->output);
    buffer_free(&l->sealed_input);
    buffer_free(&l->sealed_output);
    buffer_free(&l->sending);
    free(l->peer);
    free(l);
}

static void shut(struct link *l)
{
    if (l->stream)
        nng_stream_close(l->stream);
    else if (l->dialer)
        nng_stream_dialer_close(l->dialer);
    set_state(l, LINK_CLOSED);
    link_make_due(l); /* So that it has a last user. */
}

void link_fail(struct link *l, const char *why)
{
    enum link_state state = l->state;

    if (state == LINK_CLOSED)
        return;
    shut(l);
    if (state == LINK_LINGERING || l->hub->is_ending)
        return;
    if (state == LINK_OPEN || !l->listener)
        l->handlers->closed(l->context, l, why);
    else if (l->handshake_steps > 0) /* A port scan or a health check is no news. */
        listener_log_refusal(l->listener, l->peer, why);
}

void link_close(struct link *l)
{
    if (l->state == LINK_OPEN && link_backlog(l) > 0) {
        set_state(l, LINK_LINGERING);
        link_make_due(l);
    } else if (l->state < LINK_LINGERING) {
        shut(l);
    }
}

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
        shut(l);
}

static struct buffer *wire_input(struct link *l)
{
    return l->tls ? &l->sealed_input : &l->input;
}

/* The input stays where it is from here until the callback, since nng writes behind it. */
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

static void end_callback(struct link *l)
{
    struct hub *h = l->hub;

    link_make_due(l);
    hub_run_and_work(h);
    link_release(l);
    hub_suspend(h);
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
    end_callback(l);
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
    end_callback(l);
}

void link_open(struct link *l)
{
    set_state(l, LINK_OPEN);
    link_make_due(l);
    if (!l->hub->is_ending)
        l->handlers->opened(l->context, l);
}

static const char *dial_trouble(const struct link *l, int nng_error)
{
    const char *trouble = address_path_trouble(l->peer);

    if (trouble)
        return trouble;
    return nng_error == NNG_EADDRINVAL ? "its name does not resolve" : nng_strerror(nng_error);
}

static void on_dial(void *context)
{
    struct link *l = context;
    int error = nng_aio_result(l->dial_aio);

    hub_resume(l->hub);
    l->stream = error == 0 ? nng_aio_get_output(l->dial_aio, 0) : NULL;
    if (error != 0) {
        link_fail(l, dial_trouble(l, error));
    } else if (l->state == LINK_DIALLING && l->tls) {
        set_state(l, LINK_HANDSHAKING);
        link_queue_handshake(l);
    } else if (l->state == LINK_DIALLING) {
        link_open(l);
    }
    end_callback(l);
}

static struct link *link_new(struct hub *h, enum link_state state, const char *peer)
{
    struct link *l = allocated(malloc(sizeof *l));

    *l = (struct link){
        .hub = h,
        .state = state,
        .peer = allocated(strdup(peer)),
        .receive_aio = hub_new_aio(on_receive, l),
        .send_aio = hub_new_aio(on_send, l),
        .quick_send_aio = hub_new_aio(NULL, NULL),
        .receive_bytes = RECEIVE_BYTES_MIN,
    };
    enlist(l);
    return l;
}

void link_url(const struct address *address, char *url, size_t size)
{
    snprintf(url, size, "%s://%s", address_is_socket(address) ? "ipc" : "tcp", address->text);
}

static int new_dialer(struct link *l)
{
    char url[LINK_URL_BYTES], *error;
    struct address to;

    if (!address_parse(l->peer, &to, &error)) {
        free(error);
        return NNG_EADDRINVAL;
    }
    link_url(&to, url, sizeof url);
    int result = nng_stream_dialer_alloc(&l->dialer, url);
    if (result != 0 || address_is_socket(&to))
        return result;
    return nng_stream_dialer_set_bool(l->dialer, NNG_OPT_TCP_NODELAY, true);
}

struct link *link_dial(struct hub *h, const char *address, struct tls_keys *keys,
                       const struct link_handlers *handlers, void *context)
{
    struct link *l = link_new(h, LINK_DIALLING, address);
    int error = new_dialer(l);

    l->handlers = handlers;
    l->context = context;
    l->tls = keys ? tls_channel_new(keys, TLS_DIAL) : NULL;
    if (error != 0) {
        l->failure = nng_strerror(error);
        link_make_due(l);
        return l;
    }
    l->dial_aio = hub_new_aio(on_dial, l);
    l->users++;
    nng_stream_dialer_dial(l->dialer, l->dial_aio);
    return l;
}

void link_accepted(struct listener *listener, nng_stream *stream)
{
    const struct listener_options *options = &listener->options;
    struct hub *h = listener->hub;
    char ip[INET6_ADDRSTRLEN] = "";
    nng_sockaddr from = {.s_family = NNG_AF_UNSPEC};

    (void)nng_stream_get_addr(stream, NNG_OPT_REMADDR, &from); /* It may have gone already. */
    if (from.s_family == NNG_AF_INET)
        inet_ntop(AF_INET, &from.s_in.sa_addr, ip, sizeof ip);
    else if (from.s_family == NNG_AF_INET6)
        inet_ntop(AF_INET6, from.s_in6.sa_addr, ip, sizeof ip);
    if (h->timed_count >= TIMED_LINKS_MAX)
        link_fail(TAILQ_FIRST(&h->timed), "too many connections are opening at once");

    struct link *l = link_new(h, LINK_HANDSHAKING,
                              address_is_socket(&listener->address) ? listener->address.text : ip);
    l->listener = listener;
    l->stream = stream;
    l->handlers = options->handlers;
    l->context = options->context;
    link_make_due(l);
    if (options->keys)
        l->tls = tls_channel_new(options->keys, options->role);
    else
        link_open(l);
}

void link_set_context(struct link *l, void *context)
{
    l->context = context;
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

const char *link_peer(const struct link *l)
{
    return l->peer;
}

bool link_is_privileged(const struct link *l)
{
    return !l->tls || tls_peer_is_server(l->tls);
}
