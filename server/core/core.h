/* core.h: a whole server without I/O, a clock or chance: replication, the replica and the client
 * service. coordd drives it with nng and SQLite, and the simulator with a network and disks in
 * memory.
 *
 * A driver starts a core in this order:
 *     core_new();
 *     if there is a checkpoint, tree_load_run() for each of its runs, then zab_load_checkpoint();
 *     zab_load_batch() for each row of the log, ascending;
 *     zab_set_time();  core_start();
 * From then on it holds one lock around each turn:
 *     zab_set_time();  any input, to `zab` or to the connections of `service`;  core_flush();
 * Input is only noted. The flush makes one batch of all that was submitted, and is the only caller
 * of the driver's functions, which must not call back into the core. */
#pragma once

#include "server/replica/replica.h"
#include "server/service/service.h"

struct core {
    struct zab *zab;
    struct replica replica;
    struct service *service; /* NULL until core_start(). */
    struct service_options service_options;
};

struct core_options {
    /* These six are as in struct zab_options. */
    uint32_t id;
    const struct members *members;
    bool joins_only;
    uint32_t speaks; /* 0 for the newest rules. */
    uint64_t seed;
    struct zab_driver driver;

    const struct zab_tuning *tuning;       /* NULL for the defaults. */
    bool keeps_past;                       /* The driver does the jobs of replica.past. */
    const struct service_options *service; /* Its strings must last until core_start(). */
};

struct core *core_new(const struct core_options *options);
/* No disk job may be running. Forgets the links to other servers without calling the driver. */
void core_free(struct core *c);

/* Returns 0, or -EBADMSG if what was loaded is damaged. To refill a damaged server, start a new
 * core on an empty disk. */
int core_start(struct core *c, struct disk_promise promise);

/* Returns when the next turn is due if no input comes first. That may be now: long work is done in
 * slices, between which the driver should let input in. An early turn is harmless. */
int64_t core_flush(struct core *c);
