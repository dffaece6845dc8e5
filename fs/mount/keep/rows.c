#include "fs/mount/keep/rows.h"
#include "lib/codec/node_codec.h"

#include <coord/wire.h>

void row_put(struct buffer *rows, const struct cache *c, const struct node *node, bool with_data)
{
    bool is_root = node == c->root;
    struct coord_entry entry = {node->stat, bytes_of_text(is_root ? "" : node->name),
                                .has_data = with_data && node_has_value(node)};

    if (entry.has_data)
        entry.data = buffer_bytes(&node->value->bytes);
    if (node->parent == c->root)
        entry.stat.parent = 0;
    buffer_u64(rows, is_root ? 0 : node->stat.id);
    size_t opened = buffer_open_sized(rows);

    buffer_u8(rows, node->listing == LISTING_COMPLETE);
    coord_entry_encode(rows, &entry, WIRE_VERSION);
    buffer_close_sized(rows, opened);
}

/* Returns whether the node's listing is known. */
static bool take_row(struct reader *rows, struct coord_entry *entry)
{
    (void)reader_u64(rows);
    struct reader row = reader_of(reader_sized(rows));
    bool is_listed = reader_u8(&row);

    coord_entry_decode(&row, entry);
    return is_listed;
}

/* A child may come before its parent, so all nodes are made before any is given its place. */
GHashTable *rows_restore(struct bytes rows, struct mirror *m)
{
    struct cache *c = &m->cache;
    GHashTable *nodes = g_hash_table_new(NULL, NULL);
    struct update update = {UPDATE_ENTRY, {.has_data = false}};
    struct coord_stat *stat = &update.entry.stat;

    for (struct reader r = reader_of(rows); reader_has_more(&r);) {
        bool is_listed = take_row(&r, &update.entry);

        if (g_hash_table_size(nodes) == 0 && stat->id != c->root->stat.id)
            cache_set_root(c, stat->id);
        struct node *node = cache_ref_id(c, stat);

        if (is_listed) {
            node->listing = LISTING_COMPLETE;
            mirror_follow(m, node);
        }
        g_hash_table_add(nodes, node);
    }
    for (struct reader r = reader_of(rows); reader_has_more(&r);) {
        take_row(&r, &update.entry);
        if (stat->parent == 0 && stat->id != c->root->stat.id)
            stat->parent = c->root->stat.id;
        cache_update(c, &update);
    }
    return nodes;
}
