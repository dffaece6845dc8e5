/* The operations on a node that exists: SET, SET_ATTRIBUTES, SET_QUOTA, REMOVE and RENAME. */
#include <coord/permissions.h>

#include "server/tree/ops/heirs.h"
#include "server/tree/ops/ops.h"

#include <unistd.h>

static int put_attributes(struct op_context *c, struct node_record *node, uint32_t flags)
{
    int err = apply_attributes(c, node, flags);

    if (err != 0)
        return err;
    edit_mark_attributed(c->t, node);
    journal_put_node(c->t, node, (struct bytes){0}, COORD_ATTRIBUTED);
    return 0;
}

int write_data(struct op_context *c, struct node_record *node, uint32_t flags)
{
    const struct coord_op *op = c->op;
    bool appends = op->flags & COORD_APPEND;

    if (op->data.len > COORD_DATA_BYTES_MAX - (appends ? node->data.len : 0))
        return -EFBIG;
    if (appends && op->data.len == 0)
        return flags & (SET_OWNER_AND_MODE | SET_TIMES) ? put_attributes(c, node, flags) : 0;
    if (!appends)
        node->data = op->data;
    edit_mark_written(c->t, node, appends);
    if (must_check(c) && node->kind == COORD_FILE)
        node->mode = coord_mode_after_write((uint32_t)node->mode, c->caller->uid,
                                            tree_rules(c->t) == COORD_RULES_FIRST ||
                                                caller_is_in_group(c->caller, node->gid));
    int err = apply_attributes(c, node, flags);
    if (err == 0)
        journal_put_node(c->t, node, appends ? op->data : (struct bytes){0},
                         appends ? COORD_APPENDED : COORD_WRITTEN);
    return err;
}

/* A directory's data is a file inside it. */
static int check_may_write(const struct op_context *c, const struct node_record *node)
{
    int needs = node->kind == COORD_DIRECTORY ? W_OK | X_OK : W_OK;
    bool may_have_opened = c->was_vouched && c->caller->uid == node->uid;

    return must_check(c) && !may_have_opened && !caller_may(c->caller, node, needs) ? -EACCES : 0;
}

int op_set(struct op_context *c)
{
    struct node_record node;
    int err = path_find_subject(c, &node);

    if (err != 0)
        return err;
    if (node.kind == COORD_SYMLINK)
        return -EINVAL;
    err = check_may_write(c, &node);
    return err != 0 ? err : write_data(c, &node, c->op->flags);
}

int op_set_attributes(struct op_context *c)
{
    struct node_record node;
    int err = path_find_subject(c, &node);
    return err != 0 ? err : put_attributes(c, &node, c->op->flags);
}

int op_set_quota(struct op_context *c)
{
    struct node_record node;
    int err = path_find_subject(c, &node);

    if (err != 0)
        return err;
    if (node.kind != COORD_DIRECTORY)
        return -ENOTDIR;
    if (c->caller->uid != 0)
        return -EPERM;
    if (c->op->quota_bytes == 0)
        edit_lift_quota(c->t, &node);
    else
        journal_put(
            c->t, &(struct record){.table = RECORD_QUOTA, .quota = {node.id, c->op->quota_bytes}});
    return 0;
}

static bool is_empty(const struct tree *t, const struct node_record *node)
{
    return node->children == 0 && !edit_has_reservations(t, node->id);
}

int remove_if_empty(struct tree *t, const struct node_record *node)
{
    if (node->id == t->counters.zk_root)
        return -EBUSY;
    if (!is_empty(t, node))
        return -ENOTEMPTY;
    edit_remove(t, node);
    return 0;
}

/* Whether the place holds a node that can leave it, and that meets the conditions. */
static int check_source(const struct op_context *c, const struct place *p)
{
    if (!p->taken)
        return -ENOENT;
    return p->node.id == COORD_ROOT_ID ? -EBUSY : check_conditions(c, &p->node);
}

int op_remove(struct op_context *c)
{
    struct place p;
    int err = path_find_place(c, c->op->at, c->op->path, &p);

    if (err != 0 || (err = check_source(c, &p)) != 0 || (err = check_may_remove(c, &p)) != 0)
        return err;
    bool directory = p.node.kind == COORD_DIRECTORY;
    if (c->op->flags & COORD_NOT_DIRECTORY && directory)
        return -EISDIR;
    if (c->op->flags & COORD_ONLY_DIRECTORY && (!directory || p.node.data.len > 0))
        return directory ? -ENOTEMPTY : -ENOTDIR;
    if (directory && p.node.data.len > 0 && (err = check_may_write(c, &p.node)) != 0)
        return err;
    heirs_note_leaving(c, &p.node);
    return remove_if_empty(c->t, &p.node);
}

static bool is_at_or_below(const struct tree *t, uint64_t id, uint64_t ancestor)
{
    while (id != 0 && id != ancestor)
        id = znode_parent(node_by_id(t, id));
    return id != 0;
}

/* Whether nothing is, or is about to be, more than `levels` below the node. */
static bool fits(const struct tree *t, const struct node_record *node, int levels)
{
    struct node_record child = {0};

    if (levels == 0)
        return is_empty(t, node);
    for (uint64_t left = node->subdirectories;
         left > 0 && tree_next_child(t, node->id, child.name, &child);) {
        left -= child.kind == COORD_DIRECTORY;
        if (!fits(t, &child, levels - 1))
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
    if (to->taken && (!is_empty(t, &to->node) || to->node.data.len > 0))
        return -ENOTEMPTY;
    int depth = edit_depth(t, to->parent.id) + 1;
    bool deeper = depth > edit_depth(t, from->node.id);
    return deeper && !fits(t, &from->node, COORD_PATH_DEPTH_MAX - depth) ? -ENAMETOOLONG : 0;
}

/* A reserved name stands for a file that its maker believes to exist. */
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
    from.node.long_name = (struct bytes){0};
    heirs_inherit(c, &to, &from.node);
    heirs_note_leaving(c, &leaving);
    edit_move(c->t, &from.node, &to.parent, to.name, to.taken ? &to.node : NULL);
    return 0;
}
