#include "fs/mount/inodes/read_ahead.h"

/* A scan is assumed if SCAN_LOADS of the SCAN_ENTRIES entries before a node have been loaded. */
enum { SCAN_ENTRIES = 8, SCAN_LOADS = 2 };
/* These bound what a wrong guess costs. */
enum { AHEAD_ENTRIES = 32, AHEAD_BYTES_MAX = 16384, AHEAD_CHILDREN_MAX = 128 };

static int load(struct mirror *mirror, struct node *node, bool lists)
{
    return lists ? mirror_list(mirror, node) : mirror_fetch(mirror, node);
}

static bool continues_scan(GTreeNode *at, enum coord_kind kind)
{
    unsigned loaded = 0;

    for (unsigned i = 0; i < SCAN_ENTRIES && (at = g_tree_node_previous(at)); i++) {
        const struct node *earlier = g_tree_node_value(at);

        loaded += earlier->stat.kind == kind && earlier->subscribed;
    }
    return loaded >= SCAN_LOADS;
}

static bool is_worth_loading(const struct node *node)
{
    return !node->subscribed && node->stat.size <= AHEAD_BYTES_MAX &&
           node->stat.children <= AHEAD_CHILDREN_MAX &&
           (node->stat.kind == COORD_DIRECTORY || !node_has_value(node));
}

static void read_ahead(struct file *file)
{
    const struct node *node = file->node;
    GTreeNode *at = g_tree_lookup_node(node->parent->children, node->name);

    if (!continues_scan(at, node->stat.kind))
        return;
    file->read_ahead = g_array_new(FALSE, FALSE, sizeof(struct node *));
    for (unsigned i = 0; i < AHEAD_ENTRIES && (at = g_tree_node_next(at)); i++) {
        struct node *next = g_tree_node_value(at);

        if (next->stat.kind == node->stat.kind && is_worth_loading(next)) {
            g_array_append_val(file->read_ahead, next);
            load(&file->cluster->mirror, node_ref(next), next->stat.kind == COORD_DIRECTORY);
        }
    }
}

int load_and_read_ahead(struct file *file)
{
    int result = load(&file->cluster->mirror, file->node, S_ISDIR(file_mode(file)));

    if (result == -EAGAIN && file->role == ROLE_NODE && file->node->parent && !file->read_ahead)
        read_ahead(file);
    return result;
}
