/* table.h: the inside of a watch table, for the files of this folder only. */
#pragma once

#include "server/tree/maps.h"
#include "server/watch/watch.h"

struct watcher {
    struct watch_table *table;
    uint64_t number; /* Unique. Watchers hear of a change in this order, so runs can be repeated. */
    uint64_t session;
    const struct watch_handlers *handlers;
    void *context;
    struct set nodes;
    struct map paths; /* Each struct watched_path that it watches, by its address. */
    size_t count, path_bytes, data_watches;
    uint64_t last_notice; /* The last notice that it was given, so that it hears of none twice. */
};

struct watch_table {
    uint64_t last_number; /* The number of the newest watcher. */
    uint64_t last_notice; /* Rises with each thing that watchers are told of. */
    size_t count, path_bytes;
    struct map watchers;   /* By number. */
    struct pairs sessions; /* (session, watcher) */
    struct pairs nodes;    /* (node, watcher) */
    struct map paths;      /* From a hash to a list of struct watched_path. */
    size_t recursive_count;
    struct path_watch_counts path_counts;
    struct buffer path;
};

static inline bool has_room(const struct watcher *w)
{
    return w->count < WATCHES_PER_WATCHER_MAX && w->table->count < WATCHES_MAX;
}

void paths_notify(struct watch_table *table, const struct tree *t,
                  const struct tree_change *change);
void paths_forget(struct watcher *w);
