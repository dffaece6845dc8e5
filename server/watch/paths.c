/* paths.c: ZooKeeper's watches, which belong to a path whether or not a node has it. */
#include "server/watch/table.h"

#include "lib/base.h"
#include "server/tree/zk/view.h"

#include <stdlib.h>
#include <xxhash.h>

enum { MODES = 4, ALL_MODES = (1 << MODES) - 1, ONE_SHOT = WATCH_DATA | WATCH_CHILDREN };

struct watched_path {
    struct watched_path *next; /* The next path with the same hash. */
    struct set watchers[MODES];
    size_t watches, data_watches;
    size_t len;
    uint8_t text[];
};

static uint64_t hash_of(struct bytes path)
{
    return XXH3_64bits(path.at, path.len);
}

static struct watched_path *find(const struct watch_table *table, struct bytes path)
{
    struct watched_path *p = map_get(&table->paths, hash_of(path));

    while (p && !bytes_equal(bytes_of(p->text, p->len), path))
        p = p->next;
    return p;
}

static struct watched_path *add(struct watch_table *table, struct bytes path)
{
    struct watched_path *p = allocated(calloc(1, sizeof *p + path.len));

    p->len = path.len;
    if (path.len > 0)
        memcpy(p->text, path.at, path.len);
    p->next = map_put(&table->paths, hash_of(path), p);
    return p;
}

static void drop_if_unwatched(struct watch_table *table, struct watched_path *p)
{
    if (p->watches > 0)
        return;
    uint64_t hash = hash_of(bytes_of(p->text, p->len));
    struct watched_path *first = map_get(&table->paths, hash);
    struct watched_path **link = &first;

    while (*link != p)
        link = &(*link)->next;
    *link = p->next;
    map_put(&table->paths, hash, first);
    free(p);
}

static unsigned modes_on(const struct watched_path *p, const struct watcher *w)
{
    unsigned modes = 0;

    for (int i = 0; p && i < MODES; i++)
        modes |= (unsigned)set_has(&p->watchers[i], w->number) << i;
    return modes;
}

struct path_watch_counts watch_table_path_counts(const struct watch_table *table)
{
    return table->path_counts;
}

/* In the functions below, `sign` is 1 for a watch that is added and -1 for one that is removed. */

/* `nonzero` counts the counters that are not 0. */
static void step_counter(size_t *counter, size_t *nonzero, int sign)
{
    *nonzero -= *counter > 0;
    *counter += (size_t)sign;
    *nonzero += *counter > 0;
}

static void account(struct watcher *w, struct watched_path *p, unsigned mode, int sign)
{
    struct path_watch_counts *counts = &w->table->path_counts;

    counts->watches += (size_t)sign;
    if (mode != WATCH_CHILDREN) {
        counts->data_watches += (size_t)sign;
        step_counter(&p->data_watches, &counts->data_paths, sign);
        step_counter(&w->data_watches, &counts->data_watchers, sign);
    }
    p->watches += (size_t)sign;
    w->count += (size_t)sign;
    w->path_bytes += (size_t)sign * (WATCH_PATH_COST_BYTES + p->len);
    w->table->path_bytes += (size_t)sign * (WATCH_PATH_COST_BYTES + p->len);
    w->table->count += (size_t)sign;
    w->table->recursive_count += mode == WATCH_RECURSIVE ? (size_t)sign : 0;
    map_put(&w->paths, (uintptr_t)p, modes_on(p, w) ? p : NULL);
}

static unsigned remove_modes(struct watcher *w, struct watched_path *p, unsigned modes)
{
    unsigned had = 0;

    for (int i = 0; i < MODES; i++) {
        if (modes & 1U << i && set_remove(&p->watchers[i], w->number)) {
            had |= 1U << i;
            account(w, p, 1U << i, -1);
        }
    }
    return had;
}

int watch_path(struct watcher *w, struct bytes path, enum watch_mode mode)
{
    struct watched_path *p = find(w->table, path);

    if (modes_on(p, w) & mode)
        return 0;
    if (!has_room(w) || w->path_bytes + path.len > WATCH_PATH_BYTES_PER_WATCHER_MAX ||
        w->table->path_bytes + path.len > WATCH_PATH_BYTES_MAX)
        return -ENOSPC;
    if (!p)
        p = add(w->table, path);
    set_add(&p->watchers[__builtin_ctz(mode)], w->number);
    account(w, p, mode, 1);
    return 0;
}

unsigned watched_path(const struct watcher *w, struct bytes path, unsigned modes)
{
    return modes_on(find(w->table, path), w) & modes;
}

unsigned unwatch_path(struct watcher *w, struct bytes path, unsigned modes)
{
    struct watched_path *p = find(w->table, path);

    if (!p)
        return 0;
    unsigned had = remove_modes(w, p, modes);
    drop_if_unwatched(w->table, p);
    return had;
}

void paths_forget(struct watcher *w)
{
    struct watched_path *p;

    for (uint64_t address = 0; (p = map_seek(&w->paths, &address));) {
        remove_modes(w, p, ALL_MODES);
        drop_if_unwatched(w->table, p);
    }
}

static void deliver(struct watch_table *table, struct path_notice *n, struct bytes watched,
                    unsigned modes)
{
    struct watched_path *p = find(table, watched);

    if (!p)
        return;
    for (int i = 0; i < MODES; i++) {
        n->once = 1U << i & ONE_SHOT;
        for (uint64_t number = 0; modes & 1U << i && set_seek(&p->watchers[i], &number); number++) {
            struct watcher *w = map_get(&table->watchers, number);
            if (w->last_notice != table->last_notice && !w->handlers->path_event(w->context, n))
                continue;
            w->last_notice = table->last_notice;
            remove_modes(w, p, 1U << i & ONE_SHOT);
        }
    }
    drop_if_unwatched(table, p);
}

static struct bytes parent_of(struct bytes path)
{
    const uint8_t *slash = memrchr(path.at, '/', path.len);
    return bytes_of(path.at, slash == path.at ? 1 : (size_t)(slash - path.at));
}

static void announce(struct watch_table *table, const struct tree *t, enum watch_event event,
                     const struct node_record *node, const struct node_record *child)
{
    static const unsigned hearers[] = {
        [WATCH_CREATED] = ALL_MODES & ~WATCH_CHILDREN,
        [WATCH_DELETED] = ALL_MODES,
        [WATCH_WRITTEN] = ALL_MODES & ~WATCH_CHILDREN,
        [WATCH_CHILDREN_CHANGED] = WATCH_CHILDREN | WATCH_PERSISTENT,
    };

    if (!(node->flags & NODE_IN_ZK))
        return;
    table->last_notice++;
    table->path.len = 0;
    zk_view_path(t, node, &table->path);

    struct path_notice n = {
        .event = event, .path = buffer_bytes(&table->path), .node = node, .child = child};
    deliver(table, &n, n.path, hearers[event]);
    if (table->recursive_count == 0 || event == WATCH_CHILDREN_CHANGED)
        return;
    for (struct bytes above = n.path; above.len > 1;) {
        above = parent_of(above);
        n.levels++;
        deliver(table, &n, above, WATCH_RECURSIVE);
    }
}

static void announce_children(struct watch_table *table, const struct tree *t,
                              const struct node_record *child)
{
    struct node_record parent;

    if (tree_node(t, child->parent, &parent))
        announce(table, t, WATCH_CHILDREN_CHANGED, &parent, child);
}

/* A file that is renamed over another is how a shell replaces a value: to a path it is a write. */
static void announce_move(struct watch_table *table, const struct tree *t,
                          const struct tree_change *change)
{
    struct node_record old = *change->node;
    struct node_record old_parent;

    INVARIANT(tree_node(t, change->event.from_parent, &old_parent));
    old.parent = old_parent.id;
    old.name = change->event.from_name;
    old.long_name = change->from_long_name;
    old.flags = old_parent.flags;
    announce(table, t, WATCH_DELETED, &old, NULL);
    announce(table, t, change->replaced ? WATCH_WRITTEN : WATCH_CREATED, change->node, NULL);
    announce(table, t, WATCH_CHILDREN_CHANGED, &old_parent, &old);
    if (!change->replaced && old.parent != change->node->parent)
        announce_children(table, t, change->node);
}

void paths_notify(struct watch_table *table, const struct tree *t, const struct tree_change *change)
{
    uint8_t kind = change->event.kind;

    if (kind == COORD_WRITTEN || kind == COORD_APPENDED || change->rewritten) {
        announce(table, t, WATCH_WRITTEN, change->node, NULL);
    } else if (kind == COORD_MOVED) {
        announce_move(table, t, change);
    } else if ((kind == COORD_CREATED || kind == COORD_REMOVED) && !change->reshaped) {
        announce(table, t, kind == COORD_CREATED ? WATCH_CREATED : WATCH_DELETED, change->node,
                 NULL);
        announce_children(table, t, change->node);
    }
}
