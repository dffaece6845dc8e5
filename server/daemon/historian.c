/* historian.c: the thread that owns the history's store. It does the jobs of past_lane.h, holding
 * the mutex only to fetch work and to read the tree. After a purge it runs scrub.c. */
#include "server/daemon/server.h"

#include "lib/base.h"
#include "lib/text.h"
#include "server/store/directory.h"
#include "server/tree/past/past.h"
#include "server/tree/tree.h"

#include <glib.h>
#include <stdlib.h>
#include <unistd.h>

enum { IDLE_STREAM_BYTES_MAX = 1 << 20 };

static const char *advice_for(int error)
{
    return error == -EBADMSG ? " (without that file the server starts, but has no history)" : "";
}

int historian_load(struct server *s, char **error)
{
    struct historian *h = &s->historian;
    g_autofree char *path = text_format("%s/" DIRECTORY_HISTORY_FILE, s->settings->data);
    const struct tree *tree = s->core->replica.tree;
    struct past_commit present = {
        .zxid = tree_zxid(tree), .wall_ns = clock_wall_ns(), .limits = tree_past_limits(tree)};
    int result = past_store_open(&h->store, path);
    uint64_t zxid = past_store_summary(h->store).zxid;
    bool has_gap = zxid < present.zxid;
    /* A history without a log is from before the other files were lost. */
    bool is_left_over = zxid > 0 && zab_status(s->core->zab).last_zxid == 0;

    if (result == 0 && has_gap && present.limits.bytes > 0)
        log_line("%s is missing or out of date: this server's history begins again now", path);
    if (result == 0 && (has_gap || is_left_over))
        result = past_store_restart(h->store, &present);
    if (result != 0)
        text_fail(error, "%s%s", past_store_trouble(h->store), advice_for(result));
    h->summary = past_store_summary(h->store);
    return result;
}

/* Work that fails comes back until it succeeds, so only a new error is logged. */
static int note_outcome(struct historian *h, int error)
{
    if (error != 0 && error != h->error)
        log_line("%s%s", past_store_trouble(h->store), advice_for(error));
    h->error = error;
    return error;
}

static const struct tree *lock_tree(void *server)
{
    struct server *s = server;

    hub_resume(s->hub);
    return s->core->replica.tree;
}

static void unlock_tree(void *server, struct buffer *stream)
{
    struct server *s = server;

    past_lane_take_stream(&s->core->replica.past, stream);
    hub_suspend(s->hub);
}

static int answer(struct server *s, struct past_job *job)
{
    struct past_present present = {s, lock_tree, unlock_tree};
    struct reader input = reader_of(buffer_bytes(&job->input));
    struct bytes grants = reader_sized(&input);
    struct coord_past_query query;

    INVARIANT(coord_past_query_decode(input.rest, &query) == 0);
    return past_store_answer(s->historian.store, &present, &query, grants, &job->output);
}

/* Installs a snapshot's history, or stops the server. The snapshot's tree is in use already, and
 * cannot be stored without its history. The files are still as they were before the snapshot, so
 * stopping is safe. */
static void install(struct server *s, uint64_t zxid, int receive_error)
{
    struct past_store *store = s->historian.store;

    if (receive_error == 0 && past_store_install(store, zxid) == 0)
        return;
    log_line("stopping, because the history from the leader cannot be stored: %s",
             past_store_trouble(store));
    _exit(EXIT_FAILURE);
}

static int do_job(struct server *s, struct past_job *job, int receive_error)
{
    struct past_store *store = s->historian.store;

    switch (job->kind) {
    case PAST_JOB_ANSWER:
        return answer(s, job);
    case PAST_JOB_BEGIN_COPY:
        return past_store_begin_copy(store, job->number);
    case PAST_JOB_STEP_COPY:
        return past_store_step_copy(store, job->number, &job->output, &job->is_last);
    case PAST_JOB_RECEIVE:
        return past_store_receive(store, buffer_bytes(&job->input));
    case PAST_JOB_END_COPY:
        past_store_end_copy(store, job->number);
        return 0;
    case PAST_JOB_INSTALL:
        install(s, job->number, receive_error);
        return 0;
    default: /* PAST_JOB_DISCARD */
        past_store_discard(store);
        return 0;
    }
}

/* Takes the stream, and then does one job, or syncs for the checkpoint that waits. */
static void take_turn(struct server *s)
{
    struct historian *h = &s->historian;
    struct past_lane *lane = &s->core->replica.past;
    bool has_stream = past_lane_take_stream(lane, &h->stream);
    const struct disk_tree_job *checkpoint = has_stream ? g_steal_pointer(&h->checkpoint) : NULL;
    struct past_job *job = checkpoint ? NULL : past_lane_begin(lane);
    int receive_error = lane->receive_error;

    hub_suspend(s->hub);
    int error = past_store_feed(h->store, &h->stream);
    if (checkpoint)
        error = past_store_sync(h->store, checkpoint->zxid);
    if (job)
        error = job->error = do_job(s, job, receive_error);
    note_outcome(h, error);
    if (h->stream.capacity > IDLE_STREAM_BYTES_MAX)
        buffer_free(&h->stream);
    hub_resume(s->hub);

    h->summary = past_store_summary(h->store);
    server_core(s); /* Sets the core's clock, for the inputs below. */
    if (job)
        past_lane_finish(lane);
    if (checkpoint && error == 0)
        disks_begin_tree_job(s, checkpoint);
    else if (checkpoint)
        zab_tree_done(s->core->zab, error);
}

static void *keep_history(void *server)
{
    struct server *s = server;
    struct historian *h = &s->historian;

    for (bool is_stopping = false; !is_stopping;) {
        struct timespec until;

        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec++;
        sem_clockwait(&h->wakeup, CLOCK_MONOTONIC, &until);
        hub_lock(s->hub);
        is_stopping = h->is_stopping;
        h->is_awake = true;
        if (!is_stopping) {
            take_turn(s);
            scrub_advance(s);
        }
        h->is_awake = false;
        hub_unlock(s->hub);
    }
    return NULL;
}

void historian_wake_if_needed(struct server *s)
{
    struct historian *h = &s->historian;

    if (!h->is_awake && (h->checkpoint || past_lane_has_work(&s->core->replica.past))) {
        h->is_awake = true;
        sem_post(&h->wakeup);
    }
}

void historian_start(struct server *s)
{
    sem_init(&s->historian.wakeup, 0, 0);
    INVARIANT(pthread_create(&s->historian.thread, NULL, keep_history, s) == 0);
    s->historian.has_thread = true;
}

void historian_stop(struct server *s)
{
    if (!s->historian.has_thread)
        return;
    hub_lock(s->hub);
    s->historian.is_stopping = true;
    hub_unlock(s->hub);
    sem_post(&s->historian.wakeup);
    pthread_join(s->historian.thread, NULL);
}

void historian_close(struct server *s)
{
    past_store_close(s->historian.store);
    buffer_free(&s->historian.stream);
}
