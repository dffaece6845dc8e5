#include "fs/cli/write/batch.h"

#include "fs/cli/read/mount_status.h"
#include "lib/base.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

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

int batch_commit(struct batch *batch, int dir, const char *status_path)
{
    struct coord_txn txn = {.op_count = (uint32_t)batch_count(batch), .ops = batch_ops(batch)};
    int status_fd = openat(dir, status_path, access_needed(batch) | O_CLOEXEC);

    batch->result = (struct coord_result){0};
    if (status_fd < 0)
        return -errno;
    int error = status_commit(status_fd, &txn, &batch->reply);
    close(status_fd);
    if (error == 0)
        error = coord_result_decode(buffer_bytes(&batch->reply), &batch->scratch, &batch->result);
    return error != 0 ? error : batch->result.error;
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
