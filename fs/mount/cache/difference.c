/* difference.c: reports a batch as changes that system calls could have made, one after another. A
 * batch is one event, or all that happened during an outage. The order keeps each step possible: a
 * name is vacated before it is taken, and a directory arrives before what is in it and goes
 * after. */
#include "fs/mount/cache/batch.h"

static struct before *before_at(const struct cache *c, unsigned index)
{
    return c->batch->pdata[index];
}

/* Only in a directory whose listing was complete can anybody be watching. */
static struct place watched(struct node *dir, const char *name)
{
    return (struct place){dir && dir->listing == LISTING_COMPLETE ? dir : NULL, name};
}

static struct place old_place(const struct before *b)
{
    return watched(b->left ? NULL : b->parent, b->name);
}

static struct place new_place(const struct before *b)
{
    return watched(b->node->parent, b->node->name);
}

static bool stayed(const struct before *b)
{
    return b->parent == b->node->parent && !b->evicted && g_strcmp0(b->name, b->node->name) == 0;
}

static void report(const struct cache *c, const struct before *b, enum change_kind kind,
                   struct place from, struct place to)
{
    struct change change = {kind, b->node, from, to, b->replaced, b->stat.size};

    c->hooks.changed(c->hooks.context, &change);
}

static void report_leaving(const struct cache *c, struct before *b)
{
    if (b->evicted && !b->moved)
        report(c, b, CHANGE_REMOVED, old_place(b), (struct place){0});
    else if (old_place(b).dir)
        report(c, b, CHANGE_MOVED, old_place(b), (struct place){0});
    b->left = true;
}

/* Settles who is removed: those without a place, what they contain, and unused nodes that have
 * moved out of sight. The batch grows as it goes. */
static void settle_removals(struct cache *c)
{
    for (unsigned i = 0; i < c->batch->len; i++) {
        struct before *b = before_at(c, i);
        struct node *node = b->node, *dir = node->parent;

        b->moved &= !b->evicted;
        if (dir && dir->listing == LISTING_NONE && !b->used)
            batch_evict(c, node);
        if (!b->evicted)
            continue;
        cache_discard(c, node);
        while (node->children && g_tree_nnodes(node->children) > 0) {
            struct node *child = g_tree_node_value(g_tree_node_first(node->children));
            batch_evict(c, child);
            cache_discard(c, child);
        }
    }
}

/* A node's parent; for a node that this batch has removed, the parent that it had. */
static const struct node *last_parent(const struct node *node)
{
    return node->parent || !node->before ? node->parent : node->before->parent;
}

static int by_depth_then_age(const void *a, const void *b)
{
    const struct before *x = *(struct before *const *)a, *y = *(struct before *const *)b;
    uint64_t x_zxid = x->node->stat.mzxid, y_zxid = y->node->stat.mzxid;

    if (x->depth != y->depth)
        return x->depth < y->depth ? -1 : 1;
    return (x_zxid > y_zxid) - (x_zxid < y_zxid);
}

static void sort_by_depth(struct cache *c)
{
    for (unsigned i = 0; i < c->batch->len; i++) {
        struct before *b = before_at(c, i);
        for (const struct node *up = last_parent(b->node); up && b->depth <= COORD_PATH_DEPTH_MAX;
             up = last_parent(up))
            b->depth++;
    }
    g_ptr_array_sort(c->batch, by_depth_then_age);
}

/* Frees the names that others take, and removes all but directories that movers may still be in. */
static void report_early_leaving(const struct cache *c, struct before *b)
{
    struct node *heir = b->parent && !stayed(b) ? node_child(b->parent, b->name) : NULL;
    struct before *h = heir ? heir->before : NULL;

    if (h && b->evicted && !b->moved && (h->moved || h->parent) &&
        heir->stat.kind == b->node->stat.kind) {
        h->replaced = b->node;
        b->left = true;
    } else if (heir || (b->evicted && b->node->stat.kind != COORD_DIRECTORY)) {
        report_leaving(c, b);
    }
}

static bool was_attributed(const struct before *b, bool written)
{
    const struct coord_stat *was = &b->stat, *is = &b->node->stat;

    if (was->mode != is->mode || was->uid != is->uid || was->gid != is->gid)
        return true;
    /* Writes, renames and new children move the times too. */
    return was->ctime_ns != is->ctime_ns && !written && was->pzxid == is->pzxid && stayed(b) &&
           !b->moved;
}

static void report_survivor(const struct cache *c, const struct before *b)
{
    struct node *node = b->node;
    struct place to = new_place(b);
    bool arrived = !b->parent && node != c->root;
    bool written = b->written || b->stat.mzxid != node->stat.mzxid;

    if (node->parent && node->parent->listing == LISTING_NONE)
        c->hooks.needed(c->hooks.context, node->parent);
    if (arrived) {
        if (to.dir)
            report(c, b, b->moved ? CHANGE_MOVED : CHANGE_CREATED, (struct place){0}, to);
        return;
    }
    if (!stayed(b)) /* Whoever is using the node follows it, also to where nobody watches. */
        report(c, b, CHANGE_MOVED, old_place(b), (struct place){node->parent, node->name});
    if (!to.dir && node != c->root && !b->used)
        return;
    to = (struct place){node->parent, node->name};
    if (written)
        report(c, b, CHANGE_WRITTEN, to, to);
    if (was_attributed(b, written))
        report(c, b, CHANGE_ATTRIBUTED, to, to);
}

static void forget_batch(struct cache *c)
{
    for (unsigned i = 0; i < c->batch->len; i++) {
        struct before *b = before_at(c, i);

        if (b->listed)
            b->node->listing = LISTING_COMPLETE;
        report(c, b, CHANGE_STAT, (struct place){0}, (struct place){0});
    }
    for (unsigned i = 0; i < c->batch->len; i++) {
        struct before *b = before_at(c, i);

        b->node->before = NULL;
        cache_unref(c, b->node);
        cache_unref(c, b->parent);
        g_free(b->name);
        g_free(b);
    }
    g_ptr_array_set_size(c->batch, 0);
}

void cache_end_batch(struct cache *c)
{
    settle_removals(c);
    sort_by_depth(c);
    for (unsigned i = c->batch->len; i-- > 0;)
        report_early_leaving(c, before_at(c, i));
    for (unsigned i = 0; i < c->batch->len; i++)
        if (!before_at(c, i)->evicted)
            report_survivor(c, before_at(c, i));
    for (unsigned i = c->batch->len; i-- > 0;)
        if (before_at(c, i)->evicted && !before_at(c, i)->left)
            report_leaving(c, before_at(c, i));
    forget_batch(c);
}
