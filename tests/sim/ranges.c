#include "tests/sim/client.h"

enum { FIRST_TOKEN = 1000 }; /* Above that of the whole file's lock. */

#define FOR_EACH_OWNER(c, o)                              \
    for (struct range_owner * (o) = (c)->p.ranges.owners; \
         (o) < (c)->p.ranges.owners + RANGE_OWNERS; (o)++)

static uint8_t mode_of(const struct coord_op *op)
{
    if (op->kind == COORD_OP_UNLOCK)
        return BYTE_FREE;
    return op->flags & COORD_SHARED ? BYTE_SHARED : BYTE_EXCLUSIVE;
}

static void forget_request(struct range_owner *o)
{
    if (o->call)
        coord_session_abandon(o->client->p.session, g_steal_pointer(&o->call));
    o->state = RANGE_IDLE;
}

static void take_grant(struct range_owner *o, uint64_t fence)
{
    struct sim *sim = o->client->host.sim;

    CHECK(sim, fence > o->fence, "a range's fence went back");
    oracle_on_fence(sim->oracle, fence);
    sim->tallies[TALLY_RANGE_GRANTS]++;
    o->fence = fence;
    for (uint64_t i = o->request.range_start; i <= o->request.range_end; i++)
        o->holds[i] = mode_of(&o->request);
    forget_request(o);
}

static void on_result(void *owner, const struct coord_result *result)
{
    struct range_owner *o = owner;
    struct sim *sim = o->client->host.sim;
    int error = -result->error;

    o->call = NULL;
    CHECK(sim,
          error == 0 || error == EWOULDBLOCK || error == EDEADLK ||
              (error == COORD_ERULES && o->rules == COORD_RULES_FIRST),
          "%s was refused a range with error %d", o->client->host.name, error);
    sim->tallies[TALLY_DEADLOCKS] += error == EDEADLK;
    sim->tallies[TALLY_REFUSALS_FOR_RULES] += error == COORD_ERULES;
    if (error == 0 && result->ops[0].fence != 0)
        take_grant(o, result->ops[0].fence);
    else if (error != 0 || o->state == RANGE_WITHDRAWING)
        forget_request(o);
}

static void ask(struct range_owner *o, uint8_t kind)
{
    struct coord_op op = o->request;

    forget_request(o);
    op.kind = kind;
    o->state = kind == COORD_OP_LOCK ? RANGE_WAITING : RANGE_WITHDRAWING;
    o->call = coord_session_submit(o->client->p.session,
                                   &(struct coord_txn){.op_count = 1, .ops = &op}, on_result, o);
}

/* What a request may give up counts as gone from when it is made. */
static void begin(struct range_owner *o, struct coord_op op)
{
    o->request = op;
    o->rules = coord_session_status(o->client->p.session)->rules;
    for (uint64_t i = op.range_start; i <= op.range_end; i++)
        o->holds[i] = MIN(o->holds[i], mode_of(&op));
    if (op.kind == COORD_OP_LOCK)
        ask(o, COORD_OP_LOCK);
    else
        coord_session_submit(o->client->p.session, &(struct coord_txn){.op_count = 1, .ops = &op},
                             NULL, NULL);
}

void ranges_act(struct client *c, uint64_t node)
{
    struct sim *sim = c->host.sim;
    struct coord_op op = {.kind = COORD_OP_UNLOCK, .flags = COORD_RANGE, .at = node};

    op.lock_owner = sim_below(sim, RANGE_OWNERS);
    struct range_owner *o = &c->p.ranges.owners[op.lock_owner];
    o->client = c;
    if (o->state == RANGE_WAITING && sim_one_in(sim, 3))
        ask(o, COORD_OP_UNLOCK);
    if (o->state != RANGE_IDLE)
        return;
    op.range_start = sim_below(sim, RANGE_FILE_BYTES);
    op.range_end = op.range_start + sim_below(sim, RANGE_FILE_BYTES - op.range_start);
    if (!sim_one_in(sim, 3)) {
        op.kind = COORD_OP_LOCK;
        op.lock_token = FIRST_TOKEN + c->p.ranges.last_token++;
        op.flags |= sim_one_in(sim, 2) ? COORD_SHARED : 0;
        op.flags |= sim_one_in(sim, 5) ? COORD_NO_WAIT : 0;
    }
    begin(o, op);
}

bool ranges_wind_up(struct client *c)
{
    bool done = true;

    FOR_EACH_OWNER (c, o) {
        done &= o->state == RANGE_IDLE;
        if (o->state != RANGE_IDLE || o->request.at == 0)
            continue;
        begin(o, (struct coord_op){.kind = COORD_OP_UNLOCK,
                                   .flags = COORD_RANGE,
                                   .at = o->request.at,
                                   .lock_owner = o->request.lock_owner,
                                   .range_end = RANGE_FILE_BYTES - 1});
        o->request.at = 0;
    }
    return done;
}

void ranges_on_granted(struct client *c, uint64_t token, uint64_t fence)
{
    FOR_EACH_OWNER (c, o)
        if (o->state != RANGE_IDLE && o->request.lock_token == token)
            take_grant(o, fence);
}

void ranges_on_connected(struct client *c)
{
    FOR_EACH_OWNER (c, o)
        if (o->state == RANGE_WAITING)
            ask(o, COORD_OP_LOCK);
}

void ranges_on_expired(struct client *c)
{
    FOR_EACH_OWNER (c, o) {
        forget_request(o);
        memset(o->holds, BYTE_FREE, sizeof o->holds);
    }
}

static bool clash(const struct range_owner *a, const struct range_owner *b)
{
    for (size_t i = 0; a != b && i < RANGE_FILE_BYTES; i++)
        if (a->holds[i] + b->holds[i] > BYTE_EXCLUSIVE)
            return true;
    return false;
}

void ranges_check(struct client *c)
{
    struct sim *sim = c->host.sim;

    for (unsigned i = 0; i < sim->options.clients && client_has_lease(c); i++) {
        struct client *other = sim->clients[i];

        FOR_EACH_OWNER (c, ours)
            FOR_EACH_OWNER (other, theirs)
                CHECK(sim, !clash(ours, theirs) || !client_has_lease(other),
                      "%s and %s hold a range at once", c->host.name, other->host.name);
    }
}
