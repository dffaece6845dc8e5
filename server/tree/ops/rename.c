/* rename.c: RENAME, with the checks of rename(2). */
#include "server/tree/ops/heirs.h"
#include "server/tree/ops/ops.h"

#include <unistd.h>

static bool is_at_or_below(const struct tree *t, uint64_t id, uint64_t ancestor)
{
    while (id != 0 && id != ancestor)
        id = znode_parent(node_by_id(t, id));
    return id != 0;
}

/* Whether no node or reserved name is more than `levels` below the node. */
static bool is_no_deeper_than(const struct tree *t, const struct node_record *node, int levels)
{
    struct node_record child = {0};

    if (levels == 0)
        return node_is_empty(t, node);
    for (uint64_t left = node->subdirectories;
         left > 0 && tree_next_child(t, node->id, child.name, &child);) {
        left -= child.kind == COORD_DIRECTORY;
        if (!is_no_deeper_than(t, &child, levels - 1))
            return false;
    }
    return true;
}

static int check_directory_move(const struct op_context *c, const struct place *from,
                                const struct place *to)
{
    const struct tree *t = c->t;

    if ((from->node.flags | to->parent.flags | (to->taken ? to->node.flags : 0)) & NODE_IN_ZK)
        return -EXDEV;
    if (is_at_or_below(t, t->counters.zk_root, from->node.id))
        return -EBUSY;
    if (must_check(c) && from->parent.id != to->parent.id &&
        !caller_may(c->caller, &from->node, W_OK))
        return -EACCES;
    if (to->taken && (!node_is_empty(t, &to->node) || to->node.data.len > 0))
        return -ENOTEMPTY;
    int depth = edit_depth(t, to->parent.id) + 1;
    bool deeper = depth > edit_depth(t, from->node.id);
    return deeper && !is_no_deeper_than(t, &from->node, COORD_PATH_DEPTH_MAX - depth)
               ? -ENAMETOOLONG
               : 0;
}

/* Checks where a rename leads. A reserved name counts as a file, since its maker believes in it. */
static int check_target(const struct op_context *c, const struct place *from,
                        const struct place *to, const struct reservation_record *reserved)
{
    bool directory = from->node.kind == COORD_DIRECTORY;
    bool is_heir = from->node.kind == COORD_FILE && heirs_are_expected(c, to);
    int err = to->taken ? check_may_remove(c, to) : check_may_add(c, to);

    if (err != 0)
        return err;
    if (from->node.owner || (to->taken && to->node.owner && !is_heir) ||
        (reserved && reserved->life == COORD_CLAIM))
        return -EPERM;
    if (to->taken && directory != (to->node.kind == COORD_DIRECTORY))
        return directory ? -ENOTDIR : -EISDIR;
    if (reserved && !caller_passes_reservation(c->caller, reserved))
        return -EACCES;
    if (reserved && directory)
        return -ENOTDIR;
    if ((err = check_new_name(c->t, &to->parent, to->name)) != 0 ||
        (err = heirs_check_name(c, to, is_heir)) != 0)
        return err;
    return directory ? check_directory_move(c, from, to) : 0;
}

int op_rename(struct op_context *c)
{
    struct place from;
    struct place to;
    int err = path_find_place(c, c->op->at, c->op->path, &from);

    if (err != 0 || (err = path_find_place(c, c->op->to, c->op->to_path, &to)) != 0 ||
        (err = check_source(c, &from)) != 0)
        return err;
    c->subject = from.node.id;

    const struct reservation_record *reserved = reservation_by_name(c->t, to.parent.id, to.name);
    if (c->op->flags & COORD_NO_REPLACE && (to.taken || reserved))
        return -EEXIST;
    if (is_at_or_below(c->t, to.parent.id, from.node.id))
        return -EINVAL;
    if (to.taken && is_at_or_below(c->t, from.parent.id, to.node.id))
        return -ENOTEMPTY;
    if (to.taken && to.node.id == from.node.id)
        return 0;
    if ((err = check_may_remove(c, &from)) != 0 ||
        (err = check_target(c, &from, &to, reserved)) != 0)
        return err;
    struct node_record leaving = from.node;
    from.node.long_name = (struct bytes){0}; /* It went with the old name. */
    heirs_inherit(c, &to, &from.node);
    heirs_note_leaving(c, &leaving);
    edit_move(c->t, &from.node, &to.parent, to.name, to.taken ? &to.node : NULL);
    return 0;
}
