/* control.c: the ioctls of fs/control.h. Any user can send a transaction, so only what cannot
 * reach past the caller's own rights is taken from it. */
#include "fs/control.h"
#include "fs/mount/calls/steps.h"

#include <coord/wire.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    USER_FLAGS = COORD_IF_VERSION | COORD_IF_MZXID | COORD_IF_ID | COORD_IF_OWNED | COORD_IF_FENCE |
                 COORD_IF_ABSENT | COORD_APPEND | COORD_SEQUENTIAL | COORD_OPEN_EXISTING |
                 COORD_ONLY_DIRECTORY | COORD_NOT_DIRECTORY | COORD_NO_REPLACE | COORD_IF_UNCHANGED,
    ATTRIBUTE_FLAGS = COORD_SET_MODE | COORD_SET_UID | COORD_SET_GID,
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
    } else if (!handles_fit_memory(&r->mount->handles, r->handle->uid, chunk->len)) {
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

/* Limits an operation to what the caller may send, and returns false if it must be refused. The
 * servers check an owner that the caller names, as they check all else. */
static bool confine(struct coord_op *op, const struct request *r)
{
    bool creates = op->kind == COORD_OP_CREATE;
    bool sets_attributes = creates || op->kind == COORD_OP_SET_ATTRIBUTES;

    op->at = op->to = r->file->node->stat.id;
    op->uid = op->flags & COORD_SET_UID ? op->uid : r->call.caller.uid;
    op->gid = op->flags & COORD_SET_GID ? op->gid : r->call.caller.gid;
    op->mode &= ALLPERMS;
    op->acl = (struct bytes){0};
    op->stage_token = 0;
    if (creates)
        op->id = 0;
    if (op->life == COORD_REGISTRATION)
        op->life = COORD_CLAIM;
    /* Only the kernel knows whether the caller came through a read-only bind mount. */
    if (op->kind != COORD_OP_CHECK && (r->handle->flags & O_ACCMODE) != O_RDWR)
        return false;
    if (op->flags & ~(uint32_t)(USER_FLAGS | (sets_attributes ? ATTRIBUTE_FLAGS : 0)))
        return false;
    /* With an empty path these would change the directory above, which the caller may not see. */
    if (op->kind == COORD_OP_REMOVE || op->kind == COORD_OP_REMOVE_TREE ||
        op->kind == COORD_OP_RENAME)
        return op->path.len > 0;
    if (op->kind == COORD_OP_STAGE || op->kind == COORD_OP_APPLY_STAGED) {
        op->stage_token = r->handle->opening.id;
        r->handle->status->has_stages = true;
        return true;
    }
    return sets_attributes || op->kind == COORD_OP_CHECK || op->kind == COORD_OP_SET ||
           op->kind == COORD_OP_PURGE || op->kind == COORD_OP_SET_QUOTA;
}

/* Returns the buffer that RECEIVE gives from, empty. */
static struct buffer *begin_result(const struct request *r)
{
    struct status *status = r->handle->status;

    status->result.len = status->result_read = 0;
    return &status->result;
}

static void on_committed(struct request *r, const struct coord_result *result)
{
    coord_result_encode(begin_result(r), result);
    reply_ioctl(r, NULL, 0);
}

static void on_stages_applied(struct request *r, const struct coord_result *result)
{
    r->handle->status->has_stages = result->error != 0;
    on_committed(r, result);
}

static void commit(struct request *r)
{
    uint32_t groups[COORD_GROUPS_MAX];
    struct buffer scratch = {0};
    struct coord_txn txn;

    if (!request_may_write(r) || !request_check_root(r))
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
        request_commit(r, &txn,
                       txn.op_count > 0 && ops->kind == COORD_OP_APPLY_STAGED ? on_stages_applied
                                                                              : on_committed);
    }
    buffer_free(&scratch);
}

static void on_past_answer(struct request *r, const struct coord_answer *answer)
{
    struct buffer *out = begin_result(r);

    wire_answer_put_head(out, answer, WIRE_VERSION);
    for (uint32_t i = 0; i < answer->child_count; i++)
        wire_answer_put_child(out, &answer->children[i], WIRE_VERSION);
    wire_answer_put_end(out, answer, false, WIRE_VERSION);
    reply_ioctl(r, NULL, 0);
}

static void ask_past(struct request *r)
{
    struct coord_past_query query;

    if (coord_past_query_decode(r->call.data, &query) != 0) {
        request_reply(r, -EINVAL);
    } else if (request_may_read(r) && (query.kind != COORD_PAST_MOMENT || request_catch_up(r))) {
        query.at = r->file->node->stat.id;
        request_ask_past(r, &query, on_past_answer);
    }
}

struct lister {
    struct coord_caller caller;
    struct buffer *out;
    bool wants_data;
};

static gboolean put_child(void *name, void *child, void *lister)
{
    const struct lister *l = lister;
    const struct node *node = child;
    struct coord_entry entry = {.stat = node->stat, .name = bytes_of_text(name)};

    entry.has_data = l->wants_data && node->stat.kind == COORD_FILE && node_has_value(node) &&
                     node->stat.size <= COORD_INLINE_DATA_BYTES_MAX &&
                     coord_stat_permits(&node->stat, l->caller.uid, l->caller.groups,
                                        l->caller.group_count, R_OK);
    if (entry.has_data)
        entry.data = buffer_bytes(&node->value->bytes);
    wire_answer_put_child(l->out, &entry, WIRE_VERSION);
    return FALSE;
}

static int check_may_list(const struct request *r, const struct coord_stat *dir)
{
    uint32_t groups[COORD_GROUPS_MAX];
    struct coord_caller caller = request_caller(r, groups);
    bool wants_all = r->call.data.len == 0;

    if (!coord_stat_permits(dir, caller.uid, groups, caller.group_count,
                            wants_all ? R_OK | X_OK : X_OK))
        return -EACCES;
    size_t bytes = wants_all ? dir->children * sizeof *dir : 0;
    return handles_fit_memory(&r->mount->handles, r->handle->uid, bytes) ? 0 : -EDQUOT;
}

static void list(struct request *r)
{
    struct cluster *c = &r->mount->cluster;
    struct node *dir = r->file->node;
    g_autofree char *name = text_of(r->call.data);

    if (!request_may_read(r) ||
        !request_await(r, dir->removed ? -ENOENT : mirror_list(&c->mirror, dir)) ||
        !request_await(r,
                       c->mirror.state == MIRROR_IN_STEP ? check_may_list(r, &dir->stat) : -EAGAIN))
        return;
    struct coord_answer answer = {.zxid = cluster_status(c)->zxid, .node.stat = dir->stat};
    struct buffer *out = begin_result(r);
    uint32_t groups[COORD_GROUPS_MAX];
    size_t most_bytes = dir->stat.children * (sizeof dir->stat + COORD_INLINE_DATA_BYTES_MAX);
    struct lister lister = {
        .caller = request_caller(r, groups),
        .out = out,
        .wants_data = !*name && handles_fit_memory(&r->mount->handles, r->handle->uid, most_bytes),
    };

    wire_answer_put_head(out, &answer, WIRE_VERSION);
    if (*name && node_child(dir, name))
        put_child(name, node_child(dir, name), &lister);
    else if (r->call.data.len == 0 && dir->children)
        g_tree_foreach(dir->children, put_child, &lister);
    wire_answer_put_end(out, &answer, false, WIRE_VERSION);
    reply_ioctl(r, NULL, 0);
}

/* Runs the step, with all that CONTROL_SEND has brought as the call's data. */
static void run_sent(struct request *r, request_step *step)
{
    struct status *status = r->handle->status;

    g_free((uint8_t *)r->call.data.at);
    r->call.data = buffer_bytes(&status->transaction);
    status->transaction = (struct buffer){0};
    r->patience = PATIENCE_CONTROL;
    request_run(r, step);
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
        run_sent(r, commit);
    } else if (status && r->call.flags == CONTROL_ASK_PAST) {
        run_sent(r, ask_past);
    } else if (status && r->call.flags == CONTROL_LIST) {
        run_sent(r, list);
    } else {
        request_reply(r, -ENOTTY);
    }
}
