/* client.c: drives a session and a cache as a mount does, and checks what they show. */
#include "tests/sim/client.h"

#include "lib/session/driver.h"

static bool is_same(const struct node *node, const struct version *v)
{
    if (!node || node->stat.id != v->id || node->stat.mzxid != v->mzxid ||
        node->stat.size != v->size || node->stat.owner != v->owner)
        return false;
    return !node_has_value(node) || v->size == 0 ||
           (memcmp(node->value->bytes.at, &v->head, sizeof v->head) == 0 &&
            memcmp(node->value->bytes.at + v->size - sizeof v->tail, &v->tail, sizeof v->tail) ==
                0);
}

static void check_listing(struct client *c, const struct node *directory, uint64_t zxid)
{
    struct sim *sim = c->host.sim;
    const GPtrArray *nodes = c->p.view.nodes;
    int extra = directory->children ? g_tree_nnodes(directory->children) : 0;

    sim->tallies[TALLY_CACHE_CHECKS]++;
    for (unsigned i = 0; i < nodes->len; i++) {
        const struct version *v = nodes->pdata[i];

        if (v->parent != directory->stat.id)
            continue;
        CHECK(sim, is_same(node_child(directory, v->name), v),
              "the cache of %s is wrong about %" PRIu64 "/%s at %" PRIu64, c->host.name, v->parent,
              v->name, zxid);
        extra--;
    }
    CHECK(sim, extra == 0, "the cache of %s has too much in %" PRIu64 " at %" PRIu64, c->host.name,
          directory->stat.id, zxid);
}

/* A directory in use is followed wherever it goes, also out of those that are listed. */
static void check_place(struct client *c, const struct node *directory, uint64_t zxid)
{
    const struct version *v = view_find(&c->p.view, directory->stat.id);

    CHECK(c->host.sim,
          v ? directory->parent && node_child(directory->parent, v->name) == directory &&
                  directory->parent->stat.id == v->parent
            : directory->removed,
          "the cache of %s has lost track of %" PRIu64 " at %" PRIu64, c->host.name,
          directory->stat.id, zxid);
}

/* The cache must show the true tree of one moment: a missed or repeated event would not. */
static void check_cache(struct client *c, uint64_t zxid)
{
    GHashTableIter nodes;

    view_advance(&c->p.view, oracle_timeline(c->host.sim->oracle), zxid);
    g_hash_table_iter_init(&nodes, c->p.mirror.cache.nodes);
    for (void *value; g_hash_table_iter_next(&nodes, NULL, &value);) {
        const struct node *node = value;

        if (node->listing != LISTING_COMPLETE)
            continue;
        check_listing(c, node, zxid);
        if (node != c->p.mirror.cache.root)
            check_place(c, node, zxid);
    }
}

static void on_settled(void *context)
{
    struct client *c = context;
    const struct coord_status *status = coord_session_status(c->p.session);

    CHECK(c->host.sim, status->zxid >= c->p.zxid, "%s went back", c->host.name);
    oracle_on_lease(c->host.sim->oracle, &c->host, status->session, status->lease_until_ms);
    user_check_lock(c);
    ranges_check(c);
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
    c->p.must_ask_again = true;
    ranges_on_connected(c);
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
    ranges_on_expired(c);
}

static void on_event(void *context, const struct coord_event *event)
{
    struct client *c = context;

    CHECK(c->host.sim, event->zxid >= MAX(c->p.event_zxid, c->p.zxid),
          "%s heard an event out of order", c->host.name);
    c->p.event_zxid = event->zxid;
    if (event->kind == COORD_GRANTED)
        user_on_granted(c, event->lock_token, event->fence);
    mirror_event(&c->p.mirror, event);
}

static void on_cache_change(void *context, const struct change *change)
{
    (void)context;
    (void)change;
}

static void drive(struct machine *host)
{
    link_drive(&CONTAINER_OF(host, struct client, host)->p.link);
}

static void on_think(void *subject, uint64_t unused)
{
    struct client *c = subject;
    struct sim *sim = c->host.sim;

    (void)unused;
    coord_session_advance(c->p.session, host_now_ms(&c->host));
    user_think(c);
    drive(&c->host);
    sim_after(sim, sim_delay(sim, sim->options.think_us),
              (struct event){.run = on_think, .subject = c, .host = &c->host});
}

static void start(struct client *c)
{
    static const struct coord_handlers handlers = {on_connected, on_disconnected, on_expired,
                                                   on_event, on_settled};

    c->p = (struct process){.view = view_new()};
    c->p.session = link_open(&c->p.link, &c->host, &handlers, c);
    mirror_init(&c->p.mirror, c->p.session, on_cache_change, c);
    sim_after(c->host.sim, 0, (struct event){.run = on_think, .subject = c, .host = &c->host});
}

static void stop(struct client *c)
{
    user_stop(c);
    view_free(&c->p.view);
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

struct machine *client_host(struct client *c)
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

bool client_counts(enum tally tally)
{
    return tally < TALLY_FIRST_OF_MOUNTS;
}
