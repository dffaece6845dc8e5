/* replies.c: writes a reply's head and a node's stat, and counts the traffic. */
#include "server/zk/link.h"

void zk_count_received(struct zk_link *l)
{
    l->traffic.received++;
    l->port->traffic.received++;
}

static void count_sent(struct zk_link *l)
{
    l->traffic.sent++;
    l->port->traffic.sent++;
}

void zk_count_answered(struct zk_link *l, const struct zk_request *request)
{
    int64_t now_ms = service_now_ms(l->service);

    count_sent(l);
    series_add(&l->traffic.latency_ms, now_ms - request->taken_ms);
    series_add(&l->port->traffic.latency_ms, now_ms - request->taken_ms);
    l->last_reply = (struct zk_last_reply){
        .opcode = request->opcode,
        .xid = request->xid >= 0 ? request->xid : l->last_reply.xid,
        .zxid = tree_zxid(service_tree(l->service)),
        .sent_ms = now_ms,
    };
}

struct zk_reply zk_reply_begin(struct zk_link *l, const struct zk_request *request)
{
    struct zk_reply reply = {.link = l, .out = connection_writer(l->connection)};

    if (request)
        zk_count_answered(l, request);
    else
        count_sent(l);
    reply.frame = buffer_open_sized(reply.out);
    zk_put_int(reply.out, request ? request->xid : ZK_XID_EVENT);
    buffer_u64(reply.out, request ? l->last_reply.zxid : UINT64_MAX);
    zk_put_int(reply.out, ZK_OK);
    reply.body = reply.out->len;
    return reply;
}

static void put_error(struct zk_reply reply, enum zk_error error)
{
    reply.out->len = reply.body - sizeof(int32_t);
    zk_put_int(reply.out, error);
}

void zk_reply_end(struct zk_reply reply, enum zk_error error)
{
    if (error != ZK_OK)
        put_error(reply, error);
    buffer_close_sized(reply.out, reply.frame);
    series_add(&reply.link->port->reply_bytes, (int64_t)(reply.out->len - reply.frame));
}

void zk_reply_bare(struct zk_link *l, const struct zk_request *request, enum zk_error error)
{
    zk_reply_end(zk_reply_begin(l, request), error);
}

/* The one error that has a body. Java's client reads the token before it looks at the error, and
 * takes a missing one for a broken connection. */
void zk_reply_refuse_sasl(struct zk_link *l, const struct zk_request *request)
{
    struct zk_reply reply = zk_reply_begin(l, request);

    l->port->refused_credentials++;
    put_error(reply, ZK_AUTH_FAILED);
    zk_put_int(reply.out, ZK_NULL);
    zk_reply_end(reply, ZK_OK);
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
                                       .ctime_ms = stat->birth_ns / ZK_NS_PER_MS,
                                       .mtime_ms = stat->mtime_ns / ZK_NS_PER_MS,
                                       .version = stat->version,
                                       .cversion = stat->cversion - made_up,
                                       .aversion = (uint32_t)acl_version,
                                       .size = stat->size,
                                       .children = stat->children + made_up});
}
