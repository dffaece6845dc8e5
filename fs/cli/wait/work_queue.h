/* work_queue.h: a directory that serves as a queue. Items are its files, in the order of their
 * names. An item stays in its place until its worker removes it, so a worker's death returns it.
 * These files sort before the items, so a take reads only the head of a long queue:
 *   .worker-N      A worker's ticket.
 *   .taken-INODE   "WORKER ATTEMPTS": the item is that worker's for as long as its ticket exists.
 *   .delay-INODE   The item has failed, and rests until the cluster removes this timed file.
 *   .failed/       Items that were set aside. */
#pragma once

#include "fs/cli/wait/ticket.h"

struct item {
    char name[NAME_MAX + 1];
    uint64_t id;
    struct numbered_name claim;
    uint64_t claim_id; /* 0 if it has never been taken. */
    uint64_t worker, attempts;
};

/* Set the first three, and call queue_init(). */
struct queue {
    const char *path;
    uint64_t max_attempts;
    int64_t retry_delay_ms; /* After an item's first attempt. It doubles with each further one. */
    struct ticket worker;
    struct item item;    /* The one that was taken, */
    struct buffer value; /* and its content. */
};

void queue_init(struct queue *queue);

/* Each of these waits through outages, until the deadline. */

/* Waits for the first item that is neither taken nor resting. */
int queue_take(struct queue *queue);

/* These end a take: the item is removed; rests or is set aside; or gets its attempt back. */
int queue_finish(struct queue *queue);
int queue_fail(struct queue *queue);
int queue_give_back(struct queue *queue);

/* Frees the item if it is still taken, and lets go of the directory. */
void queue_leave(struct queue *queue);
