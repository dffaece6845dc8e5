/* The head of every reply, and the stat that many end with. */
#include "server/zk/link.h"

enum { NS_PER_MS = 1000000 };

struct zk_reply zk_reply_begin(struct zk_link *l, int32_t xid)
{
    struct zk_reply reply = {.out = connection_writer(l->connection)};

    reply.frame = buffer_open_sized(reply.out);
    zk_put_int(reply.out, xid);
    buffer_u64(reply.out, xid == ZK_XID_EVENT ? UINT64_MAX : tree_zxid(service_tree(l->service)));
    zk_put_int(reply.out, ZK_OK);
    reply.body = reply.out->len;
    return reply;
}

void zk_reply_end(struct zk_reply reply, enum zk_error error)
{
    if (error != ZK_OK) {
        reply.out->len = reply.body - sizeof(int32_t);
        zk_put_int(reply.out, error);
    }
    buffer_close_sized(reply.out, reply.frame);
}

void zk_reply_bare(struct zk_link *l, int32_t xid, enum zk_error error)
{
    zk_reply_end(zk_reply_begin(l, xid), error);
}

void zk_reply_stat(const struct zk_link *l, struct buffer *out, const struct coord_stat *stat,
                   uint64_t acl_version)
{
    /* /zookeeper is a child of the root that was never created. */
    uint32_t made_up = stat->id == zk_view_root(service_tree(l->service));

    zk_put_stat(out, &(struct zk_stat){.czxid = stat->czxid,
                                       .mzxid = stat->mzxid,
                                       .pzxid = stat->pzxid,
                                       .owner = stat->owner,
                                       .ctime_ms = stat->birth_ns / NS_PER_MS,
                                       .mtime_ms = stat->mtime_ns / NS_PER_MS,
                                       .version = stat->version,
                                       .cversion = stat->cversion - made_up,
                                       .aversion = (uint32_t)acl_version,
                                       .size = stat->size,
                                       .children = stat->children + made_up});
}
