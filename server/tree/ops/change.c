/* change.c: the operations on one node that exists: SET, SET_ATTRIBUTES, SET_QUOTA and REMOVE. */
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

bool node_is_empty(const struct tree *t, const struct node_record *node)
{
    return node->children == 0 && !edit_has_reservations(t, node->id);
}

int remove_if_empty(struct tree *t, const struct node_record *node)
{
    if (node->id == t->counters.zk_root)
        return -EBUSY;
    if (!node_is_empty(t, node))
        return -ENOTEMPTY;
    edit_remove(t, node);
    return 0;
}

int check_source(const struct op_context *c, const struct place *p)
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
