/* sim.c: chance, time, the queue of events, and hosts. */
#include "tests/sim/oracle.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    EVENTS_MAX = 5000000, /* Only a loop that takes no time comes near. */
    DRIFT_PPM_MAX = 2000,
    LONG_TAIL_ODDS = 100,
    LONG_TAIL_FACTOR = 200,
};

#define POLL_US (5 * MS)
#define SETTLE_LIMIT_US (60 * SECONDS)

static struct sim *current;

static void print_line(const struct sim *sim, const char *line)
{
    fprintf(stderr, "%10.6f %-3s %s\n", (double)sim->now_us / SECONDS,
            sim->running ? sim->running->name : "", line);
}

static void on_log_line(const char *line)
{
    if (!current)
        fprintf(stderr, "%s\n", line);
    else if (current->options.verbose || strstr(line, "broken invariant"))
        print_line(current, line);
}

void sim_trace(struct sim *sim, const char *format, ...)
{
    va_list arguments;

    if (!sim->options.verbose)
        return;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    print_line(sim, line);
}

void sim_fail(struct sim *sim, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (unsigned i = 0; i < sim->server_count; i++) {
        const struct server *s = &sim->servers[i];

        sim_trace(sim,
                  "%s: up=%d role=%d epoch=%u leader=%u last=%" PRIu64 " durable=%" PRIu64
                  " applied=%" PRIu64 " has_vote=%d",
                  s->host.name, s->core != NULL, s->status.role, s->status.epoch, s->status.leader,
                  s->status.last_zxid, s->status.durable_zxid, s->status.applied_zxid,
                  s->disk.promise.has_vote);
    }
    fprintf(stderr, "seed %" PRIu64 " failed at %.6f s: %s\n", sim->options.seed,
            (double)sim->now_us / SECONDS, line);
    _Exit(EXIT_FAILURE);
}

/* SplitMix64. */
uint64_t sim_below(struct sim *sim, uint64_t bound)
{
    uint64_t x = sim->random += UINT64_C(0x9e3779b97f4a7c15);

    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return (x ^ x >> 31) % bound;
}

bool sim_one_in(struct sim *sim, uint64_t count)
{
    return sim_below(sim, count) == 0;
}

int64_t sim_delay(struct sim *sim, int64_t typical_us)
{
    if (sim->is_rough && sim_one_in(sim, LONG_TAIL_ODDS))
        typical_us = MIN(typical_us * LONG_TAIL_FACTOR, MAX(typical_us, 200 * MS));
    return typical_us / 2 + (int64_t)sim_below(sim, (uint64_t)typical_us + 1);
}

static bool is_earlier(const struct event *a, const struct event *b)
{
    return a->at_us != b->at_us ? a->at_us < b->at_us : a->order < b->order;
}

static void push(struct sim *sim, int64_t delay_us, struct event event)
{
    unsigned i = sim->queue->len;

    event.at_us = sim->now_us + delay_us;
    event.order = sim->events_made++;
    struct event *heap = (void *)g_array_append_val(sim->queue, event)->data;
    for (; i > 0 && is_earlier(&event, &heap[(i - 1) / 2]); i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = event;
}

static struct event pop(struct sim *sim)
{
    struct event *heap = (void *)sim->queue->data, first = heap[0];
    unsigned len = sim->queue->len - 1, i = 0;

    for (unsigned child; (child = 2 * i + 1) < len; i = child) {
        child += child + 1 < len && is_earlier(&heap[child + 1], &heap[child]);
        if (!is_earlier(&heap[child], &heap[len]))
            break;
        heap[i] = heap[child];
    }
    heap[i] = heap[len];
    g_array_set_size(sim->queue, len);
    return first;
}

void sim_after(struct sim *sim, int64_t delay_us, struct event event)
{
    event.life = event.host ? event.host->life : 0;
    push(sim, delay_us, event);
}

void sim_hold(struct sim *sim, struct event event)
{
    g_array_append_val(sim->held, event);
}

void sim_release(struct sim *sim)
{
    for (unsigned i = 0; i < sim->held->len; i++)
        push(sim, sim_delay(sim, sim->options.network_us),
             g_array_index(sim->held, struct event, i));
    g_array_set_size(sim->held, 0);
}

void sim_run(struct sim *sim, int64_t duration_us)
{
    int64_t end_us = sim->now_us + duration_us;

    current = sim;
    while (sim->queue->len > 0 && g_array_index(sim->queue, struct event, 0).at_us <= end_us) {
        struct event event = pop(sim);

        sim->now_us = event.at_us;
        sim->running = event.host;
        CHECK(sim, ++sim->events_run < EVENTS_MAX, "something is spinning");
        if (event.host && event.life != event.host->life)
            continue;
        if (event.host && event.host->paused)
            sim_hold(sim, event);
        else
            event.run(event.subject, event.argument);
    }
    sim->now_us = end_us;
    sim->running = NULL;
}

bool sim_run_until(struct sim *sim, bool (*condition)(struct sim *sim), int64_t limit_us)
{
    for (int64_t end_us = sim->now_us + limit_us; !condition(sim); sim_run(sim, POLL_US))
        if (sim->now_us >= end_us)
            return false;
    return true;
}

void host_init(struct machine *host, struct sim *sim, unsigned index)
{
    *host = (struct machine){.sim = sim, .index = index, .timer_us = INT64_MAX};
    host->clock_origin_us = (int64_t)sim_below(sim, 1000 * SECONDS);
    host->drift_ppm = (int64_t)sim_below(sim, 2 * DRIFT_PPM_MAX + 1) - DRIFT_PPM_MAX;
    if (index < SERVERS_MAX)
        snprintf(host->name, sizeof host->name, "s%c", (char)('1' + index));
    else
        snprintf(host->name, sizeof host->name, "c%c", (char)('1' + index - SERVERS_MAX));
}

static int64_t host_now_us(const struct machine *host)
{
    return host->clock_origin_us + host->sim->now_us * (SECONDS + host->drift_ppm) / SECONDS;
}

int64_t host_now_ms(const struct machine *host)
{
    return host_now_us(host) / MS;
}

static void on_timer(void *subject, uint64_t at_us)
{
    struct machine *host = subject;

    if (host->timer_us != (int64_t)at_us)
        return;
    host->timer_us = INT64_MAX;
    host->turn(host);
}

void host_wake_in(struct machine *host, int64_t delay_us)
{
    int64_t at_us = host->sim->now_us + delay_us;

    if (at_us >= host->timer_us)
        return;
    host->timer_us = at_us;
    sim_after(host->sim, delay_us,
              (struct event){
                  .run = on_timer, .subject = host, .argument = (uint64_t)at_us, .host = host});
}

void host_wake_at(struct machine *host, int64_t host_ms)
{
    int64_t wait_us = MIN(host_ms, host_now_ms(host) + 10000) * MS - host_now_us(host);

    /* Rounding must not make the same deadline look earlier at the next turn. */
    if (wait_us > 0 && host->timer_us - host->sim->now_us <= wait_us + wait_us / 100 + 10)
        return;
    host_wake_in(host, MAX(wait_us, 0) * SECONDS / (SECONDS + host->drift_ppm) + 5);
}

void host_resume(struct machine *host)
{
    host->paused = false;
    sim_release(host->sim);
}

void host_kill(struct machine *host, bool power_cut)
{
    host->life++;
    host->timer_us = INT64_MAX;
    network_drop_host(host, power_cut);
    host_resume(host);
}

struct sim_options sim_default_options(uint64_t seed)
{
    return (struct sim_options){
        .seed = seed,
        .servers = 3,
        .clients = 2,
        .tuning = zab_default_tuning,
        .network_us = 50,
        .disk_us = 200,
        .think_us = 10 * MS,
        .session_timeout_ms = 2000,
    };
}

struct sim *sim_new(const struct sim_options *options)
{
    struct sim *sim = g_new0(struct sim, 1);
    struct members founders = {0};

    current = sim;
    log_sink = on_log_line;
    sim->options = *options;
    sim->random = options->seed;
    sim->queue = g_array_new(false, false, sizeof(struct event));
    sim->held = g_array_new(false, false, sizeof(struct event));
    sim->ends = g_ptr_array_new_with_free_func(g_free);
    sim->oracle = oracle_new(sim);
    for (unsigned i = 0; i < SERVERS_MAX; i++)
        server_init(sim, i);
    while (founders.count < options->servers) {
        struct member founder = server_member(founders.count);

        members_put(&founders, &founder);
    }
    for (unsigned i = 0; i < options->servers; i++)
        server_deploy(sim, &founders);
    for (unsigned i = 0; i < options->clients; i++)
        sim->clients[i] = client_new(sim, i);
    return sim;
}

void sim_free(struct sim *sim)
{
    for (unsigned i = 0; i < sim->options.clients; i++)
        client_destroy(sim->clients[i]);
    for (unsigned i = 0; i < sim->server_count; i++) {
        if (sim->servers[i].core)
            core_free(sim->servers[i].core);
        disk_free(&sim->servers[i].disk);
    }
    network_free(sim);
    oracle_free(sim->oracle);
    g_array_unref(sim->queue);
    g_array_unref(sim->held);
    g_free(sim->faults);
    g_free(sim);
    current = NULL;
}

struct server *sim_leader(struct sim *sim)
{
    struct server *leader = NULL;

    for (struct server *s = sim->servers; s < sim->servers + sim->server_count; s++)
        if (s->core && s->status.role == ZAB_LEADER &&
            (!leader || s->status.epoch > leader->status.epoch))
            leader = s;
    return leader;
}

bool sim_is_in_step(struct sim *sim)
{
    const struct server *leader = sim_leader(sim);
    const struct members *members = leader ? zab_members(leader->core->zab) : NULL;

    for (uint32_t i = 0; members && i < members->count; i++) {
        const struct server *s = &sim->servers[members->at[i].id - 1];

        if (!s->core || s->status.role == ZAB_ELECTING || members->at[i].kind == MEMBER_LEARNER ||
            s->status.applied_zxid < leader->status.applied_zxid)
            return false;
    }
    return leader != NULL;
}

bool sim_is_healthy(struct sim *sim)
{
    const struct server *leader = sim_leader(sim);

    if (!sim_is_in_step(sim))
        return false;
    const struct members *members = zab_members(leader->core->zab);
    for (uint32_t i = 0; i < members->count; i++)
        if (sim->servers[members->at[i].id - 1].status.applied_zxid != leader->status.last_zxid)
            return false;
    return true;
}

static bool have_clients_finished(struct sim *sim)
{
    for (unsigned i = 0; i < sim->options.clients; i++)
        if (!client_has_finished(sim->clients[i]))
            return false;
    return true;
}

static bool are_dead_sessions_gone(struct sim *sim)
{
    return oracle_session_count(sim->oracle) <= sim->options.clients;
}

void sim_settle(struct sim *sim)
{
    CHECK(sim, sim_run_until(sim, sim_is_in_step, SETTLE_LIMIT_US), "the servers do not recover");
    for (unsigned i = 0; i < sim->options.clients; i++)
        client_finish(sim->clients[i]);
    CHECK(sim, sim_run_until(sim, have_clients_finished, SETTLE_LIMIT_US),
          "a client makes no progress");
    CHECK(sim, sim_run_until(sim, are_dead_sessions_gone, SETTLE_LIMIT_US),
          "a dead client's session does not expire");
    CHECK(sim, sim_run_until(sim, sim_is_healthy, SETTLE_LIMIT_US), "the servers do not converge");
    /* With no writes to help it along, a server that restarts must still catch up. */
    struct server *restarted = &sim->servers[sim_below(sim, sim->server_count)];
    server_crash(restarted, false);
    server_start(restarted);
    CHECK(sim, sim_run_until(sim, sim_is_healthy, SETTLE_LIMIT_US), "a quiet restart does not end");
    oracle_check_end(sim->oracle);
}
