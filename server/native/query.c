/* query.c: reads from this server's tree. A page is small, so that a listing of any length
 * holds nobody up. */
#include "server/native/state.h"
#include "server/watch/watch.h"

enum { PAGE_BYTES = 128 << 10 };

/* Returns whether there are more. */
static bool put_page(struct buffer *out, const struct native *n, uint64_t parent,
                     struct bytes after)
{
    const struct tree *tree = service_tree(n->service);
    size_t full = out->len + PAGE_BYTES;
    struct node_record child;

    for (; tree_next_child(tree, parent, after, &child); after = child.name) {
        if (out->len >= full)
            return true;
        struct coord_entry entry = tree_entry_of(&child, false);
        wire_answer_put_child(out, &entry, n->version);
    }
    return false;
}

static int find_node(struct native *n, const struct coord_query *query, struct coord_answer *answer)
{
    const struct tree *tree = service_tree(n->service);
    bool first_page = query->kind == COORD_QUERY_READ || query->cursor.len == 0;
    struct node_record node;

    if (query->cursor.len > COORD_NAME_BYTES_MAX)
        return -EINVAL;
    int error = tree_resolve(tree, query->at, query->path, &node);
    if (error == 0 && query->subscribe)
        error = watch_node(n->watcher, node.id);
    if (error != 0)
        return error;

    answer->unchanged = first_page && query->since_zxid != 0 &&
                        tree_unchanged_since(tree, &node, query->since_zxid);
    answer->node =
        tree_entry_of(&node, first_page && (query->kind == COORD_QUERY_READ || query->subscribe));
    if (answer->unchanged) {
        answer->node.data = (struct bytes){0};
        answer->node.has_data = false;
    }
    return 0;
}

static int find_owner(struct native *n, const struct coord_query *query, struct bytes *host)
{
    const struct tree *tree = service_tree(n->service);
    struct node_record node;
    int error = tree_resolve(tree, query->at, query->path, &node);

    if (error == 0 && node.owner != 0)
        *host = tree_session(tree, node.owner)->host;
    return error;
}

static int find_locked(struct native *n, const struct coord_query *query, uint64_t *id)
{
    struct node_record node = {.id = query->at};
    int error = query->path.len > 0
                    ? tree_resolve(service_tree(n->service), query->at, query->path, &node)
                    : 0;

    *id = error == 0 ? node.id : 0;
    return error;
}

struct lock_list {
    struct buffer *out;
    size_t full;
    uint32_t version;
};

static bool put_lock(void *lock_list, const struct coord_lock *lock)
{
    const struct lock_list *list = lock_list;

    wire_answer_put_lock(list->out, lock, list->version);
    return list->out->len < list->full;
}

static void put_locks(struct buffer *out, const struct native *n, const struct coord_query *query,
                      uint64_t node)
{
    const struct tree *tree = service_tree(n->service);
    struct lock_list list = {out, out->len + COORD_DATA_BYTES_MAX, n->version};
    struct coord_op probe = {.flags = query->lock_flags,
                             .lock_owner = query->lock_owner,
                             .range_start = query->range_start,
                             .range_end = query->range_end};
    struct coord_lock blocker;

    if (!(probe.flags & COORD_RANGE))
        tree_each_lock(tree, node, put_lock, &list);
    else if (tree_range_blocker(tree, service_session(n->client), node, &probe, &blocker))
        put_lock(&list, &blocker);
}

void native_answer(struct native *n, const struct coord_query *query)
{
    struct coord_answer answer = {.zxid = service_zxid(n->service)};
    struct buffer text = {0};
    uint64_t locked = 0;

    if (query->kind == COORD_QUERY_READ || query->kind == COORD_QUERY_LIST) {
        answer.error = find_node(n, query, &answer);
    } else if (query->kind == COORD_QUERY_OWNER) {
        answer.error = find_owner(n, query, &answer.text);
    } else if (query->kind == COORD_QUERY_LOCK) {
        answer.error = find_locked(n, query, &locked);
        if (locked != 0 && !(query->lock_flags & COORD_RANGE))
            tree_describe_lock(service_tree(n->service), locked, service_wall_ns(n->service),
                               &text);
        answer.text = buffer_bytes(&text);
    } else {
        answer.error = -EINVAL;
    }

    struct buffer *out = native_writer(n);
    size_t opened = wire_begin(out, &(struct wire_frame){.type = WIRE_ANSWER});
    wire_answer_put_head(out, &answer, n->version);
    if (locked != 0 && n->version > WIRE_VERSION_FIRST)
        put_locks(out, n, query, locked);
    bool lists = query->kind == COORD_QUERY_LIST && answer.error == 0 && !answer.unchanged;
    wire_answer_put_end(out, &answer, lists && put_page(out, n, answer.node.stat.id, query->cursor),
                        n->version);
    buffer_close_sized(out, opened);
    buffer_free(&text);
}
