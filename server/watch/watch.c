/* watch.c: the table, its watchers, and subscriptions by node. */
#include "server/watch/table.h"

#include "lib/base.h"

#include <stdlib.h>

struct watch_table *watch_table_new(void)
{
    return allocated(calloc(1, sizeof(struct watch_table)));
}

void watch_table_free(struct watch_table *table)
{
    INVARIANT(map_is_empty(&table->watchers));
    buffer_free(&table->path);
    free(table);
}

size_t watch_table_count(const struct watch_table *table)
{
    return table->count;
}

struct watcher *watcher_new(struct watch_table *table, uint64_t session,
                            const struct watch_handlers *handlers, void *context)
{
    struct watcher *w = allocated(malloc(sizeof *w));

    *w = (struct watcher){.table = table,
                          .number = ++table->last_number,
                          .session = session,
                          .handlers = handlers,
                          .context = context};
    map_put(&table->watchers, w->number, w);
    if (handlers->node_event)
        pairs_add(&table->sessions, session, w->number);
    return w;
}

void watcher_free(struct watcher *w)
{
    if (!w)
        return;
    for (uint64_t node = 0; set_seek(&w->nodes, &node);)
        unwatch_node(w, node);
    paths_forget(w);
    pairs_remove(&w->table->sessions, w->session, w->number);
    map_put(&w->table->watchers, w->number, NULL);
    free(w);
}

int watch_node(struct watcher *w, uint64_t node)
{
    if (set_has(&w->nodes, node))
        return 0;
    if (!has_room(w))
        return -ENOSPC;
    set_add(&w->nodes, node);
    pairs_add(&w->table->nodes, node, w->number);
    w->count++;
    w->table->count++;
    return 0;
}

void unwatch_node(struct watcher *w, uint64_t node)
{
    if (!set_remove(&w->nodes, node))
        return;
    pairs_remove(&w->table->nodes, node, w->number);
    w->count--;
    w->table->count--;
}

static struct watcher *next_watcher(const struct watch_table *table, const struct pairs *index,
                                    uint64_t key, const struct watcher *after)
{
    uint64_t number = pairs_next(index, key, after ? after->number : 0);
    return number ? map_get(&table->watchers, number) : NULL;
}

/* Tells the watchers that the index lists under `key`, except those that have had this notice. */
static void deliver(const struct watch_table *table, const struct pairs *index, uint64_t key,
                    const struct tree_change *cause, const struct coord_event *event)
{
    for (struct watcher *w = NULL; (w = next_watcher(table, index, key, w));) {
        if (w->last_notice != table->last_notice)
            w->handlers->node_event(w->context, cause, event);
        w->last_notice = table->last_notice;
    }
}

/* Tells the subscribers of a node that a move has replaced, and unsubscribes them. Those that also
 * follow its parent learn of it from the move itself. */
static void end_replaced(struct watch_table *table, const struct tree_change *change)
{
    struct coord_event removed = {
        .kind = COORD_REMOVED, .zxid = change->event.zxid, .entry = change->replaced_entry};

    for (struct watcher *w; (w = next_watcher(table, &table->nodes, change->replaced, NULL));) {
        if (!set_has(&w->nodes, removed.entry.stat.parent))
            w->handlers->node_event(w->context, change, &removed);
        unwatch_node(w, change->replaced);
    }
}

static void nodes_notify(struct watch_table *table, const struct tree_change *change)
{
    const struct coord_event *event = &change->event;
    const struct coord_stat *stat = &event->entry.stat;
    const struct coord_event *brief = event;
    struct coord_event bare;

    if (!tree_entry_of(change->node, false).has_data) {
        bare = *event;
        bare.entry.has_data = false;
        bare.entry.data = (struct bytes){0};
        brief = &bare;
    }
    if (change->replaced)
        end_replaced(table, change);
    /* These events leave the data as it was, so a large value is not sent again. */
    bool keeps_data = event->kind == COORD_TOUCHED || event->kind == COORD_ATTRIBUTED;
    deliver(table, &table->nodes, stat->id, change, keeps_data ? brief : event);
    if (event->kind != COORD_TOUCHED)
        deliver(table, &table->nodes, stat->parent, change, brief);
    if (event->kind == COORD_MOVED)
        deliver(table, &table->nodes, event->from_parent, change, brief);
    if (event->kind == COORD_REMOVED)
        for (struct watcher *w; (w = next_watcher(table, &table->nodes, stat->id, NULL));)
            unwatch_node(w, stat->id);
}

void watch_table_notify(struct watch_table *table, const struct tree *t,
                        const struct tree_change *change)
{
    table->last_notice++;
    if (change->event.kind == COORD_GRANTED) {
        deliver(table, &table->sessions, change->session, change, &change->event);
        return;
    }
    if (!pairs_are_empty(&table->nodes))
        nodes_notify(table, change);
    if (!map_is_empty(&table->paths))
        paths_notify(table, t, change);
}
