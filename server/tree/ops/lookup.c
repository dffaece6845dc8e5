/* lookup.c: finding nodes, with the errors that the kernel's own walk gives. */
#include "server/tree/ops/ops.h"
#include "server/tree/zk/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* `searcher` is NULL if no permission is to be checked. */
static int check_search(const struct znode *z, const struct coord_caller *searcher)
{
    struct node_record directory;

    if (!znode_is_directory(z))
        return -ENOTDIR;
    if (!searcher)
        return 0;
    znode_unpack(z, &directory);
    return caller_may(searcher, &directory, X_OK) ? 0 : -EACCES;
}

static int walk_down(const struct tree *t, const struct coord_caller *searcher, uint64_t at,
                     struct bytes path, const struct znode **found)
{
    const struct znode *z = node_by_id(t, at);
    struct path_walk walk = path_walk_of(path);
    struct bytes name;

    if (path.len > COORD_PATH_BYTES_MAX)
        return -ENAMETOOLONG;
    while (z && path_walk_next(&walk, &name)) {
        int err = check_search(z, searcher);
        if (err != 0)
            return err;
        z = node_by_name(t, znode_id(z), name);
        if (!z && (err = coord_name_check(name)) != 0)
            return err;
    }
    *found = z;
    return z ? 0 : -ENOENT;
}

static const struct coord_caller *searcher_of(const struct op_context *c)
{
    return must_check(c) ? c->caller : NULL;
}

int tree_resolve(const struct tree *t, uint64_t at, struct bytes path, struct node_record *node)
{
    const struct znode *z;
    int err = walk_down(t, NULL, at, path, &z);

    if (err == 0)
        znode_unpack(z, node);
    return err;
}

int path_find_parent(const struct op_context *c, uint64_t at, struct bytes path, struct place *p)
{
    const struct znode *z;

    if (path.len > COORD_PATH_BYTES_MAX)
        return -ENAMETOOLONG;
    if (path.len > 0 && path.at[0] == '/')
        return -EINVAL;
    p->name = path_pop(&path);
    p->taken = false;
    int err = walk_down(c->t, searcher_of(c), at, path, &z);
    if (err == 0)
        err = check_search(z, searcher_of(c));
    if (err == 0)
        znode_unpack(z, &p->parent);
    return err;
}

int path_find_place(const struct op_context *c, uint64_t at, struct bytes path, struct place *p)
{
    if (path.len == 0) {
        p->taken = tree_node(c->t, at, &p->node);
        if (!p->taken)
            return -ENOENT;
        p->name = p->node.name;
        if (!tree_node(c->t, p->node.parent, &p->parent))
            p->parent = (struct node_record){0};
        return 0;
    }
    int err = path_find_parent(c, at, path, p);
    if (err != 0)
        return err;
    const struct znode *z = node_by_name(c->t, p->parent.id, p->name);
    if (!z)
        return coord_name_check(p->name);
    p->taken = true;
    znode_unpack(z, &p->node);
    return 0;
}

int check_conditions(const struct op_context *c, const struct node_record *node)
{
    const struct coord_op *op = c->op;
    bool changed = (op->flags & COORD_IF_VERSION && node->version != op->version) ||
                   (op->flags & COORD_IF_MZXID && node->mzxid != op->mzxid) ||
                   (op->flags & COORD_IF_ID && node->id != op->id) ||
                   (op->flags & COORD_IF_OWNED && node->owner != c->session) ||
                   (op->flags & COORD_IF_UNCHANGED &&
                    !node_is_unchanged(c->t, node, op->unchanged_since, op->child_count)) ||
                   (op->flags & COORD_IF_FENCE && !lock_has_fence(c->t, node->id, op->fence));
    return changed ? -COORD_ECHANGED : 0;
}

int path_find_subject(struct op_context *c, struct node_record *node)
{
    const struct znode *z;
    int err = walk_down(c->t, searcher_of(c), c->op->at, c->op->path, &z);

    if (err != 0)
        return err;
    znode_unpack(z, node);
    c->subject = node->id;
    return check_conditions(c, node);
}

int check_new_name(const struct tree *t, const struct node_record *parent, struct bytes name)
{
    return check_new_name_within(t, parent, name, COORD_PATH_DEPTH_MAX);
}

int check_new_name_within(const struct tree *t, const struct node_record *parent, struct bytes name,
                          int depth_max)
{
    int err = coord_name_check(name);

    if (err == 0 && parent->flags & NODE_IN_ZK)
        err = coord_name_check_zk(name);
    if (err != 0)
        return err;
    if (parent->id == t->counters.zk_root && bytes_equal(name, bytes_of_text(ZK_SYSTEM_NAME)))
        return -EINVAL;
    return edit_depth(t, parent->id) < depth_max ? 0 : -ENAMETOOLONG;
}

struct bytes sequential_name(uint8_t storage[SEQUENTIAL_NAME_BYTES_MAX], struct bytes prefix,
                             uint64_t number)
{
    size_t len = MIN(prefix.len, (size_t)COORD_NAME_BYTES_MAX);

    if (len > 0)
        memcpy(storage, prefix.at, len);
    int digits = snprintf((char *)storage + len, SEQUENTIAL_NAME_BYTES_MAX - len, "%0*" PRIu64,
                          COORD_SEQUENCE_DIGITS, number);
    return bytes_of(storage, len + (size_t)digits);
}
