/* zk_import.c: TREE_IMPORT stores copies of a ZooKeeper ensemble's nodes. Their versions and
 * counters are taken as given, rather than counted here. */
#include "server/tree/ops/ops.h"
#include "server/tree/zk/view.h"

static bool has_same_data(const struct node_record *node, const struct tree_import *from)
{
    return bytes_equal(node->data, from->data) &&
           ((node->flags & NODE_NULL_DATA) != 0) == from->null_data;
}

static bool is_same(const struct node_record *node, const struct tree_import *from)
{
    return has_same_data(node, from) && bytes_equal(node->acl, from->acl) &&
           node->life == COORD_PERSISTENT && node->sequence == from->sequence &&
           node->version == from->version && node->cversion == from->cversion &&
           node->acl_version == from->acl_version && node->birth_ns == from->birth_ns &&
           node->written_ns == from->written_ns;
}

static void fill(struct node_record *node, const struct tree_import *from)
{
    node->data = from->data;
    node->flags = NODE_IN_ZK | (from->null_data ? NODE_NULL_DATA : 0);
    node->acl = from->acl;
    node->uid = node->gid = 0;
    node->life = COORD_PERSISTENT;
    node->ttl_ms = 0;
    node->sequence = from->sequence;
    node->version = from->version;
    node->cversion = from->cversion;
    node->acl_version = from->acl_version;
    node->birth_ns = node->atime_ns = from->birth_ns;
    node->written_ns = node->mtime_ns = node->ctime_ns = from->written_ns;
}

static int update(struct tree *t, struct node_record *node, const struct tree_import *from)
{
    bool written = !has_same_data(node, from);

    if (node->owner || node->kind == COORD_SYMLINK)
        return -EEXIST;
    if (written)
        edit_mark_written(t, node, false);
    edit_mark_attributed(t, node);
    fill(node, from);
    edit_put_zk(t, node, false, written ? COORD_WRITTEN : COORD_ATTRIBUTED);
    return 0;
}

/* The first rules refused a path that a mount could not have given. */
static int resolve(const struct tree *t, struct bytes path, struct node_record *node)
{
    if (tree_rules(t) < 2)
        return tree_resolve(t, t->counters.zk_root, path, node);
    return path.len > ZK_PATH_BYTES_MAX ? -ENAMETOOLONG : zk_view_resolve(t, path, node);
}

static int add(struct tree *t, const struct tree_import *from)
{
    struct node_record parent;
    struct node_record counted;
    struct bytes path = from->path;
    struct bytes name = path_pop(&path);
    int err = resolve(t, path, &parent);

    if (err != 0)
        return err;
    struct node_record node = edit_blank(t, &parent, name);
    fill(&node, from);
    if ((err = zk_add_child(t, &parent, &node)) != 0)
        return err;
    /* The parent's counters came with this child counted in. */
    INVARIANT(tree_node(t, parent.id, &counted));
    counted.sequence = parent.sequence;
    counted.cversion = parent.cversion;
    journal_put_node(t, &counted, (struct bytes){0}, COORD_TOUCHED);
    return 0;
}

static int import_node(struct tree *t, const struct tree_import *from, bool check_only)
{
    struct node_record node;

    if (from->acl.len == 0)
        return -EINVAL;
    if (from->data.len > COORD_DATA_BYTES_MAX || from->acl.len > ACL_BYTES_MAX)
        return -EFBIG;
    int err = resolve(t, from->path, &node);
    if (err == 0 && is_same(&node, from))
        return 0;
    if (check_only)
        return -COORD_ECHANGED;
    if (err == 0)
        return update(t, &node, from);
    return err == -ENOENT || err == -ENOTDIR ? add(t, from) : err;
}

int zk_import(struct tree *t, const struct tree_entry *entry, uint32_t *failed)
{
    uint64_t limit = MAX(t->used_bytes, t->quota_bytes);
    struct tree_import node;

    if (t->counters.zk_root == 0)
        return -ENXIO;
    for (struct reader r = reader_of(entry->value); reader_has_more(&r); t->journal_op++) {
        tree_import_decode(&r, &node);
        int err = r.failed ? -EBADMSG : import_node(t, &node, entry->check_only);
        if (err == 0 && (t->used_bytes > limit || t->counters.next_id >= NODE_ID_END))
            err = -ENOSPC;
        if (err != 0) {
            *failed = t->journal_op;
            return err;
        }
    }
    return 0;
}
