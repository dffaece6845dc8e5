/* subtree.c: the operations that cover what is below a node: REMOVE_TREE, PURGE, and the condition
 * COORD_IF_UNCHANGED. */
#include "server/tree/ops/ops.h"
#include "server/tree/records/past_stream.h"

#include <unistd.h>

bool node_is_unchanged(const struct tree *t, const struct node_record *node, uint64_t zxid,
                       uint64_t persistent_children)
{
    struct node_record child = {0};
    uint64_t count = 0;

    if (past_since(node) > zxid)
        return false;
    while (tree_next_child(t, node->id, child.name, &child))
        count += child.owner == 0;
    return count == persistent_children;
}

/* Counts *room down by the nodes below this one, and returns whether they fit. */
static bool fits(const struct tree *t, const struct node_record *node, uint64_t *room)
{
    struct node_record child = {0};

    if (node->children > *room)
        return false;
    *room -= node->children;
    for (uint64_t left = node->subdirectories;
         left > 0 && tree_next_child(t, node->id, child.name, &child);) {
        left -= child.kind == COORD_DIRECTORY;
        if (!fits(t, &child, room))
            return false;
    }
    return true;
}

static int remove_node(const struct op_context *c, uint64_t id)
{
    struct op_context removal = *c;
    struct node_record node, child;
    int err = 0;

    tree_node(c->t, id, &node);
    if (node.children > 0 && must_check(c) && !caller_may(c->caller, &node, R_OK))
        return -EACCES;
    while (err == 0 && tree_next_child(c->t, id, (struct bytes){0}, &child))
        err = remove_node(c, child.id);
    removal.op = &(struct coord_op){.kind = COORD_OP_REMOVE, .at = id};
    c->t->journal_op++;
    return err != 0 ? err : op_remove(&removal);
}

int op_remove_tree(struct op_context *c)
{
    struct node_record node;
    uint64_t room = COORD_STAGED_OPS_MAX - MIN(c->t->journal_op, COORD_STAGED_OPS_MAX);
    int err = path_find_subject(c, &node);

    if (err != 0 || node.id == COORD_ROOT_ID)
        return err != 0 ? err : -EBUSY;
    return fits(c->t, &node, &room) ? remove_node(c, node.id) : -E2BIG;
}

/* Only root or the owner may purge. The tree cannot ask the history who owned a missing node, so
 * the nearest ancestor that exists stands in for it. */
static int check_may_purge(const struct op_context *c)
{
    struct coord_op nearest = {.at = c->op->at, .path = c->op->path};
    struct op_context finder = *c;
    struct node_record node;
    struct bytes name;
    int err;

    for (struct path_walk walk = path_walk_of(c->op->path); path_walk_next(&walk, &name);)
        if ((err = coord_name_check(name)) != 0)
            return err;
    finder.op = &nearest;
    while (((err = path_find_subject(&finder, &node)) == -ENOENT || err == -ENOTDIR) &&
           nearest.path.len > 0)
        path_pop(&nearest.path);
    if (err != 0)
        return err;
    return !must_check(c) || c->caller->uid == 0 || c->caller->uid == node.uid ? 0 : -EPERM;
}

int op_purge(struct op_context *c)
{
    struct buffer *paths = &c->t->past.purges;
    int err = check_may_purge(c);

    if (err != 0)
        return err;
    size_t opened = buffer_open_sized(paths);
    tree_put_path_below_root(c->t, c->op->at, c->op->path, paths);
    buffer_close_sized(paths, opened);
    return 0;
}
