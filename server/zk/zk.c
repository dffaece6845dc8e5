/* zk.c: a ZooKeeper client's connection, from its greeting to its close, and the order of its
 * requests.
 *   O1  Replies come in the order of the requests. Pings and credentials may overtake.
 *   O2  A read sees the connection's earlier writes and none of its later ones: it waits in the
 *       queue, and is answered as soon as the write before it has applied. Writes do not wait. */
#include "server/zk/zk.h"

#include "lib/base.h"
#include "server/zk/link.h"

#include <stdlib.h>
#include <sys/random.h>

enum {
    CONNECT_BYTES_MAX = 1024,
    /* Clients expect to lose the connection over a request far past the size of a value. */
    REQUEST_BYTES_MAX = COORD_DATA_BYTES_MAX + (64 << 10),
    REQUEST_HEAD_BYTES = 8,
    /* By O2 a queued read is answered even if the client is not reading, so they must be few. */
    QUEUED_READS_MAX = 32,
    SCRATCH_KEPT_BYTES_MAX = 64 << 10,
};

/* A part of a multi is at least its head, an empty path and a version. */
_Static_assert(REQUEST_BYTES_MAX / (9 + 4 + 4) < COORD_ZK_TXN_OPS_MAX, "only bytes bound a multi");

/* Marks the made-up session of a read-only client. No zxid is that high. */
#define READ_ONLY_SESSION (UINT64_C(0x7f) << 56)

/* A barrier is a sync or a close. It is queued only when the queue is empty, and nothing follows
 * it. */
enum queued_kind { QUEUED_READ, QUEUED_WRITE, QUEUED_BARRIER };

static struct zk_request request_of(struct bytes frame, int64_t taken_ms)
{
    struct zk_request request = {.taken_ms = taken_ms, .body = reader_of(frame)};

    request.xid = zk_take_int(&request.body);
    request.opcode = zk_take_int(&request.body);
    return request;
}

static void finish(struct zk_link *l)
{
    l->state = ZK_LINK_OVER;
    connection_finish(l->connection);
}

static void trim(struct buffer *b)
{
    if (b->capacity > SCRATCH_KEPT_BYTES_MAX)
        buffer_free(b);
}

static void enqueue(struct zk_link *l, enum queued_kind kind, struct bytes frame)
{
    if (l->queue_start > l->queue.len / 2) {
        buffer_consume(&l->queue, l->queue_start);
        l->queue_start = 0;
    }
    buffer_u8(&l->queue, (uint8_t)kind);
    buffer_u64(&l->queue, (uint64_t)service_now_ms(l->service));
    buffer_sized(&l->queue, frame);
    l->queued++;
    l->queued_reads += kind == QUEUED_READ;
}

static bool queue_is_empty(const struct zk_link *l)
{
    return l->queue_start == l->queue.len;
}

static bool next_is(const struct zk_link *l, enum queued_kind kind)
{
    return !queue_is_empty(l) && l->queue.at[l->queue_start] == kind;
}

/* The request is valid until the next enqueue(). */
static struct zk_request dequeue(struct zk_link *l, enum queued_kind kind)
{
    INVARIANT(next_is(l, kind));
    size_t start = l->queue_start + 1;
    struct reader r = reader_of(bytes_of(l->queue.at + start, l->queue.len - start));
    int64_t taken_ms = (int64_t)reader_u64(&r);
    struct bytes frame = reader_sized(&r);

    l->queue_start = l->queue.len - r.rest.len;
    l->queued--;
    l->queued_reads -= kind == QUEUED_READ;
    return request_of(frame, taken_ms);
}

static void answer_connect(struct zk_link *l, struct zk_connect answer)
{
    static const uint8_t no_password[ZK_PASSWORD_BYTES];

    if (answer.password.len == 0)
        answer.password = bytes_of(no_password, sizeof no_password);
    answer.has_read_only = l->knows_read_only;
    zk_put_connect(connection_writer(l->connection), &answer, false);
    zk_count_answered(l,
                      &(struct zk_request){.opcode = ZK_CREATE_SESSION, .taken_ms = l->greeted_ms});
}

static void begin(struct zk_link *l, struct zk_connect answer)
{
    l->state = answer.read_only ? ZK_LINK_READ_ONLY : ZK_LINK_OPEN;
    l->session = answer.session;
    l->timeout_ms = answer.timeout_ms;
    l->watcher = watcher_new(service_watches(l->service), l->session, &zk_watch_handlers, l);
    answer_connect(l, answer);
}

static void on_opened(void *context)
{
    struct zk_link *l = context;
    const struct session_record *session =
        tree_session(service_tree(l->service), service_session(l->client));

    begin(l, (struct zk_connect){.timeout_ms = (uint32_t)session->timeout_ms,
                                 .session = session->id,
                                 .password = session->password});
    connection_wake(l->connection);
}

/* A client learns of an expiry when it connects again: a timeout of 0 says so. */
static void on_ended(void *context, int error)
{
    struct zk_link *l = context;

    if (error == -EKEYREVOKED || error == -ENOKEY)
        connection_refuse_key(l->connection, error);
    if (l->state == ZK_LINK_OPENING && (error == -COORD_EEXPIRED || error == -EACCES))
        answer_connect(l, (struct zk_connect){0});
    if (l->state == ZK_LINK_CLOSING && error == 0 && next_is(l, QUEUED_BARRIER)) {
        struct zk_request close = dequeue(l, QUEUED_BARRIER);
        zk_reply_bare(l, &close, ZK_OK);
    }
    finish(l);
}

static void on_result(void *context, uint64_t number, const struct tree_outcome *outcome)
{
    struct zk_link *l = context;

    (void)number;
    if (l->state == ZK_LINK_OVER)
        return;
    zk_write_reply(l, dequeue(l, QUEUED_WRITE), &outcome->result);
    while (next_is(l, QUEUED_READ)) {
        struct zk_request read = dequeue(l, QUEUED_READ);
        zk_answer(l, &read);
    }
    if (l->awaits_results) {
        l->awaits_results = false;
        connection_wake(l->connection);
    }
}

static void on_synced(void *context, uint64_t token)
{
    struct zk_link *l = context;

    if (l->state != ZK_LINK_SYNCING || token != l->syncs)
        return;
    struct zk_request sync = dequeue(l, QUEUED_BARRIER);
    zk_answer(l, &sync);
    l->state = ZK_LINK_OPEN;
    connection_wake(l->connection);
}

static const struct service_handlers handlers = {
    .opened = on_opened,
    .ended = on_ended,
    .result = on_result,
    .synced = on_synced,
};

/* Without a leader nothing is known to have expired, so a doubtful client is only sent away. */
static void connect_read_only(struct zk_link *l, struct zk_connect connect, uint64_t random)
{
    const struct tree *t = service_tree(l->service);
    const struct session_record *known = tree_session(t, connect.session);

    if (connect.session == 0)
        connect.session = READ_ONLY_SESSION | random >> 8;
    bool is_made_up = (connect.session & READ_ONLY_SESSION) == READ_ONLY_SESSION;
    bool is_known = known && known->client == 0 && bytes_equal(known->password, connect.password) &&
                    key_may_use_session(t, connection_key(l->connection), known);
    if (connect.last_zxid > tree_zxid(t) || zk_view_root(t) == 0 || !(is_made_up || is_known) ||
        connection_rights(l->connection).error != 0) {
        finish(l);
        return;
    }
    connection_establish(l->connection);
    begin(l, connect);
}

static void take_connect(struct zk_link *l, struct bytes frame)
{
    struct zk_connect connect;
    uint64_t random[ZK_PASSWORD_BYTES / sizeof(uint64_t)];

    if (zk_take_connect(frame, &connect, true) != 0) {
        finish(l);
        return;
    }
    INVARIANT(getrandom(random, sizeof random, 0) == sizeof random);
    l->greeted_ms = service_now_ms(l->service);
    l->knows_read_only = connect.has_read_only;
    connect.timeout_ms = MIN(MAX(connect.timeout_ms, l->port->options.timeout_ms_min),
                             l->port->options.timeout_ms_max);
    connect.password.len = MIN(connect.password.len, (size_t)ZK_PASSWORD_BYTES);
    if (connect.read_only && !service_is_serving(l->service)) {
        connect_read_only(l, connect, random[0]);
        return;
    }
    if (service_is_stranded(l->service)) {
        finish(l);
        return;
    }
    struct service_attachment how = {
        .connection = l->connection,
        .session = connect.session,
        .timeout_ms = connect.timeout_ms,
        .host = bytes_of_text(connection_remote(l->connection)),
        .password = connect.session ? connect.password : bytes_of(random, sizeof random),
        .release = bytes_of_text("zookeeper"),
        .handlers = &handlers,
        .context = l,
    };
    l->state = ZK_LINK_OPENING;
    l->client = service_attach(l->service, &how);
}

/* The take_ functions return false if the request must wait, and the connection is woken later. */

static bool wait_for_results(struct zk_link *l)
{
    l->awaits_results = true;
    return false;
}

static bool take_read(struct zk_link *l, struct zk_request *request, struct bytes frame)
{
    if (queue_is_empty(l))
        zk_answer(l, request);
    else if (l->queued_reads < QUEUED_READS_MAX && frame.len <= COORD_PATH_BYTES_MAX)
        enqueue(l, QUEUED_READ, frame);
    else
        return wait_for_results(l);
    return true;
}

static bool take_write(struct zk_link *l, struct zk_request *request, struct bytes frame)
{
    if (service_is_full(l->client))
        return false;
    if (!queue_is_empty(l) && l->queue.len - l->queue_start > SERVICE_PENDING_BYTES_MAX)
        return wait_for_results(l);
    if (!zk_write_encode(l, *request))
        return take_read(l, request, frame);
    if (!zk_write_reply_needs_body(request->opcode))
        frame.len = REQUEST_HEAD_BYTES;
    enqueue(l, QUEUED_WRITE, frame);
    service_submit(l->client, &(struct service_txn){.encoded = buffer_bytes(&l->txn)});
    return true;
}

static bool take_barrier(struct zk_link *l, const struct zk_request *request, struct bytes frame)
{
    if (!queue_is_empty(l))
        return wait_for_results(l);
    enqueue(l, QUEUED_BARRIER, frame);
    l->state = request->opcode == ZK_SYNC ? ZK_LINK_SYNCING : ZK_LINK_CLOSING;
    if (request->opcode == ZK_SYNC)
        service_sync(l->client, ++l->syncs);
    else
        service_close(l->client);
    return true;
}

static bool take_request(struct zk_link *l, struct bytes frame)
{
    struct zk_request request = request_of(frame, service_now_ms(l->service));
    bool read_only = l->state == ZK_LINK_READ_ONLY;

    if (request.body.failed) {
        finish(l);
    } else if (request.opcode == ZK_PING) {
        request.xid = ZK_XID_PING;
        zk_reply_bare(l, &request, ZK_OK);
    } else if (request.opcode == ZK_AUTH) {
        bool accepted = zk_authenticate(l, &request.body);
        zk_reply_bare(l, &request, accepted ? ZK_OK : ZK_AUTH_FAILED);
        l->port->refused_credentials += !accepted;
        if (!accepted)
            finish(l);
    } else if (read_only && request.opcode == ZK_CLOSE_SESSION) {
        zk_reply_bare(l, &request, ZK_OK);
        finish(l);
    } else if (!read_only && zk_is_write(request.opcode)) {
        return take_write(l, &request, frame);
    } else if (!read_only && (request.opcode == ZK_SYNC || request.opcode == ZK_CLOSE_SESSION)) {
        return take_barrier(l, &request, frame);
    } else {
        return take_read(l, &request, frame);
    }
    return true;
}

static bool takes_requests(struct zk_link *l)
{
    bool serving = service_is_serving(l->service);

    /* A read-only client must connect again, to get a real session. */
    if (l->state == ZK_LINK_READ_ONLY && serving)
        finish(l);
    return (l->state == ZK_LINK_NEW || l->state == ZK_LINK_READ_ONLY ||
            (l->state == ZK_LINK_OPEN && serving)) &&
           !connection_is_congested(l->connection);
}

static size_t receive(void *state, struct bytes input)
{
    struct zk_link *l = state;
    struct bytes rest = input;
    struct bytes frame;

    if (l->state == ZK_LINK_NEW && input.len >= ZK_WORD_BYTES &&
        zk_answer_word(l, bytes_of(input.at, ZK_WORD_BYTES)))
        finish(l);
    if (l->state == ZK_LINK_OPEN && input.len > 0)
        service_touch(l->client);
    for (struct bytes next = rest; takes_requests(l); rest = next) {
        bool is_first = l->state == ZK_LINK_NEW;
        int err = bytes_take_frame(&next, is_first ? CONNECT_BYTES_MAX : REQUEST_BYTES_MAX, &frame);
        if (err == -EMSGSIZE && !is_first)
            connection_log(l->connection, "dropped", "a ZooKeeper request was too large");
        if (err == -EMSGSIZE)
            finish(l);
        if (err == 0 && is_first)
            take_connect(l, frame);
        else if (err != 0 || !take_request(l, frame))
            break;
        zk_count_received(l);
    }
    trim(&l->ops);
    trim(&l->acls);
    trim(&l->txn);
    if (queue_is_empty(l)) {
        l->queue.len = l->queue_start = 0;
        trim(&l->queue);
    }
    return input.len - rest.len;
}

static void *open_link(struct connection *c)
{
    struct zk_link *l = allocated(malloc(sizeof *l));

    *l = (struct zk_link){
        .port = CONTAINER_OF(connection_front_end(c), struct zk_port, front_end),
        .connection = c,
        .service = connection_service(c),
        .connected_ns = service_wall_ns(connection_service(c)),
    };
    TAILQ_INSERT_TAIL(&l->port->links, l, in_port);
    acl_put_identity(&l->identities, "ip", bytes_of_text(connection_remote(c)));
    return l;
}

static void close_link(void *state)
{
    struct zk_link *l = state;

    TAILQ_REMOVE(&l->port->links, l, in_port);
    watcher_free(l->watcher);
    if (l->client)
        service_detach(l->client);
    buffer_free(&l->identities);
    buffer_free(&l->queue);
    buffer_free(&l->ops);
    buffer_free(&l->acls);
    buffer_free(&l->txn);
    free(l);
}

struct zk_port *zk_port_new(const struct zk_port_options *options, int64_t now_ms)
{
    struct zk_port *port = allocated(malloc(sizeof *port));

    *port = (struct zk_port){
        .front_end = {.open = open_link, .receive = receive, .close = close_link},
        .options = *options,
        .started_ms = now_ms,
    };
    if (options->timeout_ms_min == 0)
        port->options.timeout_ms_min = ZK_TIMEOUT_MS_MIN_DEFAULT;
    if (options->timeout_ms_max == 0)
        port->options.timeout_ms_max = ZK_TIMEOUT_MS_MAX_DEFAULT;
    TAILQ_INIT(&port->links);
    return port;
}

void zk_port_free(struct zk_port *port)
{
    INVARIANT(!port || TAILQ_EMPTY(&port->links));
    free(port);
}

const struct front_end *zk_port_front_end(const struct zk_port *port)
{
    return &port->front_end;
}
