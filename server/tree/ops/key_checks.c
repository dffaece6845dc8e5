/* key_checks.c: what a limited key needs for each operation, from either port. The checks come
 * before the operation's own and look at paths alone, so that no error tells what is outside the
 * grants. */
#include "server/tree/keys/private.h"
#include "server/tree/locks/locks.h"
#include "server/tree/ops/ops.h"
#include "server/tree/zk/view.h"

#include <unistd.h>

/* The conditions that a key may test on a way (grants.h, G2), since they reveal nothing hidden. */
enum { WAY_FLAGS = COORD_IF_ID | COORD_IF_ABSENT };

/* A path, and what a key may do there. `path` lasts only as long as key_spell_path() says. */
struct reach {
    const struct tree *t;
    const struct key_rights *rights;
    struct bytes path;
    enum key_level node;
};

static struct reach reach_of(const struct tree *t, const struct key_rights *rights, uint64_t at,
                             struct bytes path)
{
    path = key_spell_path(t, rights, at, path);
    return (struct reach){t, rights, path, key_reach(t, rights, path)};
}

/* The key's level in the path's parent directory. */
static enum key_level level_above(struct reach reach)
{
    struct bytes parent = reach.path;

    path_pop(&parent);
    parent.len = MAX(parent.len, MIN(reach.path.len, 1));
    return key_reach(reach.t, reach.rights, parent);
}

static int need(enum key_level level, enum key_level needed)
{
    return level >= needed ? 0 : level == KEY_HIDDEN ? -ENOENT : -EACCES;
}

/* A name belongs to its directory, so a key can neither remove nor replace its own subtree. */
static int need_new_name(struct reach reach)
{
    int err = need(level_above(reach), KEY_WRITE);
    return err == 0 && reach.node != KEY_WRITE ? -EACCES : err;
}

static int need_old_name(struct reach reach)
{
    return reach.node == KEY_HIDDEN ? -ENOENT : need_new_name(reach);
}

static int need_all_below(struct reach reach)
{
    return key_grants_write_all_below(reach.rights->grants, reach.path) ? 0 : -EACCES;
}

static int check_rename(const struct op_context *c, struct reach from)
{
    int err = need_old_name(from);

    if (err != 0 || (err = need_all_below(from)) != 0)
        return err;
    struct reach to = reach_of(c->t, c->rights, c->op->to, c->op->to_path);
    return (err = need_new_name(to)) != 0 ? err : need_all_below(to);
}

/* The number is not known yet, so "0" stands in for a sequential name that has no prefix. */
static int check_new_name_at(const struct op_context *c, uint64_t at, struct reach reach)
{
    if (c->op->flags & COORD_SEQUENTIAL && c->op->path.len == 0)
        reach = reach_of(c->t, c->rights, at, bytes_of_text("0"));
    return need_new_name(reach);
}

static int check_create(const struct op_context *c, uint64_t at, struct reach reach)
{
    const struct coord_op *op = c->op;
    struct node_record node;
    enum key_level level;
    int err = check_new_name_at(c, at, reach);

    /* Programs make each directory on the way to theirs, and pass over those that exist. */
    if (err != 0 && !(op->flags & (COORD_SEQUENTIAL | COORD_OPEN_EXISTING)) &&
        key_resolve(c->t, c->rights, at, op->path, &node, &level) == 0)
        return -EEXIST;
    /* Another host may be about to use the id, or still know a removed file by it. */
    return err == 0 && op->id != 0 && !client_has_taken_id(c->t, c->client, op->id) ? -EINVAL : err;
}

/* A removed node has no path to judge by. A key may lock one that its client made, or repeat a
 * request that it already has in the queue. */
static int check_lock(const struct op_context *c, struct reach reach)
{
    const struct coord_op *op = c->op;
    bool shared = op->flags & COORD_SHARED;

    if (op->path.len > 0 || node_by_id(c->t, op->at))
        return need(reach.node, needed_to_lock(shared));
    struct lock_record request = lock_request(c->t, c->session, op->at, op);
    const struct lock_record *queued = lock_by_name(c->t, &request);
    return (queued && (shared || !queued->shared)) || client_has_taken_id(c->t, c->client, op->at)
               ? 0
               : -ENOENT;
}

/* A session can always let go, also of a node that has been moved out of its sight. */
static int check_unlock(struct op_context *c, struct reach reach)
{
    if (reach.node >= KEY_READ || c->op->path.len > 0)
        return need(reach.node, KEY_READ);
    int err = lock_leave(c->t, c->session, c->op->at, c->op, &c->result.fence);
    return err != 0 ? err : KEY_OP_DONE;
}

static int check_check(const struct op_context *c, struct reach reach)
{
    if (reach.node == KEY_HIDDEN && c->op->flags & COORD_IF_ABSENT)
        return KEY_OP_DONE;
    return need(reach.node, c->op->flags & ~(uint32_t)WAY_FLAGS ? KEY_READ : KEY_WAY);
}

static int check_at(struct op_context *c, uint64_t at)
{
    struct reach reach = reach_of(c->t, c->rights, at, c->op->path);

    switch (c->op->kind) {
    case COORD_OP_TAKE_IDS:
        return 0;
    case COORD_OP_CHECK:
        return check_check(c, reach);
    case COORD_OP_CREATE:
        return check_create(c, at, reach);
    case COORD_OP_RESERVE:
    case COORD_OP_UNRESERVE:
        return check_new_name_at(c, at, reach);
    case COORD_OP_SET:
    case COORD_OP_SET_ATTRIBUTES:
    case COORD_OP_SET_ACL:
        return need(reach.node, KEY_WRITE);
    case COORD_OP_REMOVE:
    case COORD_OP_SET_QUOTA:
        return need_old_name(reach);
    case COORD_OP_REMOVE_TREE:
        return need_old_name(reach) ?: need_all_below(reach);
    case COORD_OP_PURGE:
        return need(reach.node, KEY_WRITE) ?: need_all_below(reach);
    case COORD_OP_RENAME:
        return check_rename(c, reach);
    case COORD_OP_LOCK:
        return check_lock(c, reach);
    case COORD_OP_UNLOCK:
        return check_unlock(c, reach);
    default:
        return -EACCES;
    }
}

int key_check_op(struct op_context *c)
{
    if (!c->rights->is_limited)
        return 0;
    if (c->caller->kind != COORD_CALLER_ZK)
        return check_at(c, c->op->at);
    if (c->op->flags & ZK_OP_REFUSED)
        return 0;
    struct op_context spelled = *c;
    struct coord_op op = *c->op;
    struct buffer path = {0};

    zk_view_spell(c->t, op.path, &path);
    op.path = buffer_bytes(&path);
    spelled.op = &op;
    int err = check_at(&spelled, c->t->counters.zk_root);
    buffer_free(&path);
    /* ZooKeeper's clients take a missing node for one that they should make, and try for ever. */
    return err == -ENOENT || err == KEY_OP_DONE ? -EACCES : err;
}

int key_check_write(const struct tree *t, const struct key_rights *rights, uint64_t at,
                    struct bytes path)
{
    struct node_record node;

    if (!rights->is_limited)
        return 0;
    struct reach reach = reach_of(t, rights, at, path);
    bool exists = reach.node != KEY_HIDDEN && tree_resolve(t, at, path, &node) == 0;
    int err = exists ? need(reach.node, KEY_WRITE) : need_new_name(reach);
    if (err != 0)
        return err;
    if (!exists) {
        path_pop(&path);
        if (tree_resolve(t, at, path, &node) != 0)
            return -ENOENT;
    }
    return key_user_may(rights, &node, W_OK) ? 0 : -EACCES;
}
