/* client.c: drives one session over a hub, as session/driver.h lays down. */
#include <coord/client.h>

#include "lib/base.h"
#include "lib/link/link.h"
#include "lib/session/driver.h"
#include "lib/text.h"

#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

enum { KEYS_REREAD_MS = 1000, NAMES_CHECK_MS = 1000, EXPIRY_WARNING_MS = 24 * 60 * 60 * 1000 };

struct coord_client {
    struct hub *hub;
    struct coord_session *session;
    struct link *link;
    uint64_t link_number;

    size_t named_count;
    int64_t names_check_ms;

    struct tls_keys *keys;
    int64_t reread_ms, warning_ms;

    int64_t give_up_ms; /* Not 0 while coord_client_close() waits. */
    sem_t has_closed;
};

static void on_opened(void *context, struct link *link)
{
    struct coord_client *c = context;

    (void)link;
    coord_session_link_up(c->session, c->link_number, clock_now_ms());
}

static size_t on_received(void *context, struct link *link, struct bytes input)
{
    struct coord_client *c = context;

    (void)link;
    coord_session_receive(c->session, c->link_number, input, clock_now_ms());
    return input.len;
}

static void on_closed(void *context, struct link *link, const char *why)
{
    struct coord_client *c = context;

    (void)link;
    c->link = NULL;
    coord_session_link_down(c->session, c->link_number, why, clock_now_ms());
}

static const struct link_handlers link_handlers = {
    .opened = on_opened, .received = on_received, .closed = on_closed};

/* Renewed keys take effect at the next dial. While they are half copied, the old ones serve. */
static void reread_keys(struct coord_client *c, int64_t now_ms)
{
    char *error;

    if (!tls_keys_reload(&c->keys, &error))
        free(error);
    c->reread_ms = now_ms + KEYS_REREAD_MS;
}

static void dial(struct coord_client *c, const char *address, int64_t now_ms)
{
    if (c->keys && now_ms >= c->reread_ms)
        reread_keys(c, now_ms);
    c->link = link_dial(c->hub, address, c->keys, &link_handlers, c);
}

/* DNS may be down by the time that another server is needed. */
static void resolve_servers(struct coord_client *c, int64_t now_ms)
{
    size_t count = coord_session_server_count(c->session);

    if (count == c->named_count && now_ms < c->names_check_ms)
        return;
    c->named_count = count;
    c->names_check_ms = now_ms + NAMES_CHECK_MS;
    for (size_t i = 0; i < count; i++)
        hub_resolve(c->hub, coord_session_server(c->session, i));
}

static int64_t settle(void *context)
{
    struct coord_client *c = context;
    int64_t now_ms = clock_now_ms();

    coord_session_advance(c->session, now_ms);
    resolve_servers(c, now_ms);
    struct coord_link wanted = coord_session_link(c->session);
    if (wanted.number != c->link_number) {
        if (c->link)
            link_close(c->link);
        c->link = NULL;
        c->link_number = wanted.number;
        if (wanted.number != 0)
            dial(c, wanted.address, now_ms);
    }
    if (c->link)
        link_send(c->link, coord_session_output(c->session));
    if (c->keys && now_ms >= c->warning_ms) {
        reread_keys(c, now_ms);
        tls_keys_warn_of_expiry(c->keys);
        c->warning_ms = now_ms + EXPIRY_WARNING_MS;
    }
    if (c->give_up_ms != 0 && (now_ms >= c->give_up_ms || coord_session_is_closed(c->session))) {
        c->give_up_ms = 0;
        sem_post(&c->has_closed);
    }
    return MIN(coord_session_deadline(c->session), c->give_up_ms ? c->give_up_ms : INT64_MAX);
}

static const struct hub_handlers hub_handlers = {.settle = settle};

static bool check_timeout(uint32_t timeout_ms, char **error)
{
    return timeout_ms == 0 ||
           (timeout_ms >= COORD_SESSION_TIMEOUT_MS_MIN &&
            timeout_ms <= COORD_SESSION_TIMEOUT_MS_MAX) ||
           text_fail(error, "a session timeout must be from %d to %d ms",
                     COORD_SESSION_TIMEOUT_MS_MIN, COORD_SESSION_TIMEOUT_MS_MAX);
}

static struct coord_session *new_session(const struct coord_client_options *options,
                                         const struct address_list *servers)
{
    const char *texts[COORD_SERVERS_MAX];
    char host[HOST_NAME_MAX + 1] = "";
    struct coord_session_options session = {
        .servers = texts,
        .server_count = servers->count,
        .fixed_servers = address_is_socket(&servers->at[0]),
        .host = host,
        .timeout_ms = options->timeout_ms,
        .resume = options->resume,
        .handlers = options->handlers,
        .context = options->context,
    };

    for (size_t i = 0; i < servers->count; i++)
        texts[i] = servers->at[i].text;
    gethostname(host, sizeof host - 1);
    arc4random_buf(&session.seed, sizeof session.seed);
    return coord_session_new(&session, clock_now_ms());
}

struct coord_client *coord_client_new(const struct coord_client_options *options, char **error)
{
    struct address_list servers;
    struct tls_keys *keys;

    if (!address_list_parse(options->servers, &servers, error) ||
        !check_timeout(options->timeout_ms, error) ||
        !tls_keys_for(&servers.at[0], options->keys, options->insecure, &keys, error))
        return NULL;

    struct coord_client *c = allocated(calloc(1, sizeof *c));
    c->keys = keys;
    c->session = new_session(options, &servers);
    sem_init(&c->has_closed, 0, 0);
    c->hub = hub_new(&hub_handlers, c);
    if (options->saved_names)
        hub_restore_names(c->hub, options->saved_names);
    return c;
}

void coord_client_lock(struct coord_client *c)
{
    hub_lock(c->hub);
}

void coord_client_unlock(struct coord_client *c)
{
    hub_unlock(c->hub);
}

struct coord_session *coord_client_session(struct coord_client *c)
{
    return c->session;
}

bool coord_client_is_resolving(const struct coord_client *c)
{
    return hub_is_resolving(c->hub);
}

char *coord_client_save_names(const struct coord_client *c)
{
    return hub_save_names(c->hub);
}

bool coord_client_close(struct coord_client *c, uint32_t wait_ms)
{
    hub_lock(c->hub);
    coord_session_close(c->session);
    c->give_up_ms = clock_now_ms() + wait_ms;
    hub_unlock(c->hub);
    TEMP_FAILURE_RETRY(sem_wait(&c->has_closed));
    hub_free(c->hub);

    bool confirmed = coord_session_is_closed(c->session);
    coord_session_free(c->session);
    tls_keys_release(c->keys);
    free(c);
    return confirmed;
}
