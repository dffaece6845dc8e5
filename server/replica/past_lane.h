/* past_lane.h: the work on a server's history (server/past/store.h), which the core hands out and
 * its driver does on a thread of its own. Like the core it does no I/O, and is used under the
 * core's lock.
 *   A1  Jobs are done one at a time, in order, each after the stream that came with it.
 *   A2  While a snapshot's history waits to be installed, the new tree's stream waits behind it.
 *   A3  A driver stores no checkpoint until the history is durable up to it. */
#pragma once

#include <coord/bytes.h>

#include <sys/queue.h>

enum past_job_kind {
    /* Answers a query. Input: a key's grants, sized, and then a coord_past_query. */
    PAST_JOB_ANSWER,
    /* These three read out the copy of the history that `number` names. A step's output is a
     * chunk. */
    PAST_JOB_BEGIN_COPY,
    PAST_JOB_STEP_COPY,
    PAST_JOB_END_COPY,
    /* These three take in the history of a snapshot. */
    PAST_JOB_RECEIVE, /* The input is a chunk. */
    PAST_JOB_INSTALL, /* `number` is the snapshot's zxid. */
    PAST_JOB_DISCARD,
};

struct past_job {
    TAILQ_ENTRY(past_job) in_lane;
    uint8_t kind;
    uint64_t number;
    struct buffer input;
    /* The driver fills these three in before it calls past_lane_finish(). */
    struct buffer output;
    bool is_last;
    int error;

    /* Both handlers may be NULL. When `begun` runs, the tree is at the very zxid up to which the
     * driver has taken the stream. */
    void (*begun)(void *context);
    void (*done)(void *context, struct past_job *job);
    void *context;
};

struct past_lane {
    bool has_driver; /* Without one, no history is kept. */
    struct buffer stream;
    TAILQ_HEAD(, past_job) jobs;
    struct past_job *running;
    unsigned installs;     /* How many PAST_JOB_INSTALL jobs are queued. */
    size_t received_bytes; /* The size of all queued PAST_JOB_RECEIVE input. */
    int receive_error;     /* The error, if any, in receiving the present snapshot. */
    uint64_t copies;       /* How many copies have begun: each is named by its number. */
};

void past_lane_init(struct past_lane *l, bool has_driver);
void past_lane_free(struct past_lane *l);

/* For the core. */

/* Copies the job, and takes its input. The result is valid until it is done or cancelled. */
struct past_job *past_lane_add(struct past_lane *l, const struct past_job *job);
/* None of the job's handlers will run. */
void past_lane_cancel(struct past_lane *l, struct past_job *job);

/* For the driver. */

/* Whether there is a job, or enough of the stream to be worth a wake. The driver takes the rest of
 * the stream about once a second. */
bool past_lane_has_work(const struct past_lane *l);
/* Swaps the stream so far into *stream, which must be empty. Returns false, and swaps nothing,
 * while an install is queued (A2). */
bool past_lane_take_stream(struct past_lane *l, struct buffer *stream);
/* Starts the next job and returns it, or NULL. Take the stream before releasing the core's lock. */
struct past_job *past_lane_begin(struct past_lane *l);
void past_lane_finish(struct past_lane *l);

/* A copy of the history, for a snapshot or a backup. Its chunks follow the tree's runs of records,
 * and begin with a byte that no record does. */
struct past_copy;

/* `begun` is as a job's, and `ready` says that a chunk can be taken. Either may be NULL. */
struct past_copy *past_copy_begin(struct past_lane *l, void (*begun)(void *context),
                                  void (*ready)(void *context), void *context);
/* Appends a chunk. Returns 0, 1 for the last, -EAGAIN until one is ready, or another error. */
int past_copy_take(struct past_copy *c, struct buffer *out);
void past_copy_end(struct past_copy *c);

/* If the run is a chunk of history, takes off its first byte and returns true. */
bool past_copy_unwrap(struct bytes *run);
