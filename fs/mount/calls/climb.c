#include "fs/mount/calls/climb.h"

/* Takes NULL for the first, and returns NULL after the last. */
static const struct node *next_climbed(const struct request *r, const struct node *previous)
{
    const struct node *dir =
        previous ? previous->parent
                 : cache_find(&r->mount->cluster.mirror.cache, r->inspection->working_directory);

    if (dir && node_is_within(r->file->node, dir->stat.id) &&
        (!r->to_dir || node_is_within(r->to_dir->file->node, dir->stat.id)))
        return NULL;
    return dir;
}

void climb_add_hops(const struct request *r, struct route *route)
{
    for (const struct node *dir = NULL; (dir = next_climbed(r, dir));)
        route_add(route, dir, &r->mount->cluster.mirror.cache);
}

static bool may_move(const struct node *dir, int64_t since_ms)
{
    const struct file *file = file_find(dir, ROLE_NODE, 0);

    return file && replay_moves_entry_since(file, since_ms);
}

bool climb_may_have_strayed(const struct request *r, int64_t since_ms)
{
    for (const struct node *dir = NULL; (dir = next_climbed(r, dir));)
        if (may_move(dir, since_ms))
            return true;
    return false;
}

uint64_t climb_prepare_retry(const struct request *r)
{
    if (!r->inspection || !climb_may_have_strayed(r, INT64_MAX))
        return 0;
    inodes_changed(next_climbed(r, NULL));
    return r->inspection->working_directory;
}

void climb_note_start(const struct request *r)
{
    struct walk *walk = walk_find(&r->mount->walks, r->call.caller.thread);

    if (!walk || walk->starts > 0 || walk->retry.moving_start != r->file->node->stat.id)
        return;
    for (const struct node *dir = r->file->node; dir; dir = dir->parent)
        if (may_move(dir, INT64_MAX))
            return;
    walk->retry.moving_start = 0;
}
