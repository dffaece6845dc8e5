/* reads.c: the reads of tree.h: nodes, children, paths and totals. */
#include "server/tree/rows/state.h"

uint64_t tree_zxid(const struct tree *t)
{
    return t->counters.zxid;
}

uint32_t tree_rules(const struct tree *t)
{
    return (uint32_t)MAX(t->counters.rules, COORD_RULES_FIRST);
}

uint64_t tree_digest(const struct tree *t)
{
    return t->counters.digest;
}

struct tree_usage tree_usage(const struct tree *t)
{
    return (struct tree_usage){
        .used_bytes = t->used_bytes,
        .quota_bytes = t->quota_bytes,
        .nodes = t->row_count[RECORD_NODE],
        .ephemerals = t->ephemeral_count,
        .sessions = t->row_count[RECORD_SESSION],
        .locks = t->row_count[RECORD_LOCK],
        .clients = t->row_count[RECORD_CLIENT],
        .zk = t->zk_usage,
        .directory_quotas = t->row_count[RECORD_QUOTA],
    };
}

bool tree_node(const struct tree *t, uint64_t id, struct node_record *node)
{
    const struct znode *z = node_by_id(t, id);

    if (z)
        znode_unpack(z, node);
    return z != NULL;
}

bool tree_next_child(const struct tree *t, uint64_t parent, struct bytes after,
                     struct node_record *child)
{
    const struct directory *d = map_get(&t->directories, parent);
    return d && tree_node(t, names_next(&d->children, after), child);
}

void tree_each_child_name(const struct tree *t, uint64_t parent,
                          void (*visit)(void *context, struct bytes name), void *context)
{
    const struct directory *d = map_get(&t->directories, parent);

    if (d)
        names_each(&d->children, visit, context);
}

struct coord_entry tree_entry_of(const struct node_record *n, bool with_data)
{
    with_data |= n->kind == COORD_SYMLINK || n->data.len <= COORD_INLINE_DATA_BYTES_MAX;
    return (struct coord_entry){
        .stat = {.id = n->id,
                 .parent = n->parent,
                 .czxid = n->czxid,
                 .mzxid = n->mzxid,
                 .pzxid = n->pzxid,
                 .rewrite_zxid = n->rewrite_zxid,
                 .owner = n->owner,
                 .ttl_ms = n->ttl_ms,
                 .birth_ns = n->birth_ns,
                 .atime_ns = n->atime_ns,
                 .mtime_ns = n->mtime_ns,
                 .ctime_ns = n->ctime_ns,
                 .version = (uint32_t)n->version,
                 .cversion = (uint32_t)n->cversion,
                 .size = (uint32_t)n->data.len,
                 .children = (uint32_t)n->children,
                 .subdirectories = (uint32_t)n->subdirectories,
                 .uid = (uint32_t)n->uid,
                 .gid = (uint32_t)n->gid,
                 .mode = (uint32_t)n->mode,
                 .kind = (uint8_t)n->kind,
                 .life = (uint8_t)n->life,
                 .in_zk_subtree = n->flags & NODE_IN_ZK},
        .name = n->name,
        .data = with_data ? n->data : (struct bytes){0},
        .has_data = with_data,
    };
}

bool tree_unchanged_since(const struct tree *t, const struct node_record *node, uint64_t zxid)
{
    const struct directory *d = map_get(&t->directories, node->id);

    return node->mzxid <= zxid && node->pzxid <= zxid && node->attribute_zxid <= zxid &&
           (!d || d->changed_zxid <= zxid) && zxid >= t->counters.jump_zxid;
}

static void put_path(const struct tree *t, uint64_t parent, struct bytes name, uint64_t top,
                     struct buffer *out)
{
    const struct znode *above = parent == top ? NULL : node_by_id(t, parent);

    if (above && znode_parent(above))
        put_path(t, znode_parent(above), znode_name(above), top, out);
    buffer_u8(out, '/');
    buffer_put(out, name.at, name.len);
}

void tree_path(const struct tree *t, const struct node_record *node, uint64_t top,
               struct buffer *out)
{
    put_path(t, node->parent, node->id == top ? (struct bytes){0} : node->name,
             node->id == top ? node->parent : top, out);
}

void tree_put_path_below_root(const struct tree *t, uint64_t at, struct bytes path,
                              struct buffer *out)
{
    const struct znode *z = node_by_id(t, at);

    if (at != COORD_ROOT_ID) {
        tree_put_path_below_root(t, znode_parent(z), znode_name(z), out);
        buffer_put(out, "/", path.len > 0);
    }
    buffer_put(out, path.at, path.len);
}
