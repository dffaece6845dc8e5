/* protocol.c: encodes and decodes the records of ZooKeeper's protocol, and translates errors. */
#include "server/zk/protocol.h"

#include "server/tree/entry.h"

struct bytes zk_take_bytes(struct reader *r, bool *is_null)
{
    int32_t len = zk_take_int(r);

    if (is_null)
        *is_null = len == ZK_NULL;
    return reader_take(r, len == ZK_NULL ? 0 : (uint32_t)len);
}

uint32_t zk_take_count(struct reader *r)
{
    int32_t count = zk_take_int(r);

    r->failed |= count != ZK_NULL && (uint32_t)count > r->rest.len;
    return count == ZK_NULL || r->failed ? 0 : (uint32_t)count;
}

void zk_close_count(struct buffer *out, size_t opened, uint32_t count)
{
    count = htobe32(count);
    memcpy(out->at + opened - sizeof count, &count, sizeof count);
}

void zk_put_stat(struct buffer *out, const struct zk_stat *stat)
{
    buffer_u64(out, stat->czxid);
    buffer_u64(out, stat->mzxid);
    buffer_u64(out, (uint64_t)stat->ctime_ms);
    buffer_u64(out, (uint64_t)stat->mtime_ms);
    buffer_u32(out, stat->version);
    buffer_u32(out, stat->cversion);
    buffer_u32(out, stat->aversion);
    buffer_u64(out, stat->owner);
    buffer_u32(out, stat->size);
    buffer_u32(out, stat->children);
    buffer_u64(out, stat->pzxid);
}

void zk_take_stat(struct reader *r, struct zk_stat *stat)
{
    stat->czxid = reader_u64(r);
    stat->mzxid = reader_u64(r);
    stat->ctime_ms = (int64_t)reader_u64(r);
    stat->mtime_ms = (int64_t)reader_u64(r);
    stat->version = reader_u32(r);
    stat->cversion = reader_u32(r);
    stat->aversion = reader_u32(r);
    stat->owner = reader_u64(r);
    stat->size = reader_u32(r);
    stat->children = reader_u32(r);
    stat->pzxid = reader_u64(r);
}

void zk_put_connect(struct buffer *out, const struct zk_connect *connect, bool is_request)
{
    size_t frame = buffer_open_sized(out);

    buffer_u32(out, 0); /* The protocol's version. */
    if (is_request)
        buffer_u64(out, connect->last_zxid);
    buffer_u32(out, connect->timeout_ms);
    buffer_u64(out, connect->session);
    buffer_sized(out, connect->password);
    if (connect->has_read_only)
        buffer_u8(out, connect->read_only);
    buffer_close_sized(out, frame);
}

int zk_take_connect(struct bytes frame, struct zk_connect *connect, bool is_request)
{
    struct reader r = reader_of(frame);

    reader_u32(&r);
    connect->last_zxid = is_request ? reader_u64(&r) : 0;
    int32_t timeout_ms = zk_take_int(&r);
    connect->timeout_ms = timeout_ms > 0 ? (uint32_t)timeout_ms : 0;
    connect->session = reader_u64(&r);
    connect->password = zk_take_bytes(&r, NULL);
    connect->has_read_only = reader_has_more(&r);
    connect->read_only = connect->has_read_only && reader_u8(&r) != 0;
    return r.failed ? -EBADMSG : 0;
}

static void put_head(struct buffer *out, int32_t opcode, bool done, int32_t error)
{
    zk_put_int(out, opcode);
    buffer_u8(out, done);
    zk_put_int(out, error);
}

void zk_put_multi_head(struct buffer *out, int32_t opcode, int32_t error)
{
    put_head(out, opcode, false, error);
}

void zk_put_multi_error(struct buffer *out, int32_t error)
{
    put_head(out, ZK_ERROR_RESULT, false, error);
    zk_put_int(out, error);
}

void zk_put_multi_end(struct buffer *out)
{
    put_head(out, -1, true, -1);
}

bool zk_take_multi_head(struct reader *r, int32_t *opcode)
{
    *opcode = zk_take_int(r);
    bool done = reader_u8(r) != 0;
    zk_take_int(r);
    return !done && !r->failed;
}

bool zk_path_is_system(struct bytes path)
{
    size_t len = strlen(ZK_SYSTEM_PATH);
    return path.len >= len && memcmp(path.at, ZK_SYSTEM_PATH, len) == 0 &&
           (path.len == len || path.at[len] == '/');
}

bool zk_path_is_system_node(struct bytes path)
{
    return bytes_equal(path, bytes_of_text(ZK_SYSTEM_PATH)) ||
           bytes_equal(path, bytes_of_text(ZK_CONFIG_PATH)) ||
           bytes_equal(path, bytes_of_text(ZK_QUOTA_PATH));
}

enum zk_error zk_error_of(int error)
{
    switch (-error) {
    case 0:
        return ZK_OK;
    case ENOENT:
        return ZK_NO_NODE;
    case EACCES:
    case EKEYREVOKED:
        return ZK_NO_AUTH;
    case COORD_ECHANGED:
        return ZK_BAD_VERSION;
    case ENOTDIR:
        return ZK_NO_CHILDREN_FOR_EPHEMERALS;
    case EEXIST:
        return ZK_NODE_EXISTS;
    case ENOTEMPTY:
        return ZK_NOT_EMPTY;
    case EBADE:
        return ZK_INVALID_ACL;
    case ENOSPC:
    case EDQUOT:
        return ZK_QUOTA_EXCEEDED;
    case COORD_EEXPIRED:
        return ZK_SESSION_EXPIRED;
    case TREE_EMOVED:
        return ZK_SESSION_MOVED;
    case EINVAL:
    case ENAMETOOLONG:
    case EFBIG:
    case E2BIG:
    case EBUSY:
        return ZK_BAD_ARGUMENTS;
    default:
        return ZK_SYSTEM_ERROR;
    }
}
