/* import_source.c: walks a live ZooKeeper's tree breadth first, asking for each node's data, ACL
 * and children. */
#include "server/admin/import_source.h"

#include "lib/base.h"
#include "lib/text.h"
#include "server/tree/path.h"
#include "server/tree/zk/view.h"
#include "server/zk/protocol.h"

enum {
    /* How much is sent before any reply is read. It fits the sockets' buffers, so neither side
     * blocks. */
    REQUEST_BYTES_MAX = 32 << 10,
    ASKED_PER_NODE = 3,
};

struct walk {
    struct zk_client *source;
    source_visitor *visit;
    void *context;
    struct buffer frames[ASKED_PER_NODE];
    struct buffer paths; /* To visit: (whether to go below, sized path), from `visited` on. */
    size_t visited;
    struct buffer found; /* Paths to visit after those that have been asked about. */
};

static void add_path(struct buffer *paths, bool descend, struct bytes parent, struct bytes name)
{
    buffer_u8(paths, descend);
    size_t opened = buffer_open_sized(paths);
    buffer_put(paths, parent.at, parent.len > 1 ? parent.len : 0);
    buffer_u8(paths, '/');
    buffer_put(paths, name.at, name.len);
    buffer_close_sized(paths, opened);
}

static bool is_nameable(struct bytes path)
{
    struct bytes name;
    int depth = 0;

    for (struct path_walk w = path_walk_of(path); path_walk_next(&w, &name); depth++)
        if (coord_name_check_zk(name) != 0)
            return false;
    return depth < COORD_PATH_DEPTH_MAX && path.len <= ZK_PATH_BYTES_MAX;
}

/* Leaves the reader at the stat. To those who may not administer a node, a hash reads as "x". */
static bool take_acl(struct reader *r, struct bytes *acl)
{
    uint32_t count = zk_take_count(r);
    struct acl_entry entry;
    bool whole = true;

    *acl = r->rest;
    while (count-- > 0 && acl_take(r, &entry))
        whole &= !acl_has_scheme(entry, "digest") || entry.id.len < 2 ||
                 memcmp(entry.id.at + entry.id.len - 2, ":x", 2) != 0;
    acl->len -= r->rest.len;
    return whole;
}

static enum source_finding describe(struct zk_answer *data, struct zk_answer *acl,
                                    struct tree_import *node)
{
    struct zk_stat stat = {0};

    if (data->error != ZK_OK || acl->error != ZK_OK)
        return SOURCE_FORBIDDEN;
    node->data = zk_take_bytes(&data->body, &node->null_data);
    zk_take_stat(&data->body, &stat);
    /* cversion counts creations and deletions, so with the children it is twice the creations. */
    node->sequence = (stat.cversion + stat.children) / 2;
    node->cversion = stat.cversion + (node->path.len == 0); /* The port takes off /zookeeper. */
    node->version = stat.version;
    node->acl_version = stat.aversion;
    node->birth_ns = (int64_t)((uint64_t)stat.ctime_ms * ZK_NS_PER_MS);
    node->written_ns = (int64_t)((uint64_t)stat.mtime_ms * ZK_NS_PER_MS);
    if (stat.owner != 0)
        return SOURCE_EPHEMERAL;
    if (!is_nameable(node->path))
        return SOURCE_UNNAMEABLE;
    return take_acl(&acl->body, &node->acl) ? SOURCE_NODE : SOURCE_FORBIDDEN;
}

static bool read_node(struct walk *w, bool descend, struct bytes path, char **error)
{
    struct zk_client *s = w->source;
    struct tree_import node = {.path = bytes_of(path.at + 1, path.len - 1)};
    struct zk_answer replies[ASKED_PER_NODE];
    struct reader *names = &replies[2].body;
    bool gone = false;

    for (size_t i = 0; i < COUNT(replies); i++) {
        if (!zk_client_receive(s, &w->frames[i], &replies[i], error))
            return false;
        int32_t code = replies[i].error;
        if (code != ZK_OK && code != ZK_NO_NODE && code != ZK_NO_AUTH)
            return text_fail(error, "ZooKeeper at %s gave error %d", s->address.text, code);
        gone |= code == ZK_NO_NODE;
    }
    if (gone)
        return true;
    enum source_finding finding = describe(&replies[0], &replies[1], &node);
    if (finding == SOURCE_NODE && replies[2].error != ZK_OK)
        finding = SOURCE_FORBIDDEN;
    bool is_zookeepers = finding == SOURCE_NODE && zk_path_is_system_node(path);
    if (finding == SOURCE_NODE && zk_path_is_system(path))
        finding = SOURCE_SYSTEM;
    descend &= finding == SOURCE_NODE || is_zookeepers;
    for (uint32_t left = descend ? zk_take_count(names) : 0; left > 0; left--)
        add_path(&w->found, true, path, zk_take_bytes(names, NULL));
    if (replies[0].body.failed || replies[1].body.failed || names->failed)
        return zk_client_fail(s, EPROTO, error);
    /* The data of /zookeeper/config is the old ensemble's list of servers. */
    if (is_zookeepers && (node.data.len == 0 || bytes_equal(path, bytes_of_text(ZK_CONFIG_PATH))))
        return true;
    return w->visit(w->context, finding, &node, error);
}

static bool read_some(struct walk *w, char **error)
{
    struct zk_client *s = w->source;
    struct reader asking = reader_of(bytes_of(w->paths.at + w->visited, w->paths.len - w->visited));
    struct reader reading = asking;

    while (reader_has_more(&asking) && s->out.len < REQUEST_BYTES_MAX) {
        reader_u8(&asking);
        struct bytes path = reader_sized(&asking);
        zk_client_ask(s, ZK_GET_DATA, path);
        zk_client_ask(s, ZK_GET_ACL, path);
        zk_client_ask(s, ZK_GET_CHILDREN, path);
    }
    bool ok = zk_client_flush(s, error);
    while (ok && reading.rest.len > asking.rest.len) {
        bool descend = reader_u8(&reading);
        ok = read_node(w, descend, reader_sized(&reading), error);
    }
    w->visited = w->paths.len - asking.rest.len;
    if (w->visited > w->paths.len / 2) {
        buffer_consume(&w->paths, w->visited);
        w->visited = 0;
    }
    buffer_put(&w->paths, w->found.at, w->found.len);
    w->found.len = 0;
    return ok;
}

bool source_walk(struct zk_client *s, const char *top, source_visitor *visit, void *context,
                 char **error)
{
    struct walk w = {.source = s, .visit = visit, .context = context};
    struct zk_answer reply;

    zk_client_ask(s, ZK_SYNC, bytes_of_text(top));
    if (!zk_client_finish_call(s, &reply, error))
        return false;
    zk_client_ask(s, ZK_GET_ACL, bytes_of_text(top));
    if (!zk_client_finish_call(s, &reply, error))
        return false;
    if (reply.error == ZK_NO_NODE)
        return text_fail(error, "ZooKeeper at %s has no node %s", s->address.text, top);

    for (const char *end = top; *end;) {
        end = strchrnul(end + 1, '/');
        add_path(&w.paths, !*end, (struct bytes){0}, bytes_of(top + 1, (size_t)(end - top - 1)));
    }
    bool ok = true;
    while (ok && w.visited < w.paths.len)
        ok = read_some(&w, error);
    for (size_t i = 0; i < COUNT(w.frames); i++)
        buffer_free(&w.frames[i]);
    buffer_free(&w.paths);
    buffer_free(&w.found);
    return ok;
}
