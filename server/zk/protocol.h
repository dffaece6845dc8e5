/* protocol.h: ZooKeeper's numbers and records. A frame is a 32-bit length and that many bytes.
 * After the first, a request starts with (xid, opcode) and a reply with (xid, zxid, error). */
#pragma once

#include <coord/bytes.h>

#define ZK_SYSTEM_PATH "/zookeeper"
#define ZK_CONFIG_PATH ZK_SYSTEM_PATH "/config"
#define ZK_QUOTA_PATH ZK_SYSTEM_PATH "/quota"

enum zk_opcode {
    ZK_CLOSE_SESSION = -11,
    ZK_CREATE_SESSION = -10, /* Only a name for the first frame. */
    ZK_ERROR_RESULT = -1,
    ZK_CREATE = 1,
    ZK_DELETE = 2,
    ZK_EXISTS = 3,
    ZK_GET_DATA = 4,
    ZK_SET_DATA = 5,
    ZK_GET_ACL = 6,
    ZK_SET_ACL = 7,
    ZK_GET_CHILDREN = 8,
    ZK_SYNC = 9,
    ZK_PING = 11,
    ZK_GET_CHILDREN2 = 12,
    ZK_CHECK = 13,
    ZK_MULTI = 14,
    ZK_CREATE2 = 15,
    ZK_RECONFIG = 16,
    ZK_CHECK_WATCHES = 17,
    ZK_REMOVE_WATCHES = 18,
    ZK_CREATE_CONTAINER = 19,
    ZK_CREATE_TTL = 21,
    ZK_MULTI_READ = 22,
    ZK_AUTH = 100,
    ZK_SET_WATCHES = 101,
    ZK_SASL = 102,
    ZK_GET_EPHEMERALS = 103,
    ZK_GET_ALL_CHILDREN_NUMBER = 104,
    ZK_SET_WATCHES2 = 105,
    ZK_ADD_WATCH = 106,
    ZK_WHO_AM_I = 107,
};

enum zk_error {
    ZK_OK = 0,
    ZK_SYSTEM_ERROR = -1,
    ZK_NOT_ATTEMPTED = -2, /* ZooKeeper calls it RUNTIMEINCONSISTENCY. */
    ZK_MARSHALLING_ERROR = -5,
    ZK_UNIMPLEMENTED = -6,
    ZK_BAD_ARGUMENTS = -8,
    ZK_NO_NODE = -101,
    ZK_NO_AUTH = -102,
    ZK_BAD_VERSION = -103,
    ZK_NO_CHILDREN_FOR_EPHEMERALS = -108,
    ZK_NODE_EXISTS = -110,
    ZK_NOT_EMPTY = -111,
    ZK_SESSION_EXPIRED = -112,
    ZK_INVALID_ACL = -114,
    ZK_AUTH_FAILED = -115,
    ZK_SESSION_MOVED = -118,
    ZK_NOT_READ_ONLY = -119,
    ZK_NO_WATCHER = -121,
    ZK_RECONFIG_DISABLED = -123,
    ZK_QUOTA_EXCEEDED = -125,
};

enum zk_create_mode {
    ZK_PERSISTENT,
    ZK_EPHEMERAL,
    ZK_PERSISTENT_SEQUENTIAL,
    ZK_EPHEMERAL_SEQUENTIAL,
    ZK_CONTAINER,
    ZK_TTL,
    ZK_TTL_SEQUENTIAL,
};

enum {
    ZK_XID_EVENT = -1,
    ZK_XID_PING = -2,
    ZK_XID_AUTH = -4,
    ZK_STATE_CONNECTED = 3,
    ZK_PASSWORD_BYTES = 16,
    ZK_ANY_VERSION = -1,
    ZK_NS_PER_MS = 1000000,
    ZK_NULL = -1, /* As a length or a count. */
};

struct zk_stat {
    uint64_t czxid, mzxid, pzxid, owner;
    int64_t ctime_ms, mtime_ms;
    uint32_t version, cversion, aversion, size, children;
};

struct zk_connect {
    uint64_t last_zxid; /* Only in a request. */
    uint32_t timeout_ms;
    uint64_t session;
    struct bytes password;
    bool has_read_only, read_only; /* Clients before 3.4 send no read-only flag. */
};

static inline void zk_put_int(struct buffer *out, int32_t value)
{
    buffer_u32(out, (uint32_t)value);
}

static inline int32_t zk_take_int(struct reader *r)
{
    return (int32_t)reader_u32(r);
}

/* A buffer or a string. A null one is empty, and sets *is_null unless that is NULL. */
struct bytes zk_take_bytes(struct reader *r, bool *is_null);
/* The length of a list, which is 0 if it is null. */
uint32_t zk_take_count(struct reader *r);
/* Fills in the count that buffer_open_sized() made room for. */
void zk_close_count(struct buffer *out, size_t opened, uint32_t count);

void zk_put_stat(struct buffer *out, const struct zk_stat *stat);
void zk_take_stat(struct reader *r, struct zk_stat *stat);

/* The first frame each way. Putting includes its length; taking returns 0 or -EBADMSG. */
void zk_put_connect(struct buffer *out, const struct zk_connect *connect, bool is_request);
int zk_take_connect(struct bytes frame, struct zk_connect *connect, bool is_request);

/* The head of each part of a multi, and their end. */
void zk_put_multi_head(struct buffer *out, int32_t opcode, int32_t error);
void zk_put_multi_error(struct buffer *out, int32_t error);
void zk_put_multi_end(struct buffer *out);
/* Returns false at the end. */
bool zk_take_multi_head(struct reader *r, int32_t *opcode);

/* Whether the path is /zookeeper or below it. */
bool zk_path_is_system(struct bytes path);
/* Whether the path is one of the three nodes that ZooKeeper makes there. */
bool zk_path_is_system_node(struct bytes path);

/* Translates an errno value from the tree. -EBADE stands for an invalid ACL. */
enum zk_error zk_error_of(int error);
