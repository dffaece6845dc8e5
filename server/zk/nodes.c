/* nodes.c: the nodes that clients see: those of the subtree, and /zookeeper, which is made up here.
 * Its config is empty, as a single ZooKeeper's is, so that clients keep the servers they were
 * given. */
#include "server/zk/link.h"

#include "lib/base.h"

#define ANYONE(perms) "\0\0\0" perms "\0\0\0\5world\0\0\0\6anyone"

/* An id that no node of the tree has. */
#define SYSTEM_ID UINT64_MAX

static const char *const system_children[] = {"config", "quota"};

bool zk_path_below_root(struct bytes path, struct bytes *below)
{
    *below = path.len > 0 ? bytes_of(path.at + 1, path.len - 1) : path;
    return path.len == 0 || path.at[0] == '/';
}

static bool find_system_node(struct bytes path, struct node_record *node)
{
    static const char open[] = ANYONE("\37");
    static const char readable[] = ANYONE("\1");

    *node = (struct node_record){.id = SYSTEM_ID, .acl = bytes_of(open, sizeof open - 1)};
    if (bytes_equal(path, bytes_of_text(ZK_SYSTEM_PATH))) {
        node->children = COUNT(system_children);
        node->cversion = (uint32_t)-node->children;
        return true;
    }
    if (bytes_equal(path, bytes_of_text(ZK_CONFIG_PATH))) {
        node->acl = bytes_of(readable, sizeof readable - 1);
        node->acl_version = UINT32_MAX;
        return true;
    }
    return bytes_equal(path, bytes_of_text(ZK_QUOTA_PATH));
}

bool zk_may(const struct zk_link *l, const struct node_record *node, uint32_t perms)
{
    return zk_view_allows(service_tree(l->service), node, buffer_bytes(&l->identities), perms);
}

static struct key_rights rights_of(const struct zk_link *l)
{
    return key_rights_for_zk(connection_rights(l->connection));
}

enum key_level zk_key_level(const struct zk_link *l, const struct node_record *node)
{
    struct key_rights rights = rights_of(l);

    return node->id == SYSTEM_ID ? KEY_READ
                                 : key_level_of_node(service_tree(l->service), &rights, node);
}

static bool is_hidden(const struct tree *t, const struct key_rights *rights, struct bytes path)
{
    struct buffer spelled = {0};

    zk_view_spell(t, path, &spelled);
    enum key_level level = key_level_below(t, rights, zk_view_root(t), buffer_bytes(&spelled));
    buffer_free(&spelled);
    return level == KEY_HIDDEN;
}

enum zk_error zk_find(const struct zk_link *l, struct bytes path, uint32_t perms,
                      struct node_record *node)
{
    const struct tree *t = service_tree(l->service);
    struct key_rights rights = rights_of(l);
    struct bytes below;

    if (zk_path_is_system(path))
        return find_system_node(path, node) ? ZK_OK : ZK_NO_NODE;
    if (!zk_path_below_root(path, &below))
        return ZK_NO_NODE;
    if (rights.is_limited && is_hidden(t, &rights, below))
        return ZK_NO_AUTH;
    int error = zk_view_find(t, below, buffer_bytes(&l->identities), perms, node);
    if (error == 0 && key_mask_node(t, &rights, node) == KEY_HIDDEN)
        return ZK_NO_NODE;
    return zk_error_of(error);
}

struct listing {
    const struct tree *tree;
    uint64_t parent;
    struct buffer *out;
    bool of_root;
    uint32_t count;
};

static void put_name(struct listing *listing, struct bytes name)
{
    buffer_sized(listing->out, name);
    listing->count++;
}

/* A name that clients could not ask for was made before the directory joined the subtree. */
static void put_child(void *context, struct bytes name)
{
    struct listing *listing = context;
    struct node_record child;

    if (zk_name_looks_shortened(name) &&
        tree_resolve(listing->tree, listing->parent, name, &child) == 0)
        name = zk_name_of(&child);
    if (coord_name_check_zk(name) == 0 &&
        !(listing->of_root && bytes_equal(name, bytes_of_text(ZK_SYSTEM_NAME))))
        put_name(listing, name);
}

static bool next_child_of_way(const struct zk_link *l, const struct node_record *way,
                              struct node_record *child)
{
    struct key_rights rights = rights_of(l);

    return key_next_child(service_tree(l->service), &rights, way->id, KEY_WAY, child->name,
                          child) != KEY_HIDDEN;
}

void zk_put_children(const struct zk_link *l, const struct node_record *node, struct buffer *out)
{
    const struct tree *t = service_tree(l->service);
    struct listing listing = {t, node->id, out, node->id == zk_view_root(t), 0};
    size_t count = buffer_open_sized(out);

    if (zk_key_level(l, node) == KEY_WAY) {
        for (struct node_record child = {0}; next_child_of_way(l, node, &child);)
            put_child(&listing, child.name);
    } else {
        tree_each_child_name(t, node->id, put_child, &listing);
    }
    for (size_t i = 0; node->id == SYSTEM_ID && i < node->children; i++)
        put_name(&listing, bytes_of_text(system_children[i]));
    if (listing.of_root)
        put_name(&listing, bytes_of_text(ZK_SYSTEM_NAME));
    zk_close_count(out, count, listing.count);
}

uint64_t zk_count_below(const struct zk_link *l, const struct node_record *node)
{
    const struct tree *t = service_tree(l->service);
    uint64_t count = node->id == zk_view_root(t) ? 1 + COUNT(system_children) : 0;

    if (zk_key_level(l, node) != KEY_WAY)
        return count + zk_view_count_below(t, node, buffer_bytes(&l->identities));
    for (struct node_record child = {0}; next_child_of_way(l, node, &child);)
        count += 1 + (zk_may(l, &child, ACL_READ) ? zk_count_below(l, &child) : 0);
    return count;
}
