/* watches.c: the requests about watches, and the events that they send. */
#include "server/zk/link.h"

#include "lib/base.h"

static void send_event(struct zk_link *l, enum watch_event event, struct bytes path)
{
    struct zk_reply reply = zk_reply_begin(l, NULL);

    zk_put_int(reply.out, event);
    zk_put_int(reply.out, ZK_STATE_CONNECTED);
    buffer_sized(reply.out, path);
    zk_reply_end(reply, ZK_OK);
}

/* If a directory only leads to a key's grants, the key hears just that it comes or goes, and of the
 * children that the key may see. */
static bool key_may_hear(const struct zk_link *l, const struct path_notice *n)
{
    enum key_level level = zk_key_level(l, n->child ? n->child : n->node);

    return level > KEY_WAY || (level == KEY_WAY && n->event != WATCH_WRITTEN);
}

/* Even a name can be a secret, so only those who may read a node hear of it. But a shell often
 * makes a file private and opens it later, which is no event. So a one-shot watch on a mount's node
 * hears what `exists` would show, and is kept while that is nothing. */
static bool on_event(void *context, const struct path_notice *n)
{
    struct zk_link *l = context;
    uint32_t needs = n->once && n->node->acl.len == 0 ? 0 : ACL_READ;

    if (!key_may_hear(l, n))
        return false;
    if (!zk_may(l, n->node, needs))
        return zk_may(l, n->node, 0); /* An ACL that hides the event uses it up, as in ZooKeeper. */
    if (l->state != ZK_LINK_OVER && zk_view_is_listed(service_tree(l->service), n->node, n->levels))
        send_event(l, n->event, n->path);
    return true;
}

const struct watch_handlers zk_watch_handlers = {.path_event = on_event};

enum zk_error zk_watch(struct zk_link *l, struct bytes path, enum watch_mode mode)
{
    return zk_error_of(watch_path(l->watcher, path, mode));
}

/* When the data at the node's path last changed. A rename changes it too, but leaves mzxid as it
 * was. A rename does mark both the node's attributes and its parent's children, so the earlier of
 * those two zxids is used. */
static uint64_t data_zxid(const struct tree *t, const struct node_record *node)
{
    struct node_record parent;

    if (!tree_node(t, node->parent, &parent))
        return node->mzxid;
    uint64_t renamed = MIN(node->attribute_zxid, parent.pzxid);
    return MAX(node->mzxid, renamed);
}

enum watch_list { DATA_LIST, EXIST_LIST, CHILD_LIST, PERSISTENT_LIST, RECURSIVE_LIST, LISTS };

/* The event that the watch missed after zxid, or 0. */
static enum watch_event missed(const struct tree *t, enum watch_list list,
                               const struct node_record *node, uint64_t zxid)
{
    if (list == EXIST_LIST)
        return node ? WATCH_CREATED : 0;
    if (!node)
        return WATCH_DELETED;
    if (list == DATA_LIST)
        return data_zxid(t, node) > zxid ? WATCH_WRITTEN : 0;
    return node->pzxid > zxid ? WATCH_CHILDREN_CHANGED : 0;
}

static enum zk_error restore(struct zk_link *l, enum watch_list list, struct bytes path,
                             uint64_t zxid)
{
    static const enum watch_mode modes[LISTS] = {WATCH_DATA, WATCH_DATA, WATCH_CHILDREN,
                                                 WATCH_PERSISTENT, WATCH_RECURSIVE};
    struct node_record node;

    if (list < PERSISTENT_LIST) {
        /* ZooKeeper asks no ACL here either, since clients may send their credentials late. */
        enum zk_error found = zk_find(l, path, 0, &node);
        enum watch_event event =
            missed(service_tree(l->service), list, found == ZK_OK ? &node : NULL, zxid);
        if (event && found != ZK_NO_AUTH) {
            send_event(l, event, path);
            return ZK_OK;
        }
    }
    return zk_watch(l, path, modes[list]);
}

enum zk_error zk_set_watches(struct zk_link *l, struct zk_request *request)
{
    struct reader *r = &request->body;
    uint64_t zxid = reader_u64(r);
    enum watch_list end = request->opcode == ZK_SET_WATCHES ? PERSISTENT_LIST : LISTS;

    for (enum watch_list list = DATA_LIST; list < end; list++) {
        for (uint32_t left = zk_take_count(r); left > 0; left--) {
            struct bytes path = zk_take_bytes(r, NULL);
            enum zk_error error = r->failed ? ZK_MARSHALLING_ERROR : restore(l, list, path, zxid);
            if (error != ZK_OK)
                return error;
        }
    }
    return r->failed ? ZK_MARSHALLING_ERROR : ZK_OK;
}

enum zk_error zk_add_watch(struct zk_link *l, struct reader *body, struct buffer *out)
{
    struct bytes path = zk_take_bytes(body, NULL);
    uint32_t mode = reader_u32(body);

    if (body->failed || mode > 1)
        return ZK_MARSHALLING_ERROR;
    zk_put_int(out, ZK_OK);
    return zk_watch(l, path, mode == 0 ? WATCH_PERSISTENT : WATCH_RECURSIVE);
}

static enum zk_error select_watches(struct zk_link *l, struct reader *body, bool remove)
{
    static const unsigned modes_of_type[] = {
        [1] = WATCH_CHILDREN,
        [2] = WATCH_DATA,
        [3] = WATCH_CHILDREN | WATCH_DATA | WATCH_PERSISTENT | WATCH_RECURSIVE,
        [4] = WATCH_PERSISTENT,
        [5] = WATCH_RECURSIVE,
    };
    struct bytes path = zk_take_bytes(body, NULL);
    uint32_t type = reader_u32(body);

    if (type == 0 || type >= COUNT(modes_of_type))
        return ZK_MARSHALLING_ERROR;
    unsigned had = remove ? unwatch_path(l->watcher, path, modes_of_type[type])
                          : watched_path(l->watcher, path, modes_of_type[type]);
    return had ? ZK_OK : ZK_NO_WATCHER;
}

enum zk_error zk_check_watches(struct zk_link *l, struct reader *body, struct buffer *out)
{
    (void)out;
    return select_watches(l, body, false);
}

enum zk_error zk_remove_watches(struct zk_link *l, struct reader *body, struct buffer *out)
{
    (void)out;
    return select_watches(l, body, true);
}
