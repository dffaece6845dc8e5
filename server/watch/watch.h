/* watch.h: who hears of which change, for both front ends. It is local to one server.
 *   W1  A watcher hears of a change at most once, inside the tree_apply() that made it.
 *   W2  A change costs the number of those who hear of it, not the size of the table. */
#pragma once

#include "server/tree/tree.h"

enum {
    WATCHES_PER_WATCHER_MAX = 1 << 21,
    WATCHES_MAX = 1 << 25,
    /* What a path watch counts for in the next two limits, besides its path. */
    WATCH_PATH_COST_BYTES = 128,
    WATCH_PATH_BYTES_PER_WATCHER_MAX = 128 << 20,
    WATCH_PATH_BYTES_MAX = 512 << 20,
};

struct watch_table;
struct watcher;

/* ZooKeeper's kinds of watch, as bits, and its numbers for events. */
enum watch_mode { WATCH_DATA = 1, WATCH_CHILDREN = 2, WATCH_PERSISTENT = 4, WATCH_RECURSIVE = 8 };
enum watch_event { WATCH_CREATED = 1, WATCH_DELETED, WATCH_WRITTEN, WATCH_CHILDREN_CHANGED };

struct path_notice {
    enum watch_event event;
    struct bytes path;
    const struct node_record *node;  /* The node at `path`. */
    const struct node_record *child; /* WATCH_CHILDREN_CHANGED: the one that came or went. */
    int levels;                      /* How far `path` is below the watched path. */
    bool once;                       /* The watch is a one-shot one. */
};

/* A watcher needs only the handler for what it subscribes to. Handlers must not call into the
 * table: one that wants to drop its connection marks it, and frees the watcher later. */
struct watch_handlers {
    void (*node_event)(void *context, const struct tree_change *cause,
                       const struct coord_event *event);
    /* The node may be hidden from this watcher: that is for it to check. It returns false to keep
     * a one-shot watch for a later change. */
    bool (*path_event)(void *context, const struct path_notice *notice);
};

struct watch_table *watch_table_new(void);
/* Free its watchers first. */
void watch_table_free(struct watch_table *table);
size_t watch_table_count(const struct watch_table *table);

/* Counts of the watches on paths. To ZooKeeper, all but WATCH_CHILDREN are watches on data. */
struct path_watch_counts {
    size_t watches;
    size_t data_watches, data_paths, data_watchers;
};

struct path_watch_counts watch_table_path_counts(const struct watch_table *table);

/* Call from the tree's observer, for every change. */
void watch_table_notify(struct watch_table *table, const struct tree *t,
                        const struct tree_change *change);

/* One for each connection. It hears of its session's COORD_GRANTED without subscribing. */
struct watcher *watcher_new(struct watch_table *table, uint64_t session,
                            const struct watch_handlers *handlers, void *context);
void watcher_free(struct watcher *w);

/* Subscribes to a node that exists, to its data and to its children, as node.h describes.
 * Twice is as once. Returns 0, or -ENOSPC past a limit. */
int watch_node(struct watcher *w, uint64_t node);
void unwatch_node(struct watcher *w, uint64_t node);

/* Paths are ZooKeeper's, and need not exist. Returns 0, or -ENOSPC past a limit. */
int watch_path(struct watcher *w, struct bytes path, enum watch_mode mode);
/* Both return those of `modes` in which the watcher was watching the path. */
unsigned watched_path(const struct watcher *w, struct bytes path, unsigned modes);
unsigned unwatch_path(struct watcher *w, struct bytes path, unsigned modes);
