#include "tests/sim/link.h"

#include "lib/session/driver.h"

static void on_up(struct end *end)
{
    struct link *link = end->owner;

    coord_session_link_up(link->session, link->number, host_now_ms(link->host));
    link->host->turn(link->host);
}

static void on_received(struct end *end, struct bytes bytes)
{
    struct link *link = end->owner;

    coord_session_receive(link->session, link->number, bytes, host_now_ms(link->host));
    link->host->turn(link->host);
}

static void on_closed(struct end *end)
{
    struct link *link = end->owner;

    link->end = NULL;
    coord_session_link_down(link->session, link->number, "closed", host_now_ms(link->host));
    link->host->turn(link->host);
}

void link_drive(struct link *link)
{
    static const struct end_handlers handlers = {on_up, on_received, on_closed};

    coord_session_advance(link->session, host_now_ms(link->host));
    struct coord_link wanted = coord_session_link(link->session);
    if (wanted.number != link->number) {
        if (link->end)
            network_close(link->end);
        link->number = wanted.number;
        link->end =
            wanted.number ? network_dial(link->host, wanted.address, &handlers, link) : NULL;
    }
    struct buffer *output = coord_session_output(link->session);
    if (output->len > 0)
        network_send(link->end, buffer_bytes(output));
    output->len = 0;
    host_wake_at(link->host, coord_session_deadline(link->session));
}

struct coord_session *link_open(struct link *link, struct machine *host,
                                const struct coord_handlers *handlers, void *context)
{
    struct sim *sim = host->sim;
    const char *addresses[SERVERS_MAX];
    struct coord_session_options options = {
        .servers = addresses,
        .server_count = MAX(sim->server_count, sim->options.addresses),
        .host = host->name,
        .timeout_ms = sim->options.session_timeout_ms,
        .seed = sim_below(sim, UINT64_MAX),
        .handlers = handlers,
        .context = context,
    };

    for (unsigned i = 0; i < options.server_count; i++)
        addresses[i] = sim->servers[i].host.name;
    *link = (struct link){.host = host, .session = coord_session_new(&options, host_now_ms(host))};
    return link->session;
}
