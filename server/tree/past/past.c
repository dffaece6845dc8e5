/* past.c: writes the node versions that a commit replaces to the history's stream. A node has one
 * version for each zxid, however many operations change it, and an ephemeral has none. */
#include "server/tree/past/past.h"

#include "server/tree/path.h"
#include "server/tree/rows/state.h"

void tree_stream_past(struct tree *t, struct buffer *stream)
{
    t->past.stream = stream;
}

struct past_limits tree_past_limits(const struct tree *t)
{
    return tree_rules(t) >= 2 ? t->past.limits : (struct past_limits){0};
}

void past_read_settings(struct tree *t)
{
    struct bytes age = tree_setting(t, TREE_HISTORY_AGE), size = tree_setting(t, TREE_HISTORY_SIZE);

    t->past.limits.age_ms = age.len > 0 ? number_from_text(age) : PAST_AGE_MS_DEFAULT;
    t->past.limits.bytes = size.len > 0 ? number_from_text(size) : PAST_BYTES_DEFAULT;
}

void past_note_commit(struct tree *t)
{
    struct past_teller *p = &t->past;

    if (!p->stream || p->told_zxid == t->counters.zxid || tree_rules(t) < 2)
        return;
    const struct session_record *session = tree_session(t, p->session);
    struct coord_author author = {0};

    if (session)
        author = (struct coord_author){p->has_uid, p->uid, session->host, session->key};
    p->author.len = 0;
    coord_author_put(&p->author, &author);
    past_put_commit(p->stream, &(struct past_commit){t->counters.zxid, t->now_ns, p->limits,
                                                     buffer_bytes(&p->author)});
    p->told_zxid = t->counters.zxid;
    set_free(&p->arrivals);
}

static bool is_kept(const struct znode *z)
{
    return z && z->attributes->owner == 0;
}

static bool are_in_one_place(const struct znode *a, const struct znode *b)
{
    return znode_parent(a) == znode_parent(b) && bytes_equal(znode_name(a), znode_name(b));
}

/* Writes the version that has just ended. The tree already shows the result of the whole commit. */
static void put_version(struct tree *t, const struct znode *before, const struct node_record *was)
{
    const struct znode *successor = node_by_id(t, was->id);
    bool lives_on = is_kept(successor);
    struct past_version v;
    struct node_record is;

    past_version_of(was, &v);
    if (lives_on)
        znode_unpack(successor, &is);
    if (!lives_on || !are_in_one_place(before, successor)) {
        v.flags |= lives_on ? PAST_MOVED : 0;
        v.flags |= is_kept(node_by_name(t, was->parent, was->name)) ? 0 : PAST_VACATED;
    }
    if (v.size > 0 && (!lives_on || is.rewrite_zxid != was->rewrite_zxid)) {
        /* A purge of the place that a node has moved to finds its values by its id. */
        bool is_shared = v.since != v.rewrite_zxid || v.flags & PAST_MOVED;

        v.flags |= is_shared || v.size > PAST_INLINE_BYTES_MAX ? PAST_OWNS_VALUE : PAST_INLINE;
        v.data = was->data;
    }
    past_note_commit(t);
    past_put_version(t->past.stream, (struct past_place){was->parent, was->name}, &v);
}

static void put_arrival(struct tree *t, uint64_t directory)
{
    past_note_commit(t);
    if (set_add(&t->past.arrivals, directory))
        past_put_version(t->past.stream, (struct past_place){.parent = directory},
                         &(struct past_version){.flags = PAST_ARRIVAL});
}

void past_note_swap(struct tree *t, const struct znode *before, const struct znode *after)
{
    struct node_record was, is;

    if (!t->past.stream || tree_past_limits(t).bytes == 0)
        return;
    if (is_kept(after) && (!is_kept(before) || !are_in_one_place(before, after)))
        put_arrival(t, znode_parent(after));
    if (!is_kept(before))
        return;
    /* A directory's row is also swapped for its list of children alone. */
    if (after && znode_is_directory(after)) {
        znode_unpack(after, &is);
        if (past_since(&is) != t->counters.zxid)
            return;
    }
    znode_unpack(before, &was);
    if (past_since(&was) != t->counters.zxid)
        put_version(t, before, &was);
}

static void put_directories(const struct tree *t, const struct node_record *node,
                            struct buffer *ids)
{
    struct node_record child = {0};

    buffer_u64(ids, node->id);
    for (uint64_t left = node->subdirectories;
         left > 0 && tree_next_child(t, node->id, child.name, &child);) {
        if (child.kind == COORD_DIRECTORY) {
            put_directories(t, &child, ids);
            left--;
        }
    }
}

static void put_purge(struct tree *t, struct bytes path)
{
    struct buffer way = {0}, below = {0};
    struct node_record node;
    struct bytes name;
    bool exists = tree_node(t, COORD_ROOT_ID, &node);

    for (struct path_walk walk = path_walk_of(path); exists && path_walk_next(&walk, &name);) {
        buffer_u64(&way, node.id);
        exists = tree_resolve(t, node.id, name, &node) == 0;
    }
    if (exists)
        put_directories(t, &node, &below);
    past_note_commit(t);
    past_put_purge(t->past.stream,
                   &(struct past_purge){path, buffer_bytes(&way), buffer_bytes(&below)});
    buffer_free(&way);
    buffer_free(&below);
}

void past_note_purges(struct tree *t)
{
    for (struct reader r = reader_of(buffer_bytes(&t->past.purges));
         t->past.stream && reader_has_more(&r);)
        put_purge(t, reader_sized(&r));
}
