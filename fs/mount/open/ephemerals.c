#include "fs/mount/open/ephemerals.h"

static struct ephemeral *find(const struct ephemerals *all, const struct node *node)
{
    return node->stat.life == COORD_PERSISTENT ? NULL : g_hash_table_lookup(all->by_node, node);
}

/* Whoever has a removed file open has its bytes through an inode. */
static void drop_value_if_removed(struct node *node)
{
    if (node->removed && node->stat.kind == COORD_FILE)
        value_assign(&node->value, NULL);
}

static void free_ephemeral(void *data)
{
    struct ephemeral *e = data;
    struct cluster *c = e->all->cluster;

    if (e->restoring)
        coord_session_abandon(c->session, e->restoring);
    drop_value_if_removed(e->node);
    cache_unref(&c->mirror.cache, e->node);
    cache_unref(&c->mirror.cache, e->dir);
    g_free(e->name);
    g_free(e);
}

void ephemerals_init(struct ephemerals *all, struct cluster *c)
{
    *all = (struct ephemerals){c, g_hash_table_new_full(NULL, NULL, NULL, free_ephemeral)};
}

void ephemerals_destroy(struct ephemerals *all)
{
    g_hash_table_unref(all->by_node);
}

static void forget(struct ephemeral *e)
{
    g_hash_table_remove(e->all->by_node, e->node);
}

static void remember(struct ephemeral *e, struct node *node, uint64_t session)
{
    e->node = node_ref(node);
    e->session = session;
    g_hash_table_insert(e->all->by_node, node, e);
    if (node->stat.life == COORD_REGISTRATION)
        mirror_follow(&e->all->cluster->mirror, node);
}

/* Those who have the old file open go on with the new one. */
static void move_open_inodes(struct cluster *c, struct node *old, struct node *node)
{
    struct file *from = file_ref_for(c, old, ROLE_NODE, 0);
    struct file *to = file_ref_for(c, node, ROLE_NODE, 0);

    for (GList *link = from->inodes.head, *next; link; link = next) {
        struct inode *inode = link->data;

        next = link->next;
        if (inode->handles.length > 0)
            inode_rebind(inode, to);
    }
    file_unref(from);
    file_unref(to);
}

static void on_restored(void *context, const struct coord_result *result)
{
    struct ephemeral *e = context;
    struct cache *cache = &e->all->cluster->mirror.cache;
    struct node *old = e->node;

    e->restoring = NULL;
    if (result->error == 0) {
        struct node *node = cache_ref_id(cache, &result->ops[0].stat);

        if (!node->parent)
            cache_discard(cache, node);
        if (!node->value)
            node->value = value_new(buffer_bytes(&old->value->bytes));
        g_hash_table_steal(e->all->by_node, old);
        remember(e, node, result->ops[0].stat.owner);
        move_open_inodes(e->all->cluster, old, node);
        drop_value_if_removed(old);
        cache_unref(cache, old);
        cache_unref(cache, node);
    } else if (result->error != -COORD_EEXPIRED) {
        if (result->error != -COORD_ECHANGED && result->error != -EEXIST)
            log_line("could not restore the registration %s: %s", e->name,
                     strerror(-result->error));
        forget(e);
        return;
    }
    ephemerals_check(e->all, e->node);
}

static void restore(struct ephemeral *e)
{
    const struct coord_stat *stat = &e->node->stat;
    struct coord_op op = {
        .kind = COORD_OP_CREATE,
        .flags = COORD_RESTORE | COORD_SET_GID,
        .at = e->dir->stat.id,
        .path = bytes_of_text(e->name),
        .data = buffer_bytes(&e->node->value->bytes),
        .node_kind = COORD_FILE,
        .life = COORD_REGISTRATION,
        .restores = stat->id,
        .mode = stat->mode,
        .uid = stat->uid,
        .gid = stat->gid,
    };

    e->restoring = cluster_submit(e->all->cluster, &op, on_restored, e);
}

void ephemerals_check(struct ephemerals *all, struct node *node)
{
    struct ephemeral *e = find(all, node);

    if (!e)
        drop_value_if_removed(node);
    else if (e->restoring)
        return;
    else if (node->stat.owner != e->session || (node->removed && node->stat.life == COORD_CLAIM))
        forget(e);
    else if (node->removed)
        restore(e);
}

void ephemerals_add(struct ephemerals *all, const struct inode *maker, struct node *dir,
                    struct bytes name, uint64_t session)
{
    struct node *node = maker->file->node;
    struct ephemeral *e = find(all, node);

    if (node->stat.life == COORD_PERSISTENT)
        return;
    if (e && !e->restoring) { /* A takeover from this same mount. */
        e->maker = maker;
        e->session = session;
    } else if (!e) {
        e = g_new(struct ephemeral, 1);
        *e = (struct ephemeral){.all = all,
                                .dir = node_ref(dir),
                                .name = g_strndup((const char *)name.at, name.len),
                                .maker = maker};
        remember(e, node, session);
    }
    ephemerals_check(all, node);
}

void ephemerals_closed(struct ephemerals *all, const struct inode *inode, bool was_held)
{
    struct ephemeral *e = find(all, inode->file->node);

    if (!e || e->maker != inode)
        return;
    e->maker = NULL;
    if (was_held) {
        /* By name, since a restoration that is under way gives the file a new id. */
        struct coord_op op = {.kind = COORD_OP_REMOVE,
                              .flags = COORD_IF_OWNED | (e->restoring ? 0 : COORD_IF_ID),
                              .at = e->dir->stat.id,
                              .path = bytes_of_text(e->name),
                              .id = e->node->stat.id};

        cluster_submit(all->cluster, &op, NULL, NULL);
    }
    if (was_held || e->node->stat.life == COORD_CLAIM)
        forget(e);
}

bool ephemerals_is_restoring(const struct ephemerals *all, const struct node *node)
{
    const struct ephemeral *e = find(all, node);

    return e && e->restoring;
}

bool ephemerals_is_maker(const struct ephemerals *all, const struct inode *inode)
{
    const struct ephemeral *e = find(all, inode->file->node);

    return e && e->maker == inode;
}
