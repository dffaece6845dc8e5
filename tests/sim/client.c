/* client.c: what a mount is to the session and the cache, with a random user on top: writes,
 * ephemerals, renames, syncs and one contended lock. */
#include "fs/mount/cache/mirror.h"
#include "lib/session/driver.h"
#include "tests/sim/oracle.h"

enum { CALLS_MAX = 8, LARGE_VALUE_BYTES = 300, LOCK_TOKEN = 1, FILE_MODE = 0644 };

#define LOCK_NAME "lock"
#define NO_TAG UINT32_MAX

enum call_kind { CALL_FREE, CALL_WRITE, CALL_SYNC, CALL_LOCK, CALL_LAST_WRITE, CALL_LAST_SYNC };

struct call {
    struct client *client;
    enum call_kind kind;
    struct coord_call *handle;
    uint32_t tag;
    uint64_t committed_before;
};

/* All that a restart loses. */
struct process {
    struct coord_session *session;
    struct mirror mirror;
    struct end *end;
    uint64_t link;
    struct call calls[CALLS_MAX];
    struct node *directories[DIRECTORIES], *open_file;
    struct view view;
    uint64_t zxid, event_zxid;
    enum { UNLOCKED, WAITING, HOLDING } lock;
    bool shares_lock;
    uint64_t fence;
};

struct client {
    struct host host;
    struct process p;
    enum { WORKING, FINISHING, FINISHED } phase;
};

static const char *const directory_names[DIRECTORIES] = {"a", "b"};

static bool holds_lock(const struct client *c)
{
    return c->p.lock == HOLDING &&
           host_now_ms(&c->host) < coord_session_status(c->p.session)->lease_until_ms;
}

static void check_lock(struct client *c)
{
    struct sim *sim = c->host.sim;

    for (unsigned i = 0; i < sim->options.clients && holds_lock(c); i++) {
        const struct client *other = sim->clients[i];

        CHECK(sim, other == c || !holds_lock(other) || (c->p.shares_lock && other->p.shares_lock),
              "%s and %s hold the lock at once", c->host.name, other->host.name);
    }
}

static void on_granted(struct client *c, uint64_t fence)
{
    if (c->p.lock != WAITING)
        return;
    CHECK(c->host.sim, fence > c->p.fence, "a fence went back");
    c->p.fence = fence;
    c->p.lock = HOLDING;
    c->host.sim->tallies[TALLY_GRANTS]++;
}

static bool is_same_file(const struct node *node, const struct file *file)
{
    if (!node || file->id == 0)
        return !node && file->id == 0;
    if (node->stat.id != file->id || node->stat.mzxid != file->mzxid ||
        node->stat.size != file->size || node->stat.owner != file->owner)
        return false;
    return !node_has_value(node) ||
           (memcmp(node->value->bytes.at, &file->head, sizeof file->head) == 0 &&
            memcmp(node->value->bytes.at + file->size - sizeof file->tail, &file->tail,
                   sizeof file->tail) == 0);
}

/* The cache must show the true tree of one moment: a missed or repeated event would not. */
static void check_cache(struct client *c, uint64_t zxid)
{
    struct sim *sim = c->host.sim;

    oracle_advance_view(sim->oracle, &c->p.view, zxid);
    for (int d = 0; d < DIRECTORIES; d++) {
        const struct node *directory = c->p.directories[d];

        if (!directory || directory->listing != LISTING_COMPLETE)
            continue;
        sim->tallies[TALLY_CACHE_CHECKS]++;
        for (int n = 0; n < NAMES; n++) {
            const char name[] = {(char)('0' + n), '\0'};

            CHECK(sim, is_same_file(node_child(directory, name), &c->p.view.files[d][n]),
                  "the cache of %s is wrong about %s/%s at %" PRIu64, c->host.name,
                  directory_names[d], name, zxid);
        }
    }
}

static void on_settled(void *context)
{
    struct client *c = context;
    const struct coord_status *status = coord_session_status(c->p.session);

    CHECK(c->host.sim, status->zxid >= c->p.zxid, "%s went back", c->host.name);
    oracle_on_lease(c->host.sim->oracle, &c->host, status->session, status->lease_until_ms);
    check_lock(c);
    if (c->p.mirror.state == MIRROR_IN_STEP)
        check_cache(c, status->zxid);
    c->p.zxid = status->zxid;
}

static void on_connected(void *context)
{
    struct client *c = context;

    sim_trace(c->host.sim, "session %" PRIu64 " is connected to %s",
              coord_session_status(c->p.session)->session,
              coord_session_status(c->p.session)->server);
    mirror_connected(&c->p.mirror);
}

static void on_disconnected(void *context)
{
    struct client *c = context;

    mirror_disconnected(&c->p.mirror);
}

static void on_expired(void *context)
{
    struct client *c = context;

    c->p.lock = UNLOCKED;
}

static void on_event(void *context, const struct coord_event *event)
{
    struct client *c = context;

    CHECK(c->host.sim, event->zxid >= MAX(c->p.event_zxid, c->p.zxid),
          "%s heard an event out of order", c->host.name);
    c->p.event_zxid = event->zxid;
    if (event->kind == COORD_GRANTED)
        on_granted(c, event->zxid);
    mirror_event(&c->p.mirror, event);
}

static void on_cache_change(void *context, const struct change *change)
{
    (void)context;
    (void)change;
}

static unsigned count_calls(const struct client *c, enum call_kind kind)
{
    unsigned count = 0;

    for (int i = 0; i < CALLS_MAX; i++)
        count += c->p.calls[i].kind == kind;
    return count;
}

static void on_result(void *context, const struct coord_result *result)
{
    struct call *call = context;
    struct client *c = call->client;
    struct sim *sim = c->host.sim;
    uint64_t zxid = coord_session_status(c->p.session)->zxid;

    if (call->tag != NO_TAG)
        oracle_on_result(sim->oracle, call->tag, result);
    if (result->error == 0)
        CHECK(sim, zxid >= MAX(result->zxid, call->committed_before),
              "%s has seen only %" PRIu64 " after a call that began at %" PRIu64, c->host.name,
              zxid, call->committed_before);
    if (call->kind == CALL_LOCK && result->error == 0 && result->ops[0].fence != 0)
        on_granted(c, result->ops[0].fence);
    if (call->kind == CALL_LAST_WRITE && result->error != 0)
        c->phase = FINISHING;
    sim->tallies[TALLY_SYNCS] += call->kind == CALL_SYNC;
    call->kind = CALL_FREE;
}

static struct call *new_call(struct client *c, enum call_kind kind, uint32_t tag)
{
    struct call *call = c->p.calls;

    while (call->kind != CALL_FREE)
        call++;
    *call = (struct call){c, kind, NULL, tag, oracle_zxid(c->host.sim->oracle)};
    return call;
}

static void submit(struct client *c, enum call_kind kind, uint32_t tag, const struct coord_op *ops,
                   uint32_t op_count)
{
    struct call *call = new_call(c, kind, tag);
    struct coord_txn txn = {.op_count = op_count, .ops = ops};

    call->handle = coord_session_submit(c->p.session, &txn, on_result, call);
}

static void sync_with_cluster(struct client *c, enum call_kind kind)
{
    struct call *call = new_call(c, kind, NO_TAG);

    call->handle = coord_session_sync(c->p.session, on_result, call);
}

static struct coord_op create_op(struct bytes path, uint8_t node_kind)
{
    return (struct coord_op){.kind = COORD_OP_CREATE,
                             .at = COORD_ROOT_ID,
                             .path = path,
                             .node_kind = node_kind,
                             .mode = FILE_MODE};
}

static void lay_out_tree(struct client *c)
{
    struct coord_op ops[] = {
        create_op(bytes_of_text(directory_names[0]), COORD_DIRECTORY),
        create_op(bytes_of_text(directory_names[1]), COORD_DIRECTORY),
        create_op(bytes_of_text(LOCK_NAME), COORD_FILE),
    };

    submit(c, CALL_WRITE, NO_TAG, ops, COUNT(ops));
}

static struct bytes random_path(struct sim *sim)
{
    static const char paths[] = "a/0a/1a/2a/3b/0b/1b/2b/3";

    return bytes_of(paths + 3 * sim_below(sim, DIRECTORIES * NAMES), 3);
}

static void write_file(struct client *c, enum call_kind kind)
{
    struct sim *sim = c->host.sim;
    uint32_t tag = oracle_new_tag(sim->oracle, c->host.life * HOSTS_MAX + c->host.index);
    uint8_t data[LARGE_VALUE_BYTES] = {0};
    size_t len = sim_one_in(sim, 8) ? sizeof data : sizeof tag;
    struct coord_op op = create_op(random_path(sim), COORD_FILE);

    memcpy(data, &tag, sizeof tag);
    memcpy(data + len - sizeof tag, &tag, sizeof tag);
    op.data = bytes_of(data, len);
    if (sim_one_in(sim, 4))
        op.life = sim_one_in(sim, 2) ? COORD_CLAIM : COORD_REGISTRATION;
    else
        op.flags = COORD_OPEN_EXISTING | (sim_one_in(sim, 2) ? COORD_APPEND : 0);
    submit(c, kind, tag, &op, 1);
}

static void move_or_remove_file(struct client *c)
{
    struct sim *sim = c->host.sim;
    struct coord_op op = {.at = COORD_ROOT_ID, .path = random_path(sim), .kind = COORD_OP_REMOVE};

    if (sim_one_in(sim, 2)) {
        op.kind = COORD_OP_RENAME;
        op.to = COORD_ROOT_ID;
        op.to_path = random_path(sim);
    }
    submit(c, CALL_WRITE, NO_TAG, &op, 1);
}

/* Asking again while waiting recovers a grant that came between two connections. */
static void use_lock(struct client *c)
{
    const struct node *node = node_child(c->p.mirror.cache.root, LOCK_NAME);
    struct coord_op op = {.kind = COORD_OP_LOCK, .lock_token = LOCK_TOKEN};

    if (!node || count_calls(c, CALL_LOCK) > 0)
        return;
    if (c->p.lock == UNLOCKED)
        c->p.shares_lock = sim_one_in(c->host.sim, 4);
    op.at = node->stat.id;
    if (c->p.lock == HOLDING)
        op.kind = COORD_OP_UNLOCK;
    else
        op.flags = c->p.shares_lock ? COORD_SHARED : 0;
    c->p.lock = c->p.lock == HOLDING ? UNLOCKED : WAITING;
    submit(c, CALL_LOCK, NO_TAG, &op, 1);
}

static void release(struct client *c, struct node **node)
{
    cache_release(&c->p.mirror.cache, g_steal_pointer(node));
}

/* As the kernel looks directories up, reads files, and forgets both. */
static void browse(struct client *c)
{
    struct sim *sim = c->host.sim;
    uint64_t d = sim_below(sim, DIRECTORIES);
    struct node **directory = &c->p.directories[d];
    const char name[] = {(char)('0' + sim_below(sim, NAMES)), '\0'};

    release(c, &c->p.open_file);
    if (*directory && sim_one_in(sim, 16)) {
        release(c, directory);
        return;
    }
    if (!*directory)
        *directory = node_hold(node_child(c->p.mirror.cache.root, directory_names[d]));
    if (!*directory || mirror_list(&c->p.mirror, *directory) != 0)
        return;
    c->p.open_file = node_hold(node_child(*directory, name));
    if (c->p.open_file)
        (void)mirror_fetch(&c->p.mirror, c->p.open_file);
}

static void abandon_a_write(struct client *c)
{
    struct call *call = &c->p.calls[sim_below(c->host.sim, CALLS_MAX)];
    struct coord_result never = {.error = -ECANCELED};

    if (call->kind != CALL_WRITE || call->tag == NO_TAG)
        return;
    if (coord_session_abandon(c->p.session, call->handle))
        oracle_on_result(c->host.sim->oracle, call->tag, &never);
    call->kind = CALL_FREE;
}

static void act(struct client *c)
{
    /* The first client may only read. No write of its own then holds it back from a stale view. */
    bool only_reads = c->host.sim->options.has_reader && c == c->host.sim->clients[0];
    uint64_t choice = sim_below(c->host.sim, only_reads ? 6 : 20);

    if (choice == 0)
        abandon_a_write(c);
    else if (choice < 4)
        browse(c);
    else if (count_calls(c, CALL_FREE) == 0)
        return;
    else if (choice < 6)
        sync_with_cluster(c, CALL_SYNC);
    else if (choice < 9)
        use_lock(c);
    else if (choice < 12)
        move_or_remove_file(c);
    else
        write_file(c, CALL_WRITE);
}

static void drive(struct host *host);

static void on_think(void *subject, uint64_t unused)
{
    struct client *c = subject;
    struct sim *sim = c->host.sim;
    bool is_idle = count_calls(c, CALL_FREE) == CALLS_MAX;

    (void)unused;
    coord_session_advance(c->p.session, host_now_ms(&c->host));
    if (!node_child(c->p.mirror.cache.root, LOCK_NAME)) {
        if (is_idle)
            lay_out_tree(c);
    } else if (c->phase == WORKING) {
        do
            act(c);
        while (sim_one_in(sim, 3));
    } else if (c->phase == FINISHING && is_idle) {
        c->phase = FINISHED;
        move_or_remove_file(c);
        write_file(c, CALL_LAST_WRITE);
        sync_with_cluster(c, CALL_LAST_SYNC);
    }
    drive(&c->host);
    sim_after(sim, sim_delay(sim, sim->options.think_us),
              (struct event){.run = on_think, .subject = c, .host = &c->host});
}

static void on_up(struct end *end)
{
    struct client *c = end->owner;

    coord_session_link_up(c->p.session, c->p.link, host_now_ms(&c->host));
    drive(&c->host);
}

static void on_received(struct end *end, struct bytes bytes)
{
    struct client *c = end->owner;

    coord_session_receive(c->p.session, c->p.link, bytes, host_now_ms(&c->host));
    drive(&c->host);
}

static void on_closed(struct end *end)
{
    struct client *c = end->owner;

    c->p.end = NULL;
    coord_session_link_down(c->p.session, c->p.link, "closed", host_now_ms(&c->host));
    drive(&c->host);
}

static void drive(struct host *host)
{
    static const struct end_handlers handlers = {on_up, on_received, on_closed};
    struct client *c = CONTAINER_OF(host, struct client, host);

    coord_session_advance(c->p.session, host_now_ms(host));

    struct coord_link link = coord_session_link(c->p.session);
    if (link.number != c->p.link) {
        if (c->p.end)
            network_close(c->p.end);
        c->p.link = link.number;
        c->p.end = link.number ? network_dial(host, link.address, &handlers, c) : NULL;
    }
    struct buffer *output = coord_session_output(c->p.session);
    if (output->len > 0)
        network_send(c->p.end, buffer_bytes(output));
    output->len = 0;
    host_wake_at(host, coord_session_deadline(c->p.session));
}

static void start(struct client *c)
{
    static const struct coord_handlers handlers = {on_connected, on_disconnected, on_expired,
                                                   on_event, on_settled};
    struct sim *sim = c->host.sim;
    const char *addresses[SERVERS_MAX];
    struct coord_session_options options = {
        .servers = addresses,
        .server_count = MAX(sim->server_count, sim->options.addresses),
        .host = c->host.name,
        .timeout_ms = sim->options.session_timeout_ms,
        .seed = sim_below(sim, UINT64_MAX),
        .handlers = &handlers,
        .context = c,
    };

    for (unsigned i = 0; i < options.server_count; i++)
        addresses[i] = sim->servers[i].host.name;
    c->p = (struct process){.session = coord_session_new(&options, host_now_ms(&c->host))};
    mirror_init(&c->p.mirror, c->p.session, on_cache_change, c);
    sim_after(sim, 0, (struct event){.run = on_think, .subject = c, .host = &c->host});
}

static void stop(struct client *c)
{
    release(c, &c->p.open_file);
    for (int d = 0; d < DIRECTORIES; d++)
        release(c, &c->p.directories[d]);
    mirror_destroy(&c->p.mirror);
    coord_session_free(c->p.session);
}

struct client *client_new(struct sim *sim, unsigned index)
{
    struct client *c = g_new0(struct client, 1);

    host_init(&c->host, sim, SERVERS_MAX + index);
    c->host.turn = drive;
    start(c);
    return c;
}

void client_destroy(struct client *c)
{
    stop(c);
    g_free(c);
}

struct host *client_host(struct client *c)
{
    return &c->host;
}

void client_restart(struct client *c)
{
    sim_trace(c->host.sim, "restart %s", c->host.name);
    stop(c);
    host_kill(&c->host, sim_one_in(c->host.sim, 2));
    start(c);
}

void client_finish(struct client *c)
{
    c->phase = FINISHING;
}

bool client_has_finished(const struct client *c)
{
    return c->phase == FINISHED && count_calls(c, CALL_FREE) == CALLS_MAX;
}
