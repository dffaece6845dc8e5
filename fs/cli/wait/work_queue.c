#include "fs/cli/wait/work_queue.h"

#include "fs/cli/io/report.h"
#include "fs/cli/read/listing.h"
#include "fs/cli/read/node.h"
#include "fs/cli/wait/waiter.h"
#include "fs/cli/write/batch.h"
#include "lib/base.h"
#include "lib/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORKER ".worker-"
#define TAKEN ".taken-"
#define DELAY ".delay-"
#define FAILED ".failed"

enum { DOUBLING_MS_MAX = 3600 * 1000 };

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

/* A claim is replaced and never rewritten, so that its id stands for its content. */
static void add_claim(struct batch *batch, const struct queue *queue, uint64_t attempts)
{
    const struct item *item = &queue->item;
    char *text = text_format("%" PRIu64 " %" PRIu64 "\n", queue->worker.number, attempts);

    if (item->claim_id != 0)
        batch_add_same(batch, COORD_OP_REMOVE, item->claim.text, item->claim_id);
    if (attempts > 0)
        batch_create(batch, COORD_FILE, item->claim.text, bytes_of_text(text));
    free(text);
}

static int claim(struct queue *queue)
{
    struct item *item = &queue->item;
    struct batch batch = {0};

    batch_add_same(&batch, COORD_OP_CHECK, queue->worker.name, queue->worker.id);
    batch_add_same(&batch, COORD_OP_CHECK, item->name, item->id);
    batch_add(&batch, COORD_OP_CHECK, numbered_name(DELAY, item->id).text, (struct bytes){0})
        ->flags = COORD_IF_ABSENT;
    add_claim(&batch, queue, ++item->attempts);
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
    /* Making a ticket takes a commit, so the claim is read again afterwards: that costs less than
     * losing a race for it. */
    error = ticket_create(worker, bytes_of_text(ticket_own_name()));
    return error != 0 ? error : win_item(queue);
}

/* What the dot files have shown, which a listing passes before it comes to the items. */
struct passed {
    bool has_claims;
    struct sequence resting; /* The ids of the items that have a .delay- file. */
};

static const struct dirent64 *next_item(struct listing *listing, struct passed *passed)
{
    const struct dirent64 *child;
    uint64_t id;

    while ((child = listing_next(listing)) &&
           (child->d_name[0] == '.' || child->d_type != DT_REG)) {
        passed->has_claims |= strncmp(child->d_name, TAKEN, strlen(TAKEN)) == 0;
        if (numbered_name_parse(child->d_name, DELAY, &id))
            sequence_add(&passed->resting, id);
    }
    return child;
}

/* Removes the claims on items that were removed by hand: any claim that is left when the queue is
 * empty. */
static void sweep(int dir)
{
    struct sequence claims = {0};
    struct listing listing;
    struct passed passed = {0};
    int error = sequence_list(&claims, dir, TAKEN);

    listing_open(&listing, dir);
    bool is_empty = !next_item(&listing, &passed);
    if (listing_close(&listing) == 0 && error == 0 && is_empty) {
        for (size_t i = 0; i < claims.count; i++)
            unlinkat(dir, numbered_name(TAKEN, claims.at[i]).text, 0);
    }
    buffer_free(&claims.store);
    buffer_free(&passed.resting.store);
}

static int try_items(struct queue *queue)
{
    int dir = queue->worker.dir, result = LOOK_LATER;
    bool has_items = false;
    struct passed passed = {0};
    struct listing listing;

    listing_open(&listing, dir);
    for (const struct dirent64 *child;
         result == LOOK_LATER && (child = next_item(&listing, &passed));) {
        has_items = true;
        if (sequence_contains(&passed.resting, child->d_ino))
            continue;
        queue->item =
            (struct item){.id = child->d_ino, .claim = numbered_name(TAKEN, child->d_ino)};
        memccpy(queue->item.name, child->d_name, '\0', NAME_MAX);
        if ((result = win_item(queue)) == 0)
            result = or_next(node_read(dir, queue->item.name, &queue->value, NULL));
    }
    buffer_free(&passed.resting.store);
    if (listing_close(&listing) != 0)
        return listing.error;
    if (passed.has_claims && !has_items)
        sweep(dir);
    return result;
}

/* The queue is whichever directory has its path. Only the first look makes it. */
static int open_queue(struct queue *queue)
{
    struct ticket *worker = &queue->worker;
    int dir = waiter_find_directory(
        queue->path,
        LOCATION_FRESH | (worker->dir < 0 ? LOCATION_MAKE_DIRECTORY : LOCATION_FOLLOW));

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
    if (queue->is_between_items && error == LOOK_LATER)
        ticket_remove(worker); /* An idle worker leaves the directory empty. */
    queue->is_between_items = false;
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
    batch_add_same(&batch, queue->takes_many ? COORD_OP_CHECK : COORD_OP_REMOVE, worker->name,
                   worker->id);
    int error = batch_finish(&batch, worker->dir);
    queue->is_between_items = queue->takes_many && error == 0;
    if (error_is_conflict(error))
        error = remove_what_is_left(queue);
    if (error == 0 && !queue->is_between_items)
        node_close(&worker->fd);
    return error_is_conflict(error) ? LOOK_AGAIN : error;
}

static uint64_t delay_ms(const struct queue *queue)
{
    int64_t ms = queue->retry_delay_ms;

    for (uint64_t attempt = 1; attempt < queue->item.attempts && ms < DOUBLING_MS_MAX; attempt++)
        ms = MIN(2 * ms, DOUBLING_MS_MAX);
    return (uint64_t)ms;
}

/* A conflict means that the change has been made already, or that the item is no longer this
 * worker's. Either way nothing is left to do. */
static int or_done(int error)
{
    return error_is_conflict(error) ? 0 : error;
}

static int look_to_fail(void *context)
{
    struct queue *queue = context;
    const struct item *item = &queue->item;
    struct batch batch = {0};

    if (item->attempts >= queue->max_attempts)
        return or_done(set_aside(queue));
    if (queue->retry_delay_ms == 0) /* The item is free again once the worker's ticket goes. */
        return 0;
    batch_add_same(&batch, COORD_OP_CHECK, item->name, item->id);
    batch_add_same(&batch, COORD_OP_CHECK, item->claim.text, item->claim_id);
    struct coord_op *delay =
        batch_create(&batch, COORD_FILE, numbered_name(DELAY, item->id).text, (struct bytes){0});
    delay->life = COORD_TIMED;
    delay->ttl_ms = delay_ms(queue);
    return or_done(batch_finish(&batch, queue->worker.dir));
}

static int look_to_give_back(void *context)
{
    struct queue *queue = context;
    struct batch batch = {0};

    add_claim(&batch, queue, queue->item.attempts - 1);
    return or_done(batch_finish(&batch, queue->worker.dir));
}

void queue_init(struct queue *queue)
{
    queue->worker = (struct ticket){.dir = -1, .prefix = WORKER, .fd = -1};
}

int queue_take(struct queue *queue)
{
    return waiter_await(look_to_take, queue);
}

int queue_finish(struct queue *queue)
{
    return waiter_await(look_to_finish, queue);
}

int queue_fail(struct queue *queue)
{
    return waiter_await(look_to_fail, queue);
}

int queue_give_back(struct queue *queue)
{
    return waiter_await(look_to_give_back, queue);
}

void queue_release(struct queue *queue, bool takes_next)
{
    queue->is_between_items &= takes_next;
    if (!queue->is_between_items)
        ticket_remove(&queue->worker);
    node_close(&queue->worker.dir);
}
