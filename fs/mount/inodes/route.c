#include "fs/mount/inodes/route.h"

#include <xxhash.h>

/* A thread that only looks at directories adds hops for ever, so old ones are dropped. What is kept
 * covers the two deepest paths of a rename. */
enum { HOPS_KEPT = 2 * COORD_PATH_DEPTH_MAX + 64, HOPS_MAX = HOPS_KEPT + 64 };

uint64_t name_hash(const char *name)
{
    return XXH3_64bits(name, strlen(name));
}

void route_append(struct route *route, const struct hop *hop)
{
    for (unsigned i = 0; i < MIN(route_length(route), ROUTE_CHECKS_MAX); i++) {
        struct hop *known = &g_array_index(route->hops, struct hop, route_length(route) - 1 - i);

        if (known->node == hop->node && known->dir == hop->dir &&
            known->name_hash == hop->name_hash && known->mode == hop->mode &&
            known->uid == hop->uid && known->gid == hop->gid) {
            known->at_ms = MAX(known->at_ms, hop->at_ms);
            return;
        }
    }
    if (!route->hops)
        route->hops = g_array_new(FALSE, FALSE, sizeof *hop);
    if (route->hops->len == HOPS_MAX)
        g_array_remove_range(route->hops, 0, HOPS_MAX - HOPS_KEPT);
    g_array_append_val(route->hops, *hop);
}

static struct hop hop_by_name(uint64_t dir, const char *name, const struct coord_stat *stat,
                              const struct cache *cache)
{
    return (struct hop){dir,
                        stat->id,
                        name_hash(name),
                        stat->mode,
                        stat->uid,
                        stat->gid,
                        .is_symlink = stat->kind == COORD_SYMLINK,
                        .is_from_root = dir == cache->root->stat.id};
}

struct hop hop_to(const struct node *node, const struct cache *cache)
{
    return hop_by_name(node->parent->stat.id, node->name, &node->stat, cache);
}

static bool is_unpublished(const struct node *node)
{
    return !node->parent && !node->removed && node->stat.kind == COORD_FILE;
}

bool hop_has_fallen(const struct hop *hop, const struct cache *cache)
{
    const struct node *node = cache_find(cache, hop->node);

    if (hop->is_from_root && hop->dir != cache->root->stat.id)
        return true;
    if (node && is_unpublished(node))
        return false;
    return !node || !node->parent || node->parent->stat.id != hop->dir ||
           name_hash(node->name) != hop->name_hash;
}

void route_add(struct route *route, const struct node *node, const struct cache *cache)
{
    if (!node->parent)
        return;
    struct hop hop = hop_to(node, cache);

    route_append(route, &hop);
}

void route_add_new_file(struct route *route, const struct node *node, const char *name,
                        const struct cache *cache)
{
    struct hop hop = hop_by_name(node->stat.parent, name, &node->stat, cache);

    route_append(route, &hop);
}

void route_extend(struct route *route, const struct route *more)
{
    for (unsigned i = 0; i < route_length(more); i++)
        route_append(route, route_hop(more, i));
}

void route_join(struct route *route, struct route *more)
{
    route_extend(route, more);
    route_clear(more);
}

void route_clear(struct route *route)
{
    g_clear_pointer(&route->hops, g_array_unref);
}

void route_drop_name(struct route *route, uint64_t dir, uint64_t hash)
{
    for (unsigned i = route_length(route); i-- > 0;)
        if (route_hop(route, i)->dir == dir && route_hop(route, i)->name_hash == hash)
            g_array_remove_index(route->hops, i);
}

bool route_passes(const struct route *route, uint64_t node)
{
    for (unsigned i = 0; i < route_length(route); i++)
        if (route_hop(route, i)->node == node)
            return true;
    return false;
}

const struct hop *route_first_fallen(const struct route *route, const struct cache *cache)
{
    for (unsigned i = 0; i < route_length(route); i++)
        if (hop_has_fallen(route_hop(route, i), cache))
            return route_hop(route, i);
    return NULL;
}

bool route_stands(const struct route *route, const struct cache *cache)
{
    if (route_first_fallen(route, cache))
        return false;
    for (unsigned i = 0; i < route_length(route); i++) {
        const struct hop *hop = route_hop(route, i);
        const struct coord_stat *stat = &cache_find(cache, hop->node)->stat;

        if (stat->mode != hop->mode || stat->uid != hop->uid || stat->gid != hop->gid)
            return false;
    }
    return true;
}

uint32_t route_checks(const struct route *route, const struct cache *cache,
                      struct coord_op checks[ROUTE_CHECKS_MAX])
{
    uint32_t count = 0;

    INVARIANT(route_length(route) <= ROUTE_CHECKS_MAX);
    for (unsigned i = 0; i < route_length(route); i++) {
        const struct hop *hop = route_hop(route, i);
        const struct node *node = cache_find(cache, hop->node);

        if (!is_unpublished(node))
            checks[count++] = (struct coord_op){.kind = COORD_OP_CHECK,
                                                .flags = COORD_IF_ID,
                                                .at = hop->dir,
                                                .path = bytes_of_text(node->name),
                                                .id = hop->node};
    }
    return count;
}
