/* session.c: keeps a session alive: which server to try and when, heartbeats, and the lease.
 * A ping goes out five times a timeout, and a server that takes a quarter of one to answer is left,
 * be it frozen, lagging or unreachable. Over half of the lease then remains for finding another. */
#include "lib/base.h"
#include "lib/session/state.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    PINGS_PER_TIMEOUT = 5,
    FREQUENT_PINGS_PER_TIMEOUT = 20,
    /* While is_in_a_hurry(), a server gets a fiftieth of the timeout and five round trips to
     * answer. */
    HURRIED_DIALS_PER_TIMEOUT = 50,
    ROUND_TRIPS_PER_DIAL = 5,
    DRIFT_PARTS = 50, /* The lease allows for clocks whose rates differ by one part in this. */
    PATIENCE_MS_MAX = 1000, /* For one server, while there are others to try. */
    PATIENCE_WITHOUT_SESSION_MS_MAX = 5000,
    PROBE_AFTER_MS = 100, /* Silence with calls in flight, after which a ping tests the server. */
    SLOW_BYTES_PER_MS = 1000, /* A ping may have to follow large writes over such a link. */
    LATE_MS = 50,
    REST_MS_MIN = 5,
    REST_MS_MAX = 500,
    DIALS_PER_MS = 4, /* The pace at which a lost server's clients should reach the others. */
    DOUBLINGS_MAX = 12,
};

/* SplitMix64. */
static uint64_t next_random(struct coord_session *s)
{
    uint64_t z = s->random += UINT64_C(0x9e3779b97f4a7c15);

    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

static void take_identity(struct coord_session *s, const struct coord_identity *identity)
{
    s->client = identity->client;
    s->status.session = s->session = identity->session;
    s->status.zxid = s->seen_zxid = identity->zxid;
    s->status.lease_until_ms = identity->lease_until_ms;
    s->status.rules = identity->rules;
    s->status.key.zxid = identity->key_zxid;
    s->status.key.has_changed = identity->key_has_changed;
    s->last_number = identity->last_number;
    s->may_have_session = true;
    if (!s->fixed_servers)
        session_servers_restore(&s->servers, identity);
}

bool coord_session_identity(const struct coord_session *s, struct coord_identity *identity)
{
    if (!TAILQ_EMPTY(&s->txns.calls) || !TAILQ_EMPTY(&s->oversized.calls))
        return false;
    *identity = (struct coord_identity){.client = s->client,
                                        .session = s->session,
                                        .last_number = s->last_number,
                                        .zxid = s->seen_zxid,
                                        .lease_until_ms = s->status.lease_until_ms,
                                        .timeout_ms = s->status.timeout_ms,
                                        .rules = s->status.rules,
                                        .key_zxid = s->status.key.zxid,
                                        .key_has_changed = s->status.key.has_changed};
    session_servers_save(&s->servers, identity);
    return true;
}

struct coord_session *coord_session_new(const struct coord_session_options *options, int64_t now_ms)
{
    struct coord_session *s = allocated(malloc(sizeof *s));
    uint32_t timeout_ms = options->resume ? options->resume->timeout_ms : options->timeout_ms;

    if (timeout_ms == 0)
        timeout_ms = COORD_SESSION_TIMEOUT_MS_DEFAULT;
    *s = (struct coord_session){
        .status = {.state = COORD_SUSPENDED,
                   .server = "",
                   .rules = COORD_RULES_FIRST,
                   .key.name = s->key_name,
                   .trouble = s->trouble,
                   .timeout_ms = MIN(MAX(timeout_ms, COORD_SESSION_TIMEOUT_MS_MIN),
                                     COORD_SESSION_TIMEOUT_MS_MAX)},
        .handlers = options->handlers ? *options->handlers : (struct coord_handlers){0},
        .context = options->context,
        .host = allocated(strndup(options->host ? options->host : "", COORD_NAME_BYTES_MAX)),
        .random = options->seed,
        .fixed_servers = options->fixed_servers,
        .now_ms = now_ms,
        .deadline_ms = now_ms,
    };
    while (s->client == 0)
        s->client = next_random(s);
    session_servers_init(&s->servers, options->servers, options->server_count, next_random(s));
    calls_init(s);
    if (options->resume)
        take_identity(s, options->resume);
    return s;
}

void coord_session_free(struct coord_session *s)
{
    calls_free(s);
    session_servers_free(&s->servers);
    buffer_free(&s->input);
    buffer_free(&s->output);
    buffer_free(&s->events);
    buffer_free(&s->encoded);
    buffer_free(&s->decoded);
    free(s->host);
    free(s);
}

const struct coord_status *coord_session_status(const struct coord_session *s)
{
    return &s->status;
}

struct buffer *coord_session_output(struct coord_session *s)
{
    return &s->output;
}

struct coord_link coord_session_link(const struct coord_session *s)
{
    return (struct coord_link){s->phase == LINK_RESTING ? 0 : s->link, s->address};
}

size_t coord_session_server_count(const struct coord_session *s)
{
    return s->servers.count;
}

const char *coord_session_server(const struct coord_session *s, size_t index)
{
    return s->servers.at[index].address;
}

static void notify(struct coord_session *s, void (*handler)(void *context))
{
    s->unsettled = true;
    if (handler && !s->closing)
        handler(s->context);
}

void session_saw(struct coord_session *s, uint64_t zxid)
{
    s->seen_zxid = MAX(s->seen_zxid, zxid);
    if (s->resumed)
        s->status.zxid = s->seen_zxid;
}

void coord_session_resume(struct coord_session *s)
{
    if (s->phase != LINK_OPEN)
        return;
    s->resumed = s->unsettled = true;
    session_saw(s, 0);
}

void coord_session_renew_often(struct coord_session *s, bool often)
{
    s->renews_often = often;
}

/* Whether a lock rests on a lease that can still be saved. */
static bool is_in_a_hurry(const struct coord_session *s)
{
    return s->renews_often && s->now_ms < s->status.lease_until_ms;
}

/* Doubles with each time that all servers have been tried in vain. */
static int64_t backed_off(const struct coord_session *s, int64_t first_ms, int64_t most_ms)
{
    return MIN(first_ms << MIN(s->failures / s->servers.count, DOUBLINGS_MAX), most_ms);
}

/* How long a server gets to answer a dial or a ping. */
static int64_t patience_ms(const struct coord_session *s)
{
    int64_t timeout_ms = s->status.timeout_ms;
    bool alone = s->servers.count == 1;
    int64_t most_ms = timeout_ms / (alone ? 2 : 4);
    int64_t first_ms = alone ? most_ms : MIN(most_ms, PATIENCE_MS_MAX);

    if (s->session == 0)
        most_ms = MAX(most_ms, PATIENCE_WITHOUT_SESSION_MS_MAX);
    /* Without a quorum no server is merely slow. Each is down or waiting, and any may be the first
     * to serve again, so try them all quickly. */
    if (is_in_a_hurry(s) && s->lacks_quorum && s->phase != LINK_OPEN && !alone)
        return MIN(first_ms, timeout_ms / HURRIED_DIALS_PER_TIMEOUT +
                                 ROUND_TRIPS_PER_DIAL * s->round_trip_ms);
    return backed_off(s, first_ms, most_ms);
}

static void await_server(struct coord_session *s)
{
    size_t sending_ms = MIN(s->txns.flying_bytes / SLOW_BYTES_PER_MS, s->status.timeout_ms / 4);

    s->deadline_ms = s->now_ms + patience_ms(s) + (int64_t)sending_ms;
    s->deadline_extended = false;
}

/* How long to wait before the next dial. */
static int64_t rest_ms(struct coord_session *s, bool was_open)
{
    int64_t most_ms = s->status.timeout_ms / (is_in_a_hurry(s) ? 100 : 10);

    if (was_open)
        most_ms = MIN(most_ms, (int64_t)MIN(s->neighbours, INT32_MAX) / DIALS_PER_MS);
    else if (s->failures % s->servers.count == 0)
        most_ms = backed_off(s, REST_MS_MIN, MIN(most_ms, REST_MS_MAX));
    else
        return 0;
    /* Never nothing, so that a server that keeps dropping us is not dialled in a tight loop. */
    return 1 + (int64_t)(next_random(s) % (uint64_t)(most_ms + 1));
}

/* Handlers see the whole new state, and their new queries wait for the next connection. */
static void drop_link(struct coord_session *s, bool ended)
{
    bool was_open = s->phase == LINK_OPEN;
    uint64_t last_asked = s->last_number;

    s->failures = was_open || ended ? 0 : s->failures + 1;
    s->deadline_ms = s->now_ms + rest_ms(s, was_open);
    s->phase = LINK_RESTING;
    s->resumed = s->close_sent = s->pinging = false;
    s->input.len = s->output.len = s->events.len = 0;
    s->status.server = "";
    if (s->status.state == COORD_CONNECTED)
        s->status.state = COORD_SUSPENDED;
    s->unsettled = true;
    calls_rewind(s);

    if (ended)
        notify(s, s->handlers.expired);
    if (was_open) {
        calls_fail_queries(s, last_asked);
        notify(s, s->handlers.disconnected);
    }
}

/* Records why a link failed. "It has no leader" tells the user more than that some other server is
 * down, so the latter does not replace it. */
static void note_trouble(struct coord_session *s, const char *why)
{
    if (s->phase == LINK_DIALLING && *s->witness && strcmp(s->witness, s->address) != 0)
        return;
    snprintf(s->witness, sizeof s->witness, "%s", s->server_waits ? s->address : "");
    snprintf(s->trouble, sizeof s->trouble, "%s: %s", s->address, why);
}

void session_leave(struct coord_session *s, const char *why)
{
    note_trouble(s, why);
    drop_link(s, false);
}

void session_ended(struct coord_session *s)
{
    if (s->session == 0) {
        session_leave(s, "the session ended before it could be used");
        return;
    }
    s->session = 0;
    s->may_have_session = false;
    s->status.state = COORD_EXPIRED;
    s->status.lease_until_ms = 0;
    s->closed = s->closing;
    drop_link(s, true);
}

void session_renewed(struct coord_session *s)
{
    uint32_t timeout_ms = s->status.timeout_ms;

    if (!s->lacks_quorum)
        s->round_trip_ms = s->now_ms - s->ping_ms;
    s->pinging = s->server_waits = s->lacks_quorum = false;
    s->status.state = COORD_CONNECTED;
    s->status.lease_until_ms = s->ping_ms + timeout_ms - timeout_ms / DRIFT_PARTS;
    s->trouble[0] = s->witness[0] = '\0';
    s->unsettled = true;
}

void session_opened(struct coord_session *s, uint64_t session)
{
    s->phase = LINK_OPEN;
    s->failures = 0;
    s->status.session = s->session = session;
    s->status.server = s->address;
    calls_adopt(s);
    session_renewed(s);
    if (s->closing || !s->handlers.connected)
        coord_session_resume(s);
    notify(s, s->handlers.connected);
}

static void send_ping(struct coord_session *s)
{
    wire_put(&s->output, &(struct wire_frame){.type = WIRE_PING, .number = ++s->ping});
    s->pinging = true;
    s->ping_ms = s->now_ms;
    await_server(s);
}

/* An election is usually over before the ping is due an answer, and then the link is kept. */
void session_server_waits(struct coord_session *s)
{
    s->server_waits = s->lacks_quorum = s->unsettled = true;
    note_trouble(s, "it has no leader");
    if (s->phase != LINK_OPEN)
        return;
    s->status.state = COORD_SUSPENDED;
    if (!s->pinging)
        send_ping(s);
}

static void dial(struct coord_session *s)
{
    const char *address = session_servers_next(&s->servers, s->failures ? 0 : next_random(s));

    snprintf(s->address, sizeof s->address, "%s", address);
    s->phase = LINK_DIALLING;
    s->link++;
    s->server_waits = false;
    await_server(s);
}

void coord_session_link_up(struct coord_session *s, uint64_t link, int64_t now_ms)
{
    if (link != s->link || s->phase != LINK_DIALLING)
        return;
    s->ping_ms = s->now_ms = now_ms;
    s->phase = LINK_OPENING;
    s->may_have_session = true;
    wire_put(&s->output, &(struct wire_frame){.type = WIRE_HELLO, .version = WIRE_VERSION});
    wire_put(&s->output, &(struct wire_frame){.type = WIRE_OPEN,
                                              .open = {.client = s->client,
                                                       .session = s->session,
                                                       .zxid = s->seen_zxid,
                                                       .timeout_ms = s->status.timeout_ms,
                                                       .host = bytes_of_text(s->host),
                                                       .release = bytes_of_text(COORD_VERSION)}});
}

void coord_session_link_down(struct coord_session *s, uint64_t link, const char *why,
                             int64_t now_ms)
{
    if (link != s->link || s->phase == LINK_RESTING)
        return;
    s->now_ms = now_ms;
    session_leave(s, why ? why : "the connection was lost");
}

static int64_t due_ms(const struct coord_session *s)
{
    if (s->closed)
        return INT64_MAX;
    if (s->phase != LINK_OPEN || s->pinging)
        return s->deadline_ms;
    uint32_t pings = s->renews_often ? FREQUENT_PINGS_PER_TIMEOUT : PINGS_PER_TIMEOUT;
    int64_t beat_ms = s->ping_ms + s->status.timeout_ms / pings;
    if (!calls_are_flying(s))
        return beat_ms;
    return MIN(beat_ms, s->quiet_since_ms + PROBE_AFTER_MS);
}

int64_t coord_session_deadline(const struct coord_session *s)
{
    return TAILQ_EMPTY(&s->oversized.calls) ? due_ms(s) : s->now_ms;
}

static void on_deadline(struct coord_session *s)
{
    if (s->phase == LINK_RESTING) {
        dial(s);
    } else if (s->phase == LINK_OPEN && !s->pinging) {
        send_ping(s);
    } else if (s->now_ms - s->deadline_ms > LATE_MS && !s->deadline_extended) {
        /* This process was stalled, so the answer may be here and unread. */
        s->deadline_ms = s->now_ms + LATE_MS;
        s->deadline_extended = true;
    } else {
        session_leave(s, s->server_waits ? "it has no leader" : "it does not answer");
    }
}

static void send_all(struct coord_session *s)
{
    if (!calls_are_flying(s))
        s->quiet_since_ms = s->now_ms;
    calls_send(s);
    if (s->closing && !s->txns.unsent && !s->close_sent) {
        wire_put(&s->output, &(struct wire_frame){.type = WIRE_CLOSE});
        s->close_sent = true;
    }
}

void coord_session_advance(struct coord_session *s, int64_t now_ms)
{
    s->now_ms = now_ms;
    if (now_ms >= due_ms(s))
        on_deadline(s);
    calls_fail_oversized(s);
    if (s->unsettled) {
        notify(s, s->handlers.settled);
        s->unsettled = false;
    }
    if (s->phase == LINK_OPEN)
        send_all(s);
}

void coord_session_close(struct coord_session *s)
{
    s->closing = true;
    coord_session_resume(s);
    if (!s->may_have_session && TAILQ_EMPTY(&s->txns.calls)) {
        s->closed = true;
        s->phase = LINK_RESTING;
    }
}

bool coord_session_is_closed(const struct coord_session *s)
{
    return s->closed;
}
