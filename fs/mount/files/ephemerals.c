#include "fs/mount/files/ephemerals.h"

struct ephemeral {
    struct mount *mount;
    struct node *node, *dir; /* Held, so that the mirror follows them. */
    char *name;
    uint64_t session;
    struct inode *maker; /* The inode from the box, while it is open. */
    struct coord_call *restoring;
};

static struct ephemeral *find(const struct mount *m, const struct node *node)
{
    return node->stat.life == COORD_PERSISTENT ? NULL : g_hash_table_lookup(m->ephemerals, node);
}

static void forget(struct ephemeral *e)
{
    struct mount *m = e->mount;

    if (e->restoring)
        coord_session_abandon(m->session, e->restoring);
    g_hash_table_remove(m->ephemerals, e->node);
    cache_release(&m->mirror.cache, e->node);
    cache_release(&m->mirror.cache, e->dir);
    m->recheck = true;
    g_free(e->name);
    g_free(e);
}

static void remember(struct ephemeral *e, struct node *node, uint64_t session)
{
    e->node = node_hold(node);
    e->session = session;
    g_hash_table_insert(e->mount->ephemerals, node, e);
    if (node->stat.life == COORD_REGISTRATION)
        mirror_follow(&e->mount->mirror, node);
}

/* Those who have the old file open go on with the new one. */
static void move_handles(struct node *old, struct node *node)
{
    for (struct inode *inode = old->inodes, *next; inode; inode = next) {
        next = inode->next;
        if (inode->handles.length > 0)
            inode_rebind(inode, node);
    }
}

static void on_restored(void *context, const struct coord_result *result)
{
    struct ephemeral *e = context;
    struct cache *cache = &e->mount->mirror.cache;
    struct node *old = e->node;

    e->restoring = NULL;
    if (result->error == 0) {
        struct node *node = cache_hold_id(cache, &result->ops[0].stat);

        if (!node->parent)
            cache_discard(cache, node);
        if (!node->value)
            node->value = value_new(buffer_bytes(&old->value->bytes));
        g_hash_table_remove(e->mount->ephemerals, old);
        remember(e, node, result->ops[0].stat.owner);
        move_handles(old, node);
        cache_release(cache, old);
        cache_release(cache, node);
    } else if (result->error != -COORD_EEXPIRED) {
        if (result->error != -COORD_ECHANGED && result->error != -EEXIST)
            log_line("could not restore the registration %s: %s", e->name,
                     strerror(-result->error));
        forget(e);
        return;
    }
    ephemerals_check(e->mount, e->node);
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
    struct coord_txn txn = {.op_count = 1, .ops = &op};

    e->restoring = coord_session_submit(e->mount->session, &txn, on_restored, e);
}

void ephemerals_check(struct mount *m, struct node *node)
{
    struct ephemeral *e = find(m, node);

    if (!e || e->restoring)
        return;
    if (node->stat.owner != e->session || (node->removed && node->stat.life == COORD_CLAIM))
        forget(e);
    else if (node->removed)
        restore(e);
}

void ephemerals_add(struct inode *inode, struct node *dir, struct bytes name, uint64_t session)
{
    struct node *node = inode->node;
    struct ephemeral *e = find(inode->mount, node);

    if (e)
        forget(e);
    if (node->stat.life == COORD_PERSISTENT)
        return;
    e = g_new0(struct ephemeral, 1);
    e->mount = inode->mount;
    e->dir = node_hold(dir);
    e->name = g_strndup((const char *)name.at, name.len);
    e->maker = inode;
    remember(e, node, session);
    ephemerals_check(inode->mount, node);
}

void ephemerals_closed(struct inode *inode)
{
    struct ephemeral *e = find(inode->mount, inode->node);

    if (!e || e->maker != inode)
        return;
    e->maker = NULL;
    if (inode->boxes & BOX_HELD) {
        /* By name, since a restoration that is under way gives the file a new id. */
        mount_submit(e->mount, &(struct coord_op){
                                   .kind = COORD_OP_REMOVE,
                                   .flags = COORD_IF_OWNED | (e->restoring ? 0 : COORD_IF_ID),
                                   .at = e->dir->stat.id,
                                   .path = bytes_of_text(e->name),
                                   .id = e->node->stat.id,
                               });
    }
    if (inode->boxes & BOX_HELD || e->node->stat.life == COORD_CLAIM)
        forget(e);
}

bool ephemerals_is_restoring(const struct inode *inode)
{
    const struct ephemeral *e = find(inode->mount, inode->node);

    return e && e->restoring;
}

bool ephemerals_is_superseded(const struct inode *inode)
{
    if (inode->birth || !(inode->boxes & (BOX_EPHEMERAL | BOX_HELD)))
        return false;
    const struct ephemeral *e = find(inode->mount, inode->node);
    return !e || e->maker != inode;
}
