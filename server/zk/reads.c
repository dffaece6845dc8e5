/* reads.c: the requests that this server answers from its own tree. */
#include "server/zk/link.h"

#include "lib/base.h"

typedef enum zk_error answer_fn(struct zk_link *l, struct reader *body, struct buffer *out);

static void put_stat(const struct zk_link *l, struct buffer *out, const struct node_record *node)
{
    struct coord_stat stat = tree_entry_of(node, false).stat;

    stat.mtime_ns = node->written_ns;
    zk_reply_stat(l, out, &stat, node->acl_version);
}

/* Takes (path, watch), finds the node, and leaves the watch if that succeeds. */
static enum zk_error read_and_watch(struct zk_link *l, struct reader *body, enum watch_mode mode,
                                    struct node_record *node)
{
    struct bytes path = zk_take_bytes(body, NULL);
    bool watch = reader_u8(body) != 0;
    enum zk_error error = zk_find(l, path, ACL_READ, node);

    return error == ZK_OK && watch ? zk_watch(l, path, mode) : error;
}

static enum zk_error exists(struct zk_link *l, struct reader *body, struct buffer *out)
{
    struct node_record node;
    struct bytes path = zk_take_bytes(body, NULL);
    bool watch = reader_u8(body) != 0;

    if (path.len > 0 && memchr(path.at, '\0', path.len))
        return ZK_BAD_ARGUMENTS;
    enum zk_error error = zk_find(l, path, 0, &node);
    /* A mount's node shows its stat to all who reach it, as on a disk. */
    if (error == ZK_OK && node.acl.len > 0 &&
        !acl_allows(node.acl, buffer_bytes(&l->identities), ACL_READ))
        return ZK_NO_AUTH;
    if (watch && error != ZK_NO_AUTH && zk_watch(l, path, WATCH_DATA) != ZK_OK)
        return ZK_QUOTA_EXCEEDED;
    if (error == ZK_OK)
        put_stat(l, out, &node);
    return error;
}

static enum zk_error get_data(struct zk_link *l, struct reader *body, struct buffer *out)
{
    struct node_record node;
    enum zk_error error = read_and_watch(l, body, WATCH_DATA, &node);

    if (error != ZK_OK)
        return error;
    if (node.flags & NODE_NULL_DATA)
        zk_put_int(out, ZK_NULL);
    else
        buffer_sized(out, node.data);
    put_stat(l, out, &node);
    return ZK_OK;
}

static enum zk_error list(struct zk_link *l, struct reader *body, struct buffer *out,
                          bool with_stat)
{
    struct node_record node;
    enum zk_error error = read_and_watch(l, body, WATCH_CHILDREN, &node);

    if (error != ZK_OK)
        return error;
    zk_put_children(l, &node, out);
    if (with_stat)
        put_stat(l, out, &node);
    return ZK_OK;
}

static enum zk_error get_children(struct zk_link *l, struct reader *body, struct buffer *out)
{
    return list(l, body, out, false);
}

static enum zk_error get_children2(struct zk_link *l, struct reader *body, struct buffer *out)
{
    return list(l, body, out, true);
}

static enum zk_error get_acl(struct zk_link *l, struct reader *body, struct buffer *out)
{
    struct node_record node;
    enum zk_error error = zk_find(l, zk_take_bytes(body, NULL), ACL_READ | ACL_ADMIN, &node);

    if (error != ZK_OK)
        return error;
    zk_put_acl(l, &node, out);
    put_stat(l, out, &node);
    return ZK_OK;
}

static enum zk_error count_below(struct zk_link *l, struct reader *body, struct buffer *out)
{
    struct node_record node;
    enum zk_error error = zk_find(l, zk_take_bytes(body, NULL), ACL_READ, &node);

    if (error == ZK_OK)
        buffer_u32(out, (uint32_t)zk_count_below(l, &node));
    return error;
}

/* ZooKeeper trims the prefix, and takes "" and "/" alike. */
static bool is_everything(struct bytes prefix)
{
    size_t slashes = 0;

    for (size_t i = 0; i < prefix.len; i++) {
        if (prefix.at[i] > ' ' && (prefix.at[i] != '/' || ++slashes > 1))
            return false;
    }
    return true;
}

static enum zk_error get_ephemerals(struct zk_link *l, struct reader *body, struct buffer *out)
{
    const struct tree *t = service_tree(l->service);
    struct bytes prefix = zk_take_bytes(body, NULL);
    struct node_record node = {0};
    size_t opened = buffer_open_sized(out);
    uint32_t count = 0;

    if (is_everything(prefix))
        prefix = bytes_of_text("/");
    while (tree_next_ephemeral(t, l->session, node.id, &node)) {
        if (!(node.flags & NODE_IN_ZK))
            continue;
        size_t before = out->len;
        size_t path = buffer_open_sized(out);
        zk_view_path(t, &node, out);
        buffer_close_sized(out, path);
        if (bytes_equal(prefix, bytes_of(out->at + path, MIN(prefix.len, out->len - path))))
            count++;
        else
            out->len = before;
    }
    zk_close_count(out, opened, count);
    return ZK_OK;
}

/* The parts that come after a transaction's worth of reply fail, which bounds it. */
static enum zk_error multi_read(struct zk_link *l, struct reader *body, struct buffer *out)
{
    size_t start = out->len;
    int32_t opcode;

    while (zk_take_multi_head(body, &opcode)) {
        size_t before = out->len;
        enum zk_error error = ZK_BAD_ARGUMENTS;

        if (opcode != ZK_GET_DATA && opcode != ZK_GET_CHILDREN)
            return ZK_MARSHALLING_ERROR;
        zk_put_multi_head(out, opcode, ZK_OK);
        if (before - start < COORD_TXN_BYTES_MAX) {
            error = opcode == ZK_GET_DATA ? get_data(l, body, out) : get_children(l, body, out);
        } else {
            zk_take_bytes(body, NULL);
            reader_u8(body);
        }
        if (error != ZK_OK) {
            out->len = before;
            zk_put_multi_error(out, error);
        }
    }
    zk_put_multi_end(out);
    return ZK_OK;
}

/* zk.c has waited for the cluster before it asks for this answer. */
static enum zk_error synced(struct zk_link *l, struct reader *body, struct buffer *out)
{
    buffer_sized(out, zk_take_bytes(body, NULL));
    return l->state == ZK_LINK_READ_ONLY ? ZK_NOT_READ_ONLY : ZK_OK;
}

static answer_fn *answer_for(int32_t opcode)
{
    static answer_fn *const answers[] = {
        [ZK_EXISTS] = exists,
        [ZK_GET_DATA] = get_data,
        [ZK_GET_ACL] = get_acl,
        [ZK_GET_CHILDREN] = get_children,
        [ZK_GET_CHILDREN2] = get_children2,
        [ZK_SYNC] = synced,
        [ZK_MULTI_READ] = multi_read,
        [ZK_GET_EPHEMERALS] = get_ephemerals,
        [ZK_GET_ALL_CHILDREN_NUMBER] = count_below,
        [ZK_ADD_WATCH] = zk_add_watch,
        [ZK_CHECK_WATCHES] = zk_check_watches,
        [ZK_REMOVE_WATCHES] = zk_remove_watches,
        [ZK_WHO_AM_I] = zk_who_am_i,
    };
    return (size_t)opcode < COUNT(answers) ? answers[opcode] : NULL;
}

/* A write comes here only if it could not be submitted. */
static enum zk_error answer_without_body(struct zk_link *l, struct zk_request *request)
{
    if (request->opcode == ZK_SET_WATCHES || request->opcode == ZK_SET_WATCHES2)
        return zk_set_watches(l, request);
    if (request->opcode == ZK_RECONFIG)
        return ZK_RECONFIG_DISABLED;
    if (zk_is_write(request->opcode))
        return l->state == ZK_LINK_READ_ONLY ? ZK_NOT_READ_ONLY : ZK_MARSHALLING_ERROR;
    return ZK_UNIMPLEMENTED;
}

void zk_answer(struct zk_link *l, struct zk_request *request)
{
    answer_fn *answer = answer_for(request->opcode);

    if (request->opcode == ZK_SASL) {
        zk_reply_refuse_sasl(l, request);
        return;
    }
    if (!answer) {
        zk_reply_bare(l, request, answer_without_body(l, request));
        return;
    }
    struct zk_reply reply = zk_reply_begin(l, request);
    enum zk_error error = answer(l, &request->body, reply.out);
    zk_reply_end(reply, request->body.failed ? ZK_MARSHALLING_ERROR : error);
}
