/* connection.c: a connection's input and output buffers, its deadline, and the budget of memory
 * that all connections share. */
#include "server/service/state.h"

#include <stdlib.h>

enum {
    CONGESTED_BYTES = 256 << 10,
    GREETING_BYTES_MAX = 64 << 10,
    INPUT_BYTES_MAX = COORD_TXN_BYTES_MAX + (2 << 20), /* A full window and the largest frame. */
    FAREWELL_MS = 5000,
    LOG_BURST_LINES = 20,
    LOG_LINE_EVERY_MS = 10000,
};

static size_t unread(const struct connection *c)
{
    return c->input.len - c->input_taken;
}

static void mark_changed(struct connection *c)
{
    if (!c->changed)
        TAILQ_INSERT_TAIL(&c->service->changed, c, in_changed);
    c->changed = true;
}

void connection_wake(struct connection *c)
{
    if (!c->woken)
        TAILQ_INSERT_TAIL(&c->service->woken, c, in_woken);
    c->woken = true;
}

static void charge(struct connection *c)
{
    size_t bytes = c->dropped ? 0 : c->input.capacity + c->output.capacity + c->sending.capacity;

    c->service->counters.buffered_bytes += bytes - c->charged;
    c->charged = bytes;
}

static void free_idle_buffers(struct connection *c)
{
    if (c->input.len == 0 && c != c->service->reading)
        buffer_free(&c->input);
    if (c->output.len == 0)
        buffer_free(&c->output);
    if (c->sending.len == 0)
        buffer_free(&c->sending);
    charge(c);
}

void connection_finish(struct connection *c)
{
    if (c->finishing)
        return;
    c->finishing = true;
    c->deadline_ms = zab_awake_ms(c->service->zab) + FAREWELL_MS;
    connection_wake(c);
    mark_changed(c);
}

void connection_drop(struct connection *c)
{
    connection_finish(c);
    mark_changed(c);
    c->dropped = true;
    c->output.len = 0;
    if (c != c->service->reading)
        c->input.len = c->input_taken = 0;
    free_idle_buffers(c);
}

void connection_log(const struct connection *c, const char *verb, const char *why)
{
    struct service *s = c->service;
    int64_t now_ms = service_now_ms(s);

    s->logged_ms = MAX(s->logged_ms, now_ms - LOG_BURST_LINES * LOG_LINE_EVERY_MS);
    if (s->logged_ms + LOG_LINE_EVERY_MS > now_ms)
        return;
    s->logged_ms += LOG_LINE_EVERY_MS;
    log_line("%s the client at %s: %s", verb, c->remote[0] ? c->remote : "the socket", why);
}

static void drop_for(struct connection *c, const char *reason)
{
    connection_log(c, "dropped", reason);
    c->service->counters.dropped++;
    connection_drop(c);
}

/* Drops connections until the buffers fit the budget, those with the largest buffers first. Making
 * ample room keeps these scans rare. */
static void keep_budget(struct service *s)
{
    size_t budget = s->options.buffer_bytes_max, goal = budget - budget / 8;
    struct connection *c;

    if (s->counters.buffered_bytes <= budget)
        return;
    TAILQ_FOREACH (c, &s->connections, in_all)
        free_idle_buffers(c);
    while (s->counters.buffered_bytes > goal) {
        size_t most = 0;

        TAILQ_FOREACH (c, &s->connections, in_all)
            most = MAX(most, c->charged);
        TAILQ_FOREACH (c, &s->connections, in_all)
            if (c->charged > most / 2 && s->counters.buffered_bytes > goal)
                drop_for(c, "the server's buffers are full");
    }
}

/* A message's size is known only once the next begins, or the turn ends. */
static void charge_last_message(struct service *s)
{
    struct connection *c = s->writing;

    if (!c)
        return;
    s->writing = NULL;
    charge(c);
    if (c->output.len + c->sending.len > CONNECTION_BACKLOG_BYTES_MAX && !c->dropped)
        drop_for(c, "it does not keep up with its events");
    keep_budget(s);
}

struct buffer *connection_writer(struct connection *c)
{
    struct service *s = c->service;

    charge_last_message(s);
    if (c->dropped || c->muted) {
        s->sink.len = 0;
        return &s->sink;
    }
    s->writing = c;
    mark_changed(c);
    return &c->output;
}

bool connection_is_congested(const struct connection *c)
{
    return c->finishing || c->output.len >= CONGESTED_BYTES;
}

struct connection *connection_accept(struct service *s, const struct connection_options *options)
{
    /* Administrators must get in when clients have taken every slot. */
    uint64_t slots = s->options.connections_max + (options->admin ? SERVICE_ADMIN_SLOTS : 0);

    if (s->counters.connections >= slots) {
        s->counters.refused++;
        return NULL;
    }
    struct bytes name = options->key.name;
    struct connection *c = allocated(malloc(sizeof *c + name.len));
    *c = (struct connection){.service = s,
                             .front_end = options->front_end,
                             .owner = options->owner,
                             .admin = options->admin,
                             .remote_port = options->remote_port,
                             .deadline_ms = zab_awake_ms(s->zab) + CONNECTION_GREETING_MS};
    if (name.len > 0)
        memcpy(c->key_name, name.at, name.len);
    c->key = (struct key_id){bytes_of(c->key_name, name.len), options->key.lineage};
    g_strlcpy(c->remote, options->remote ? options->remote : "", sizeof c->remote);
    TAILQ_INSERT_TAIL(&s->connections, c, in_all);
    s->counters.connections++;
    c->state = c->front_end->open(c);
    return c;
}

static void keep_for(struct connection *c, int64_t ms)
{
    if (!c->finishing)
        c->deadline_ms = zab_awake_ms(c->service->zab) + ms;
}

static void note_traffic(struct connection *c)
{
    if (c->established && !c->leased)
        keep_for(c, CONNECTION_IDLE_MS);
}

void connection_establish(struct connection *c)
{
    c->established = true;
    note_traffic(c);
    mark_changed(c);
}

void connection_lease(struct connection *c, int64_t ms)
{
    c->leased = true;
    keep_for(c, ms);
}

static void close_front_end(struct connection *c)
{
    void *state = c->state;

    c->state = NULL;
    if (state)
        c->front_end->close(state);
    c->input.len = c->input_taken = 0;
}

void connection_close(struct connection *c)
{
    struct service *s = c->service;

    connection_drop(c);
    close_front_end(c);
    if (c->woken)
        TAILQ_REMOVE(&s->woken, c, in_woken);
    TAILQ_REMOVE(&s->changed, c, in_changed);
    TAILQ_REMOVE(&s->connections, c, in_all);
    if (s->writing == c)
        s->writing = NULL;
    s->counters.connections--;
    buffer_free(&c->input);
    buffer_free(&c->sending);
    free(c);
}

/* Offers what is buffered and `fresh`, which is copied only if the front end leaves some. */
static void offer(struct connection *c, struct bytes fresh)
{
    struct service *s = c->service;
    bool wanted = connection_wants_input(c), buffered = unread(c) > 0;
    struct bytes input = fresh;

    if (buffered) {
        buffer_put(&c->input, fresh.at, fresh.len);
        input = bytes_of(c->input.at + c->input_taken, unread(c));
    }
    s->reading = c;
    size_t taken = c->front_end->receive(c->state, input);
    s->reading = NULL;
    INVARIANT(taken <= input.len);

    if (buffered)
        c->input_taken += taken;
    else if (taken < input.len)
        buffer_put(&c->input, input.at + taken, input.len - taken);
    if (c->input_taken >= unread(c)) { /* So that moving bytes costs no more than taking them. */
        buffer_consume(&c->input, c->input_taken);
        c->input_taken = 0;
    }
    if (wanted != connection_wants_input(c))
        mark_changed(c);
    charge(c);
    keep_budget(s);
}

void connection_receive(struct connection *c, struct bytes input)
{
    note_traffic(c);
    if (!c->finishing)
        offer(c, input);
}

void connections_run_woken(struct service *s)
{
    /* This bound makes a connection that wakes itself wait for the next turn. */
    uint64_t most = s->counters.connections;

    for (struct connection *c; most > 0 && (c = TAILQ_FIRST(&s->woken)); most--) {
        TAILQ_REMOVE(&s->woken, c, in_woken);
        c->woken = false;
        if (c->finishing)
            close_front_end(c);
        else
            offer(c, (struct bytes){0});
    }
    charge_last_message(s);
}

void connections_tidy(struct service *s)
{
    int64_t awake_ms = zab_awake_ms(s->zab);
    struct connection *c;

    TAILQ_FOREACH (c, &s->connections, in_all) {
        if (awake_ms >= c->deadline_ms)
            connection_drop(c);
        free_idle_buffers(c);
    }
}

struct connection *connection_next_changed(struct service *s)
{
    struct connection *c = TAILQ_FIRST(&s->changed);

    if (c) {
        TAILQ_REMOVE(&s->changed, c, in_changed);
        c->changed = false;
    }
    return c;
}

bool connection_wants_input(const struct connection *c)
{
    return !c->finishing &&
           unread(c) < (c->established || c->admin ? INPUT_BYTES_MAX : GREETING_BYTES_MAX);
}

bool connection_is_finished(const struct connection *c)
{
    return c->dropped || (c->finishing && c->output.len + c->sending.len == 0);
}

struct bytes connection_output(struct connection *c)
{
    if (c->sending.len > 0 || c->output.len == 0)
        return (struct bytes){0};
    if (connection_is_congested(c))
        connection_wake(c);
    struct buffer spare = c->sending;
    c->sending = c->output;
    c->output = spare;
    return buffer_bytes(&c->sending);
}

void connection_sent(struct connection *c)
{
    note_traffic(c);
    c->sending.len = 0;
    if (c->output.len > 0 || c->finishing)
        mark_changed(c);
}

void *connection_owner(const struct connection *c)
{
    return c->owner;
}

struct service *connection_service(const struct connection *c)
{
    return c->service;
}

bool connection_is_admin(const struct connection *c)
{
    return c->admin;
}

const char *connection_remote(const struct connection *c)
{
    return c->remote;
}

uint16_t connection_remote_port(const struct connection *c)
{
    return c->remote_port;
}

const struct front_end *connection_front_end(const struct connection *c)
{
    return c->front_end;
}
