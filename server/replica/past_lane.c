/* past_lane.c: the queue of jobs for the history's thread, and a copy of the history as a chain of
 * such jobs. */
#include "server/replica/past_lane.h"

#include "lib/base.h"

#include <stdlib.h>

enum { WAKE_BYTES = 256 << 10, CHUNK_MARK = 0xff };

void past_lane_init(struct past_lane *l, bool has_driver)
{
    *l = (struct past_lane){.has_driver = has_driver};
    TAILQ_INIT(&l->jobs);
}

static void remove_job(struct past_lane *l, struct past_job *job)
{
    TAILQ_REMOVE(&l->jobs, job, in_lane);
    l->installs -= job->kind == PAST_JOB_INSTALL;
    l->received_bytes -= job->kind == PAST_JOB_RECEIVE ? job->input.len : 0;
    buffer_free(&job->input);
    buffer_free(&job->output);
    free(job);
}

void past_lane_free(struct past_lane *l)
{
    while (!TAILQ_EMPTY(&l->jobs))
        remove_job(l, TAILQ_FIRST(&l->jobs));
    buffer_free(&l->stream);
}

struct past_job *past_lane_add(struct past_lane *l, const struct past_job *job)
{
    struct past_job *added = allocated(malloc(sizeof *added));

    INVARIANT(l->has_driver);
    *added = *job;
    TAILQ_INSERT_TAIL(&l->jobs, added, in_lane);
    l->received_bytes += job->kind == PAST_JOB_RECEIVE ? job->input.len : 0;
    if (job->kind == PAST_JOB_INSTALL) {
        l->installs++;
        l->stream.len = 0; /* What is left of the stream came from the old tree. */
    }
    return added;
}

void past_lane_cancel(struct past_lane *l, struct past_job *job)
{
    job->done = NULL;
    if (job != l->running)
        remove_job(l, job);
}

bool past_lane_has_work(const struct past_lane *l)
{
    return !TAILQ_EMPTY(&l->jobs) || l->stream.len >= WAKE_BYTES;
}

bool past_lane_take_stream(struct past_lane *l, struct buffer *stream)
{
    struct buffer empty = *stream;

    if (l->installs > 0)
        return false;
    INVARIANT(empty.len == 0);
    *stream = l->stream;
    l->stream = empty;
    return true;
}

struct past_job *past_lane_begin(struct past_lane *l)
{
    INVARIANT(!l->running);
    l->running = TAILQ_FIRST(&l->jobs);
    if (l->running && l->running->begun)
        l->running->begun(l->running->context);
    return l->running;
}

void past_lane_finish(struct past_lane *l)
{
    struct past_job *job = l->running;

    if (job->kind == PAST_JOB_RECEIVE && job->error != 0)
        l->receive_error = job->error;
    else if (job->kind == PAST_JOB_DISCARD)
        l->receive_error = 0;
    /* A job that ran before an install has mixed the old history with the new tree. */
    if (l->installs > 0 && job->kind < PAST_JOB_RECEIVE)
        job->error = -ECANCELED;
    if (job->done)
        job->done(job->context, job);
    l->running = NULL;
    remove_job(l, job);
}

struct past_copy {
    struct past_lane *lane;
    uint64_t number;
    struct past_job *job; /* NULL once a chunk or an error waits. */
    struct buffer chunk;
    bool is_last;
    int error;
    void (*begun)(void *context), (*ready)(void *context);
    void *context;
};

static void on_copy_begun(void *context)
{
    const struct past_copy *c = context;

    if (c->begun)
        c->begun(c->context);
}

static void ask_for_chunk(struct past_copy *c);

static void on_copy_job_done(void *context, struct past_job *job)
{
    struct past_copy *c = context;

    if (job->kind == PAST_JOB_BEGIN_COPY && job->error == 0) {
        ask_for_chunk(c);
        return;
    }
    c->job = NULL;
    c->chunk = job->output;
    job->output = (struct buffer){0};
    c->is_last = job->is_last;
    c->error = job->error;
    if (c->ready)
        c->ready(c->context);
}

static void ask_for_chunk(struct past_copy *c)
{
    c->job = past_lane_add(c->lane, &(struct past_job){.kind = PAST_JOB_STEP_COPY,
                                                       .number = c->number,
                                                       .done = on_copy_job_done,
                                                       .context = c});
}

struct past_copy *past_copy_begin(struct past_lane *l, void (*begun)(void *context),
                                  void (*ready)(void *context), void *context)
{
    struct past_copy *c = allocated(malloc(sizeof *c));

    *c = (struct past_copy){
        .lane = l, .number = ++l->copies, .begun = begun, .ready = ready, .context = context};
    c->job = past_lane_add(l, &(struct past_job){.kind = PAST_JOB_BEGIN_COPY,
                                                 .number = c->number,
                                                 .begun = on_copy_begun,
                                                 .done = on_copy_job_done,
                                                 .context = c});
    return c;
}

int past_copy_take(struct past_copy *c, struct buffer *out)
{
    if (c->job || c->error != 0)
        return c->job ? -EAGAIN : c->error;
    buffer_u8(out, CHUNK_MARK);
    buffer_put(out, c->chunk.at, c->chunk.len);
    buffer_free(&c->chunk);
    if (!c->is_last)
        ask_for_chunk(c);
    return c->is_last;
}

void past_copy_end(struct past_copy *c)
{
    if (!c)
        return;
    if (c->job)
        past_lane_cancel(c->lane, c->job);
    past_lane_add(c->lane, &(struct past_job){.kind = PAST_JOB_END_COPY, .number = c->number});
    buffer_free(&c->chunk);
    free(c);
}

bool past_copy_unwrap(struct bytes *run)
{
    bool is_chunk = run->len > 0 && run->at[0] == CHUNK_MARK;

    if (is_chunk)
        *run = bytes_of(run->at + 1, run->len - 1);
    return is_chunk;
}
