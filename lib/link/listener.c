/* listener.c: accepts links, and says whom it refused without flooding the log. */
#include "lib/link/private.h"

#include "lib/base.h"
#include "lib/text.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { RETRY_MS = 100, LOG_WINDOW_MS = 10000, LOG_LINES_MAX = 20 };

static bool may_log(struct listener *l)
{
    int64_t now_ms = clock_now_ms();

    if (now_ms >= l->log_window_ms) {
        if (l->unlogged > 0)
            log_line("%u more failed connections to %s were not logged", l->unlogged,
                     l->address.text);
        l->log_window_ms = now_ms + LOG_WINDOW_MS;
        l->logged = l->unlogged = 0;
    }
    l->unlogged += l->logged >= LOG_LINES_MAX;
    return l->logged++ < LOG_LINES_MAX;
}

void listener_log_refusal(struct listener *l, const char *peer, const char *why)
{
    if (may_log(l))
        log_line("refused %s on %s: %s", peer, l->address.text, why);
}

static void on_accept(void *context)
{
    struct listener *l = context;
    struct hub *h = l->hub;
    int error = nng_aio_result(l->aio);

    hub_lock(h);
    if (l->is_closed) {
        if (error == 0)
            nng_stream_free(nng_aio_get_output(l->aio, 0));
    } else if (error == 0) {
        link_accepted(l, nng_aio_get_output(l->aio, 0));
        nng_stream_listener_accept(l->nng, l->aio);
    } else {
        /* Out of descriptors, say. nng would fail again at once, for as long as that lasts. */
        if (may_log(l))
            log_line("cannot accept on %s: %s", l->address.text, nng_strerror(error));
        l->retry_ms = clock_now_ms() + RETRY_MS;
        hub_sweep_at(h, l->retry_ms);
    }
    hub_unlock(h);
}

void listener_retry(struct listener *l, int64_t now_ms)
{
    if (l->retry_ms == 0 || l->is_closed)
        return;
    if (now_ms < l->retry_ms) {
        hub_sweep_at(l->hub, l->retry_ms);
        return;
    }
    l->retry_ms = 0;
    nng_stream_listener_accept(l->nng, l->aio);
}

static int set_options(struct listener *l)
{
    if (address_is_socket(&l->address))
        return nng_stream_listener_set_int(l->nng, NNG_OPT_IPC_PERMISSIONS, S_IRUSR | S_IWUSR);

    int result = nng_stream_listener_set_bool(l->nng, NNG_OPT_TCP_NODELAY, true);
    return result != 0 ? result : nng_stream_listener_set_bool(l->nng, NNG_OPT_TCP_KEEPALIVE, true);
}

/* Takes the URL, which may be NULL. Returns nng's error. */
static int listen_at(struct listener *l, char *url)
{
    int result = url ? nng_stream_listener_alloc(&l->nng, url) : NNG_EADDRINVAL;

    free(url);
    if (result == 0)
        result = set_options(l);
    if (result == 0)
        result = nng_stream_listener_listen(l->nng);
    if (result != 0 && l->nng) {
        nng_stream_listener_free(l->nng);
        l->nng = NULL;
    }
    return result;
}

/* A name is listened on at the first of its addresses that is this host's. Returns why not. */
static char *start_listening(struct listener *l)
{
    int result = NNG_EADDRINVAL;

    if (address_is_socket(&l->address)) {
        result = listen_at(l, link_socket_url(&l->address));
    } else {
        struct name *name = resolver_find(l->hub->resolver, &l->address);

        name_resolve_now(name);
        if (name->ip_count == 0)
            return name_trouble(name);
        for (size_t i = 0; i < name->ip_count && result == NNG_EADDRINVAL; i++)
            result = listen_at(l, ip_url(&name->ips[i], l->address.port));
    }
    if (result == 0)
        return NULL;
    return text_format("%s", result == NNG_EADDRINVAL ? "it is no address of this host"
                                                      : nng_strerror(result));
}

struct listener *listener_new(struct hub *h, const struct listener_options *options, char **error)
{
    struct listener *l = allocated(malloc(sizeof *l));

    *l = (struct listener){.hub = h, .options = *options, .address = *options->address};
    l->options.address = &l->address;
    char *why = start_listening(l);
    if (why) {
        text_fail(error, "cannot listen on %s: %s", l->address.text, why);
        free(why);
        listener_free(l);
        return NULL;
    }
    l->aio = hub_new_aio(on_accept, l);
    l->next = h->listeners;
    h->listeners = l;
    nng_stream_listener_accept(l->nng, l->aio);
    return l;
}

void listener_set_keys(struct listener *l, struct tls_keys *keys)
{
    l->options.keys = keys;
}

void listener_close(struct listener *l)
{
    if (!l->is_closed)
        nng_stream_listener_close(l->nng);
    l->is_closed = true;
}

void listener_free(struct listener *l)
{
    nng_aio_free(l->aio);
    if (l->nng)
        nng_stream_listener_free(l->nng);
    free(l);
}
