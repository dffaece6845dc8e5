/* quotas.c: counts the use of each directory that has a quota. It follows from the rows, and is not
 * stored. A tree without quotas pays nothing; with them, a change visits its node's ancestors. */
#include "server/tree/quotas.h"
#include "server/tree/rows/state.h"

#include <stdlib.h>

struct quota_use {
    uint64_t directory, quota_bytes, used_bytes;
    /* The last entry that changed used_bytes, and used_bytes before that entry. A directory that is
     * over its quota already counts as overrun only if the entry makes it grow. */
    uint64_t zxid, used_before;
};

uint64_t node_cost(const struct znode *z)
{
    return (uint64_t)TREE_ROW_BYTES + z->name_len + z->size + z->attributes->acl_len +
           z->attributes->long_name_len;
}

static uint64_t cost_below(const struct tree *t, uint64_t directory)
{
    const struct directory *d = map_get(&t->directories, directory);
    struct bytes name = {0};
    uint64_t cost = 0;

    for (uint64_t id; d && (id = names_next(&d->children, name));) {
        const struct znode *child = node_by_id(t, id);

        name = znode_name(child);
        cost += node_cost(child) + (znode_is_directory(child) ? cost_below(t, id) : 0);
    }
    return cost;
}

static uint64_t count_use(const struct tree *t, uint64_t directory)
{
    return node_by_id(t, directory)->size + cost_below(t, directory);
}

/* The first quota at *node or above it, or NULL. Moves *node on to that directory's parent. */
static struct quota_use *next_quota(const struct tree *t, uint64_t *node)
{
    struct quota_use *use = NULL;

    for (const struct znode *z; !use && (z = node_by_id(t, *node)); *node = znode_parent(z))
        use = map_get(&t->quota_uses, *node);
    return use;
}

static void charge(struct tree *t, struct quota_use *use, uint64_t added, uint64_t removed)
{
    if (use->zxid != t->counters.zxid) {
        use->zxid = t->counters.zxid;
        use->used_before = use->used_bytes;
    }
    bool was_over = use->used_bytes > MAX(use->quota_bytes, use->used_before);
    use->used_bytes += added - removed;
    bool is_over = use->used_bytes > MAX(use->quota_bytes, use->used_before);
    t->overrun_quotas += (uint64_t)(is_over - was_over);
    t->quota_overruns += is_over && added > removed;
}

/* Charges the quotas from node `from` upwards, and stops short of `last`. */
static void charge_up(struct tree *t, uint64_t from, const struct quota_use *last, uint64_t added,
                      uint64_t removed)
{
    for (struct quota_use *use; (use = next_quota(t, &from)) && use != last;)
        charge(t, use, added, removed);
}

static struct quota_use *first_common_quota(const struct tree *t, uint64_t a, uint64_t b)
{
    for (struct quota_use *use; (use = next_quota(t, &a));) {
        uint64_t rest = b;

        for (const struct quota_use *other; (other = next_quota(t, &rest));)
            if (other == use)
                return use;
    }
    return NULL;
}

/* What is below a directory is counted only if it moves from one quota to another. */
static void charge_move(struct tree *t, const struct znode *before, const struct znode *after)
{
    uint64_t from = znode_parent(before), to = znode_parent(after);
    bool crosses = next_quota(t, &(uint64_t){from}) != next_quota(t, &(uint64_t){to});

    if (!crosses) {
        charge_up(t, to, NULL, node_cost(after), node_cost(before));
        return;
    }
    const struct quota_use *common = first_common_quota(t, from, to);
    uint64_t below = cost_below(t, znode_id(after)), rest = to;
    bool is_common = false;

    charge_up(t, from, common, 0, node_cost(before) + below);
    for (struct quota_use *use; (use = next_quota(t, &rest));) {
        is_common |= use == common;
        charge(t, use, node_cost(after) + below, is_common ? node_cost(before) + below : 0);
    }
}

void quotas_index_node(struct tree *t, const struct znode *before, const struct znode *after)
{
    if (map_is_empty(&t->quota_uses) || t->loading || (!before && !after))
        return;
    uint64_t added = after ? node_cost(after) : 0, removed = before ? node_cost(before) : 0;

    if (before && after && znode_parent(before) != znode_parent(after))
        charge_move(t, before, after);
    else if (added != removed)
        charge_up(t, znode_parent(after ? after : before), NULL, added, removed);
    struct quota_use *own = before && after ? map_get(&t->quota_uses, znode_id(after)) : NULL;
    if (own)
        charge(t, own, after->size, before->size);
}

void quotas_index_quota(struct tree *t, const struct quota_record *quota, int sign)
{
    struct quota_use *use = NULL;

    if (sign > 0) {
        use = allocated(malloc(sizeof *use));
        *use = (struct quota_use){.directory = quota->node,
                                  .quota_bytes = quota->bytes,
                                  .used_bytes = t->loading ? 0 : count_use(t, quota->node)};
    }
    use = map_put(&t->quota_uses, quota->node, use);
    if (use && use->zxid == t->counters.zxid)
        t->overrun_quotas -= use->used_bytes > MAX(use->quota_bytes, use->used_before);
    free(use);
}

bool quotas_finish_load(struct tree *t)
{
    struct quota_use *use;

    for (uint64_t id = 0; (use = map_seek(&t->quota_uses, &id)); id++) {
        const struct znode *z = node_by_id(t, id);

        if (!z || !znode_is_directory(z) || use->quota_bytes == 0)
            return false;
        use->used_bytes = count_use(t, id);
    }
    return true;
}

struct tree_quota tree_quota_of(const struct tree *t, uint64_t directory)
{
    const struct quota_use *use = map_get(&t->quota_uses, directory);

    return use ? (struct tree_quota){use->quota_bytes, use->used_bytes, directory}
               : (struct tree_quota){.used_bytes = count_use(t, directory)};
}

static uint64_t room_in(struct tree_quota quota)
{
    return quota.quota_bytes - MIN(quota.used_bytes, quota.quota_bytes);
}

struct tree_quota tree_tightest_quota(const struct tree *t, uint64_t node)
{
    struct tree_quota tightest = {0};

    for (const struct quota_use *use;
         !map_is_empty(&t->quota_uses) && (use = next_quota(t, &node));) {
        struct tree_quota quota = {use->quota_bytes, use->used_bytes, use->directory};

        if (tightest.quota_bytes == 0 || room_in(quota) < room_in(tightest))
            tightest = quota;
    }
    return tightest;
}
