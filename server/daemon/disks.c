/* disks.c: loads the core from the stores, and does its disk jobs. */
#include "server/daemon/server.h"

#include "lib/base.h"
#include "lib/text.h"

#include <stdlib.h>
#include <unistd.h>

static int load_records(void *core, struct bytes run)
{
    return core_load_records(core, run);
}

static int load_position(void *core, uint64_t zxid, struct bytes meta)
{
    return core_load_checkpoint(core, zxid, meta);
}

static int load_batch(void *core, struct bytes batch)
{
    return core_load_batch(core, batch);
}

static bool failed(int result, const struct database *db, char **error)
{
    return result != 0 && !text_fail(error, "%s", db->trouble);
}

int disks_load(struct server *s, struct disk_promise *promise, char **error)
{
    struct disks *d = &s->disks;
    struct tree_store_reader reader = {s->core, load_records, load_position};
    char *tree_path = text_format("%s/" TREE_STORE_FILE, s->settings->data);
    int result = tree_store_open(&d->tree, tree_path, TREE_STORE_CHECKPOINTS);

    free(tree_path);
    if (result == 0)
        result = tree_store_load(&d->tree, &reader);
    if (failed(result, &d->tree.db, error))
        return result;
    result = log_store_open(&d->log, s->settings->data, s->settings->id);
    if (result == 0)
        result = log_store_load(&d->log, load_batch, s->core, promise);
    (void)failed(result, &d->log.db, error);
    return result;
}

/* The core repeats a job until it succeeds, so only a new error is logged. */
static void note_outcome(const struct database *db, int *last, int error)
{
    if (error != *last && error != 0)
        log_line("%s", db->trouble);
    *last = error;
}

void disks_take_log_write(void *server, const struct disk_log_write *write)
{
    struct server *s = server;

    s->disks.log_write = write;
}

bool disks_have_log_write(void *server)
{
    const struct server *s = server;

    return s->disks.log_write;
}

void disks_write_log(void *server)
{
    struct server *s = server;
    struct disks *d = &s->disks;
    const struct disk_log_write *write = d->log_write;

    d->log_write = NULL;
    hub_suspend(s->hub);
    int64_t began_ns = metrics_now_ns();
    int error = log_store_write(&d->log, write);
    int64_t took_ns = metrics_now_ns() - began_ns;
    hub_resume(s->hub);
    histogram_add(&s->metrics.fsyncs, took_ns);
    note_outcome(&d->log.db, &d->log_error, error);
    core_log_done(server_core(s), error);
}

void disks_take_tree_job(void *server, const struct disk_tree_job *job)
{
    struct server *s = server;

    s->disks.tree_job = job;
    sem_post(&s->disks.tree_wakeup);
}

static void run_tree_job(struct server *s, const struct disk_tree_job *job)
{
    struct disks *d = &s->disks;

    hub_suspend(s->hub);
    int error = tree_store_write(&d->tree, job);
    hub_resume(s->hub);
    if (error != 0 || job->commits)
        note_outcome(&d->tree.db, &d->tree_error, error);
    core_tree_done(server_core(s), error);
}

static void *run_tree_jobs(void *context)
{
    struct server *s = context;

    for (bool is_stopping = false; !is_stopping;) {
        TEMP_FAILURE_RETRY(sem_wait(&s->disks.tree_wakeup));
        hub_lock(s->hub);
        is_stopping = s->disks.is_stopping;
        if (!is_stopping)
            run_tree_job(s, s->disks.tree_job);
        hub_unlock(s->hub);
    }
    return NULL;
}

void disks_start(struct server *s)
{
    sem_init(&s->disks.tree_wakeup, 0, 0);
    INVARIANT(pthread_create(&s->disks.tree_thread, NULL, run_tree_jobs, s) == 0);
    s->disks.has_tree_thread = true;
}

void disks_stop(struct server *s)
{
    if (!s->disks.has_tree_thread)
        return;
    hub_lock(s->hub);
    s->disks.is_stopping = true;
    hub_unlock(s->hub);
    sem_post(&s->disks.tree_wakeup);
    pthread_join(s->disks.tree_thread, NULL);
}

void disks_close(struct server *s)
{
    log_store_close(&s->disks.log);
    tree_store_close(&s->disks.tree);
}
