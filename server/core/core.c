#include "server/core/core.h"

#include "lib/base.h"
#include "server/core/replica_private.h"
#include "server/service/service.h"
#include "server/tree/tree.h"

#include <stdlib.h>

/* A leader answers its own clients' syncs and renewals by messages to itself. A few passes settle
 * those within the turn; a bound keeps the turn short. */
enum { PASSES_MAX = 4 };

struct core {
    struct replica replica;
    struct zab *zab;
    struct service_options service_options;
    struct service *service;
};

struct core *core_new(const struct core_options *options)
{
    struct core *c = allocated(calloc(1, sizeof *c));
    struct zab_options zab_options = {
        .id = options->id,
        .members = options->members,
        .joins_only = options->joins_only,
        .speaks = options->speaks ? options->speaks : COORD_RULES_NEWEST,
        .seed = options->seed,
        .driver = options->driver,
        .tuning = options->tuning ? *options->tuning : zab_default_tuning,
        .machine = replica_machine(&c->replica),
    };

    c->zab = zab_new(&zab_options);
    replica_init(&c->replica, c->zab, options->keeps_past);
    c->service_options = *options->service;
    return c;
}

void core_free(struct core *c)
{
    if (c->service)
        service_free(c->service);
    zab_free(c->zab);
    tree_free(c->replica.tree);
    past_lane_free(&c->replica.past);
    free(c);
}

int core_load_records(struct core *c, struct bytes records)
{
    return tree_load_run(c->replica.tree, records);
}

int core_load_checkpoint(struct core *c, uint64_t zxid, struct bytes meta)
{
    return zab_load_checkpoint(c->zab, zxid, meta);
}

int core_load_batch(struct core *c, struct bytes batch)
{
    return zab_load_batch(c->zab, batch);
}

int core_start(struct core *c, struct disk_promise promise)
{
    if (tree_load_finish(c->replica.tree) != 0 || zab_start(c->zab, promise) != 0)
        return -EBADMSG;
    c->service = service_new(c, &c->replica, &c->service_options);
    return 0;
}

const struct tree *core_tree(const struct core *c)
{
    return c->replica.tree;
}

struct past_lane *core_past_lane(struct core *c)
{
    return &c->replica.past;
}

struct service *core_service(struct core *c)
{
    return c->service;
}

void core_set_time(struct core *c, int64_t now_ms, int64_t wall_ns)
{
    zab_set_time(c->zab, now_ms, wall_ns);
}

int64_t core_flush(struct core *c)
{
    int64_t service_due_ms;
    int passes = 0;

    do {
        zab_advance(c->zab);
        service_due_ms = service_flush(c->service);
    } while (++passes < PASSES_MAX && (zab_has_local_work(c->zab) || service_has_work(c->service)));

    int64_t zab_due_ms = zab_flush(c->zab);
    return MIN(zab_due_ms, service_due_ms);
}

struct zab_link *core_link_accepted(struct core *c, void *handle)
{
    return zab_link_accepted(c->zab, handle);
}

void core_link_received(struct core *c, struct zab_link *link, struct bytes bytes)
{
    zab_link_received(c->zab, link, bytes);
}

void core_link_closed(struct core *c, struct zab_link *link)
{
    zab_link_closed(c->zab, link);
}

void core_log_done(struct core *c, int error)
{
    zab_log_done(c->zab, error);
}

void core_tree_done(struct core *c, int error)
{
    zab_tree_done(c->zab, error);
}

struct zab_status core_status(const struct core *c)
{
    return zab_status(c->zab);
}

const struct members *core_members(const struct core *c)
{
    return zab_members(c->zab);
}

void core_checkpoint(struct core *c)
{
    zab_checkpoint(c->zab);
}

void core_trim_log(struct core *c, uint64_t zxid)
{
    zab_trim_log(c->zab, zxid);
}

void core_retire(struct core *c)
{
    zab_retire(c->zab);
}

int core_add_member(struct core *c, const struct member *member, const char **why)
{
    return zab_add_member(c->zab, member, why);
}

int core_remove_member(struct core *c, uint32_t id, const char **why)
{
    return zab_remove_member(c->zab, id, why);
}

int core_restore_position(uint64_t *zxid, struct buffer *meta, int64_t taken_ns, int64_t wall_ns)
{
    return zab_restore_position(zxid, meta, taken_ns, wall_ns);
}
