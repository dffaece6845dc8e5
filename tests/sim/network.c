/* network.c: TCP between hosts. Bytes come in order, late, and in any pieces. A partition holds
 * them back until it heals, as retransmission would; only a broken connection loses any. */
#include "tests/sim/sim.h"

#define END_OF_STREAM UINT64_MAX

static void on_arrival(void *subject, uint64_t through);

static void schedule_arrival(struct end *end, uint64_t through)
{
    struct sim *sim = end->host->sim;
    int64_t at_us = sim->now_us + sim_delay(sim, sim->options.network_us);

    end->last_arrival_us = MAX(end->last_arrival_us, at_us);
    sim_after(sim, end->last_arrival_us - sim->now_us,
              (struct event){.run = on_arrival, .subject = end, .argument = through});
}

static void hang_up(struct end *end)
{
    end->is_closed = true;
    if (!end->far->far_closed)
        schedule_arrival(end->far, END_OF_STREAM);
    end->far->far_closed = true;
}

static void deliver(struct end *end, uint64_t through)
{
    struct sim *sim = end->host->sim;

    while (end->delivered < MIN(through, end->sent_here) && !end->is_closed) {
        size_t len = MIN(through, end->sent_here) - end->delivered;

        if (sim->is_rough && sim_one_in(sim, 8))
            len = 1 + sim_below(sim, len);
        end->delivered += len;
        end->handlers->received(end, bytes_of(end->arriving.at, len));
        buffer_consume(&end->arriving, len);
    }
}

static void on_arrival(void *subject, uint64_t through)
{
    struct end *end = subject;
    struct sim *sim = end->host->sim;

    if (end->is_closed && end->far->is_closed)
        return;
    if (end->host->paused || sim->blocked[end->far->host->index][end->host->index]) {
        sim_hold(sim, (struct event){.run = on_arrival, .subject = end, .argument = through});
        return;
    }
    sim->running = end->host;
    if (!end->handlers && !end->is_closed) {
        end->host->accept(end->host, end);
        if (end->handlers)
            schedule_arrival(end->far, 0);
    }
    if (!end->handlers || end->is_closed) {
        hang_up(end);
        return;
    }
    /* A dial that was refused never comes up. */
    if (!end->is_up && end->far->handlers) {
        end->is_up = true;
        if (end->handlers->up)
            end->handlers->up(end);
    }
    deliver(end, through);
    if (through == END_OF_STREAM && !end->is_closed) {
        end->is_closed = true;
        end->handlers->closed(end);
    }
}

struct end *network_dial(struct machine *from, const char *address,
                         const struct end_handlers *handlers, void *owner)
{
    struct sim *sim = from->sim;
    unsigned index = (unsigned)(address[1] - '1');
    struct end *near = g_new0(struct end, 2), *far = near + 1;

    CHECK(sim, address[0] == 's' && index < SERVERS_MAX, "a dial to '%s'", address);
    *near = (struct end){.host = from, .far = far, .handlers = handlers, .owner = owner};
    *far = (struct end){.host = &sim->servers[index].host, .far = near};
    near->between_servers = far->between_servers = from->index < SERVERS_MAX;
    g_ptr_array_add(sim->ends, near);
    schedule_arrival(far, 0);
    return near;
}

void network_send(struct end *end, struct bytes bytes)
{
    CHECK(end->host->sim, !end->is_closed, "a send on a closed link");
    if (end->far->far_closed)
        return;
    buffer_put(&end->far->arriving, bytes.at, bytes.len);
    end->far->sent_here += bytes.len;
    schedule_arrival(end->far, end->far->sent_here);
}

/* What was sent may not have left the process. */
static void lose_tail(struct end *end)
{
    struct end *far = end->far;
    struct sim *sim = end->host->sim;

    if (sim->is_rough && sim_one_in(sim, 2))
        far->sent_here -= sim_below(sim, far->sent_here - far->delivered + 1);
}

void network_close(struct end *end)
{
    CHECK(end->host->sim, !end->is_closed, "a link was closed twice");
    lose_tail(end);
    hang_up(end);
}

void network_reset(struct end *end)
{
    for (int side = 0; side < 2; side++, end = end->far) {
        lose_tail(end);
        end->far->far_closed = true;
        schedule_arrival(end->far, END_OF_STREAM);
    }
}

void network_drop_host(struct machine *host, bool silently)
{
    for (unsigned i = 0; i < 2 * host->sim->ends->len; i++) {
        struct end *end = (struct end *)g_ptr_array_index(host->sim->ends, i / 2) + i % 2;

        if (end->host != host || end->is_closed || !end->handlers)
            continue;
        lose_tail(end);
        end->is_closed = true;
        if (!silently)
            hang_up(end);
    }
}

void network_isolate(struct machine *host, bool inward, bool outward)
{
    for (unsigned other = 0; other < HOSTS_MAX; other++) {
        host->sim->blocked[other][host->index] |= inward;
        host->sim->blocked[host->index][other] |= outward;
    }
}

void network_heal(struct sim *sim)
{
    memset(sim->blocked, 0, sizeof sim->blocked);
    sim_release(sim);
}

void network_free(struct sim *sim)
{
    for (unsigned i = 0; i < sim->ends->len; i++) {
        struct end *near = g_ptr_array_index(sim->ends, i);

        buffer_free(&near->arriving);
        buffer_free(&near->far->arriving);
    }
    g_ptr_array_unref(sim->ends);
}
