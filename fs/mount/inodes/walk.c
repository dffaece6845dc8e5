#include "fs/mount/inodes/walk.h"

/* We never hear that a thread has ended, so the walks that are longest idle are dropped. */
enum { WALKS_MAX = 2048 };

void walks_init(struct walks *walks)
{
    *walks = (struct walks){.by_thread = g_hash_table_new(NULL, NULL)};
}

static void drop(struct walks *walks, struct walk *walk)
{
    g_hash_table_remove(walks->by_thread, GINT_TO_POINTER(walk->thread));
    g_queue_unlink(&walks->by_age, &walk->link);
    walk_free(walk);
}

void walks_destroy(struct walks *walks)
{
    while (walks->by_age.head)
        drop(walks, walks->by_age.head->data);
    g_hash_table_unref(walks->by_thread);
}

struct walk *walk_find(const struct walks *walks, pid_t thread)
{
    return g_hash_table_lookup(walks->by_thread, GINT_TO_POINTER(thread));
}

static bool has_begun(const struct walk *walk)
{
    return walk->starts > 0 || walk->retry.is_due;
}

void walks_confirm(struct walks *walks, const struct cache *cache, int64_t before_ms,
                   uint64_t moved)
{
    for (GList *link = walks->by_age.head, *next; link; link = next) {
        struct walk *walk = link->data;

        next = link->next;
        trail_confirm(&walk->trail, cache, before_ms, moved);
        if (walk->last.at_ms < before_ms && route_stands(&walk->route, cache))
            route_clear(&walk->route);
        if (!has_begun(walk) && trail_is_empty(&walk->trail))
            drop(walks, walk);
    }
}

void walks_confirm_climbs(const struct walks *walks, int64_t before_ms, int64_t reparented_ms)
{
    for (const GList *link = walks->by_age.head; link; link = link->next)
        trail_confirm_climbs(&((struct walk *)link->data)->trail, before_ms, reparented_ms);
}

struct walk *walk_take(struct walks *walks, pid_t thread)
{
    struct walk *walk = walk_find(walks, thread);

    if (!walk || !has_begun(walk))
        return NULL;
    struct walk *taken = g_memdup2(walk, sizeof *walk);

    *walk = (struct walk){.trail = walk->trail, .thread = thread, .link = walk->link};
    taken->trail = (struct trail){0};
    if (trail_is_empty(&walk->trail))
        drop(walks, walk);
    return taken;
}

struct walk *walk_of(struct walks *walks, pid_t thread)
{
    if (thread == 0)
        return NULL;
    struct walk *walk = walk_find(walks, thread);

    if (walk) {
        g_queue_unlink(&walks->by_age, &walk->link);
    } else {
        if (walks->by_age.length == WALKS_MAX)
            drop(walks, walks->by_age.head->data);
        walk = g_new(struct walk, 1);
        *walk = (struct walk){.thread = thread, .link.data = walk};
        g_hash_table_insert(walks->by_thread, GINT_TO_POINTER(thread), walk);
    }
    g_queue_push_tail_link(&walks->by_age, &walk->link);
    return walk;
}

void walk_set_own(struct walk *walk, struct inode *owned)
{
    if (walk->own)
        inode_unpin(walk->own);
    inode_assign(&walk->own, owned);
    if (owned)
        inode_pin(owned);
}

void walk_free(struct walk *walk)
{
    if (!walk)
        return;
    walk_set_own(walk, NULL);
    route_clear(&walk->route);
    route_clear(&walk->former);
    route_clear(&walk->basis);
    route_clear(&walk->trail.hops);
    g_free(walk);
}

/* Counts a lookup that neither continues the last one nor repeats it, as the kernel does when its
 * entry for a name turns out to be outdated. After ".." a path only seems to start again. */
static void note_start(struct walk *walk)
{
    walk->starts++;
    if (!walk->last.is_dead_end)
        return;
    route_clear(&walk->former);
    route_join(&walk->former, &walk->route);
    if (walk->retry.paths == 1) { /* The retry has ended without us, and this is another call. */
        walk->retry = (struct retry){0};
        walk_set_own(walk, NULL);
    }
}

void walk_note_lookup(struct walk *walk, const struct inode *dir, const char *name,
                      const struct inode *found)
{
    if (!walk)
        return;
    const struct cache *cache = &dir->file->cluster->mirror.cache;
    uint64_t hash = name_hash(name);
    bool repeats = dir->id == walk->last.dir && hash == walk->last.name_hash;

    if (!repeats && !walk->last.is_link && dir->id != walk->last.found)
        note_start(walk);
    if (!repeats && !walk->last.is_link)
        trail_drop_loose_links(&walk->trail);
    if (found)
        trail_note_found(&walk->trail, found->file);
    else /* No path goes on from a missing name, so what had the name before is not on the way. */
        route_drop_name(&walk->route, dir->file->node->stat.id, hash);
    if (found && found->file->birth)
        route_add_new_file(&walk->route, found->file->node, name, cache);
    else if (found && found->file->role == ROLE_NODE)
        route_add(&walk->route, found->file->node, cache);
    if (!repeats)
        walk->last.found_before = walk->last.found;
    walk->last.dir = dir->id;
    walk->last.name_hash = hash;
    walk->last.found = found ? found->id : 0;
    walk->last.is_dead_end = !found || S_ISREG(file_mode(found->file));
    walk->last.is_link = false;
    walk->last.is_final = found && (repeats || found->id == walk->retry.first_end);
    walk->last.at_ms = cluster_now_ms(dir->file->cluster);
    trail_note_lookup(&walk->trail, walk->last.at_ms);
}

void walk_note_refusal(struct walk *walk, const struct inode *dir, const char *name, bool is_last)
{
    walk_note_lookup(walk, dir, name, NULL);
    if (walk && is_last)
        walk->last.found_before = 0;
}

void walk_note_link(struct walk *walk)
{
    if (walk)
        walk->last.is_link = true;
}

static bool was_last_for(const struct walk *walk, const struct inode *dir, const char *name)
{
    return walk->last.dir == dir->id && walk->last.name_hash == name_hash(name);
}

bool walk_has_missed(const struct walk *walk, const struct inode *dir, const char *name)
{
    return walk && walk->last.found == 0 && was_last_for(walk, dir, name);
}

bool walk_has_found(const struct walk *walk, const struct inode *dir, const char *name)
{
    return walk && walk->last.is_final && was_last_for(walk, dir, name);
}

uint64_t walk_found_elsewhere(const struct walk *walk, const struct inode *dir, const char *name)
{
    if (!walk)
        return 0;
    return was_last_for(walk, dir, name) ? walk->last.found_before : walk->last.found;
}

bool walk_ends_at(const struct walk *walk, const struct inode *inode)
{
    return walk && walk->last.found == inode->id;
}

bool walk_is_retry(const struct walk *walk)
{
    return walk && walk->retry.is_due;
}

/* A rename starts twice for each path: the kernel finds both directories before either name. */
bool walk_is_fresh(const struct walk *walk)
{
    return walk_is_retry(walk) && walk->retry.has_caught_up &&
           walk->starts <= walk->retry.paths * walk->retry.paths;
}
