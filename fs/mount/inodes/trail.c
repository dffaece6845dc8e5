#include "fs/mount/inodes/trail.h"

bool trail_is_empty(const struct trail *trail)
{
    return route_length(&trail->hops) == 0 && trail->wrong_dir == 0 && trail->synced_ms == 0 &&
           trail->first_ms == 0;
}

void trail_forgive(struct trail *trail, const struct cache *cache)
{
    for (unsigned i = route_length(&trail->hops); i-- > 0;)
        if (hop_has_fallen(route_hop(&trail->hops, i), cache))
            g_array_remove_index(trail->hops.hops, i);
    trail->wrong_dir = 0;
}

/* The thread has found the node anew, so the false ways by which it found it before are void. */
static void drop_false_ways(struct trail *trail, const struct node *node, const struct cache *cache)
{
    bool leads_there = false;

    for (unsigned i = route_length(&trail->hops); i-- > 0;) {
        const struct hop *hop = route_hop(&trail->hops, i);

        leads_there = hop->node == node->stat.id || (leads_there && hop->is_symlink);
        if (leads_there && hop_has_fallen(hop, cache))
            g_array_remove_index(trail->hops.hops, i);
    }
    if (node->stat.id == trail->wrong_dir)
        trail->wrong_dir = 0;
}

void trail_note_lookup(struct trail *trail, int64_t now_ms)
{
    if (trail->first_ms == 0 && trail->synced_ms == 0)
        trail->first_ms = now_ms;
    trail->last_ms = now_ms;
}

void trail_note_sync(struct trail *trail, int64_t now_ms)
{
    trail->synced_ms = now_ms;
}

/* The index of the first of the symlinks that end the trail. */
static unsigned loose_links_at(const struct trail *trail)
{
    unsigned at = route_length(&trail->hops);

    while (at > 0 && route_hop(&trail->hops, at - 1)->is_symlink)
        at--;
    return at;
}

void trail_drop_loose_links(struct trail *trail)
{
    if (trail->hops.hops)
        g_array_set_size(trail->hops.hops, loose_links_at(trail));
}

/* A directory is in the trail only once, so the links that have just led to it move before it. */
static void tie_loose_links(struct trail *trail, uint64_t dir)
{
    GArray *hops = trail->hops.hops;
    unsigned first = loose_links_at(trail), to = first - 1;

    while (route_hop(&trail->hops, to)->node != dir)
        to--;
    for (unsigned i = first; i < hops->len; i++) {
        struct hop link = *route_hop(&trail->hops, i);

        g_array_remove_index(hops, i);
        g_array_insert_vals(hops, to++, &link, 1);
    }
}

void trail_note_found(struct trail *trail, const struct file *found)
{
    const struct node *node = found->node;

    if (found->role != ROLE_NODE || !node->parent || node->stat.kind == COORD_FILE)
        return;
    struct hop hop = hop_to(node, &found->cluster->mirror.cache);

    hop.at_ms = cluster_now_ms(found->cluster);
    drop_false_ways(trail, node, &found->cluster->mirror.cache);
    if (trail->synced_ms != 0)
        return;
    route_append(&trail->hops, &hop);
    if (!hop.is_symlink)
        tie_loose_links(trail, hop.node);
}

void trail_confirm(struct trail *trail, const struct cache *cache, int64_t before_ms,
                   uint64_t moved)
{
    struct route doubted = {0};
    bool follows_doubted_link = false;

    for (unsigned i = 0; i < route_length(&trail->hops); i++) {
        const struct hop *hop = route_hop(&trail->hops, i);
        bool is_doubted =
            hop->node != moved && (hop->at_ms >= before_ms || hop_has_fallen(hop, cache));

        if (is_doubted || follows_doubted_link)
            route_append(&doubted, hop);
        follows_doubted_link = hop->is_symlink && (is_doubted || follows_doubted_link);
    }
    route_clear(&trail->hops);
    trail->hops = doubted;
    if (trail->synced_ms < before_ms)
        trail->synced_ms = 0;
}

void trail_confirm_climbs(struct trail *trail, int64_t before_ms, int64_t reparented_ms)
{
    if (trail->first_ms > reparented_ms)
        trail->first_ms = trail->last_ms < before_ms ? 0 : MAX(trail->first_ms, before_ms);
}

void trail_clear(struct trail *trail)
{
    route_clear(&trail->hops);
    trail->first_ms = 0;
}

static bool contains(uint64_t dir, struct subjects subjects)
{
    return node_is_within(subjects.nodes[0], dir) || node_is_within(subjects.nodes[1], dir);
}

/* A symlink led towards the subjects if the first directory after it did. */
void trail_find_basis(const struct trail *trail, struct subjects subjects, struct route *basis)
{
    for (unsigned dir = 0, first = 0; dir < route_length(&trail->hops); dir++) {
        if (route_hop(&trail->hops, dir)->is_symlink)
            continue;
        bool leads_there = contains(route_hop(&trail->hops, dir)->node, subjects);

        for (; first <= dir; first++)
            if (leads_there)
                route_append(basis, route_hop(&trail->hops, first));
    }
}

void trail_judge(struct trail *trail, const struct route *basis, const struct cache *cache)
{
    const struct hop *dir = route_first_fallen(basis, cache);

    if (!dir)
        return;
    while (dir->is_symlink && dir != route_hop(basis, route_length(basis) - 1))
        dir++;
    trail->wrong_dir = dir->node;
}

bool trail_misleads(const struct trail *trail, struct subjects subjects)
{
    return trail->wrong_dir != 0 && contains(trail->wrong_dir, subjects);
}

void trail_blame(struct trail *trail, uint64_t dir)
{
    trail->wrong_dir = dir;
    trail->first_ms = 0;
}

bool trail_doubts(const struct trail *trail, const struct node *dir, const struct cache *cache)
{
    struct subjects subjects = {{dir}};
    struct route basis = {0};

    trail_find_basis(trail, subjects, &basis);
    bool has_fallen = route_first_fallen(&basis, cache);

    route_clear(&basis);
    return has_fallen || trail_misleads(trail, subjects);
}
