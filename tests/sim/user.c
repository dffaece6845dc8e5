/* user.c: the random work of one client: writes, ephemeral and sequential files, renames of files
 * and directories, syncs, and the locks of one file. Like a process on a mount, it names a file by
 * a directory that its cache shows, which may since have moved or gone. */
#include "tests/sim/client.h"

enum { LARGE_VALUE_BYTES = 300, LOCK_TOKEN = 1, FILE_MODE = 0644, DIRECTORIES_MAX = 3 };

#define LOCK_NAME "lock"
#define NO_TAG UINT32_MAX

static const char *const file_names[] = {"0", "1", "2", "3"};
static const char *const directory_names[] = {"a", "b", "c"};

#define ANY_OF(sim, names) (names)[sim_below(sim, COUNT(names))]

static bool holds_lock(const struct client *c)
{
    return c->p.lock == HOLDING && client_has_lease(c);
}

void user_check_lock(struct client *c)
{
    struct sim *sim = c->host.sim;

    for (unsigned i = 0; i < sim->options.clients && holds_lock(c); i++) {
        const struct client *other = sim->clients[i];

        CHECK(sim, other == c || !holds_lock(other) || (c->p.shares_lock && other->p.shares_lock),
              "%s and %s hold the lock at once", c->host.name, other->host.name);
    }
}

void user_on_granted(struct client *c, uint64_t token, uint64_t fence)
{
    ranges_on_granted(c, token, fence);
    if (token != LOCK_TOKEN || c->p.lock != WAITING)
        return;
    CHECK(c->host.sim, fence > c->p.fence, "a fence went back");
    oracle_on_fence(c->host.sim->oracle, fence);
    c->p.fence = fence;
    c->p.lock = HOLDING;
    c->host.sim->tallies[TALLY_GRANTS]++;
}

static unsigned count_calls(const struct client *c, enum call_kind kind)
{
    unsigned count = 0;

    for (int i = 0; i < CALLS_MAX; i++)
        count += c->p.calls[i].kind == kind;
    return count;
}

static void check_landing(const struct call *call, const struct coord_result *result)
{
    struct sim *sim = call->client->host.sim;
    struct bytes name = call->kind == CALL_RENAME ? call->name : result->ops[0].name;

    CHECK(sim,
          timeline_placed(oracle_timeline(sim->oracle), result->zxid, result->ops[0].stat.id,
                          call->directory, name),
          "%s was told of a name that was not given at %" PRIu64, call->client->host.name,
          result->zxid);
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
        user_on_granted(c, LOCK_TOKEN, result->ops[0].fence);
    if ((call->kind == CALL_SEQUENTIAL || call->kind == CALL_RENAME) && result->error == 0)
        check_landing(call, result);
    if (call->kind == CALL_SEQUENTIAL && result->error == 0)
        c->p.sequential_node = result->ops[0].stat.id;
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
    *call = (struct call){.client = c,
                          .kind = kind,
                          .tag = tag,
                          .committed_before = oracle_zxid(c->host.sim->oracle)};
    return call;
}

static void submit(struct client *c, enum call_kind kind, uint32_t tag, const struct coord_op *ops,
                   uint32_t op_count)
{
    struct call *call = new_call(c, kind, tag);
    struct coord_txn txn = {.op_count = op_count, .ops = ops};

    call->directory = kind == CALL_RENAME ? ops->to : ops->at;
    call->name = ops->to_path;
    call->handle = coord_session_submit(c->p.session, &txn, on_result, call);
}

static void sync_with_cluster(struct client *c, enum call_kind kind)
{
    struct call *call = new_call(c, kind, NO_TAG);

    call->handle = coord_session_sync(c->p.session, on_result, call);
}

/* One that the cache shows, at any depth. The root is given only if there is no other. */
static struct node *any_directory(struct client *c)
{
    struct sim *sim = c->host.sim;
    struct node *directory = c->p.mirror.cache.root;

    do {
        uint64_t first = sim_below(sim, COUNT(directory_names));
        struct node *child = NULL;

        for (size_t i = 0; !child && i < COUNT(directory_names); i++)
            child = node_child(directory, directory_names[(first + i) % COUNT(directory_names)]);
        directory = child ? child : directory;
    } while (sim_one_in(sim, 2));
    return directory;
}

static uint64_t root_or_any_directory(struct client *c)
{
    return sim_one_in(c->host.sim, 2) ? COORD_ROOT_ID : any_directory(c)->stat.id;
}

static struct coord_op create_op(uint64_t directory, const char *name, uint8_t node_kind)
{
    return (struct coord_op){.kind = COORD_OP_CREATE,
                             .at = directory,
                             .path = bytes_of_text(name),
                             .node_kind = node_kind,
                             .mode = FILE_MODE};
}

static void lay_out_tree(struct client *c)
{
    struct coord_op ops[] = {
        create_op(COORD_ROOT_ID, directory_names[0], COORD_DIRECTORY),
        create_op(COORD_ROOT_ID, directory_names[1], COORD_DIRECTORY),
        create_op(COORD_ROOT_ID, LOCK_NAME, COORD_FILE),
    };

    submit(c, CALL_WRITE, NO_TAG, ops, COUNT(ops));
}

static void write_file(struct client *c, enum call_kind kind)
{
    struct sim *sim = c->host.sim;
    uint32_t tag = oracle_new_tag(sim->oracle, c->host.life * HOSTS_MAX + c->host.index);
    uint8_t data[LARGE_VALUE_BYTES] = {0};
    size_t len = sim_one_in(sim, 8) ? sizeof data : sizeof tag;
    const char *name = kind == CALL_SEQUENTIAL ? SEQUENTIAL_PREFIX : ANY_OF(sim, file_names);
    struct coord_op op = create_op(any_directory(c)->stat.id, name, COORD_FILE);

    memcpy(data, &tag, sizeof tag);
    memcpy(data + len - sizeof tag, &tag, sizeof tag);
    op.data = bytes_of(data, len);
    if (sim_one_in(sim, 4))
        op.life = sim_one_in(sim, 2) ? COORD_CLAIM : COORD_REGISTRATION;
    if (kind == CALL_SEQUENTIAL)
        op.flags = COORD_SEQUENTIAL;
    else if (op.life == COORD_PERSISTENT)
        op.flags = COORD_OPEN_EXISTING | (sim_one_in(sim, 2) ? COORD_APPEND : 0);
    submit(c, kind, tag, &op, 1);
}

/* As in a queue, each is removed again, which must not free its number. */
static void make_or_remove_sequential(struct client *c)
{
    struct coord_op removal = {.kind = COORD_OP_REMOVE, .at = c->p.sequential_node};

    c->p.sequential_node = 0;
    if (removal.at != 0)
        submit(c, CALL_WRITE, NO_TAG, &removal, 1);
    else if (count_calls(c, CALL_SEQUENTIAL) == 0)
        write_file(c, CALL_SEQUENTIAL);
}

static void move_or_remove_file(struct client *c)
{
    struct sim *sim = c->host.sim;
    struct coord_op op = {.kind = COORD_OP_REMOVE, .at = any_directory(c)->stat.id};

    op.path = bytes_of_text(ANY_OF(sim, file_names));
    if (sim_one_in(sim, 2)) {
        op.kind = COORD_OP_RENAME;
        op.to = any_directory(c)->stat.id;
        op.to_path = bytes_of_text(ANY_OF(sim, file_names));
    }
    submit(c, op.kind == COORD_OP_RENAME ? CALL_RENAME : CALL_WRITE, NO_TAG, &op, 1);
}

/* A move may aim below the directory itself, or replace an empty one. Then another is made. */
static void move_or_make_directory(struct client *c)
{
    struct sim *sim = c->host.sim;
    uint64_t parent = root_or_any_directory(c);
    const char *name = ANY_OF(sim, directory_names);
    struct coord_op op = {.kind = COORD_OP_RENAME,
                          .at = any_directory(c)->stat.id,
                          .to = parent,
                          .to_path = bytes_of_text(name)};

    if (oracle_directory_count(sim->oracle) < DIRECTORIES_MAX && sim_one_in(sim, 2))
        op = create_op(parent, name, COORD_DIRECTORY);
    submit(c, op.kind == COORD_OP_RENAME ? CALL_RENAME : CALL_WRITE, NO_TAG, &op, 1);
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
    c->p.must_ask_again = false;
    coord_session_renew_often(c->p.session, c->p.lock != UNLOCKED);
    submit(c, CALL_LOCK, NO_TAG, &op, 1);
}

/* Holders let go, and waiters only wait: so the client finishes only if each of them is granted. */
static bool wind_up_locks(struct client *c)
{
    if (c->p.lock == HOLDING || (c->p.lock == WAITING && c->p.must_ask_again))
        use_lock(c);
    return ranges_wind_up(c) && c->p.lock == UNLOCKED;
}

static void release(struct client *c, struct node **node)
{
    cache_unref(&c->p.mirror.cache, g_steal_pointer(node));
}

/* As the kernel looks directories up, reads files, and forgets both. */
static void browse(struct client *c)
{
    struct sim *sim = c->host.sim;
    struct node **directory = &c->p.directories[sim_below(sim, HELD_DIRECTORIES)];

    release(c, &c->p.open_file);
    if (*directory && ((*directory)->removed || sim_one_in(sim, 16))) {
        release(c, directory);
        return;
    }
    if (!*directory)
        *directory = node_ref(any_directory(c));
    if (mirror_list(&c->p.mirror, *directory) != 0)
        return;
    c->p.open_file = node_ref(node_child(*directory, ANY_OF(sim, file_names)));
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
    uint64_t choice = sim_below(c->host.sim, only_reads ? 6 : 23);

    if (!only_reads && sim_one_in(c->host.sim, 4))
        ranges_act(c, node_child(c->p.mirror.cache.root, LOCK_NAME)->stat.id);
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
    else if (choice < 14)
        make_or_remove_sequential(c);
    else if (choice < 15)
        move_or_make_directory(c);
    else
        write_file(c, CALL_WRITE);
}

void user_think(struct client *c)
{
    struct sim *sim = c->host.sim;
    bool is_idle = count_calls(c, CALL_FREE) == CALLS_MAX;

    if (!node_child(c->p.mirror.cache.root, LOCK_NAME)) {
        if (is_idle)
            lay_out_tree(c);
    } else if (c->phase == WORKING) {
        do
            act(c);
        while (sim_one_in(sim, 3));
    } else if (c->phase == FINISHING && is_idle && wind_up_locks(c)) {
        c->phase = FINISHED;
        move_or_remove_file(c);
        write_file(c, CALL_LAST_WRITE);
        sync_with_cluster(c, CALL_LAST_SYNC);
    }
}

void user_stop(struct client *c)
{
    release(c, &c->p.open_file);
    for (int d = 0; d < HELD_DIRECTORIES; d++)
        release(c, &c->p.directories[d]);
}

void client_finish(struct client *c)
{
    c->phase = FINISHING;
}

bool client_has_finished(const struct client *c)
{
    return c->phase == FINISHED && count_calls(c, CALL_FREE) == CALLS_MAX;
}
