/* work_queue.h: a directory that serves as a queue. Items are its files, in the order of their
 * names. An item stays in the directory until its worker removes it, so a worker's death returns
 * it. These files sort before the items, so a take reads only the head of a long queue:
 * - .worker-N      A worker's ticket.
 * - .taken-INODE   "WORKER ATTEMPTS": the item is that worker's for as long as its ticket exists.
 * - .delay-INODE   The item has failed, and rests until the cluster removes this timed file.
 * - .failed/       Items that were set aside. */
#pragma once

#include "fs/cli/wait/ticket.h"

struct item {
    char name[NAME_MAX + 1];
    uint64_t id;
    struct numbered_name claim; /* The name of its .taken- file. */
    uint64_t claim_id; /* That file's inode number, or 0 if the item has never been taken. */
    uint64_t worker, attempts;
};

/* Set the first four fields, and call queue_init(). */
struct queue {
    const char *path;
    uint64_t max_attempts;
    int64_t retry_delay_ms; /* After an item's first attempt. It doubles with each further one. */
    bool takes_many;        /* Its ticket then lasts from one finished item to the next. */
    struct ticket worker;
    bool is_between_items; /* It has kept the ticket, and taken nothing since. */
    struct item item;      /* The item that was taken last. */
    struct buffer value;   /* That item's content. */
};

void queue_init(struct queue *queue);

/* The next four functions wait through outages, until the deadline. */

/* Waits for the first item that is neither taken nor resting. */
int queue_take(struct queue *queue);

/* Each of these ends a take. queue_finish() removes the item, queue_fail() rests it or sets it
 * aside, and queue_give_back() returns it without counting the attempt. */
int queue_finish(struct queue *queue);
int queue_fail(struct queue *queue);
int queue_give_back(struct queue *queue);

/* Frees the item if it is still taken, and lets go of the directory. */
void queue_release(struct queue *queue, bool takes_next);
