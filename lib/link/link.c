/* link.c: a link's life, from dial or accept to the moment that it can be freed. */
#include "lib/link/private.h"

#include "lib/base.h"
#include "lib/text.h"

#include <arpa/inet.h>
#include <stdlib.h>

enum {
    LINGER_MS = 1000,
    /* Past this the oldest is dropped, so silent callers lock nobody out. */
    TIMED_LINKS_MAX = 4096,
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
    if (l->dial)
        dial_free(l->dial);
    nng_aio_free(l->receive_aio);
    nng_aio_free(l->send_aio);
    nng_aio_free(l->quick_send_aio);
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

void link_shut(struct link *l)
{
    if (l->stream)
        nng_stream_close(l->stream);
    else if (l->dial)
        dial_cancel(l->dial);
    set_state(l, LINK_CLOSED);
    link_make_due(l); /* So that it has a last user. */
}

void link_fail(struct link *l, const char *why)
{
    enum link_state state = l->state;

    if (state == LINK_CLOSED)
        return;
    link_shut(l);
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
        link_shut(l);
    }
}

void link_end_callback(struct link *l)
{
    struct hub *h = l->hub;

    link_make_due(l);
    hub_run_and_work(h);
    link_release(l);
    hub_suspend(h);
}

void link_open(struct link *l)
{
    set_state(l, LINK_OPEN);
    link_make_due(l);
    if (!l->hub->is_ending)
        l->handlers->opened(l->context, l);
}

void link_connected(struct link *l)
{
    if (!l->tls) {
        link_open(l);
        return;
    }
    set_state(l, LINK_HANDSHAKING);
    link_queue_handshake(l);
}

static struct link *link_new(struct hub *h, enum link_state state, const char *peer)
{
    struct link *l = allocated(malloc(sizeof *l));

    *l = (struct link){
        .hub = h,
        .state = state,
        .peer = allocated(strdup(peer)),
    };
    link_init_transfers(l);
    enlist(l);
    return l;
}

char *link_socket_url(const struct address *address)
{
    return text_format("ipc://%s", address->text);
}

struct link *link_dial(struct hub *h, const char *address, struct tls_keys *keys,
                       const struct link_handlers *handlers, void *context)
{
    struct link *l = link_new(h, LINK_DIALLING, address);

    l->handlers = handlers;
    l->context = context;
    l->tls = keys ? tls_channel_new(keys, TLS_DIAL) : NULL;
    dial_begin(l);
    return l;
}

/* Returns the port. A listener on [::] sees an IPv4 client as ::ffff:A.B.C.D, which is not the
 * address that people and ACLs know it by. */
static uint16_t describe_peer(const nng_sockaddr *from, char ip[INET6_ADDRSTRLEN])
{
    struct in6_addr address;

    if (from->s_family == NNG_AF_INET) {
        inet_ntop(AF_INET, &from->s_in.sa_addr, ip, INET6_ADDRSTRLEN);
        return ntohs(from->s_in.sa_port);
    }
    if (from->s_family != NNG_AF_INET6)
        return 0;
    memcpy(&address, from->s_in6.sa_addr, sizeof address);
    if (IN6_IS_ADDR_V4MAPPED(&address))
        inet_ntop(AF_INET, &address.s6_addr32[3], ip, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, &address, ip, INET6_ADDRSTRLEN);
    return ntohs(from->s_in6.sa_port);
}

void link_accepted(struct listener *listener, nng_stream *stream)
{
    const struct listener_options *options = &listener->options;
    struct hub *h = listener->hub;
    char ip[INET6_ADDRSTRLEN] = "";
    nng_sockaddr from = {.s_family = NNG_AF_UNSPEC};

    (void)nng_stream_get_addr(stream, NNG_OPT_REMADDR, &from); /* It may have gone already. */
    uint16_t port = describe_peer(&from, ip);
    if (h->timed_count >= TIMED_LINKS_MAX)
        link_fail(TAILQ_FIRST(&h->timed), "too many connections are opening at once");

    struct link *l = link_new(h, LINK_HANDSHAKING,
                              address_is_socket(&listener->address) ? listener->address.text : ip);
    l->listener = listener;
    l->peer_port = port;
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

const char *link_peer(const struct link *l)
{
    return l->peer;
}

uint16_t link_peer_port(const struct link *l)
{
    return l->peer_port;
}

bool link_is_privileged(const struct link *l)
{
    return !l->tls || tls_peer_is_server(l->tls);
}

struct key_id link_key(const struct link *l)
{
    return l->tls ? tls_peer_key(l->tls) : (struct key_id){0};
}
