/* core.c: builds a server from zab, the replica and the service, and runs them in each turn. */
#include "server/core/core.h"

#include "lib/base.h"
#include "server/tree/tree.h"

#include <stdlib.h>

/* A leader answers its own clients' syncs and renewals by messages to itself. A few passes settle
 * those within the turn; a bound keeps the turn short. */
enum { PASSES_MAX = 4 };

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
    replica_init(&c->replica, options->keeps_past);
    c->service_options = *options->service;
    return c;
}

void core_free(struct core *c)
{
    if (c->service)
        service_free(c->service);
    zab_free(c->zab);
    replica_free(&c->replica);
    free(c);
}

int core_start(struct core *c, struct disk_promise promise)
{
    if (tree_load_finish(c->replica.tree) != 0 || zab_start(c->zab, promise) != 0)
        return -EBADMSG;
    c->service = service_new(c->zab, &c->replica, &c->service_options);
    return 0;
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
