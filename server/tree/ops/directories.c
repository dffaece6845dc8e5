/* directories.c: makes the directories that no client asks for: the ZooKeeper port's root, and the
 * subtrees of keys. */
#include "server/tree/ops/ops.h"
#include "server/tree/zk/view.h"

/* Moves *at to its child directory `name`, making that if need be. `model` is NULL for all but the
 * last directory of a path. */
static int descend_or_make(struct tree *t, struct node_record *at, struct bytes name,
                           const struct node_record *model)
{
    const struct znode *z = node_by_name(t, at->id, name);
    struct buffer acl = {0};

    if (z) {
        znode_unpack(z, at);
        return at->kind == COORD_DIRECTORY && at->life == COORD_PERSISTENT ? 0 : -ENOTDIR;
    }
    int err = zk_view_reserves(t, at, name) ? -EINVAL : check_new_name(t, at, name);
    if (err != 0 || reservation_by_name(t, at->id, name))
        return err != 0 ? err : -EEXIST;
    if (model && (model->flags | at->flags) & NODE_IN_ZK)
        acl_put_anyone(&acl, ACL_ALL);
    struct node_record node = edit_blank(t, at, name);
    node.kind = COORD_DIRECTORY;
    node.mode = 0755;
    node.uid = model ? model->uid : 0;
    node.gid = model ? model->gid : 0;
    node.acl = buffer_bytes(&acl);
    edit_add(t, &node);
    buffer_free(&acl);
    tree_node(t, node.id, at);
    return 0;
}

int make_directories(struct tree *t, struct bytes path, const struct node_record *model,
                     struct node_record *last)
{
    struct bytes name;
    int err = 0;

    tree_node(t, COORD_ROOT_ID, last);
    for (struct path_walk walk = path_walk_of_absolute(path);
         err == 0 && path_walk_next(&walk, &name);)
        err = descend_or_make(t, last, name, walk.done ? model : NULL);
    return err;
}
