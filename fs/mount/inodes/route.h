/* route.h: the names that the kernel followed to reach a file. It got them from the cache, which
 * may trail, so a change or a lock must make sure that the route is still the true one. */
#pragma once

#include "fs/mount/base/cluster.h"

/* A longer route is cheaper to check by catching up. */
enum { ROUTE_CHECKS_MAX = 16 };

/* One lookup that found a node. It has only ids, so a route can outlive its nodes. A hop has fallen
 * once the cache no longer has that node under that name. */
struct hop {
    uint64_t dir, node;
    uint64_t name_hash;
    uint32_t mode, uid, gid;
    bool is_symlink;
    bool is_from_root; /* With -o root, another directory can become the root. */
    int64_t at_ms;     /* When this lookup was last made, or 0 if that is not known. */
};

struct route {
    GArray *hops; /* NULL until there is one. */
};

uint64_t name_hash(const char *name);

/* The node must have a place in the tree. */
struct hop hop_to(const struct node *node, const struct cache *cache);
/* Whether the cache no longer has the hop's node under that name. */
bool hop_has_fallen(const struct hop *hop, const struct cache *cache);

void route_append(struct route *route, const struct hop *hop);
/* Ignores a node that has no place in the tree. */
void route_add(struct route *route, const struct node *node, const struct cache *cache);
/* For a new file of this host. Its hop stands until it is published, and is then like any other. */
void route_add_new_file(struct route *route, const struct node *node, const char *name,
                        const struct cache *cache);
/* Copy, and move, all of the second route's hops to the end of the first. */
void route_extend(struct route *route, const struct route *more);
void route_join(struct route *route, struct route *more);
void route_clear(struct route *route);
/* Removes the hops that went through that name in that directory. */
void route_drop_name(struct route *route, uint64_t dir, uint64_t hash);

static inline unsigned route_length(const struct route *route)
{
    return route->hops ? route->hops->len : 0;
}

static inline const struct hop *route_hop(const struct route *route, unsigned index)
{
    return &g_array_index(route->hops, struct hop, index);
}

bool route_passes(const struct route *route, uint64_t node);

/* Returns the first hop that has fallen, or NULL. */
const struct hop *route_first_fallen(const struct route *route, const struct cache *cache);

/* Whether no hop has fallen, and each still has the mode and owner that the kernel judged by. */
bool route_stands(const struct route *route, const struct cache *cache);

/* Stores a check of each hop, for the start of a transaction, and returns how many. No hop may have
 * fallen. The operations borrow their names from the cache. */
uint32_t route_checks(const struct route *route, const struct cache *cache,
                      struct coord_op checks[ROUTE_CHECKS_MAX]);
