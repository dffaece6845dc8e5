/* control.c: the ioctls of fs/control.h. Any user can send a transaction, so only what cannot
 * reach past the caller's own rights is taken from it. */
#include "fs/control.h"
#include "fs/mount/calls/steps.h"

#include <fcntl.h>

enum {
    USER_FLAGS = COORD_IF_VERSION | COORD_IF_MZXID | COORD_IF_ID | COORD_IF_OWNED | COORD_IF_FENCE |
                 COORD_IF_ABSENT | COORD_APPEND | COORD_SEQUENTIAL | COORD_OPEN_EXISTING |
                 COORD_ONLY_DIRECTORY | COORD_NOT_DIRECTORY | COORD_NO_REPLACE | COORD_SET_MODE,
};

static void reply_ioctl(struct request *r, const void *output, size_t len)
{
    const struct status *status = r->handle->status;

    handle_charge(r->handle, status ? status->transaction.len + status->result.len : 0);
    request_send(r, &(struct reply){REPLY_IOCTL, .bytes = bytes_of(output, len)});
}

static void drop_transaction(struct request *r, int error)
{
    (void)error;
    buffer_free(&r->handle->status->transaction);
}

static void receive_chunk(struct request *r)
{
    struct buffer *transaction = &r->handle->status->transaction;
    const struct control_chunk *chunk = (const void *)r->call.data.at;

    r->failing = drop_transaction;
    if (r->call.data.len != sizeof *chunk || chunk->len > sizeof chunk->bytes) {
        request_reply(r, -EINVAL);
    } else if (transaction->len + chunk->len > COORD_TXN_BYTES_MAX) {
        request_reply(r, -E2BIG);
    } else if (!handles_have_room(&r->mount->handles, r->handle->uid, chunk->len)) {
        request_reply(r, -EDQUOT);
    } else {
        buffer_put(transaction, chunk->bytes, chunk->len);
        reply_ioctl(r, NULL, 0);
    }
}

static void send_chunk(struct request *r)
{
    struct status *status = r->handle->status;
    struct control_chunk chunk = {
        .len = (uint32_t)MIN(status->result.len - status->result_read, sizeof chunk.bytes)};

    if (chunk.len > 0)
        memcpy(chunk.bytes, status->result.at + status->result_read, chunk.len);
    status->result_read += chunk.len;
    reply_ioctl(r, &chunk, sizeof chunk);
}

static bool confine(struct coord_op *op, const struct request *r)
{
    bool creates = op->kind == COORD_OP_CREATE;

    op->at = op->to = r->file->node->stat.id;
    op->uid = r->call.caller.uid;
    op->gid = r->call.caller.gid;
    op->mode &= ALLPERMS;
    op->acl = (struct bytes){0};
    if (creates)
        op->id = 0;
    if (op->life == COORD_REGISTRATION)
        op->life = COORD_CLAIM;
    /* Only the kernel knows whether the caller came through a read-only bind mount. */
    if (op->kind != COORD_OP_CHECK && (r->handle->flags & O_ACCMODE) != O_RDWR)
        return false;
    if (op->flags & ~(uint32_t)USER_FLAGS || (op->flags & COORD_SET_MODE && !creates))
        return false;
    /* With an empty path these would change the directory above, which the caller may not see. */
    if (op->kind == COORD_OP_REMOVE || op->kind == COORD_OP_RENAME)
        return op->path.len > 0;
    return creates || op->kind == COORD_OP_CHECK || op->kind == COORD_OP_SET;
}

static void on_committed(struct request *r, const struct coord_result *result)
{
    struct status *status = r->handle->status;

    status->result.len = status->result_read = 0;
    coord_result_encode(&status->result, result);
    reply_ioctl(r, NULL, 0);
}

static void commit(struct request *r)
{
    uint32_t groups[COORD_GROUPS_MAX];
    struct buffer scratch = {0};
    struct coord_txn txn;

    if (!request_may_write(r))
        return;
    int error = coord_txn_decode(r->call.data, &scratch, &txn);
    g_autofree struct coord_op *ops = error ? NULL : g_memdup2(txn.ops, txn.op_count * sizeof *ops);
    for (uint32_t i = 0; error == 0 && i < txn.op_count; i++)
        error = confine(&ops[i], r) ? 0 : -EINVAL;
    if (error != 0) {
        request_reply(r, error == -E2BIG ? -E2BIG : -EINVAL);
    } else {
        txn.ops = ops;
        txn.caller = request_caller(r, groups);
        txn.caller.kind = COORD_CALLER_USER;
        request_commit(r, &txn, on_committed);
    }
    buffer_free(&scratch);
}

void call_ioctl(struct request *r)
{
    struct status *status = r->handle->status;

    if (r->call.flags == CONTROL_OPEN_FILE) {
        reply_ioctl(r, &r->handle->opening.id, sizeof r->handle->opening.id);
    } else if (status && r->call.flags == CONTROL_SEND) {
        receive_chunk(r);
    } else if (status && r->call.flags == CONTROL_RECEIVE) {
        send_chunk(r);
    } else if (status && r->call.flags == CONTROL_COMMIT) {
        g_free((uint8_t *)r->call.data.at);
        r->call.data = buffer_bytes(&status->transaction);
        status->transaction = (struct buffer){0};
        r->patience = PATIENCE_CONTROL;
        request_run(r, commit);
    } else {
        request_reply(r, -ENOTTY);
    }
}
