/* edit.c: adds, removes and moves nodes through the journal, and updates their parents to match. */
#include "server/tree/ops/edit.h"

#include "server/tree/zk/acl.h"

int edit_depth(const struct tree *t, uint64_t id)
{
    int depth = 0;

    for (; id != COORD_ROOT_ID; depth++)
        id = znode_parent(node_by_id(t, id));
    return depth;
}

bool edit_has_reservations(const struct tree *t, uint64_t id)
{
    const struct directory *d = map_get(&t->directories, id);
    return d && d->reservation_count > 0;
}

uint64_t edit_next_sequence(const struct tree *t, const struct node_record *directory)
{
    return directory->sequence + (directory->czxid < t->counters.jump_zxid ? t->counters.jump : 0);
}

struct node_record edit_blank(const struct tree *t, const struct node_record *parent,
                              struct bytes name)
{
    struct node_record n = {
        .parent = parent->id, .name = name, .flags = parent->flags & NODE_IN_ZK};

    n.czxid = n.mzxid = n.pzxid = n.rewrite_zxid = n.attribute_zxid = t->counters.zxid;
    n.birth_ns = n.atime_ns = n.mtime_ns = n.ctime_ns = n.written_ns = t->now_ns;
    return n;
}

/* Updates a directory after children came or went. They are directories if `child` is one. */
static void touch_parent(struct tree *t, uint64_t id, const struct node_record *child,
                         uint64_t added, uint64_t removed)
{
    struct node_record parent;

    INVARIANT(tree_node(t, id, &parent));
    parent.children += added - removed;
    if (child->kind == COORD_DIRECTORY)
        parent.subdirectories += added - removed;
    parent.sequence += added;
    parent.cversion = (uint32_t)(parent.cversion + added + removed);
    parent.pzxid = t->counters.zxid;
    parent.mtime_ns = parent.ctime_ns = t->now_ns;
    journal_put_node(t, &parent, (struct bytes){0}, COORD_TOUCHED);
}

void edit_add(struct tree *t, struct node_record *node)
{
    if (node->id == 0)
        node->id = t->counters.next_id++;
    journal_put_node(t, node, (struct bytes){0}, COORD_CREATED);
    touch_parent(t, node->parent, node, 1, 0);
}

static bool has_quota(const struct tree *t, const struct node_record *node)
{
    return node->kind == COORD_DIRECTORY && row_by_key(t, RECORD_QUOTA, node->id);
}

void edit_lift_quota(struct tree *t, const struct node_record *node)
{
    if (has_quota(t, node))
        journal_remove(t, RECORD_QUOTA, node->id);
}

void edit_remove(struct tree *t, const struct node_record *node)
{
    edit_lift_quota(t, node);
    journal_remove_node(t, node->id, COORD_REMOVED);
    touch_parent(t, node->parent, node, 0, 1);
}

void edit_move(struct tree *t, struct node_record *node, const struct node_record *parent,
               struct bytes name, const struct node_record *replaced)
{
    uint64_t from = node->parent;
    uint64_t displaced = replaced != NULL; /* The replaced node is of the same kind. */

    if (replaced) {
        edit_lift_quota(t, replaced);
        journal_remove_node(t, replaced->id, TELL_NOTHING);
    }
    node->parent = parent->id;
    node->name = name;
    node->flags = (node->flags & ~(uint64_t)NODE_IN_ZK) | (parent->flags & NODE_IN_ZK);
    edit_mark_attributed(t, node);
    journal_put_node(t, node, (struct bytes){0}, COORD_MOVED);
    if (from != parent->id)
        touch_parent(t, from, node, 0, 1);
    touch_parent(t, parent->id, node, 1, displaced + (from == parent->id));
}

void edit_mark_written(const struct tree *t, struct node_record *node, bool appended)
{
    node->version = (uint32_t)(node->version + 1);
    node->mzxid = t->counters.zxid;
    if (!appended)
        node->rewrite_zxid = node->mzxid;
    node->written_ns = node->mtime_ns = node->ctime_ns = t->now_ns;
    node->flags &= ~(uint64_t)NODE_NULL_DATA;
}

void edit_mark_attributed(const struct tree *t, struct node_record *node)
{
    node->attribute_zxid = t->counters.zxid;
    node->ctime_ns = t->now_ns;
}

void edit_shape_zk(const struct tree *t, struct node_record *node, bool gets_child)
{
    bool stays_file = node->owner || (tree_rules(t) >= 2 && node->id && node->kind == COORD_FILE);
    bool directory = gets_child || node->sequence > 0 || node->children > 0 ||
                     (node->data.len == 0 && !stays_file);

    if (!directory && node->id && node->kind == COORD_DIRECTORY)
        directory = node->id == t->counters.zk_root || edit_has_reservations(t, node->id) ||
                    has_quota(t, node);
    node->kind = directory ? COORD_DIRECTORY : COORD_FILE;
    node->mode = directory ? 0755 : 0644;
    if (!acl_allows(node->acl, (struct bytes){0}, ACL_READ))
        node->mode &= 0700;
}

void edit_put_zk(struct tree *t, struct node_record *node, bool gets_child, int tell)
{
    uint64_t kind = node->kind;
    struct node_record parent;

    edit_shape_zk(t, node, gets_child);
    if (node->kind == kind) {
        journal_put_node(t, node, (struct bytes){0}, tell);
        return;
    }
    /* The kernel cannot change an inode's type, so mounts are given another inode. */
    journal_remove_node(t, node->id, COORD_REMOVED | TELL_RESHAPED);
    node->id = t->counters.next_id++;
    node->attribute_zxid = t->counters.zxid;
    journal_put_node(t, node, (struct bytes){0},
                     COORD_CREATED | TELL_RESHAPED | (tell == COORD_WRITTEN ? TELL_REWRITTEN : 0));

    INVARIANT(tree_node(t, node->parent, &parent));
    parent.subdirectories += node->kind == COORD_DIRECTORY ? 1 : UINT64_MAX;
    edit_mark_attributed(t, &parent);
    parent.mtime_ns = t->now_ns;
    journal_put_node(t, &parent, (struct bytes){0}, COORD_TOUCHED);
}
