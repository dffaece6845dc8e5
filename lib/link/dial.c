/* dial.c: connects a link. The addresses of a name are tried in turn: the next as soon as one has
 * failed, or beside it if it is slow. The first to connect is the link's. */
#include "lib/link/private.h"

#include "lib/base.h"
#include "lib/text.h"

#include <stdlib.h>

enum {
    NEXT_ADDRESS_MS = 100,
    /* How long a dial waits for DNS. It then fails and blames DNS, before its owner could give up
     * and blame the server. */
    LOOKUP_WAIT_MS = 200,
    /* How old an answer may be before a dial, or hub_resolve(), has it looked up again. */
    DIALLED_AGE_MS = 500,
    UNRESOLVED_AGE_MS = 5000,
    RESOLVED_AGE_MS = 300000,
};

struct attempt {
    struct link *link;
    struct ip ip;
    nng_stream_dialer *dialer;
    nng_aio *aio;
    struct attempt *next;
};

struct dial {
    struct name *name; /* NULL for a Unix socket. */
    uint16_t port;
    struct attempt *attempts;
    unsigned under_way;
    int64_t next_ms;   /* When to begin another attempt. */
    const char *cause; /* The most telling failure so far. */
    char *trouble;
};

static void note_failure(struct dial *d, int nng_error)
{
    if (!d->cause || nng_error == NNG_ECONNREFUSED)
        d->cause = nng_strerror(nng_error);
}

static size_t index_of(const struct name *name, const struct ip *ip)
{
    size_t i = 0;

    while (i < name->ip_count && strcmp(name->ips[i].text, ip->text) != 0)
        i++;
    return i;
}

/* Without keeps_to_addresses, the next dial begins after this address: a server that connects can
 * still be frozen, or the wrong one. */
static void take_connection(struct link *l, const struct attempt *a)
{
    struct name *name = l->dial->name;

    dial_cancel(l->dial);
    l->stream = nng_aio_get_output(a->aio, 0);
    if (name)
        name->turn = index_of(name, &a->ip) + !l->hub->handlers->keeps_to_addresses;
    link_connected(l);
}

static void on_attempt(void *context)
{
    struct attempt *a = context;
    struct link *l = a->link;
    int error = nng_aio_result(a->aio);

    hub_resume(l->hub);
    l->dial->under_way--;
    if (error != 0) {
        note_failure(l->dial, error);
        l->dial->next_ms = 0;
        dial_advance(l);
    } else if (l->state == LINK_DIALLING) {
        take_connection(l, a);
    } else {
        nng_stream_free(nng_aio_get_output(a->aio, 0));
    }
    link_end_callback(l);
}

static struct attempt *attempt_new(struct link *l)
{
    struct attempt *a = allocated(malloc(sizeof *a));

    *a = (struct attempt){.link = l, .next = l->dial->attempts};
    l->dial->attempts = a;
    return a;
}

/* Takes the URL. */
static void attempt_begin(struct attempt *a, char *url)
{
    struct dial *d = a->link->dial;
    int error = nng_stream_dialer_alloc(&a->dialer, url);

    free(url);
    if (error == 0 && d->name)
        error = nng_stream_dialer_set_bool(a->dialer, NNG_OPT_TCP_NODELAY, true);
    if (error != 0) {
        note_failure(d, error);
        return;
    }
    a->aio = hub_new_aio(on_attempt, a);
    a->link->users++;
    d->under_way++;
    d->next_ms = clock_now_ms() + NEXT_ADDRESS_MS;
    nng_stream_dialer_dial(a->dialer, a->aio);
}

/* The index of the next address that this dial has not tried, or SIZE_MAX. */
static size_t next_untried(const struct dial *d)
{
    for (size_t n = 0; d->name && n < d->name->ip_count; n++) {
        size_t i = (d->name->turn + n) % d->name->ip_count;
        const struct attempt *a = d->attempts;

        while (a && strcmp(a->ip.text, d->name->ips[i].text) != 0)
            a = a->next;
        if (!a)
            return i;
    }
    return SIZE_MAX;
}

static void try_address(struct link *l, size_t index)
{
    struct dial *d = l->dial;
    struct attempt *a = attempt_new(l);

    a->ip = d->name->ips[index];
    d->name->turn = index + 1;
    char *url = ip_url(&a->ip, d->port);
    if (url)
        attempt_begin(a, url);
    else if (!d->cause)
        d->cause = "this host has no IPv6 address";
}

static char *describe_failure(const struct link *l)
{
    const struct dial *d = l->dial;
    const char *path_trouble = address_path_trouble(l->peer);

    if (!d->name || (d->cause && d->name->error == 0))
        return text_format("%s", path_trouble ? path_trouble : d->cause);
    char *of_name = name_trouble(d->name);
    if (!d->cause)
        return of_name;
    char *both = text_format("%s at its last known address, and %s", d->cause, of_name);
    free(of_name);
    return both;
}

void dial_advance(struct link *l)
{
    struct dial *d = l->dial;
    int64_t now_ms = clock_now_ms();
    size_t untried;

    if (l->state != LINK_DIALLING || l->failure)
        return;
    while ((untried = next_untried(d)) != SIZE_MAX && now_ms >= d->next_ms)
        try_address(l, untried);
    if (untried != SIZE_MAX) {
        hub_sweep_at(l->hub, d->next_ms);
    } else if (!d->attempts && d->name->is_being_looked_up &&
               now_ms < d->name->asked_ms + LOOKUP_WAIT_MS) {
        hub_sweep_at(l->hub, d->name->asked_ms + LOOKUP_WAIT_MS);
    } else if (d->under_way == 0) {
        l->failure = d->trouble = describe_failure(l);
        link_make_due(l);
    } else if (d->name && d->name->answered_ms != 0) {
        name_refresh(d->name, DIALLED_AGE_MS); /* The server may be silent because it has moved. */
        hub_sweep_at(l->hub, now_ms + DIALLED_AGE_MS);
    }
}

void dial_begin(struct link *l)
{
    struct address to;
    char *error;

    l->dial = allocated(calloc(1, sizeof *l->dial));
    if (!address_parse(l->peer, &to, &error)) {
        free(error);
        l->failure = nng_strerror(NNG_EADDRINVAL);
        link_make_due(l);
        return;
    }
    if (address_is_socket(&to)) {
        attempt_begin(attempt_new(l), link_socket_url(&to));
    } else {
        l->dial->name = resolver_find(l->hub->resolver, &to);
        l->dial->port = to.port;
        name_refresh(l->dial->name, DIALLED_AGE_MS);
    }
    dial_advance(l);
}

void dials_take_answer(struct hub *h, const struct name *name)
{
    struct link *l;

    TAILQ_FOREACH (l, &h->timed, in_hub)
        if (l->dial && l->dial->name == name)
            dial_advance(l);
}

void dial_cancel(struct dial *d)
{
    for (const struct attempt *a = d->attempts; a; a = a->next)
        if (a->dialer)
            nng_stream_dialer_close(a->dialer);
}

void dial_free(struct dial *d)
{
    for (struct attempt *a = d->attempts, *next; a; a = next) {
        next = a->next;
        nng_aio_free(a->aio);
        if (a->dialer)
            nng_stream_dialer_free(a->dialer);
        free(a);
    }
    free(d->trouble);
    free(d);
}

void hub_resolve(struct hub *h, const char *address)
{
    struct address parsed;
    char *error;

    if (!address_parse(address, &parsed, &error)) {
        free(error);
    } else if (!address_is_socket(&parsed)) {
        struct name *name = resolver_find(h->resolver, &parsed);

        name_refresh(name, name->ip_count > 0 ? RESOLVED_AGE_MS : UNRESOLVED_AGE_MS);
    }
}

char *hub_save_names(const struct hub *h)
{
    return resolver_save(h->resolver);
}

void hub_restore_names(struct hub *h, const char *saved)
{
    resolver_restore(h->resolver, saved);
}

bool hub_is_resolving(const struct hub *h)
{
    return resolver_is_pending(h->resolver);
}
