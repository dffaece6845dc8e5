#include "server/tree/zk_view.h"

#include "server/tree/ops.h"

#include <sys/stat.h>

uint64_t zk_view_root(const struct tree *t)
{
    return t->counters.zk_root;
}

static bool is_searchable(const struct znode *z)
{
    return z->attributes->acl_len > 0 || !znode_is_directory(z) || z->attributes->mode & S_IXOTH;
}

int zk_view_find(const struct tree *t, struct bytes path, struct bytes identities, uint32_t perms,
                 struct node_record *node)
{
    const struct znode *z = node_by_id(t, t->counters.zk_root);
    struct path_walk walk = path_walk_of(path);
    struct bytes name;

    for (const struct znode *above = z; above && znode_parent(above);) {
        above = node_by_id(t, znode_parent(above));
        if (!is_searchable(above))
            return -EACCES;
    }
    while (z && path_walk_next(&walk, &name)) {
        if (!is_searchable(z))
            return -EACCES;
        z = node_by_name(t, znode_id(z), name);
    }
    if (!z)
        return -ENOENT;
    znode_unpack(z, node);
    if (perms == 0)
        return 0;
    /* For a node with an ACL, the walk has checked all of the way that matters. */
    bool allowed = node->acl.len > 0 ? acl_allows(node->acl, identities, perms)
                                     : zk_view_allows(t, node, identities, perms);
    return allowed ? 0 : -EACCES;
}

uint32_t zk_view_perms_of_mode(const struct node_record *node)
{
    uint32_t perms = node->mode & S_IROTH ? ACL_READ : 0;

    if (node->kind == COORD_FILE && node->mode & S_IWOTH)
        perms |= ACL_WRITE;
    if (node->kind == COORD_DIRECTORY && !(node->mode & S_IXOTH))
        return 0; /* Its data is a file inside it. */
    if (node->kind == COORD_DIRECTORY && node->mode & S_IWOTH)
        perms |= ACL_WRITE | ACL_CREATE | ACL_DELETE;
    return perms;
}

static bool way_allows(const struct tree *t, const struct node_record *node,
                       struct bytes identities)
{
    for (const struct znode *z = node_by_id(t, node->parent); z;
         z = node_by_id(t, znode_parent(z))) {
        if (!is_searchable(z))
            return false;
        /* Mounts show an ancestor that not everyone may read as closed, so a file may rely on it.
         */
        if (node->acl.len == 0 && z->attributes->acl_len > 0 &&
            !acl_allows(znode_acl(z), identities, ACL_READ))
            return false;
    }
    return true;
}

bool zk_view_allows(const struct tree *t, const struct node_record *node, struct bytes identities,
                    uint32_t perms)
{
    bool granted = node->acl.len > 0 ? acl_allows(node->acl, identities, perms)
                                     : (zk_view_perms_of_mode(node) & perms) != 0;
    return granted && way_allows(t, node, identities);
}

uint64_t zk_view_count_below(const struct tree *t, const struct node_record *node)
{
    uint64_t count = node->children;
    struct node_record child = {0};

    for (uint64_t left = node->subdirectories;
         left > 0 && tree_next_child(t, node->id, child.name, &child);) {
        left -= child.kind == COORD_DIRECTORY;
        if (child.acl.len > 0 || zk_view_perms_of_mode(&child) & ACL_READ)
            count += zk_view_count_below(t, &child);
    }
    return count;
}
