#include "fs/mount/calls/path.h"
#include "fs/mount/calls/climb.h"

#include <fcntl.h>

enum { CHANGE_OPS_MAX = 2 };

bool open_writes(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
}

bool open_needs_bytes(int flags)
{
    return !(flags & O_TRUNC) && !((flags & O_ACCMODE) == O_WRONLY && flags & O_APPEND);
}

static const struct cache *cache_of(const struct request *r)
{
    return &r->mount->cluster.mirror.cache;
}

static bool opens(const struct request *r)
{
    return r->call.kind == CALL_OPEN || r->call.kind == CALL_CREATE;
}

static unsigned paths_of(const struct request *r)
{
    return r->call.kind == CALL_RENAME ? 2 : 1;
}

bool path_may_reopen(const struct request *r)
{
    return r->call.caller.thread != 0 && !(walk_is_retry(r->walk) && r->walk->retry.opens);
}

static struct trail *trail_of(const struct request *r)
{
    struct walk *walk = walk_find(&r->mount->walks, r->call.caller.thread);

    return walk ? &walk->trail : NULL;
}

/* The call may start from a directory that its thread has opened a moment ago, so the way to that
 * directory is checked with the route. */
static void add_basis(struct request *r)
{
    struct walk *walk = r->walk;

    if (!walk || walk->has_basis || !trail_of(r) ||
        (!r->call.name && route_length(&walk->route) == 0))
        return;
    walk->has_basis = true;
    trail_find_basis(trail_of(r), request_subjects(r), &walk->basis);
    route_extend(&walk->route, &walk->basis);
}

static void note_confirmed(struct request *r)
{
    r->is_route_confirmed = true;
    if (trail_of(r))
        trail_clear(trail_of(r));
}

/* Whether a false route has led to a file that the caller does not have open. */
static bool has_false_end(const struct request *r)
{
    return !S_ISDIR(file_mode(r->file)) && walk_ends_at(r->walk, r->inode) &&
           route_first_fallen(&r->walk->route, cache_of(r)) &&
           !handle_of_ancestry(r->inode->handles.tail, r->call.caller.thread, false);
}

void path_retry(struct request *r)
{
    struct walk *next = walk_of(&r->mount->walks, r->call.caller.thread);

    if (next) {
        next->retry = (struct retry){
            .is_due = true,
            /* After a second ESTALE there is no further walk, and the next call is a new one. */
            .has_caught_up = r->has_caught_up && !walk_is_retry(r->walk),
            .paths = paths_of(r),
            .opens = opens(r),
            .needs_bytes = opens(r) && open_needs_bytes((int)r->call.flags),
            .only_reads = r->call.kind == CALL_OPEN && !open_writes((int)r->call.flags),
            .moving_start = climb_prepare_retry(r),
            .first_end = r->walk ? r->walk->last.found : 0,
            .was_end_false = has_false_end(r),
        };
        next->gives_way = true;
        if (r->walk)
            trail_judge(&next->trail, &r->walk->basis, cache_of(r));
    }
    request_reply(r, -ESTALE);
}

/* A second walk cannot mend a descriptor that leads to the wrong directory, so the call fails. A
 * working directory is where its user means to be. */
static bool has_true_start(struct request *r)
{
    struct trail *trail = trail_of(r);
    struct subjects opened = request_subjects(r);

    if (!trail || (!trail_misleads(trail, opened) && !r->mount->replays.has_reparented))
        return true;
    if (!request_inspect(r))
        return false;
    for (size_t i = 0; i < COUNT(opened.nodes); i++)
        if (r->inspection->starts_at_descriptor[i])
            climb_judge_descriptor(r, opened.nodes[i], trail);
        else
            opened.nodes[i] = NULL;
    if (trail_misleads(trail, opened)) {
        request_reply(r, -ESTALE);
        return false;
    }
    if (trail_misleads(trail, request_subjects(r)))
        trail_forgive(trail, cache_of(r));
    return true;
}

bool path_review_trail(struct request *r)
{
    struct trail *trail = trail_of(r);

    if (!trail || !trail_doubts(trail, r->file->node, cache_of(r)))
        return true;
    if (!request_inspect(r))
        return false;
    if (strcmp(r->inspection->first_name, r->call.name) == 0 &&
        node_is_within(cache_find(cache_of(r), r->inspection->working_directory),
                       r->file->node->stat.id))
        trail_forgive(trail, cache_of(r));
    return true;
}

/* Whether this is a second walk, which began after a catch-up. */
static bool is_fresh(const struct request *r)
{
    return walk_is_fresh(r->walk) && r->walk->retry.paths == paths_of(r);
}

/* Whether the second walk can have gone as wrong as the first. One without a lookup came from an
 * O_PATH descriptor, as in glibc's lchmod(). */
static bool stays_astray(const struct request *r)
{
    const struct walk *walk = r->walk;

    return walk->retry.moving_start != 0 || (walk->starts == 0 && walk->retry.was_end_false &&
                                             walk->retry.first_end == r->inode->id);
}

/* stat(2) and then fchmod(2) look to us like chmod(2), but the kernel would not try them again. */
static bool reject_route(struct request *r)
{
    if (r->call.kind == CALL_SETATTR && !request_inspect(r))
        return false;
    if (r->call.kind != CALL_SETATTR || !r->inspection->has_no_path) {
        path_retry(r);
        return false;
    }
    r->is_route_confirmed = true;
    return true;
}

bool path_confirm(struct request *r)
{
    bool may_stray = r->mount->replays.has_reparented;

    if (!has_true_start(r))
        return false;
    if (r->is_route_confirmed || (is_fresh(r) && !stays_astray(r)))
        return true;
    if (is_fresh(r))
        return reject_route(r);
    add_basis(r);
    if (!request_catch_up(r) || (may_stray && !request_inspect(r)))
        return false;
    if (r->route_checks > 0 || (r->walk && !route_stands(&r->walk->route, cache_of(r))) ||
        (may_stray && climb_may_have_strayed(r, 0)))
        return reject_route(r);
    note_confirmed(r);
    return true;
}

static void on_committed(struct request *r, const struct coord_result *result)
{
    struct coord_result own = *result;
    bool was_judged = result->error != -COORD_EUNKNOWN && result->error != -ECANCELED;

    if (result->error != 0 && was_judged && result->failed_op < r->route_checks) {
        r->has_caught_up = true; /* Events come before the result. */
        r->step(r);
        return;
    }
    if (result->error == 0) {
        own.ops += r->route_checks;
        own.op_count -= r->route_checks;
    }
    r->route_checks = 0;
    note_confirmed(r);
    r->route_outcome(r, &own);
}

/* Stores checks of all that the call's paths rest on, and returns how many. */
static uint32_t write_checks(const struct request *r, const struct route *route,
                             struct coord_op checks[ROUTE_CHECKS_MAX + 1])
{
    const struct mirror *mirror = &r->mount->cluster.mirror;
    uint32_t count = route_checks(route, cache_of(r), checks);

    if (mirror_is_confined(mirror))
        checks[count++] = (struct coord_op){.kind = COORD_OP_CHECK,
                                            .flags = COORD_IF_ID,
                                            .at = COORD_ROOT_ID,
                                            .path = mirror->root_path,
                                            .id = mirror->cache.root->stat.id};
    return count;
}

void path_commit(struct request *r, const struct coord_txn *txn, request_outcome *outcome)
{
    struct coord_op ops[ROUTE_CHECKS_MAX + 1 + CHANGE_OPS_MAX];
    /* The servers check names, but not the modes and owners by which a user was let through. */
    bool needs_checks =
        r->call.caller.uid == 0 && !r->is_route_confirmed && !is_fresh(r) && !r->has_caught_up;
    struct route route = {0};

    INVARIANT(txn->op_count <= CHANGE_OPS_MAX);
    if (needs_checks && !request_inspect(r))
        return;
    add_basis(r);
    if (needs_checks)
        climb_add_hops(r, &route);
    if (needs_checks && r->walk)
        route_extend(&route, &r->walk->route);
    if (!needs_checks || route_length(&route) > ROUTE_CHECKS_MAX ||
        !route_stands(&route, cache_of(r)) || climb_may_have_strayed(r, 0)) {
        if (path_confirm(r))
            request_commit(r, txn, outcome);
    } else if (has_true_start(r)) {
        r->route_checks = write_checks(r, &route, ops);
        r->route_outcome = outcome;
        memcpy(ops + r->route_checks, txn->ops, txn->op_count * sizeof *ops);
        request_commit(r, &(struct coord_txn){txn->caller, r->route_checks + txn->op_count, ops},
                       on_committed);
    }
    route_clear(&route);
}
