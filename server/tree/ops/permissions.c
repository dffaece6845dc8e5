/* permissions.c: owners and modes, by the rules of a local disk. */
#include <coord/permissions.h>

#include "server/tree/ops/ops.h"

#include <sys/stat.h>
#include <unistd.h>

bool caller_may(const struct coord_caller *caller, const struct node_record *node, int want)
{
    struct coord_stat stat = {
        .uid = (uint32_t)node->uid, .gid = (uint32_t)node->gid, .mode = (uint32_t)node->mode};
    return coord_stat_permits(&stat, caller->uid, caller->groups, caller->group_count, want);
}

bool caller_is_in_group(const struct coord_caller *caller, uint64_t gid)
{
    return caller->uid == 0 || coord_in_groups((uint32_t)gid, caller->groups, caller->group_count);
}

bool caller_passes_sticky_bit(const struct coord_caller *caller, const struct place *p)
{
    return coord_sticky_permits((uint32_t)p->parent.mode, (uint32_t)p->parent.uid,
                                (uint32_t)p->node.uid, caller->uid);
}

bool caller_passes_reservation(const struct coord_caller *caller,
                               const struct reservation_record *reserved)
{
    return caller->uid == 0 || caller->uid == reserved->uid;
}

int check_may_add(const struct op_context *c, const struct place *p)
{
    return must_check(c) && !caller_may(c->caller, &p->parent, W_OK | X_OK) ? -EACCES : 0;
}

int check_may_remove(const struct op_context *c, const struct place *p)
{
    int err = check_may_add(c, p);
    return err == 0 && must_check(c) && !caller_passes_sticky_bit(c->caller, p) ? -EPERM : err;
}

static bool may_set_attributes(const struct op_context *c, const struct node_record *node,
                               uint32_t flags)
{
    const struct coord_op *op = c->op;

    if (!must_check(c) || c->caller->uid == 0 || !(flags & (SET_OWNER_AND_MODE | SET_TIMES)))
        return true;
    if (c->was_vouched && !(flags & SET_OWNER_AND_MODE) && caller_may(c->caller, node, W_OK))
        return true;
    return c->caller->uid == node->uid && !(flags & COORD_SET_UID && op->uid != node->uid) &&
           !(flags & COORD_SET_GID && op->gid != node->gid &&
             !caller_is_in_group(c->caller, op->gid));
}

int apply_attributes(const struct op_context *c, struct node_record *node, uint32_t flags)
{
    const struct coord_op *op = c->op;
    uint64_t uid = flags & COORD_SET_UID ? op->uid : node->uid;
    uint64_t gid = flags & COORD_SET_GID ? op->gid : node->gid;
    uint64_t mode = flags & COORD_SET_MODE ? op->mode & ALLPERMS : node->mode;

    if (!may_set_attributes(c, node, flags))
        return -EPERM;
    if (flags & COORD_SET_MODE && node->kind == COORD_SYMLINK)
        return -EOPNOTSUPP;
    if (must_check(c) && flags & COORD_SET_MODE && !caller_is_in_group(c->caller, gid))
        mode &= ~(uint64_t)S_ISGID;
    /* Whoever sets a mode or an owner expects it to apply to ZooKeeper's clients as well. */
    if (uid != node->uid || gid != node->gid || mode != node->mode)
        node->acl = (struct bytes){0};
    node->uid = uid;
    node->gid = gid;
    node->mode = mode;
    if (flags & COORD_SET_ATIME)
        node->atime_ns = op->atime_ns;
    if (flags & COORD_SET_MTIME)
        node->mtime_ns = op->mtime_ns;
    return 0;
}
