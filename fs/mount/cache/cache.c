/* cache.c: the nodes, their places and their lifetimes. */
#include "fs/mount/cache/batch.h"
#include "lib/base.h"

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

GTree *names_new(void)
{
    return g_tree_new(compare_names);
}

void cache_init(struct cache *c, struct cache_hooks hooks)
{
    *c = (struct cache){
        .nodes = g_hash_table_new(g_int64_hash, g_int64_equal),
        .hooks = hooks,
        .batch = g_ptr_array_new(),
    };
    c->root = cache_ref_id(c, &(struct coord_stat){.id = COORD_ROOT_ID, .kind = COORD_DIRECTORY});
}

void cache_destroy(struct cache *c)
{
    cache_unref(c, c->root);
    INVARIANT(g_hash_table_size(c->nodes) == 0);
    g_hash_table_unref(c->nodes);
    g_ptr_array_unref(c->batch);
}

struct node *cache_find(const struct cache *c, uint64_t id)
{
    return g_hash_table_lookup(c->nodes, &id);
}

struct node *node_child(const struct node *dir, const char *name)
{
    return dir->children ? g_tree_lookup(dir->children, name) : NULL;
}

bool node_has_value(const struct node *node)
{
    const struct value *value = node->value;

    return value && value->mzxid == node->stat.mzxid && value->bytes.len == node->stat.size;
}

struct node *cache_ref_id(struct cache *c, const struct coord_stat *stat)
{
    struct node *node = cache_find(c, stat->id);

    if (!node) {
        node = g_new0(struct node, 1);
        node->stat = *stat;
        g_hash_table_insert(c->nodes, &node->stat.id, node);
    }
    return node_ref(node);
}

struct node *node_ref(struct node *node)
{
    for (struct node *n = node; n && n->uses++ == 0;)
        n = n->parent;
    return node;
}

void cache_discard(struct cache *c, struct node *node)
{
    INVARIANT(!node->parent);
    if (cache_find(c, node->stat.id) == node)
        g_hash_table_remove(c->nodes, &node->stat.id);
    node->removed = true;
}

static void free_node(struct cache *c, struct node *node)
{
    INVARIANT(node->uses == 0 && !node->children && !node->files);
    if (node->note != 0)
        c->hooks.changed(c->hooks.context, &(struct change){CHANGE_FREED, .node = node});
    node->parent = NULL;
    cache_discard(c, node);
    value_assign(&node->value, NULL);
    g_free(node->name);
    g_free(node);
    c->nodes_freed++;
}

static gboolean free_child(void *name, void *child, void *cache)
{
    (void)name;
    free_node(cache, child);
    return FALSE;
}

/* Drops all that only a node in use needs. What is left is what its parent's listing would give. */
static void strip(struct cache *c, struct node *node)
{
    c->hooks.unused(c->hooks.context, node);
    if (node->children) {
        g_tree_foreach(node->children, free_child, c);
        g_clear_pointer(&node->children, g_tree_unref);
    }
    node->listing = LISTING_NONE;
    if (node->value && node->value->bytes.len > COORD_INLINE_DATA_BYTES_MAX &&
        node->stat.kind != COORD_SYMLINK)
        value_assign(&node->value, NULL);
}

void cache_unref(struct cache *c, struct node *node)
{
    while (node && --node->uses == 0) {
        struct node *parent = node->parent;

        strip(c, node);
        if (!parent)
            free_node(c, node);
        node = parent;
    }
}

void cache_place(struct cache *c, struct node *node, struct node *dir, const char *name)
{
    struct node *old = node->parent;

    INVARIANT(node->uses > 0);
    if (old)
        g_tree_remove(old->children, node->name);
    node->parent = dir;
    if (dir) {
        g_free(node->name);
        node->name = g_strdup(name);
        if (!dir->children)
            dir->children = names_new();
        g_tree_insert(node_ref(dir)->children, node->name, node);
    }
    cache_unref(c, old);
}

bool node_is_within(const struct node *node, uint64_t id)
{
    while (node && node->stat.id != id)
        node = node->parent;
    return node != NULL;
}
