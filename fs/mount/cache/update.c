/* update.c: applies what the servers say, and remembers how each node it touches was before.
 * Within a batch the tree may be inconsistent: listings of different moments are being merged. */
#include "fs/mount/cache/batch.h"

static struct before *touch(struct cache *c, struct node *node)
{
    if (!node->before) {
        node->before = g_new(struct before, 1);
        *node->before = (struct before){
            .node = node, .name = g_strdup(node->name), .stat = node->stat, .used = node->uses > 0};
        node->before->parent = node_ref(node_ref(node)->parent);
        g_ptr_array_add(c->batch, node->before);
    }
    return node->before;
}

void batch_evict(struct cache *c, struct node *node)
{
    touch(c, node)->evicted = true;
    cache_place(c, node, NULL, NULL);
}

static bool is_followed(const struct node *dir)
{
    return dir && dir->listing >= LISTING_ARRIVING;
}

/* Returns NULL for a node that we neither know nor should. */
static struct before *touch_subject(struct cache *c, const struct coord_stat *stat)
{
    struct node *node = cache_find(c, stat->id);

    if (node && (node->stat.kind != stat->kind ||
                 (c->doubts_ids && node != c->root && node->stat.birth_ns != stat->birth_ns))) {
        batch_evict(c, node);
        cache_discard(c, node);
        node = NULL;
    }
    if (node)
        return touch(c, node);
    if (!is_followed(cache_find(c, stat->parent)))
        return NULL;

    node = cache_ref_id(c, stat);
    touch(c, node)->used = false;
    cache_unref(c, node);
    return node->before;
}

static void update_place(struct cache *c, struct node *node, const struct coord_entry *entry)
{
    struct coord_stat unknown_dir = {.id = entry->stat.parent, .kind = COORD_DIRECTORY};
    g_autofree char *name = g_strndup((const char *)entry->name.at, entry->name.len);
    struct node *dir = cache_ref_id(c, &unknown_dir);
    struct node *occupant = node_child(dir, name);

    if (occupant != node) {
        if (occupant)
            batch_evict(c, occupant);
        cache_place(c, node, dir, name);
    }
    node->before->evicted = false;
    cache_unref(c, dir);
}

/* A restored cluster may have appended other bytes than the old one did. */
static bool starts_with(struct bytes data, const struct value *value)
{
    return bytes_equal(bytes_of(data.at, MIN(data.len, value->bytes.len)),
                       buffer_bytes(&value->bytes));
}

/* Runs while node->stat is still the old one. */
static void update_value(struct node *node, const struct update *update)
{
    const struct coord_entry *entry = &update->entry;
    struct value *value = node->value;

    if (update->kind == UPDATE_WITHHELD) {
        value_assign(&node->value, NULL);
        return;
    }
    if (update->kind == UPDATE_APPENDED) {
        if (!entry->has_data || !node_has_value(node) ||
            value->bytes.len + entry->data.len != entry->stat.size)
            return;
        buffer_put(&value->bytes, entry->data.at, entry->data.len);
    } else if (!entry->has_data) {
        if (value && update->kind == UPDATE_WRITTEN)
            value->mzxid = value->rewrite_zxid = 0; /* A transaction may write twice. */
        return;
    } else if (update->kind != UPDATE_WRITTEN && value &&
               value->rewrite_zxid == entry->stat.rewrite_zxid && starts_with(entry->data, value)) {
        size_t known = value->bytes.len;
        if (known < entry->data.len)
            buffer_put(&value->bytes, entry->data.at + known, entry->data.len - known);
    } else {
        value_assign(&node->value, NULL);
        node->value = value_new(entry->data);
    }
    value_stamp(node->value, &entry->stat);
}

static void update_entry(struct cache *c, const struct update *update)
{
    struct before *before = touch_subject(c, &update->entry.stat);

    if (!before)
        return;
    struct node *node = before->node;
    if (node != c->root && update->entry.stat.parent != 0)
        update_place(c, node, &update->entry);
    update_value(node, update);
    node->stat = update->entry.stat;
    node->error = 0; /* A new mode or new rights may have lifted that refusal. */
    node->seen_at = c->listings_begun;
    before->moved |= update->kind == UPDATE_MOVED;
    before->written |= update->kind == UPDATE_WRITTEN || update->kind == UPDATE_APPENDED;
}

static void evict_unseen_children(struct cache *c, struct node *dir)
{
    g_autoptr(GPtrArray) unseen = g_ptr_array_new();

    for (GTreeNode *at = dir->children ? g_tree_node_first(dir->children) : NULL; at;
         at = g_tree_node_next(at)) {
        struct node *child = g_tree_node_value(at);
        if (child->seen_at < dir->listed_at)
            g_ptr_array_add(unseen, child);
    }
    for (unsigned i = 0; i < unseen->len; i++)
        batch_evict(c, unseen->pdata[i]);
}

void cache_set_root(struct cache *c, uint64_t id)
{
    struct node *known = cache_find(c, id);

    if (known) {
        batch_evict(c, known);
        cache_discard(c, known);
    }
    g_hash_table_remove(c->nodes, &c->root->stat.id);
    c->root->stat.id = id;
    g_hash_table_insert(c->nodes, &c->root->stat.id, c->root);
}

void cache_update(struct cache *c, const struct update *update)
{
    struct node *node = cache_find(c, update->entry.stat.id);

    switch (update->kind) {
    case UPDATE_GONE:
        if (node && node != c->root)
            batch_evict(c, node);
        break;
    case UPDATE_LISTING_BEGINS:
        if (node && node->listing != LISTING_NONE) {
            node->listed_at = ++c->listings_begun;
            node->listing = MAX(node->listing, LISTING_ARRIVING);
        }
        break;
    case UPDATE_LISTING_ENDS:
        if (is_followed(node)) {
            touch(c, node)->listed = true;
            evict_unseen_children(c, node);
        }
        break;
    default:
        update_entry(c, update);
    }
}
