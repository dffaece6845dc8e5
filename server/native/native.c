/* native.c: takes a connection's frames in order, and serves those of a session. */
#include "server/native/native.h"

#include "lib/base.h"
#include "lib/codec/node_codec.h"
#include "server/native/state.h"
#include "server/replica/past_lane.h"
#include "server/watch/watch.h"
#include "server/zab/zab.h"

#include <stdlib.h>

static void commit_events(struct native *n)
{
    if (n->uncommitted_zxid != 0)
        wire_put(connection_writer(n->connection),
                 &(struct wire_frame){.type = WIRE_COMMIT, .zxid = n->uncommitted_zxid});
    n->uncommitted_zxid = 0;
}

struct buffer *native_writer(struct native *n)
{
    commit_events(n);
    return connection_writer(n->connection);
}

void native_send(struct native *n, const struct wire_frame *frame)
{
    struct wire_frame versioned = *frame;

    versioned.version = n->version;
    wire_put(native_writer(n), &versioned);
}

void native_send_progress(struct native *n, struct wire_frame frame)
{
    struct tree_usage usage = tree_usage(service_tree(n->service));

    frame.zxid = service_zxid(n->service);
    frame.usage = (struct wire_usage){usage.used_bytes, usage.quota_bytes, usage.nodes,
                                      usage.sessions, usage.directory_quotas};
    native_send(n, &frame);
}

void native_send_members(struct native *n)
{
    const struct members *members = zab_members(service_zab(n->service));
    struct buffer *out = native_writer(n);
    size_t opened = wire_begin(out, &(struct wire_frame){.type = WIRE_MEMBERS});

    for (const struct member *m = members->at; m < members->at + members->count; m++)
        wire_member_put(out, &(struct wire_member){.id = m->id,
                                                   .observer = m->kind != MEMBER_VOTER,
                                                   .address = bytes_of_text(m->address)});
    buffer_close_sized(out, opened);
}

void native_refuse(struct native *n, int error, const char *why)
{
    native_send(n,
                &(struct wire_frame){.type = WIRE_BYE, .error = error, .text = bytes_of_text(why)});
    connection_finish(n->connection);
}

/* An entry's events go out as one run, which WIRE_COMMIT closes. No other frame is made during the
 * run, so the next other frame closes it, or else the wake does. */
static void send_event(struct native *n, const struct coord_event *event)
{
    struct buffer *out = connection_writer(n->connection);
    size_t opened = wire_begin(out, &(struct wire_frame){.type = WIRE_EVENT});

    coord_event_encode(out, event, n->version);
    buffer_close_sized(out, opened);
    n->uncommitted_zxid = event->zxid;
    connection_wake(n->connection);
}

static void on_event(void *context, const struct tree_change *cause,
                     const struct coord_event *event)
{
    struct native *n = context;

    if (!n->is_limited) {
        send_event(n, event);
        return;
    }
    struct key_rights rights = connection_rights(n->connection);
    struct coord_event masked = *event;
    enum key_news news = key_mask_event(service_tree(n->service), &rights, cause, &masked);
    uint64_t node = masked.entry.stat.id;
    bool follows_child = n->uncommitted_zxid == masked.zxid &&
                         (node == n->told_parents[0] || node == n->told_parents[1]);

    if (news == KEY_NEWS_ALL_ANEW)
        connection_drop(n->connection);
    if (news == KEY_NEWS_EVENT && masked.kind != COORD_TOUCHED) {
        n->told_parents[0] = masked.entry.stat.parent;
        n->told_parents[1] = masked.from_parent;
    }
    if (news == KEY_NEWS_EVENT || (news == KEY_NEWS_SEQUEL && follows_child))
        send_event(n, &masked);
}

static bool refused_as_ahead(struct native *n)
{
    /* After a quorum round this server has all that its cluster ever committed. */
    bool ahead = n->client_zxid > service_zxid(n->service);

    if (ahead)
        native_refuse(n, -ESTALE, "it is not the cluster that this client has used so far");
    return ahead;
}

static void send_rules(void *context)
{
    struct native *n = context;

    if (n->version > WIRE_VERSION_FIRST)
        native_send(n, &(struct wire_frame){.type = WIRE_RULES,
                                            .number = tree_rules(service_tree(n->service))});
}

static void on_opened(void *context)
{
    static const struct watch_handlers handlers = {.node_event = on_event};
    struct native *n = context;
    uint64_t session = service_session(n->client);
    struct key_rights rights = connection_rights(n->connection);
    struct wire_key key = {connection_key(n->connection).name, rights.zxid, rights.is_limited};

    if (refused_as_ahead(n))
        return;
    n->is_limited = rights.is_limited;
    n->phase = NATIVE_OPEN;
    n->watcher = watcher_new(service_watches(n->service), session, &handlers, n);
    native_send_members(n);
    send_rules(n);
    native_send_progress(
        n, (struct wire_frame){.type = WIRE_OPENED, .session_id = session, .key = key});
}

static void on_ended(void *context, int error)
{
    struct native *n = context;

    if (error == -TREE_EMOVED)
        native_refuse(n, error, "a newer connection has the session");
    else if (error == -EUSERS)
        native_refuse(n, error, "the cluster has too many sessions");
    else if (error == -EKEYREVOKED || error == -ENOKEY)
        native_refuse(n, error, connection_refuse_key(n->connection, error));
    else if (error == -EBUSY)
        native_refuse(n, error, "its key has changed, and its last session must first run out");
    else if (error == -EAGAIN)
        native_refuse(n, error, "it had not yet heard of this key");
    else if (!refused_as_ahead(n))
        native_send(n, &(struct wire_frame){.type = WIRE_ENDED});
}

static void send_result(struct native *n, uint64_t number, const struct coord_result *result)
{
    struct buffer *out = native_writer(n);
    size_t opened = wire_begin(out, &(struct wire_frame){.type = WIRE_RESULT, .number = number});

    wire_result_put(out, result, n->version);
    buffer_close_sized(out, opened);
}

static void on_result(void *context, uint64_t number, const struct tree_outcome *outcome)
{
    struct native *n = context;

    if (n->version == WIRE_VERSION) /* The tree has encoded it already. */
        native_send(n, &(struct wire_frame){
                           .type = WIRE_RESULT, .number = number, .payload = outcome->encoded});
    else
        send_result(n, number, &outcome->result);
}

static void on_synced(void *context, uint64_t token)
{
    native_send_progress(context, (struct wire_frame){.type = WIRE_SYNCED, .number = token});
}

static void on_renewed(void *context, uint64_t token)
{
    native_send_progress(context, (struct wire_frame){.type = WIRE_PONG, .number = token});
}

static void on_waiting(void *context)
{
    native_send(context, &(struct wire_frame){.type = WIRE_WAITING});
}

static void on_members_changed(void *context)
{
    native_send_members(context);
}

static const struct service_handlers session_handlers = {
    .opened = on_opened,
    .ended = on_ended,
    .result = on_result,
    .synced = on_synced,
    .renewed = on_renewed,
    .waiting = on_waiting,
    .members_changed = on_members_changed,
    .rules_raised = send_rules,
};

void native_refuse_frame(struct native *n)
{
    native_refuse(n, -EPROTO, "a request was malformed or out of place");
}

static void greet(struct native *n, const struct wire_frame *frame)
{
    if (frame->type != WIRE_HELLO) {
        native_refuse_frame(n);
    } else if (frame->version < WIRE_VERSION_FIRST || frame->version > WIRE_VERSION) {
        connection_log(n->connection, "refused", "it speaks another version of the protocol");
        native_refuse(n, -EPROTONOSUPPORT,
                      frame->version > WIRE_VERSION
                          ? "the client's protocol is newer than the server's: upgrade the server"
                          : "the client's protocol is older than the server's: upgrade the client");
    }
    n->version = frame->version;
    n->phase = NATIVE_GREETED;
}

static void open_session(struct native *n, const struct wire_open *open)
{
    if (open->client == 0 || open->host.len > TREE_HOST_BYTES_MAX ||
        open->timeout_ms < COORD_SESSION_TIMEOUT_MS_MIN ||
        open->timeout_ms > COORD_SESSION_TIMEOUT_MS_MAX) {
        native_refuse_frame(n);
        return;
    }
    n->phase = NATIVE_OPENING;
    n->client_zxid = open->zxid;
    n->client = service_attach(n->service, &(struct service_attachment){
                                               .connection = n->connection,
                                               .session = open->session,
                                               .client = open->client,
                                               .timeout_ms = open->timeout_ms,
                                               .host = open->host,
                                               .release = n->version == WIRE_VERSION_FIRST
                                                              ? bytes_of_text(WIRE_FIRST_RELEASE)
                                                              : open->release,
                                               .handlers = &session_handlers,
                                               .context = n,
                                           });
    if (!service_is_serving(n->service))
        on_waiting(n);
}

/* Whether a transaction may name this session. A client resends under its ended sessions too, to
 * learn their last results. */
static bool may_name(const struct native *n, uint64_t session)
{
    uint64_t own = service_session(n->client);

    return session == own || (session < own && !tree_session(service_tree(n->service), session));
}

/* Results keep their order, so this refusal waits for those before it. Returns false until then. */
static bool refuse_for_rules(struct native *n, uint64_t number)
{
    if (service_is_busy(n->client))
        return false;
    send_result(n, number,
                &(struct coord_result){.error = -COORD_ERULES, .zxid = service_zxid(n->service)});
    return true;
}

static bool submit(struct native *n, const struct wire_frame *frame)
{
    if (frame->payload.len > COORD_TXN_BYTES_MAX || !may_name(n, frame->session_id))
        native_refuse_frame(n);
    else if (service_needs_newer_rules(n->service, frame->payload))
        return refuse_for_rules(n, frame->number);
    else if (service_is_full(n->client))
        return false;
    else
        service_submit(n->client, &(struct service_txn){.number = frame->number,
                                                        .acknowledged = frame->acknowledged,
                                                        .session = frame->session_id,
                                                        .encoded = frame->payload});
    return true;
}

static bool session_request(struct native *n, const struct wire_frame *frame)
{
    if (frame->type == WIRE_TXN)
        return submit(n, frame);
    if (frame->type == WIRE_QUERY)
        native_answer(n, &frame->query);
    else if (frame->type == WIRE_ASK_PAST)
        native_ask_past(n, frame->payload);
    else if (frame->type == WIRE_UNSUBSCRIBE)
        unwatch_node(n->watcher, frame->number);
    else if (frame->type == WIRE_SYNC && frame->number != 0)
        service_sync(n->client, frame->number);
    else if (frame->type == WIRE_PING && n->scanned == 0)
        service_renew(n->client, frame->number);
    else if (frame->type == WIRE_CLOSE)
        service_close(n->client);
    else if (frame->type != WIRE_PING)
        native_refuse_frame(n);
    return true;
}

/* Returns false if the request must wait. */
static bool request(struct native *n, const struct wire_frame *frame)
{
    if (n->phase == NATIVE_OPEN)
        return session_request(n, frame);
    if (n->phase == NATIVE_NEW)
        greet(n, frame);
    else if (n->phase == NATIVE_GREETED && frame->type == WIRE_OPEN)
        open_session(n, &frame->open);
    else if (n->phase == NATIVE_OPENING)
        native_refuse_frame(n);
    else
        return native_admin_request(n, frame);
    return true;
}

/* A heartbeat passes the requests that wait, so that a busy client keeps its session. */
static void take_pings_early(struct native *n, struct bytes waiting)
{
    struct bytes rest = bytes_of(waiting.at + n->scanned, waiting.len - n->scanned);
    struct wire_frame frame;

    while (wire_take(&rest, &frame) == 0) {
        n->scanned = waiting.len - rest.len;
        if (frame.type == WIRE_PING)
            service_renew(n->client, frame.number);
    }
}

static size_t receive(void *state, struct bytes input)
{
    struct native *n = state;
    struct bytes rest = input;

    commit_events(n);
    if (n->job)
        native_admin_continue(n);
    native_past_continue(n);
    while (!connection_is_congested(n->connection)) {
        struct bytes after = rest;
        struct wire_frame frame;
        int error = wire_take(&after, &frame);

        if (error == -EAGAIN)
            return input.len - rest.len;
        if (error == -EMSGSIZE)
            native_refuse(n, error, "a frame was too large, or this is another protocol");
        else if (error != 0)
            native_refuse_frame(n);
        else if (!request(n, &frame))
            break;
        n->scanned -= MIN(n->scanned, rest.len - after.len);
        rest = after;
    }
    if (n->phase == NATIVE_OPEN && rest.len > n->scanned)
        take_pings_early(n, rest);
    return input.len - rest.len;
}

static void *open_connection(struct connection *c)
{
    struct native *n = allocated(malloc(sizeof *n));

    *n = (struct native){.service = connection_service(c), .connection = c};
    return n;
}

static void dismiss(void *state)
{
    struct native *n = state;

    if (connection_rights(n->connection).error == -EKEYREVOKED)
        native_refuse(n, -EKEYREVOKED, connection_refuse_key(n->connection, -EKEYREVOKED));
    else
        native_refuse(n, -EBUSY, "the key's rights have changed");
}

static void close_connection(void *state)
{
    struct native *n = state;

    if (n->cut)
        tree_cut_end(n->cut, false);
    past_copy_end(n->past_copy);
    native_past_end(n);
    watcher_free(n->watcher);
    buffer_free(&n->job_name);
    if (n->client)
        service_detach(n->client);
    free(n);
}

const struct front_end native_front_end = {
    .open = open_connection,
    .receive = receive,
    .close = close_connection,
    .dismiss = dismiss,
};
