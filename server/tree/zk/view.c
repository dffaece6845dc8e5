/* view.c: finds nodes by ZooKeeper's paths, and decides what its clients may do with them. */
#include "server/tree/zk/view.h"

#include "server/tree/path.h"
#include "server/tree/rows/state.h"

#include <sys/stat.h>

uint64_t zk_view_root(const struct tree *t)
{
    return t->counters.zk_root;
}

static bool is_searchable(const struct znode *z)
{
    return z->attributes->acl_len > 0 || !znode_is_directory(z) || z->attributes->mode & S_IXOTH;
}

static bool is_granted(const struct node_record *node, struct bytes identities, uint32_t perms)
{
    return node->acl.len > 0 ? acl_allows(node->acl, identities, perms)
                             : (zk_view_perms_of_mode(node) & perms) != 0;
}

/* Whether a client may pass all the directories from `parent` up. Mounts show a directory whose ACL
 * does not let everyone read as closed to others, and a mount's node below it may rely on that. So
 * the way to a node without an ACL also needs ACL_READ on each directory that has one. */
static bool way_allows(const struct tree *t, uint64_t parent, bool to_mounts_node,
                       struct bytes identities)
{
    for (const struct znode *z = node_by_id(t, parent); z; z = node_by_id(t, znode_parent(z))) {
        bool has_acl = z->attributes->acl_len > 0;
        if (!is_searchable(z) ||
            (has_acl && to_mounts_node && !acl_allows(znode_acl(z), identities, ACL_READ)))
            return false;
        to_mounts_node |= !has_acl;
    }
    return true;
}

/* Under the first rules, a name that looks shortened was stored as it came. */
const struct znode *zk_child(const struct tree *t, uint64_t parent, struct bytes name)
{
    uint8_t storage[COORD_NAME_BYTES_MAX];
    const struct znode *z = node_by_name(t, parent, name);

    if (z && znode_long_name(z).len == 0)
        return z;
    if (!zk_name_needs_short_form(name))
        return NULL;
    z = node_by_name(t, parent, zk_name_shorten(storage, name));
    return z && bytes_equal(znode_long_name(z), name) ? z : NULL;
}

bool zk_view_reserves(const struct tree *t, const struct node_record *parent, struct bytes name)
{
    return tree_rules(t) >= 2 && parent->flags & NODE_IN_ZK && zk_name_looks_shortened(name);
}

int zk_view_resolve(const struct tree *t, struct bytes path, struct node_record *node)
{
    const struct znode *z = node_by_id(t, t->counters.zk_root);
    struct bytes name;

    for (struct path_walk walk = path_walk_of(path); z && path_walk_next(&walk, &name);)
        z = zk_child(t, znode_id(z), name);
    if (z)
        znode_unpack(z, node);
    return z ? 0 : -ENOENT;
}

void zk_view_spell(const struct tree *t, struct bytes path, struct buffer *out)
{
    const struct znode *z = node_by_id(t, t->counters.zk_root);
    uint8_t storage[COORD_NAME_BYTES_MAX];
    struct bytes name;

    for (struct path_walk walk = path_walk_of(path); path_walk_next(&walk, &name);) {
        if ((z = z ? zk_child(t, znode_id(z), name) : NULL))
            name = znode_name(z);
        else if (zk_name_needs_short_form(name))
            name = zk_name_shorten(storage, name);
        buffer_put(out, name.at, name.len);
        if (!walk.done)
            buffer_u8(out, '/');
    }
}

void zk_view_path(const struct tree *t, const struct node_record *node, struct buffer *out)
{
    struct node_record parent;
    uint64_t root = t->counters.zk_root;

    if (node->id != root && node->parent != root && tree_node(t, node->parent, &parent))
        zk_view_path(t, &parent, out);
    buffer_u8(out, '/');
    if (node->id != root)
        buffer_put(out, zk_name_of(node).at, zk_name_of(node).len);
}

int zk_view_find(const struct tree *t, struct bytes path, struct bytes identities, uint32_t perms,
                 struct node_record *node)
{
    const struct znode *z = node_by_id(t, t->counters.zk_root);
    /* Below the last node without an ACL, nothing can bar the way. */
    const struct znode *guarded = z;
    struct path_walk walk = path_walk_of(path);
    struct bytes name;

    while (z && path_walk_next(&walk, &name)) {
        if (!is_searchable(z))
            return -EACCES;
        z = zk_child(t, znode_id(z), name);
        if (z && z->attributes->acl_len == 0)
            guarded = z;
    }
    if (guarded &&
        !way_allows(t, znode_parent(guarded), guarded->attributes->acl_len == 0, identities))
        return -EACCES;
    if (!z)
        return -ENOENT;
    znode_unpack(z, node);
    return perms == 0 || is_granted(node, identities, perms) ? 0 : -EACCES;
}

uint32_t zk_view_perms_of_mode(const struct node_record *node)
{
    uint32_t perms = node->mode & S_IROTH ? ACL_READ : 0;

    if (node->kind == COORD_FILE && node->mode & S_IWOTH)
        perms |= ACL_WRITE;
    if (node->kind == COORD_DIRECTORY && !(node->mode & S_IXOTH))
        return 0; /* Even a directory's data needs search permission: it is a file inside. */
    if (node->kind == COORD_DIRECTORY && node->mode & S_IWOTH)
        perms |= ACL_WRITE | ACL_CREATE | ACL_DELETE;
    return perms;
}

bool zk_view_allows(const struct tree *t, const struct node_record *node, struct bytes identities,
                    uint32_t perms)
{
    return (perms == 0 || is_granted(node, identities, perms)) &&
           way_allows(t, node->parent, node->acl.len == 0, identities);
}

bool zk_view_is_listed(const struct tree *t, const struct node_record *node, int levels)
{
    for (uint64_t id = node->parent; levels > 0; levels--) {
        const struct znode *z = node_by_id(t, id);
        if (z->attributes->acl_len == 0 && !(z->attributes->mode & S_IROTH))
            return false;
        id = znode_parent(z);
    }
    return true;
}

uint64_t zk_view_count_below(const struct tree *t, const struct node_record *node,
                             struct bytes identities)
{
    uint64_t count = node->children;
    struct node_record child = {0};

    for (uint64_t left = node->subdirectories;
         left > 0 && tree_next_child(t, node->id, child.name, &child);) {
        left -= child.kind == COORD_DIRECTORY;
        if (child.children > 0 &&
            (child.acl.len > 0 || zk_view_allows(t, &child, identities, ACL_READ)))
            count += zk_view_count_below(t, &child, identities);
    }
    return count;
}
