/* sight.c: what a key may learn of nodes, by reading them or by hearing of their changes. A "way"
 * is a directory that only leads to the key's grants (grants.h, G2). */
#include <coord/permissions.h>

#include "server/tree/keys/private.h"

#include <unistd.h>

enum key_level key_level_of_path(const struct key_rights *rights, struct bytes path)
{
    if (rights->error != 0 || path.len == 0)
        return KEY_HIDDEN;
    return rights->is_limited ? key_grants_level(rights->grants, path) : KEY_WRITE;
}

bool key_user_may(const struct key_rights *rights, const struct node_record *node, int want)
{
    struct coord_stat stat = {
        .uid = (uint32_t)node->uid, .gid = (uint32_t)node->gid, .mode = (uint32_t)node->mode};
    return !rights->is_bound || coord_stat_permits(&stat, rights->uid, &rights->gid, 1, want);
}

/* A mount learns of names only by listing, so a user must be able to read a directory as well as
 * search it. A way lists nothing that the key does not know, and searching is enough. */
static bool is_open_to_user(const struct key_rights *rights, const struct node_record *node,
                            enum key_level level)
{
    int want = node->kind != COORD_DIRECTORY ? R_OK : level == KEY_WAY ? X_OK : R_OK | X_OK;
    return key_user_may(rights, node, want);
}

static bool user_reaches(const struct tree *t, const struct key_rights *rights, struct bytes path)
{
    const struct znode *z = node_by_id(t, COORD_ROOT_ID);
    struct path_walk walk = path_walk_of_absolute(path);
    struct node_record directory;

    for (struct bytes name; z && znode_is_directory(z) && path_walk_next(&walk, &name);) {
        struct bytes so_far = bytes_of(path.at, MAX((size_t)(name.at - path.at) - 1, 1));

        znode_unpack(z, &directory);
        if (!is_open_to_user(rights, &directory, key_level_of_path(rights, so_far)))
            return false;
        z = node_by_name(t, directory.id, name);
    }
    return true;
}

enum key_level key_reach(const struct tree *t, const struct key_rights *rights, struct bytes path)
{
    enum key_level level = key_level_of_path(rights, path);
    return level != KEY_HIDDEN && rights->is_bound && !user_reaches(t, rights, path) ? KEY_HIDDEN
                                                                                     : level;
}

static enum key_level level_at(const struct tree *t, const struct key_rights *rights,
                               const struct node_record *node, struct bytes path)
{
    enum key_level level = key_reach(t, rights, path);

    if (level == KEY_WAY && node->kind != COORD_DIRECTORY)
        return KEY_HIDDEN;
    return level >= KEY_READ && !is_open_to_user(rights, node, level) ? KEY_STAT : level;
}

/* Writes the node's absolute path into the tree's scratch buffer, which is no part of its state and
 * so may change under a const tree. */
static struct buffer *spell_node(const struct tree *t, const struct node_record *node)
{
    struct buffer *path = (struct buffer *)&t->path_scratch;

    path->len = 0;
    if (node)
        tree_path(t, node, COORD_ROOT_ID, path);
    return path;
}

enum key_level key_level_of_node(const struct tree *t, const struct key_rights *rights,
                                 const struct node_record *node)
{
    return rights->is_limited ? level_at(t, rights, node, buffer_bytes(spell_node(t, node)))
                              : KEY_WRITE;
}

struct bytes key_spell_path(const struct tree *t, const struct key_rights *rights, uint64_t at,
                            struct bytes path)
{
    bool is_root = at == COORD_ROOT_ID;
    struct node_record node;

    if (!is_root && !tree_node(t, at, &node))
        return (struct bytes){0};
    struct buffer *whole = spell_node(t, is_root ? NULL : &node);
    if (!is_root && level_at(t, rights, &node, buffer_bytes(whole)) == KEY_HIDDEN)
        return (struct bytes){0};
    if (is_root || path.len > 0)
        buffer_u8(whole, '/');
    buffer_put(whole, path.at, path.len);
    return buffer_bytes(whole);
}

enum key_level key_level_below(const struct tree *t, const struct key_rights *rights, uint64_t at,
                               struct bytes path)
{
    return rights->is_limited ? key_reach(t, rights, key_spell_path(t, rights, at, path))
                              : KEY_WRITE;
}

/* Looks only at the names that grants give, however many children the way has. */
static bool next_child_of_way(const struct tree *t, const struct key_rights *rights,
                              uint64_t directory, struct bytes after, struct node_record *child)
{
    for (;;) {
        struct bytes path = key_spell_path(t, rights, directory, (struct bytes){0});

        if (path.len == 0 || (after = key_grants_next_name(rights->grants, path, after)).len == 0)
            return false;
        if (tree_resolve(t, directory, after, child) == 0 &&
            key_level_of_node(t, rights, child) != KEY_HIDDEN)
            return true;
    }
}

/* A way's real times, versions and counts would tell of hidden children, and its data is not
 * granted. */
static void mask_way(const struct tree *t, const struct key_rights *rights, struct node_record *way)
{
    struct node_record shown = {.id = way->id,
                                .parent = way->parent,
                                .name = way->name,
                                .kind = COORD_DIRECTORY,
                                .flags = way->flags & NODE_IN_ZK,
                                .uid = way->uid,
                                .gid = way->gid,
                                .mode = way->mode};

    shown.czxid = shown.mzxid = shown.pzxid = shown.rewrite_zxid = way->czxid;
    shown.birth_ns = shown.atime_ns = shown.mtime_ns = shown.ctime_ns = shown.written_ns =
        way->birth_ns;
    for (struct node_record child = {0};
         next_child_of_way(t, rights, way->id, child.name, &child);) {
        shown.children++;
        shown.subdirectories += child.kind == COORD_DIRECTORY;
        shown.pzxid = MAX(shown.pzxid, child.czxid);
    }
    shown.cversion = shown.children;
    *way = shown;
}

enum key_level key_mask_node(const struct tree *t, const struct key_rights *rights,
                             struct node_record *node)
{
    enum key_level level = key_level_of_node(t, rights, node);

    if (level == KEY_WAY)
        mask_way(t, rights, node);
    return level;
}

static void drop_data(struct coord_entry *entry)
{
    entry->data = (struct bytes){0};
    entry->has_data = false;
}

struct coord_entry key_entry_of(const struct node_record *masked, enum key_level level,
                                bool with_data)
{
    struct coord_entry entry = tree_entry_of(masked, with_data);

    if (level == KEY_STAT)
        drop_data(&entry);
    return entry;
}

int key_resolve(const struct tree *t, const struct key_rights *rights, uint64_t at,
                struct bytes path, struct node_record *node, enum key_level *level)
{
    *level = key_level_below(t, rights, at, path);
    if (*level == KEY_HIDDEN)
        return -ENOENT;
    int err = tree_resolve(t, at, path, node);
    if (err != 0)
        return err;
    if (*level == KEY_WAY || rights->is_bound)
        *level = key_mask_node(t, rights, node);
    return *level == KEY_HIDDEN ? -ENOENT : 0;
}

enum key_level key_next_child(const struct tree *t, const struct key_rights *rights,
                              uint64_t directory, enum key_level level, struct bytes after,
                              struct node_record *child)
{
    bool found = level == KEY_WAY
                     ? next_child_of_way(t, rights, directory, after, child)
                     : level >= KEY_READ && tree_next_child(t, directory, after, child);

    if (!found)
        return KEY_HIDDEN;
    return level == KEY_WAY || rights->is_bound ? key_mask_node(t, rights, child) : KEY_READ;
}

/* A client that changes its key has to open a new session. A move or a new mode above the node can
 * change what is shown of it. */
bool key_sees_as_before(const struct tree *t, const struct key_rights *rights, uint64_t session,
                        const struct node_record *node, uint64_t zxid)
{
    struct node_record above = {.parent = node->id};

    if (t->row_count[RECORD_KEY] == 0)
        return true;
    if (zxid < MAX(session, rights->zxid) || key_level_of_node(t, rights, node) == KEY_WAY)
        return false;
    while (rights->is_limited && tree_node(t, above.parent, &above))
        if (above.attribute_zxid > zxid)
            return false;
    return true;
}

static struct node_record outline_of(const struct coord_entry *entry)
{
    const struct coord_stat *stat = &entry->stat;

    return (struct node_record){.id = stat->id,
                                .parent = stat->parent,
                                .name = entry->name,
                                .kind = stat->kind,
                                .flags = stat->in_zk_subtree ? NODE_IN_ZK : 0,
                                .uid = stat->uid,
                                .gid = stat->gid,
                                .mode = stat->mode,
                                .czxid = stat->czxid,
                                .birth_ns = stat->birth_ns};
}

/* Whether other nodes come into sight, or go out of it, as a directory changes like this. */
static bool reveals_or_hides(const struct key_rights *rights, const struct node_record *was,
                             enum key_level level_before, const struct node_record *now,
                             enum key_level level)
{
    bool has_moved = was->parent != now->parent || !bytes_equal(was->name, now->name);

    if (now->kind != COORD_DIRECTORY || level_before == KEY_HIDDEN)
        return false;
    if (level_before == KEY_WAY && level == KEY_WAY)
        return has_moved ||
               is_open_to_user(rights, was, level) != is_open_to_user(rights, now, level);
    return MIN(level_before, KEY_READ) != MIN(level, KEY_READ);
}

/* To the key, a node that moves in comes from nowhere, and one that moves out is removed. */
static void mask_move(struct coord_event *event, enum key_level level_before, enum key_level level)
{
    if (level == KEY_HIDDEN) {
        event->kind = COORD_REMOVED;
        event->entry = (struct coord_entry){
            .stat = {.id = event->entry.stat.id,
                     .parent = event->from_parent,
                     .kind = event->entry.stat.kind},
            .name = event->from_name,
        };
    }
    if (level == KEY_HIDDEN || level_before == KEY_HIDDEN) {
        event->from_parent = 0;
        event->from_name = (struct bytes){0};
    }
}

enum key_news key_mask_event(const struct tree *t, const struct key_rights *rights,
                             const struct tree_change *change, struct coord_event *event)
{
    if (!rights->is_limited || event->kind == COORD_GRANTED)
        return KEY_NEWS_EVENT;
    struct node_record now = outline_of(&event->entry);
    bool compares = event->kind == COORD_MOVED ||
                    (rights->is_bound && change->before && event->kind != COORD_REMOVED);
    struct node_record was = now;
    if (compares)
        znode_unpack(change->before, &was);
    enum key_level level = key_mask_node(t, rights, &now);
    enum key_level level_before = compares ? key_level_of_node(t, rights, &was) : level;

    if (level == KEY_HIDDEN && level_before == KEY_HIDDEN)
        return KEY_NEWS_NONE;
    if (reveals_or_hides(rights, &was, level_before, &now, level))
        return KEY_NEWS_ALL_ANEW;
    if (level == KEY_WAY)
        event->entry = tree_entry_of(&now, true);
    if (level == KEY_STAT)
        drop_data(&event->entry);
    if (event->kind == COORD_MOVED)
        mask_move(event, level_before, level);
    /* An event that appends promises its tail. */
    if (level == KEY_STAT && event->kind == COORD_APPENDED)
        event->kind = COORD_WRITTEN;
    if (level == KEY_WAY && (event->kind == COORD_WRITTEN || event->kind == COORD_APPENDED))
        return KEY_NEWS_NONE;
    return level == KEY_WAY && event->kind == COORD_TOUCHED ? KEY_NEWS_SEQUEL : KEY_NEWS_EVENT;
}

enum key_level needed_to_lock(bool shared)
{
    return shared ? KEY_READ : KEY_WRITE;
}
