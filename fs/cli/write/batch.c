#include "fs/cli/write/batch.h"

#include "fs/cli/read/mount_status.h"
#include "lib/base.h"
#include "lib/progress.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STAGE_OPS = 1000, STAGE_BYTES = 512 << 10, PERCENT = 100 };

struct coord_op *batch_ops(const struct batch *batch)
{
    return (void *)batch->ops.at;
}

size_t batch_count(const struct batch *batch)
{
    return batch->ops.len / sizeof(struct coord_op);
}

struct bytes batch_keep(struct batch *batch, struct bytes value)
{
    if (value.len == 0)
        return bytes_of_text("");
    void *copy = memcpy(allocated(calloc(value.len + 1, 1)), value.at, value.len);
    buffer_put(&batch->copies, &copy, sizeof copy);
    return bytes_of(copy, value.len);
}

struct coord_op *batch_add(struct batch *batch, uint8_t kind, const char *path, struct bytes data)
{
    struct coord_op op = {
        .kind = kind,
        .path = batch_keep(batch, bytes_of_text(path)),
        .data = batch_keep(batch, data),
    };

    buffer_put(&batch->ops, &op, sizeof op);
    return &batch_ops(batch)[batch_count(batch) - 1];
}

struct coord_op *batch_add_same(struct batch *batch, uint8_t kind, const char *path, uint64_t id)
{
    struct coord_op *op = batch_add(batch, kind, path, (struct bytes){0});

    op->flags = COORD_IF_ID;
    op->id = id;
    return op;
}

struct coord_op *batch_create(struct batch *batch, uint8_t node_kind, const char *path,
                              struct bytes data)
{
    struct coord_op *op = batch_add(batch, COORD_OP_CREATE, path, data);
    mode_t mask = umask(0);

    umask(mask);
    op->node_kind = node_kind;
    op->mode = node_kind == COORD_FILE ? DEFFILEMODE : ACCESSPERMS;
    if (node_kind != COORD_SYMLINK)
        op->mode &= ~mask;
    return op;
}

/* A read-only bind mount refuses O_RDWR, which checks do not need. */
static int access_needed(const struct batch *batch)
{
    for (size_t i = 0; i < batch_count(batch); i++) {
        if (batch_ops(batch)[i].kind != COORD_OP_CHECK)
            return O_RDWR;
    }
    return O_RDONLY;
}

static int send_txn(struct batch *batch, int status_fd, const struct coord_op *ops, size_t count)
{
    batch->result = (struct coord_result){0};
    int error = status_commit(
        status_fd, &(struct coord_txn){.op_count = (uint32_t)count, .ops = ops}, &batch->reply);
    if (error == 0)
        error = coord_result_decode(buffer_bytes(&batch->reply), &batch->scratch, &batch->result);
    return error != 0 ? error : batch->result.error;
}

static int send_whole(struct batch *batch, int status_fd)
{
    return send_txn(batch, status_fd, batch_ops(batch), batch_count(batch));
}

/* Returns the end of the stage that begins with that operation. */
static size_t end_of_stage(const struct batch *batch, size_t start)
{
    const struct coord_op *ops = batch_ops(batch);
    size_t end = start;

    for (size_t bytes = 0;
         end < batch_count(batch) && end - start < STAGE_OPS && bytes < STAGE_BYTES; end++)
        bytes += ops[end].path.len + ops[end].data.len;
    return end;
}

static int send_in_stages(struct batch *batch, int status_fd)
{
    struct coord_op apply = {.kind = COORD_OP_APPLY_STAGED};
    struct buffer stage = {0};
    int error = 0;

    if (end_of_stage(batch, 0) == batch_count(batch))
        return send_whole(batch, status_fd);
    for (size_t start = 0, end; error == 0 && start < batch_count(batch); start = end) {
        end = end_of_stage(batch, start);
        stage.len = 0;
        buffer_put(&stage, &(struct coord_op){.kind = COORD_OP_STAGE}, sizeof apply);
        buffer_put(&stage, batch_ops(batch) + start, (end - start) * sizeof apply);
        progress_show("sending: %zu%%", start * PERCENT / batch_count(batch));
        error = send_txn(batch, status_fd, (const void *)stage.at, end - start + 1);
        apply.stage_count++;
    }
    buffer_free(&stage);
    /* A stage changes nothing, so its outcome is as good as known. */
    if (error != 0)
        return error == -COORD_EUNKNOWN ? -EHOSTDOWN : error;
    return send_txn(batch, status_fd, &apply, 1);
}

static int commit(struct batch *batch, int dir, const char *status_path, int access,
                  int (*send)(struct batch *batch, int status_fd))
{
    int status_fd = openat(dir, status_path, access | O_CLOEXEC);

    batch->result = (struct coord_result){0};
    if (status_fd < 0)
        return -errno;
    int error = send(batch, status_fd);
    close(status_fd);
    return error;
}

int batch_commit(struct batch *batch, int dir, const char *status_path)
{
    return commit(batch, dir, status_path, access_needed(batch), send_whole);
}

int batch_commit_in_stages(struct batch *batch, int dir, const char *status_path)
{
    return commit(batch, dir, status_path, O_RDWR, send_in_stages);
}

int batch_finish(struct batch *batch, int dir)
{
    int error = batch_commit(batch, dir, COORD_NAME_STATUS);

    batch_free(batch);
    return error;
}

void batch_free(struct batch *batch)
{
    void **copies = (void *)batch->copies.at;

    for (size_t i = 0; i < batch->copies.len / sizeof *copies; i++)
        free(copies[i]);
    buffer_free(&batch->copies);
    buffer_free(&batch->ops);
    buffer_free(&batch->reply);
    buffer_free(&batch->scratch);
}
