/* batch.h: a transaction being put together, and its way through a mount (see fs/control.h). */
#pragma once

#include <coord/txn.h>

/* All zeroes is an empty batch. */
struct batch {
    struct buffer ops;
    struct buffer copies;       /* Pointers to what batch_keep() has allocated. */
    struct coord_result result; /* Set by a commit. It borrows from `reply` and `scratch`. */
    struct buffer reply, scratch;
};

struct coord_op *batch_ops(const struct batch *batch);
size_t batch_count(const struct batch *batch);

/* Returns a copy that lasts as long as the batch. */
struct bytes batch_keep(struct batch *batch, struct bytes value);

/* Copies its path and data. The result is valid until the next operation is added. */
struct coord_op *batch_add(struct batch *batch, uint8_t kind, const char *path, struct bytes data);

/* Adds an operation that fails unless `path` is still node `id`. */
struct coord_op *batch_add_same(struct batch *batch, uint8_t kind, const char *path, uint64_t id);

/* Adds the exclusive creation of a persistent node, with the mode that the umask leaves. */
struct coord_op *batch_create(struct batch *batch, uint8_t node_kind, const char *path,
                              struct bytes data);

/* Commits the batch through the @status at `status_path` in `dir`. Its paths are relative to the
 * directory of that @status. Returns the error of the call, or else that of the transaction, which
 * alone sets result.error. */
int batch_commit(struct batch *batch, int dir, const char *status_path);

/* As batch_commit(), for up to COORD_STAGED_OPS_MAX operations, whose results it does not give. */
int batch_commit_in_stages(struct batch *batch, int dir, const char *status_path);

/* Commits the batch with paths relative to `dir`, and frees it. */
int batch_finish(struct batch *batch, int dir);

void batch_free(struct batch *batch);
