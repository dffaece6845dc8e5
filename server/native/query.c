/* query.c: reads from this server's tree, as the connection's key may see it. A page is small, so
 * that a listing of any length delays nobody. */
#include "server/native/state.h"
#include "server/tree/path.h"
#include "server/tree/quotas.h"
#include "server/tree/zk/names.h"
#include "server/watch/watch.h"

enum { PAGE_BYTES = 128 << 10 };

struct reading {
    struct native *native;
    const struct coord_query *query;
    const struct tree *tree;
    struct key_rights rights;
    struct node_record node; /* The query's subject, and what the key may do there. */
    enum key_level level;
    uint64_t locked; /* The node whose locks follow the answer, or 0. */
    struct coord_answer answer;
    struct buffer text; /* For the answer to borrow. */
};

/* Every query finds its subject through this. */
static int find(struct reading *r, struct bytes path, enum key_level needed)
{
    int error = key_resolve(r->tree, &r->rights, r->query->at, path, &r->node, &r->level);
    return error == 0 && r->level < needed ? -EACCES : error;
}

/* Appends one page of children, and returns whether there are more. */
static bool put_page(struct buffer *out, const struct reading *r)
{
    size_t full = out->len + PAGE_BYTES;
    struct node_record child = {.name = r->query->cursor};
    enum key_level level;

    while (
        (level = key_next_child(r->tree, &r->rights, r->node.id, r->level, child.name, &child))) {
        if (out->len >= full)
            return true;
        struct coord_entry entry = key_entry_of(&child, level, false);
        wire_answer_put_child(out, &entry, r->native->version);
    }
    return false;
}

static bool is_unchanged(const struct reading *r)
{
    uint64_t since = r->query->since_zxid, session = service_session(r->native->client);

    return since != 0 && tree_unchanged_since(r->tree, &r->node, since) &&
           key_sees_as_before(r->tree, &r->rights, session, &r->node, since);
}

static int read_node(struct reading *r)
{
    const struct coord_query *query = r->query;
    bool reads = query->kind == COORD_QUERY_READ, first_page = reads || query->cursor.len == 0;

    if (query->cursor.len > COORD_NAME_BYTES_MAX)
        return -EINVAL;
    int error = find(r, query->path, KEY_WAY);
    if (error == 0 && reads && r->level == KEY_STAT)
        return -EACCES;
    if (error == 0 && query->subscribe)
        error = watch_node(r->native->watcher, r->node.id);
    if (error != 0)
        return error;

    r->answer.unchanged = first_page && is_unchanged(r);
    r->answer.node = key_entry_of(&r->node, r->level, first_page && (reads || query->subscribe));
    if (r->answer.unchanged) {
        r->answer.node.data = (struct bytes){0};
        r->answer.node.has_data = false;
    }
    return 0;
}

static int find_owner(struct reading *r)
{
    int error = find(r, r->query->path, KEY_WAY);

    if (error == 0 && r->node.owner != 0)
        r->answer.text = tree_session(r->tree, r->node.owner)->host;
    return error;
}

static int find_name(struct reading *r)
{
    int error = find(r, r->query->path, KEY_WAY);

    if (error == 0)
        r->answer.text = zk_name_of(&r->node);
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

/* A removed node has no path to judge by, so only keys that read everything may see its queue. */
static int describe_lock(struct reading *r)
{
    bool finds = r->query->path.len > 0 || !key_reads_all(&r->rights);
    int error = finds ? find(r, r->query->path, KEY_STAT) : 0;

    if (error != 0)
        return error;
    r->locked = finds ? r->node.id : r->query->at;
    if (!(r->query->lock_flags & COORD_RANGE))
        tree_describe_lock(r->tree, r->locked, service_wall_ns(r->native->service), &r->text);
    r->answer.text = buffer_bytes(&r->text);
    return 0;
}

static void answer_quota(struct reading *r, struct tree_quota quota)
{
    r->answer.quota_bytes = quota.quota_bytes;
    r->answer.used_bytes = quota.used_bytes;
    r->answer.node.stat.id = quota.directory;
}

static int find_room(struct reading *r)
{
    struct bytes directory = r->query->path;
    int error = find(r, r->query->path, KEY_WAY);

    if (error == -ENOENT && path_pop(&directory).len > 0)
        error = find(r, directory, KEY_WAY);
    if (error != 0)
        return error;
    r->answer.is_read_only =
        key_check_write(r->tree, &r->rights, r->query->at, r->query->path) != 0;
    if (r->level != KEY_WAY)
        answer_quota(r, tree_tightest_quota(r->tree, r->node.id));
    return 0;
}

static int find_quota(struct reading *r)
{
    int error = find(r, r->query->path, KEY_READ);

    if (error == 0 && r->node.kind != COORD_DIRECTORY)
        return -ENOTDIR;
    if (error == 0)
        answer_quota(r, tree_quota_of(r->tree, r->node.id));
    return error;
}

static int run_query(struct reading *r)
{
    switch (r->query->kind) {
    case COORD_QUERY_READ:
    case COORD_QUERY_LIST:
        return read_node(r);
    case COORD_QUERY_OWNER:
        return find_owner(r);
    case COORD_QUERY_NAME:
        return find_name(r);
    case COORD_QUERY_LOCK:
        return describe_lock(r);
    case COORD_QUERY_ROOM:
        return find_room(r);
    case COORD_QUERY_QUOTA:
        return find_quota(r);
    default:
        return -EINVAL;
    }
}

void native_answer(struct native *n, const struct coord_query *query)
{
    struct reading r = {.native = n,
                        .query = query,
                        .tree = service_tree(n->service),
                        .rights = connection_rights(n->connection),
                        .answer.zxid = service_zxid(n->service)};

    r.answer.error = run_query(&r);

    struct buffer *out = native_writer(n);
    size_t opened = wire_begin(out, &(struct wire_frame){.type = WIRE_ANSWER});
    wire_answer_put_head(out, &r.answer, n->version);
    if (r.locked != 0 && n->version > WIRE_VERSION_FIRST)
        put_locks(out, n, query, r.locked);
    bool lists = query->kind == COORD_QUERY_LIST && r.answer.error == 0 && !r.answer.unchanged;
    wire_answer_put_end(out, &r.answer, lists && put_page(out, &r), n->version);
    buffer_close_sized(out, opened);
    buffer_free(&r.text);
}
