#include "fs/mount/calls/path.h"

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

static bool is_at_or_below(const struct inode *inode, uint64_t dir)
{
    const struct node *node = inode ? inode->file->node : NULL;

    while (node && node->stat.id != dir)
        node = node->parent;
    return node != NULL;
}

/* A hop that this call has just found to be false, and that led towards its subject. */
static struct hop false_hop(const struct request *r)
{
    const struct hop *hop =
        r->route_stood ? route_first_fallen(&r->walk->route, cache_of(r)) : NULL;
    bool is_final =
        hop && r->call.kind != CALL_CREATE && hop->node == r->file->node->stat.id && !r->call.name;

    if (hop && !is_final &&
        (hop->is_symlink || is_at_or_below(r->inode, hop->node) ||
         is_at_or_below(r->to_dir, hop->node)))
        return *hop;
    return (struct hop){0};
}

void path_retry(struct request *r)
{
    struct walk *next = walk_of(&r->mount->walks, r->call.caller.thread);

    /* After a second ESTALE there may be no further walk, and the thread's next call is a new one.
     */
    if (next)
        next->retry = (struct retry){
            .is_due = true,
            .has_caught_up = r->has_caught_up && !walk_is_retry(r->walk),
            .paths = paths_of(r),
            .opens = opens(r),
            .needs_bytes = opens(r) && open_needs_bytes((int)r->call.flags),
            .only_reads = r->call.kind == CALL_OPEN && !open_writes((int)r->call.flags),
            .false_hop = false_hop(r),
        };
    request_reply(r, -ESTALE);
}

/* `cp f DIR/` first opens DIR, which we see only as lookups, and then works from that descriptor.
 * If those lookups were false, a second walk cannot mend that, so the call fails. */
static bool has_shed_false_hop(struct request *r)
{
    if (!walk_is_retry(r->walk) || r->walk->retry.false_hop.node == 0)
        return true;
    if (!request_inspect(r))
        return false;
    if (!r->inspection->starts_at_descriptor)
        return true;
    request_reply(r, -ESTALE);
    return false;
}

static bool needs_no_check(const struct request *r)
{
    return r->is_route_confirmed || (walk_is_fresh(r->walk) && r->walk->retry.paths == paths_of(r));
}

/* stat(2) and then fchmod(2) look to us like chmod(2), but the kernel would not try them again. */
static bool reject_route(struct request *r)
{
    if (r->call.kind == CALL_SETATTR && !request_inspect(r))
        return false;
    r->is_route_confirmed = r->call.kind == CALL_SETATTR && r->inspection->has_no_path;
    if (!r->is_route_confirmed)
        path_retry(r);
    return r->is_route_confirmed;
}

bool path_confirm(struct request *r)
{
    if (!has_shed_false_hop(r))
        return false;
    if (needs_no_check(r))
        return true;
    bool stands = !r->walk || route_stands(&r->walk->route, cache_of(r));

    if (!r->has_caught_up) {
        r->route_stood = stands && r->walk;
        return request_catch_up(r);
    }
    r->is_route_confirmed = stands && r->route_checks == 0;
    return r->is_route_confirmed || reject_route(r);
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
    r->is_route_confirmed = true;
    r->route_outcome(r, &own);
}

void path_commit(struct request *r, const struct coord_txn *txn, request_outcome *outcome)
{
    struct coord_op ops[ROUTE_CHECKS_MAX + CHANGE_OPS_MAX];
    const struct route *route = r->walk ? &r->walk->route : &(struct route){0};

    INVARIANT(txn->op_count <= CHANGE_OPS_MAX);
    if (needs_no_check(r) || r->has_caught_up || route_length(route) > ROUTE_CHECKS_MAX ||
        !route_stands(route, cache_of(r))) {
        if (path_confirm(r))
            request_commit(r, txn, outcome);
    } else if (has_shed_false_hop(r)) {
        r->route_stood = r->walk != NULL;
        r->route_checks = route_checks(route, cache_of(r), ops);
        r->route_outcome = outcome;
        memcpy(ops + r->route_checks, txn->ops, txn->op_count * sizeof *ops);
        request_commit(r, &(struct coord_txn){txn->caller, r->route_checks + txn->op_count, ops},
                       on_committed);
    }
}
