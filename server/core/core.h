/* core.h: a whole server without I/O, a clock or chance: replication, the tree and the client
 * service. coordd drives it with nng and SQLite, and the simulator with make-believe.
 *
 * A driver holds one lock around each turn:
 *     core_set_time();  any input, here or through core_service();  core_flush();
 * Input only takes note. The flush makes one batch of all that was submitted, and is the only
 * caller of the driver's functions, which must not call back into the core. */
#pragma once

#include "server/core/past_lane.h"
#include "server/store/disk.h"
#include "server/zab/driver.h"
#include "server/zab/members.h"

struct core;
struct service;
struct service_options;
struct tree;

struct core_options {
    uint32_t id;
    /* From the command line, this server included, with `cluster` 0. They found a new cluster, or
     * say where to look for one; a stored list overrides them. */
    const struct members *members;
    bool joins_only; /* It founds no cluster: for one whose damaged database was set aside. */
    bool keeps_past; /* The driver does the work of core_past_lane(). */
    uint32_t speaks; /* 0 for the newest rules. With older ones it holds its cluster to them. */
    uint64_t seed;   /* Random, and new at each start. */
    struct zab_driver driver;
    const struct zab_tuning *tuning;       /* NULL for the defaults. */
    const struct service_options *service; /* Its strings must last until core_start(). */
};

struct core *core_new(const struct core_options *options);
/* No disk job may be running. Forgets its links without calling the driver. */
void core_free(struct core *c);

/* Start-up, in this order: the checkpoint's runs of records, its position (both only if there is a
 * checkpoint), the log's rows ascending, core_set_time(), core_start(). Each copies its input, and
 * returns 0 or -EBADMSG. A damaged server is refilled by starting a new core on an empty disk. */
int core_load_records(struct core *c, struct bytes records);
int core_load_checkpoint(struct core *c, uint64_t zxid, struct bytes meta);
int core_load_batch(struct core *c, struct bytes batch);
int core_start(struct core *c, struct disk_promise promise);

/* From the start on. A snapshot replaces the tree. */
const struct tree *core_tree(const struct core *c);
struct past_lane *core_past_lane(struct core *c);

/* Where clients connect, once started. */
struct service *core_service(struct core *c);

/* now_ms never goes back. wall_ns only stamps entries. */
void core_set_time(struct core *c, int64_t now_ms, int64_t wall_ns);
/* Returns when the next turn is due if no input comes first. That may be now: long work is done in
 * slices, between which the driver should let input in. An early turn is harmless. */
int64_t core_flush(struct core *c);

/* A link is a byte stream to another server; the core does the framing, the greeting, timeouts and
 * redialling. It ends with core_link_closed() or the driver's close(), whichever comes first, and
 * then neither side mentions it again. A dial that fails is a link that closed. */
struct zab_link *core_link_accepted(struct core *c, void *handle);
void core_link_received(struct core *c, struct zab_link *link, struct bytes bytes);
void core_link_closed(struct core *c, struct zab_link *link);

/* The ends of disk jobs. */
void core_log_done(struct core *c, int error);
void core_tree_done(struct core *c, int error);

struct zab_status core_status(const struct core *c);
/* The committed list, or the command line's until there is one. Valid until the next input. */
const struct members *core_members(const struct core *c);

/* Asks for a checkpoint of all that is applied now; status.checkpoint_zxid shows it done. */
void core_checkpoint(struct core *c);
/* Asks for the log to be trimmed through zxid, once that is applied; see status.trimmed_zxid. */
void core_trim_log(struct core *c, uint64_t zxid);

/* Before a shutdown: hands any leadership over, and never stands again. status.retired follows
 * within about a second. */
void core_retire(struct core *c);

/* Membership changes, on the leader. Both are idempotent: repeat the call, on whichever server
 * leads, for as long as it returns -EINPROGRESS (under way, or behind another change) or -EREMOTE
 * (not the leader). 0 means committed: a new voter is then a MEMBER_LEARNER until it has caught up.
 * Any other error is a refusal. Unless they return 0, *why is a static phrase for the user. */
int core_add_member(struct core *c, const struct member *member, const char **why);
int core_remove_member(struct core *c, uint32_t id, const char **why);

/* For a restore: turns a backup's zxid into the position of a new cluster, with no members yet and
 * zxids past any that the old one handed out. On entry `meta` is empty, or any bytes that identify
 * the backup, which was taken at taken_ns. Store the result as the checkpoint's, beside an empty
 * log. The backup may be restored on one of the new servers or on all. A restore that is
 * CORE_RESTORE_APART_MS later gets a higher epoch. Returns 0 or -EBADMSG. */
enum { CORE_RESTORE_APART_MS = 2200 };
int core_restore_position(uint64_t *zxid, struct buffer *meta, int64_t taken_ns, int64_t wall_ns);
