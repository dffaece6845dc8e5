/* cache.h: the part of the tree that this host is using. No I/O, no clock.
 *   C1  A node in use keeps its ancestors in use, and only a directory in use keeps its children.
 *   C2  Updates come in batches, and the observer hears each batch's net effect after all of it.
 *   C3  A removed node keeps its last stat and value for those who still use it, and never returns.
 */
#pragma once

#include "fs/mount/cache/value.h"

#include <glib.h>

enum listing {
    LISTING_NONE,
    LISTING_ASKED,    /* Nothing is known of the children yet. */
    LISTING_ARRIVING, /* Events about them come from the first page on. */
    LISTING_COMPLETE,
};

struct node {
    struct coord_stat stat;
    struct node *parent; /* NULL for the root, a removed node, and one whose place is not known. */
    char *name;
    GTree *children;     /* By name. NULL until there is one. */
    struct value *value; /* The last one seen; see node_has_value(). */
    unsigned uses;
    enum listing listing;
    bool removed;

    /* Owned by mirror.c. */
    bool subscribed;
    int error; /* Why the last query failed, until somebody has been told. */
    struct query *query;

    /* Private to the cache. */
    /* `listings_begun` when the node was last seen, and when its own last listing began. A child
     * that has not been seen since its parent's listing began is gone. */
    uint64_t seen_at, listed_at;
    struct before *before;

    /* The observer's. */
    struct file *files;
    uint32_t note;
};

struct place {
    struct node *dir; /* NULL: somewhere that this host does not follow. */
    const char *name;
};

enum change_kind {
    CHANGE_CREATED,
    CHANGE_MOVED,
    CHANGE_REMOVED,
    CHANGE_WRITTEN,
    CHANGE_ATTRIBUTED,
    CHANGE_STAT,  /* Ends the changes of every node that a batch touched. */
    CHANGE_FREED, /* Of a node that has a note. It may come outside any batch. */
};

struct change {
    enum change_kind kind;
    struct node *node;
    struct place from, to; /* The same, unless the node came, moved or went. */
    struct node *replaced; /* CHANGE_MOVED: what had the name, if anything. */
    uint32_t old_size;
};

enum update_kind {
    UPDATE_ENTRY, /* The node is as the entry says. */
    UPDATE_WRITTEN,
    UPDATE_APPENDED,
    UPDATE_MOVED,
    UPDATE_WITHHELD, /* As UPDATE_ENTRY, and the host's key may not have the value. */
    UPDATE_GONE,     /* This one and the next two use only entry.stat.id. */
    UPDATE_LISTING_BEGINS,
    UPDATE_LISTING_ENDS,
};

struct update {
    enum update_kind kind;
    struct coord_entry entry;
};

struct cache_hooks {
    void (*changed)(void *context, const struct change *change);
    /* A node in use has moved into dir, whose listing must be fetched to follow it. */
    void (*needed)(void *context, struct node *dir);
    /* The node's listing and large value are being dropped. */
    void (*unused)(void *context, struct node *node);
    void *context;
};

struct cache {
    GHashTable *nodes; /* By id. */
    struct node *root;
    struct cache_hooks hooks;
    GPtrArray *batch;
    uint64_t listings_begun;
    /* Counts freed nodes. Whoever returns their memory to the system resets this. */
    size_t nodes_freed;
    bool doubts_ids; /* The nodes may be another cluster's, which uses the same ids. */
};

/* An empty map from names, in the order of listings. */
GTree *names_new(void);

void cache_init(struct cache *c, struct cache_hooks hooks);
/* Every reference but the cache's own to the root must have been dropped. */
void cache_destroy(struct cache *c);

/* From now on the root stands for that directory. Its children stay until it is next listed. */
void cache_set_root(struct cache *c, uint64_t id);

/* cache_find() and node_child() return NULL if there is no such node. */
struct node *cache_find(const struct cache *c, uint64_t id);
struct node *node_child(const struct node *dir, const char *name);

/* Returns a reference to the node with stat's id. If there is none, makes one that has no place
 * yet. */
struct node *cache_ref_id(struct cache *c, const struct coord_stat *stat);
struct node *node_ref(struct node *node);
void cache_unref(struct cache *c, struct node *node);

/* Marks a node without a place as removed. */
void cache_discard(struct cache *c, struct node *node);

/* Whether node->value is the one that node->stat describes. */
bool node_has_value(const struct node *node);

/* Copies what it keeps of the update. Nothing may read the cache until the batch has ended. */
void cache_update(struct cache *c, const struct update *update);
void cache_end_batch(struct cache *c);

/* Whether the node, which may be NULL, is the one with that id or is below it. */
bool node_is_within(const struct node *node, uint64_t id);
