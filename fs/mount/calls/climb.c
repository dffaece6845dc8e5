#include "fs/mount/calls/climb.h"

static const struct node *start_of(const struct request *r)
{
    return cache_find(&r->mount->cluster.mirror.cache, r->inspection->working_directory);
}

/* Whether a path from that directory, which may be NULL, needs a ".." to reach a subject. */
static bool must_climb(const struct node *dir, struct subjects subjects)
{
    for (size_t i = 0; dir && i < COUNT(subjects.nodes); i++)
        if (subjects.nodes[i] && !node_is_within(subjects.nodes[i], dir->stat.id))
            return true;
    return false;
}

void climb_add_hops(const struct request *r, struct route *route)
{
    for (const struct node *dir = start_of(r); must_climb(dir, request_subjects(r));
         dir = dir->parent)
        route_add(route, dir, &r->mount->cluster.mirror.cache);
}

static bool may_move(const struct node *dir, int64_t since_ms)
{
    const struct file *file = file_find(dir, ROLE_NODE, 0);

    return file && replay_moves_entry_since(file, since_ms);
}

static bool may_have_strayed(const struct request *r, struct subjects subjects, int64_t since_ms)
{
    for (const struct node *dir = start_of(r); must_climb(dir, subjects); dir = dir->parent)
        if (may_move(dir, since_ms))
            return true;
    return false;
}

bool climb_may_have_strayed(const struct request *r, int64_t since_ms)
{
    return may_have_strayed(r, request_subjects(r), since_ms);
}

/* All below the first directory that is off the caller's way to the root was reached alike. */
void climb_judge_descriptor(const struct request *r, const struct node *subject,
                            struct trail *trail)
{
    if (trail->first_ms == 0 || !may_have_strayed(r, (struct subjects){{subject}}, trail->first_ms))
        return;
    while (subject->parent && !node_is_within(start_of(r), subject->parent->stat.id))
        subject = subject->parent;
    trail_blame(trail, subject->stat.id);
}

uint64_t climb_prepare_retry(const struct request *r)
{
    if (!r->inspection || !climb_may_have_strayed(r, INT64_MAX))
        return 0;
    inodes_changed(start_of(r));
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
