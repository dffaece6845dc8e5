#include "fs/cli/write/change.h"

#include "fs/cli/io/path.h"
#include "fs/cli/io/report.h"
#include "fs/cli/read/location.h"
#include "fs/cli/read/node.h"
#include "lib/base.h"
#include "lib/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>

struct request {
    const char *path; /* As the user wrote it. */
    unsigned line;
    bool prints_path;
};

static struct request *last_request(const struct change *change)
{
    return (struct request *)(void *)(change->requests.at + change->requests.len) - 1;
}

/* Anchors on one mount are its root, or the working directory and its ancestors, so the one with
 * the shortest path lies above all of the change. */
static int take_anchor(struct change *change, struct location *location)
{
    if (change->status_fd > 0 && location->mount_id != change->mount_id)
        return -EXDEV;
    if (change->status_fd > 0 && location->anchor_len >= change->anchor_len)
        return 0;
    if (change->status_fd > 0)
        node_close(&change->status_fd);
    change->status_fd = location->status_fd;
    change->mount_id = location->mount_id;
    change->anchor_len = location->anchor_len;
    location->status_fd = -1;
    return 0;
}

/* Finds the path, and lets its anchor serve the change. The location comes back closed: only its
 * path and `absent` are of use. */
static int resolve(struct change *change, const char *path, unsigned flags,
                   struct location *location)
{
    unsigned literal = (flags & (LOCATION_FOLLOW | LOCATION_FILE)) | LOCATION_LITERAL;
    int error =
        location_find(location, path, change->is_literal ? literal : flags | LOCATION_FRESH, NULL);

    if (error == 0)
        error = take_anchor(change, location);
    location_close(location);
    if (error == -EXDEV)
        report_usage("%s: not on the same mount as the paths before it", path);
    return error;
}

static const char *keep_text(struct change *change, const char *text)
{
    return (const char *)batch_keep(&change->batch, bytes_of_text(text)).at;
}

static void add_request(struct change *change, const char *path)
{
    struct request request = {.path = keep_text(change, path), .line = report_options.line};

    buffer_put(&change->requests, &request, sizeof request);
}

/* To the servers DIR/@data is DIR's value. It always exists, and removing it clears it. */
static int aim_at_data(struct coord_op *op)
{
    if (op->kind == COORD_OP_RENAME)
        return -EINVAL;
    if (op->kind == COORD_OP_REMOVE || op->kind == COORD_OP_REMOVE_TREE ||
        (op->flags & COORD_OPEN_EXISTING)) {
        op->kind = COORD_OP_SET;
        op->flags &= COORD_IF_VERSION;
    }
    op->path.len -= strlen("/" COORD_NAME_DATA);
    return op->kind == COORD_OP_CREATE || (op->flags & COORD_IF_ABSENT) ? -EEXIST : 0;
}

/* Adds a request for `path`, and points the operation at where that leads. */
static int aim(struct change *change, struct coord_op *op, const char *path, unsigned flags)
{
    struct location location;

    add_request(change, path);
    /* These two say that the node must be a directory, which the servers would not be told. */
    if (change->is_literal &&
        (!*path_last_name(path) || strcmp(path_last_name(path), COORD_NAME_DATA) == 0))
        return -EAGAIN;
    int error = resolve(change, path, flags, &location);
    op->path = batch_keep(&change->batch, bytes_of_text(location.path));
    if (error != 0 || strcmp(path_last_name(location.path), COORD_NAME_DATA) != 0)
        return error;
    return location.absent == -ENOTDIR ? -ENOTDIR : aim_at_data(op);
}

/* A sequential name is only a prefix: it may be empty, and is not looked up. */
static int aim_at_sequence(struct change *change, struct coord_op *op, const char *directory,
                           const char *prefix, bool make_parents)
{
    struct location location;
    int error = resolve(change, directory, make_parents ? LOCATION_MAKE_DIRECTORY : LOCATION_FOLLOW,
                        &location);
    char *path = text_format("%s/%s", location.path, prefix);

    op->flags |= COORD_SEQUENTIAL;
    op->path = batch_keep(&change->batch, bytes_of_text(path));
    free(path);
    return error;
}

static int aim_at_sequential_path(struct change *change, struct coord_op *op, const char *path,
                                  bool make_parents)
{
    const char *prefix = path_last_name(path);
    char *directory = text_format("%.*s", (int)(prefix - path), path);

    add_request(change, path);
    int error =
        aim_at_sequence(change, op, *path && !*directory ? "." : directory, prefix, make_parents);
    free(directory);
    return error;
}

static void set_condition(struct coord_op *op, const struct args *args)
{
    if (!args->options[OPTION_IF_VERSION])
        return;
    op->flags |= COORD_IF_VERSION;
    op->version = (uint32_t)args_option_number(args, OPTION_IF_VERSION, 0, UINT32_MAX);
}

int change_create(struct change *change, const struct args *args, struct bytes data)
{
    const char *path = args->operands[0];
    bool make_parents = args->options[OPTION_PARENTS];
    struct coord_op *op = batch_create(&change->batch, COORD_FILE, "", data);

    args_at_most_one(args, TAKES(EPHEMERAL) | TAKES(TTL));
    if (args->options[OPTION_EPHEMERAL])
        op->life = COORD_CLAIM;
    if (args->options[OPTION_TTL]) {
        op->life = COORD_TIMED;
        op->ttl_ms = (uint64_t)args_option_ms(args, OPTION_TTL);
        if (op->ttl_ms == 0)
            report_usage("--ttl must be more than 0");
    }
    int error =
        args->options[OPTION_SEQUENTIAL]
            ? aim_at_sequential_path(change, op, path, make_parents)
            : aim(change, op, path, LOCATION_FILE | (make_parents ? LOCATION_MAKE_PARENTS : 0));
    last_request(change)->prints_path = true;
    return error;
}

int change_put(struct change *change, const struct args *args, struct bytes data)
{
    struct coord_op *op = batch_create(&change->batch, COORD_FILE, "", data);

    add_request(change, args->operands[0]);
    return aim_at_sequence(change, op, args->operands[0], "item-", true);
}

int change_set(struct change *change, const struct args *args, struct bytes data)
{
    struct coord_op *op;

    args_at_most_one(args, TAKES(CREATE) | TAKES(IF_VERSION));
    bool creates = args->options[OPTION_CREATE] ||
                   (args->options[OPTION_RUN] && !args->options[OPTION_IF_VERSION]);
    if (creates) {
        op = batch_create(&change->batch, COORD_FILE, "", data);
        op->flags = COORD_OPEN_EXISTING;
    } else {
        op = batch_add(&change->batch, COORD_OP_SET, "", data);
    }
    set_condition(op, args);
    return aim(change, op, args->operands[0], LOCATION_FOLLOW | (creates ? LOCATION_FILE : 0));
}

static bool ends_in_dots(const char *path)
{
    char *copy = text_format("%s", path);
    const char *name = basename(copy);
    bool ends_so = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;

    free(copy);
    return ends_so;
}

int change_rm(struct change *change, const struct args *args, struct bytes data)
{
    uint8_t kind = args->options[OPTION_RECURSIVE] ? COORD_OP_REMOVE_TREE : COORD_OP_REMOVE;
    struct coord_op *op = batch_add(&change->batch, kind, "", data);

    /* As for rm(1), since such a path is more often a slip than meant. */
    if (kind == COORD_OP_REMOVE_TREE && ends_in_dots(args->operands[0]))
        report_usage("%s: rm -r does not remove '.' or '..'", args->operands[0]);
    set_condition(op, args);
    return aim(change, op, args->operands[0], 0);
}

int change_mkdir(struct change *change, const struct args *args, struct bytes data)
{
    return aim(change, batch_create(&change->batch, COORD_DIRECTORY, "", data), args->operands[0],
               0);
}

int change_symlink(struct change *change, const struct args *args, struct bytes data)
{
    data = bytes_of_text(args->operands[0]);
    return aim(change, batch_create(&change->batch, COORD_SYMLINK, "", data), args->operands[1], 0);
}

int change_mv(struct change *change, const struct args *args, struct bytes data)
{
    struct coord_op *op = batch_add(&change->batch, COORD_OP_RENAME, "", data);
    int error = aim(change, op, args->operands[0], 0);
    char *both = text_format("%s -> %s", args->operands[0], args->operands[1]);
    struct location to;

    last_request(change)->path = keep_text(change, both);
    free(both);
    if (error == 0 && (error = resolve(change, args->operands[1], 0, &to)) == 0)
        op->to_path = batch_keep(&change->batch, bytes_of_text(to.path));
    return error;
}

int change_check(struct change *change, const struct args *args, struct bytes data)
{
    const char *path = args->operands[0], *test = args->operands[1], *number = args->operands[2];
    struct coord_op *op = batch_add(&change->batch, COORD_OP_CHECK, "", data);

    if (number && strcmp(test, "fence") == 0) {
        op->flags = COORD_IF_FENCE;
        op->fence = args_number("a fence", number, 1, UINT64_MAX);
    } else if (number && strcmp(test, "version") == 0) {
        op->flags = COORD_IF_VERSION;
        op->version = (uint32_t)args_number("a version", number, 0, UINT32_MAX);
    } else if (!number && strcmp(test, "absent") == 0) {
        op->flags = COORD_IF_ABSENT;
    } else if (number || strcmp(test, "exists") != 0) {
        report_usage("unknown check; usage: check %s", args->verb->synopsis);
    }
    return aim(change, op, path, op->flags == COORD_IF_ABSENT ? 0 : LOCATION_FOLLOW);
}

static struct bytes below_anchor(const struct change *change, struct bytes absolute)
{
    size_t skip = MIN(change->anchor_len + 1, absolute.len);

    return skip == 0 ? absolute : bytes_of(absolute.at + skip, absolute.len - skip);
}

void change_refuse_size(void)
{
    report_usage("a transaction holds at most %d MiB", COORD_TXN_BYTES_MAX >> 20);
}

static int report_failure(const struct change *change, int error)
{
    const struct coord_result *result = &change->batch.result;
    size_t failed = result->failed_op < batch_count(&change->batch) ? result->failed_op : 0;
    const struct request *request = (const struct request *)(void *)change->requests.at + failed;
    const struct coord_op *op = &batch_ops(&change->batch)[failed];

    if (error == -E2BIG && result->error != 0 && op->kind == COORD_OP_REMOVE_TREE)
        report_usage("%s: rm -r takes at most %d files", request->path, COORD_STAGED_OPS_MAX);
    if (error == -E2BIG)
        change_refuse_size();
    report_options.line = result->error == 0 || error_is_outage(error) ? 0 : request->line;
    if (error == -COORD_ECHANGED && (op->flags & COORD_IF_FENCE))
        return report_unmet("%s: fence %" PRIu64 " is not a holder's", request->path, op->fence);
    if (error == -COORD_ECHANGED)
        return report_unmet("%s: its version is not %" PRIu32, request->path, op->version);
    return report_error(error, request->path);
}

static int commit(struct change *change)
{
    struct coord_op *ops = batch_ops(&change->batch);

    for (size_t i = 0; i < batch_count(&change->batch); i++) {
        ops[i].path = below_anchor(change, ops[i].path);
        ops[i].to_path = below_anchor(change, ops[i].to_path);
    }
    return batch_commit(&change->batch, AT_FDCWD, node_path(change->status_fd, ""));
}

static int report_outcome(const struct change *change, int error)
{
    const struct coord_op *ops = batch_ops(&change->batch);
    const struct request *requests = (const void *)change->requests.at;

    if (error != 0)
        return report_failure(change, error);
    for (size_t i = 0; i < change->batch.result.op_count; i++) {
        const char *path = requests[i].path;
        struct bytes name = change->batch.result.ops[i].name;
        if (ops[i].flags & COORD_SEQUENTIAL && requests[i].prints_path)
            printf("%.*s%.*s\n", (int)(path_last_name(path) - path), path, (int)name.len, name.at);
        else if (requests[i].prints_path)
            puts(path);
    }
    return EXIT_SUCCESS;
}

static void change_free(struct change *change)
{
    if (change->status_fd > 0)
        node_close(&change->status_fd);
    buffer_free(&change->requests);
    batch_free(&change->batch);
}

int change_finish(struct change *change, int error)
{
    int status = EXIT_SUCCESS;

    if (error != 0)
        status = report_error(error, last_request(change)->path);
    else if (batch_count(&change->batch) > 0)
        status = report_outcome(change, commit(change));
    change_free(change);
    return status;
}

/* The servers follow no symlink, so they either find what the path names now, or refuse it. Most
 * changes thus need no catch-up. One that is refused is made again after one. */
int change_one(change_adder *add, const struct args *args, struct bytes data)
{
    struct change literal = {.is_literal = true}, fresh = {0};
    int error = add(&literal, args, data);
    bool is_refused = error != 0;

    if (!is_refused) {
        error = commit(&literal);
        is_refused = literal.batch.result.error != 0 && !error_is_outage(error);
    }
    int status = is_refused ? change_finish(&fresh, add(&fresh, args, data))
                            : report_outcome(&literal, error);
    change_free(&literal);
    return status;
}
