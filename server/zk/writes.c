/* writes.c: the requests that become transactions. An invalid one is submitted all the same, as a
 * ZK_OP_REFUSED operation, so that its error comes in order with the other results. */
#include "server/zk/link.h"

#include "lib/base.h"
#include "server/tree/path.h"

/* One operation as the client sent it. */
struct part {
    int32_t opcode;
    struct bytes path, data;
    bool null_data;
    int32_t mode, version;
    int64_t ttl_ms;
    struct reader acl;
};

static bool is_create(int32_t opcode)
{
    return opcode == ZK_CREATE || opcode == ZK_CREATE2 || opcode == ZK_CREATE_CONTAINER ||
           opcode == ZK_CREATE_TTL;
}

bool zk_is_write(int32_t opcode)
{
    return opcode == ZK_SET_DATA || is_create(opcode) || opcode == ZK_DELETE ||
           opcode == ZK_MULTI || opcode == ZK_SET_ACL;
}

bool zk_write_reply_needs_body(int32_t opcode)
{
    return is_create(opcode) || opcode == ZK_MULTI;
}

static struct reader skip_acl(struct reader *r)
{
    struct reader start = *r;

    for (uint32_t left = zk_take_count(r); left > 0 && !r->failed; left--)
        zk_take_acl_entry(r);
    return start;
}

static struct part take_part(struct reader *r, int32_t opcode)
{
    struct part p = {.opcode = opcode, .version = ZK_ANY_VERSION, .ttl_ms = -1};

    p.path = zk_take_bytes(r, NULL);
    if (is_create(opcode) || opcode == ZK_SET_DATA)
        p.data = zk_take_bytes(r, &p.null_data);
    if (is_create(opcode) || opcode == ZK_SET_ACL)
        p.acl = skip_acl(r);
    if (is_create(opcode))
        p.mode = zk_take_int(r);
    else
        p.version = zk_take_int(r);
    if (opcode == ZK_CREATE_TTL)
        p.ttl_ms = (int64_t)reader_u64(r);
    return p;
}

static bool take_multi_part(struct reader *r, struct part *p)
{
    int32_t opcode;

    if (!zk_take_multi_head(r, &opcode))
        return false;
    r->failed |=
        !is_create(opcode) && opcode != ZK_DELETE && opcode != ZK_SET_DATA && opcode != ZK_CHECK;
    *p = take_part(r, opcode);
    return !r->failed;
}

static bool is_valid_path(struct bytes path)
{
    struct bytes below;
    struct bytes name;

    if (path.len == 0 || !zk_path_below_root(path, &below) || coord_name_check_zk(below) != 0)
        return false;
    for (struct path_walk walk = path_walk_of(below); path_walk_next(&walk, &name);)
        if (name.len == 0 || (name.len <= 2 && name.at[0] == '.' && name.at[name.len - 1] == '.'))
            return false;
    return true;
}

/* All that ZooKeeper asks of the path of a create or a delete before it looks for the parent. */
static bool has_parent_part(struct bytes path)
{
    return path.len > 0 && memchr(path.at, '/', path.len) && !memchr(path.at, '\0', path.len);
}

/* ACLs gather in l->acls, which may move: an operation has only the length of its own for now. */
static int add_acl(struct zk_link *l, struct part *p, struct coord_op *op)
{
    size_t start = l->acls.len;
    int err = start > COORD_TXN_BYTES_MAX ? -E2BIG : zk_take_acl(l, &p->acl, &l->acls);

    op->acl.len = l->acls.len - start;
    return err;
}

static int translate_create(struct zk_link *l, struct part *p, struct coord_op *op)
{
    static const struct {
        uint8_t life;
        bool sequential;
    } modes[] = {
        [ZK_PERSISTENT] = {COORD_PERSISTENT, false},
        [ZK_EPHEMERAL] = {COORD_CLAIM, false},
        [ZK_PERSISTENT_SEQUENTIAL] = {COORD_PERSISTENT, true},
        [ZK_EPHEMERAL_SEQUENTIAL] = {COORD_CLAIM, true},
        [ZK_CONTAINER] = {COORD_CONTAINER, false},
        [ZK_TTL] = {COORD_TIMED, false},
        [ZK_TTL_SEQUENTIAL] = {COORD_TIMED, true},
    };

    if ((size_t)p->mode >= COUNT(modes) || !has_parent_part(p->path))
        return -EINVAL;
    op->kind = COORD_OP_CREATE;
    op->life = modes[p->mode].life;
    op->flags |= modes[p->mode].sequential ? COORD_SEQUENTIAL : 0;
    op->ttl_ms = op->life == COORD_TIMED ? (uint64_t)p->ttl_ms : 0;
    if (op->life == COORD_TIMED ? !life_is_valid(op->life, op->ttl_ms) : p->ttl_ms >= 0)
        return -EINVAL;
    int err = add_acl(l, p, op);
    if (err == 0 && !modes[p->mode].sequential && zk_path_is_system_node(p->path))
        return -EEXIST;
    return err;
}

static int translate_kind(struct zk_link *l, struct part *p, struct coord_op *op)
{
    if (is_create(p->opcode))
        return translate_create(l, p, op);
    if (p->opcode == ZK_DELETE) {
        bool stays = bytes_equal(p->path, bytes_of_text("/")) || zk_path_is_system_node(p->path);

        op->kind = COORD_OP_REMOVE;
        return has_parent_part(p->path) && !stays ? 0 : -EINVAL;
    }
    if (!is_valid_path(p->path))
        return -EINVAL;
    if (p->opcode == ZK_SET_ACL) {
        op->kind = COORD_OP_SET_ACL;
        return add_acl(l, p, op);
    }
    op->kind = p->opcode == ZK_SET_DATA ? COORD_OP_SET : COORD_OP_CHECK;
    return 0;
}

static struct coord_op refusal(int err)
{
    return (struct coord_op){.flags = ZK_OP_REFUSED, .refusal_errno = (uint32_t)-err};
}

static void add_op(struct zk_link *l, struct part *p)
{
    size_t acls = l->acls.len;
    struct coord_op op = {.data = p->data, .flags = p->null_data ? ZK_OP_NULL_DATA : 0};
    int err = translate_kind(l, p, &op);

    if (p->version != ZK_ANY_VERSION) {
        op.flags |= COORD_IF_VERSION;
        if (p->opcode == ZK_SET_ACL)
            op.acl_version = (uint32_t)p->version;
        else
            op.version = (uint32_t)p->version;
    }
    if (err == 0 && !zk_path_below_root(p->path, &op.path))
        err = -ENOENT;
    if (err == 0 && zk_path_is_system(p->path))
        err = -EACCES;
    if (err == 0 && p->data.len > COORD_DATA_BYTES_MAX)
        err = -EFBIG;
    if (err != 0) {
        op = refusal(err);
        l->acls.len = acls;
    }
    buffer_put(&l->ops, &op, sizeof op);
}

static void encode(struct zk_link *l, const struct coord_op *ops, size_t count)
{
    struct coord_txn txn = {
        .caller = {.kind = COORD_CALLER_ZK, .identities = buffer_bytes(&l->identities)},
        .op_count = (uint32_t)count,
        .ops = ops,
    };
    l->txn.len = 0;
    coord_txn_encode(&l->txn, &txn);
}

bool zk_write_encode(struct zk_link *l, struct zk_request request)
{
    struct part p;

    l->ops.len = l->acls.len = 0;
    if (request.opcode == ZK_MULTI) {
        while (take_multi_part(&request.body, &p))
            add_op(l, &p);
    } else {
        p = take_part(&request.body, request.opcode);
        add_op(l, &p);
    }
    if (request.body.failed)
        return false;

    struct coord_op *ops = (void *)l->ops.at;
    size_t count = l->ops.len / sizeof *ops;
    for (size_t i = 0, at = 0; at < l->acls.len; at += ops[i++].acl.len)
        ops[i].acl.at = l->acls.at + at;
    encode(l, ops, count);
    if (l->txn.len > COORD_TXN_BYTES_MAX) {
        struct coord_op too_large = refusal(-E2BIG);
        encode(l, &too_large, 1);
    }
    return true;
}

static void put_result(const struct zk_link *l, struct buffer *out, int32_t opcode,
                       struct bytes path, const struct coord_op_result *result)
{
    if (is_create(opcode)) {
        size_t opened = buffer_open_sized(out);
        struct bytes parent = path;
        size_t given = path_pop(&parent).len;
        bool is_whole_name = result->name.len >= given;

        buffer_put(out, path.at, path.len - (is_whole_name ? given : 0));
        buffer_put(out, result->name.at, result->name.len);
        buffer_close_sized(out, opened);
    }
    if (opcode != ZK_CREATE && opcode != ZK_DELETE && opcode != ZK_CHECK)
        zk_reply_stat(l, out, &result->stat, result->acl_version);
}

static void put_multi_results(const struct zk_link *l, struct buffer *out, struct reader body,
                              const struct coord_result *result)
{
    struct part p;

    for (uint32_t i = 0; take_multi_part(&body, &p); i++) {
        if (result->error == 0) {
            int32_t opcode = is_create(p.opcode) && p.opcode != ZK_CREATE ? ZK_CREATE2 : p.opcode;
            zk_put_multi_head(out, opcode, ZK_OK);
            put_result(l, out, opcode, p.path, &result->ops[i]);
        } else if (i == result->failed_op) {
            zk_put_multi_error(out, zk_error_of(result->error));
        } else {
            zk_put_multi_error(out, i < result->failed_op ? ZK_OK : ZK_NOT_ATTEMPTED);
        }
    }
    zk_put_multi_end(out);
}

void zk_write_reply(struct zk_link *l, struct zk_request request, const struct coord_result *result)
{
    struct zk_reply reply = zk_reply_begin(l, &request);
    enum zk_error error = zk_error_of(result->error);

    if (request.opcode == ZK_MULTI && error != ZK_SESSION_EXPIRED && error != ZK_SESSION_MOVED) {
        put_multi_results(l, reply.out, request.body, result);
        error = ZK_OK;
    } else if (error == ZK_OK) {
        put_result(l, reply.out, request.opcode, zk_take_bytes(&request.body, NULL), result->ops);
    }
    zk_reply_end(reply, error);
}
