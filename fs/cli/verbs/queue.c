/* queue.c: `coord queue take`. Items are the directory's files, in the order of their names. These
 * sort before them, so a take reads only the head of the directory, however long the queue:
 *   .worker-N      A worker's ticket.
 *   .taken-INODE   "WORKER ATTEMPTS": the item is that worker's for as long as its ticket exists.
 *   .failed/       Items that were set aside.
 * An item stays in its place until its worker removes it, so a worker's death returns it. */
#include "fs/cli/io/report.h"
#include "fs/cli/io/stream.h"
#include "fs/cli/read/listing.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/command.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/deadline.h"
#include "fs/cli/wait/ticket.h"
#include "fs/cli/write/batch.h"
#include "lib/base.h"
#include "lib/text.h"

#include <coord/limits.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORKER ".worker-"
#define TAKEN ".taken-"
#define FAILED ".failed"

struct item {
    char name[NAME_MAX + 1];
    uint64_t id;
    struct numbered_name claim;
    uint64_t claim_id; /* 0 if it has never been taken. */
    uint64_t worker, attempts;
};

struct queue {
    const char *path;
    uint64_t max_attempts;
    struct ticket worker;
    struct item item;
    struct buffer value;
};

/* Losing a race for one item leads on to the next. */
static int or_next(int error)
{
    return error_is_conflict(error) ? LOOK_LATER : error;
}

static int read_claim(struct queue *queue)
{
    struct item *item = &queue->item;
    int error = node_read(queue->worker.dir, item->claim.text, &queue->value, &item->claim_id);

    item->attempts = 0;
    if (error == -ENOENT)
        item->claim_id = 0;
    if (error != 0)
        return error == -ENOENT ? 0 : error;
    char *rest = text_trim((char *)queue->value.at), *worker = strsep(&rest, " ");
    return rest && text_to_number(worker, 0, UINT64_MAX, &item->worker) &&
                   text_to_number(rest, 0, UINT64_MAX, &item->attempts)
               ? 0
               : -EBADMSG;
}

static int set_aside(struct queue *queue)
{
    const struct item *item = &queue->item;
    int dir = queue->worker.dir;
    struct batch batch = {0};
    uint64_t id;

    if (mkdirat(dir, FAILED, ACCESSPERMS) != 0 && errno != EEXIST)
        return -errno;
    char *name = text_format(FAILED "/%s", item->name);
    if (node_id(dir, name, &id) == 0) {
        free(name);
        name = text_format(FAILED "/%" PRIu64, item->id);
    }
    batch_add_same(&batch, COORD_OP_REMOVE, item->claim.text, item->claim_id);
    batch_add_same(&batch, COORD_OP_CHECK, item->name, item->id);
    struct bytes to_path = batch_keep(&batch, bytes_of_text(name));
    batch_add(&batch, COORD_OP_RENAME, item->name, (struct bytes){0})->to_path = to_path;
    int error = batch_finish(&batch, dir);
    if (error == 0)
        log_line("%s/%s: moved to %s after %" PRIu64 " attempts", queue->path, item->name, name,
                 item->attempts);
    free(name);
    return error;
}

static int claim(struct queue *queue)
{
    struct item *item = &queue->item;
    char *text = text_format("%" PRIu64 " %" PRIu64 "\n", queue->worker.number, ++item->attempts);
    struct batch batch = {0};

    batch_add_same(&batch, COORD_OP_CHECK, queue->worker.name, queue->worker.id);
    batch_add_same(&batch, COORD_OP_CHECK, item->name, item->id);
    if (item->claim_id != 0)
        batch_add_same(&batch, COORD_OP_REMOVE, item->claim.text, item->claim_id);
    batch_create(&batch, COORD_FILE, item->claim.text, bytes_of_text(text));
    free(text);
    int error = batch_commit(&batch, queue->worker.dir, COORD_NAME_STATUS);
    if (error == 0)
        item->claim_id = batch.result.ops[batch.result.op_count - 1].stat.id;
    batch_free(&batch);
    return error;
}

/* Returns 0 once the item is this worker's, or LOOK_LATER if it cannot be. */
static int win_item(struct queue *queue)
{
    const struct item *item = &queue->item;
    struct ticket *worker = &queue->worker;
    uint64_t id;
    int error = read_claim(queue);

    if (error != 0)
        return error;
    if (item->claim_id != 0 && worker->fd >= 0 && item->worker == worker->number)
        return 0; /* An outage hid that its claim had committed. */
    if (item->claim_id != 0 &&
        (error = node_id(worker->dir, numbered_name(WORKER, item->worker).text, &id)) != -ENOENT)
        return error != 0 ? error : LOOK_LATER;
    if (item->attempts >= queue->max_attempts)
        return (error = set_aside(queue)) != 0 ? or_next(error) : LOOK_LATER;
    if (worker->fd >= 0)
        return or_next(claim(queue));
    /* That takes a commit, and another look at the claim costs less than losing a race for it. */
    error = ticket_create(worker, bytes_of_text(ticket_own_name()));
    return error != 0 ? error : win_item(queue);
}

static const struct dirent64 *next_item(struct listing *listing, bool *saw_claim)
{
    const struct dirent64 *child;

    while ((child = listing_next(listing)) && (child->d_name[0] == '.' || child->d_type != DT_REG))
        *saw_claim |= strncmp(child->d_name, TAKEN, strlen(TAKEN)) == 0;
    return child;
}

/* Removes the claims on items that were removed by hand: those that outlast all items. */
static void sweep(int dir)
{
    struct sequence claims = {0};
    struct listing listing;
    bool saw_claim = false;
    int error = sequence_list(&claims, dir, TAKEN);

    listing_open(&listing, dir);
    bool is_empty = !next_item(&listing, &saw_claim);
    if (listing_close(&listing) == 0 && error == 0 && is_empty) {
        for (size_t i = 0; i < claims.count; i++)
            unlinkat(dir, numbered_name(TAKEN, claims.at[i]).text, 0);
    }
    buffer_free(&claims.store);
}

static int try_items(struct queue *queue)
{
    int dir = queue->worker.dir, result = LOOK_LATER;
    bool has_items = false, has_claims = false;
    struct listing listing;

    listing_open(&listing, dir);
    for (const struct dirent64 *child;
         result == LOOK_LATER && (child = next_item(&listing, &has_claims));) {
        has_items = true;
        queue->item =
            (struct item){.id = child->d_ino, .claim = numbered_name(TAKEN, child->d_ino)};
        memccpy(queue->item.name, child->d_name, '\0', NAME_MAX);
        if ((result = win_item(queue)) == 0)
            result = or_next(node_read(dir, queue->item.name, &queue->value, NULL));
    }
    if (listing_close(&listing) != 0)
        return listing.error;
    if (has_claims && !has_items)
        sweep(dir);
    return result;
}

/* The queue is whichever directory has its path. Only the first look makes it. */
static int open_queue(struct queue *queue)
{
    struct ticket *worker = &queue->worker;
    int dir = waiter_find_directory(queue->path,
                                    worker->dir < 0 ? LOCATION_MAKE_DIRECTORY : LOCATION_FOLLOW);

    if (dir < 0)
        return dir;
    node_close(&worker->dir);
    worker->dir = dir;
    return 0;
}

static int look_to_take(void *context)
{
    struct queue *queue = context;
    struct ticket *worker = &queue->worker;
    int error = open_queue(queue);

    /* A file that is written on this host shows before it is published, and is modified after. */
    if (error == 0)
        error = waiter_watch(worker->dir, "", EVENTS_OF_NAMES | IN_MODIFY);
    if (error == 0 && worker->fd >= 0 && (error = ticket_check(worker)) == -ENOENT) {
        node_close(&worker->fd);
        error = 0;
    }
    if (error == 0)
        error = try_items(queue);
    return error == -ENOENT && worker->dir >= 0 ? LOOK_LATER : error;
}

/* Adds the removal of `name` if it exists, and is node only_id unless that is 0. */
static int add_removal(struct batch *batch, int dir, const char *name, uint64_t only_id)
{
    uint64_t id;
    int error = node_id(dir, name, &id);

    if (error == 0 && (only_id == 0 || id == only_id))
        batch_add_same(batch, COORD_OP_REMOVE, name, id);
    return error == -ENOENT ? 0 : error;
}

/* The work is done, so the item goes even if an expiry has given it to another meanwhile. */
static int remove_what_is_left(const struct queue *queue)
{
    const struct ticket *worker = &queue->worker;
    struct batch batch = {0};
    int error;

    if ((error = add_removal(&batch, worker->dir, queue->item.name, queue->item.id)) != 0 ||
        (error = add_removal(&batch, worker->dir, queue->item.claim.text, 0)) != 0 ||
        (error = add_removal(&batch, worker->dir, worker->name, worker->id)) != 0 ||
        batch_count(&batch) == 0)
        batch_free(&batch);
    else
        error = batch_finish(&batch, worker->dir);
    return error;
}

static int look_to_finish(void *context)
{
    struct queue *queue = context;
    struct ticket *worker = &queue->worker;
    struct batch batch = {0};

    batch_add_same(&batch, COORD_OP_REMOVE, queue->item.name, queue->item.id);
    batch_add_same(&batch, COORD_OP_REMOVE, queue->item.claim.text, queue->item.claim_id);
    batch_add_same(&batch, COORD_OP_REMOVE, worker->name, worker->id);
    int error = batch_finish(&batch, worker->dir);
    if (error_is_conflict(error))
        error = remove_what_is_left(queue);
    if (error == 0)
        node_close(&worker->fd);
    return error_is_conflict(error) ? LOOK_AGAIN : error;
}

static int print_item(struct bytes value)
{
    int error = stream_write(STDOUT_FILENO, value);

    if (isatty(STDOUT_FILENO) && value.len > 0 && value.at[value.len - 1] != '\n')
        putchar('\n');
    return report_error(error, "standard output");
}

/* The command reads a copy, which no outage can take from it. */
static int run_on_item(const struct queue *queue, char **argv)
{
    struct command command = {.argv = argv, .input = memfd_create("item", MFD_CLOEXEC)};
    int error =
        command.input < 0 ? -errno : stream_write(command.input, buffer_bytes(&queue->value));

    if (error == 0) {
        lseek(command.input, 0, SEEK_SET);
        setenv("COORD_ITEM", queue->item.name, 1);
        command_export("COORD_ATTEMPT", queue->item.attempts);
        command_run(&command);
    }
    node_close(&command.input);
    return error != 0 ? report_error(error, queue->path) : command.status;
}

static int run_take(const struct args *args)
{
    static struct queue queue = {.max_attempts = UINT64_MAX,
                                 .worker = {.dir = -1, .prefix = WORKER, .fd = -1}};
    int status = EXIT_SUCCESS;

    queue.path = args->operands[0];
    if (args->options[OPTION_MAX_ATTEMPTS])
        queue.max_attempts = args_option_number(args, OPTION_MAX_ATTEMPTS, 1, UINT32_MAX);
    int error = waiter_await(look_to_take, &queue);
    if (error == 0) {
        status = args->command ? run_on_item(&queue, args->command)
                               : print_item(buffer_bytes(&queue.value));
        deadline_ms = DEADLINE_NEVER;
        if (status == 0)
            error = waiter_await(look_to_finish, &queue);
        else if (queue.item.attempts >= queue.max_attempts && waiter_is_connected())
            set_aside(&queue); /* If this fails, the next taker does it. */
    }
    ticket_remove(&queue.worker);
    return error != 0 ? report_error(error, queue.path) : status;
}

const struct verb verb_queue_take = {
    .name = "queue take",
    .run = run_take,
    .synopsis = "[--max-attempts N] DIR [-- CMD...]",
    .options = TAKES_COMMON | TAKES(TIMEOUT) | TAKES(MAX_ATTEMPTS),
    .operands_min = 1,
    .operands_max = 1,
    .command = COMMAND_OPTIONAL,
    .summary = "Wait for a queue's first free item, and print it or run a command on it",
    .details =
        "The item is CMD's standard input, and keeps its place unless CMD succeeds, so it is\n"
        "delivered at least once. CMD gets COORD_ITEM and COORD_ATTEMPT.",
    .example = "while :; do coord queue take --max-attempts 3 /coord/jobs -- ./work; done",
};
