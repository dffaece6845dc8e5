/* disks.c: loads the core from the stores, and does its disk jobs. */
#include "server/daemon/server.h"

#include "lib/base.h"
#include "lib/text.h"

#include <glib.h>
#include <stdlib.h>
#include <unistd.h>

static int load_records(void *context, struct bytes run)
{
    const struct core *core = context;

    return tree_load_run(core->replica.tree, run);
}

static int load_position(void *context, uint64_t zxid, struct bytes meta)
{
    const struct core *core = context;

    return zab_load_checkpoint(core->zab, zxid, meta);
}

static int load_batch(void *context, struct bytes batch)
{
    const struct core *core = context;

    return zab_load_batch(core->zab, batch);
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

bool disks_have_log_work(void *server)
{
    const struct server *s = server;

    return !s->disks.is_log_busy &&
           (s->disks.log_write || s->scrub.files[SCRUB_LOG] == SCRUB_ASKED);
}

static void write_log(struct server *s)
{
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
    zab_log_done(server_core(s)->zab, error);
}

static void scrub_log(struct server *s)
{
    hub_suspend(s->hub);
    int error = log_store_scrub(&s->disks.log);
    hub_resume(s->hub);
    scrub_report(s, SCRUB_LOG, error, s->disks.log.db.trouble);
}

/* A scrub comes first, or a steady flow of writes would put it off for ever. */
void disks_work_on_log(void *server)
{
    struct server *s = server;

    s->disks.is_log_busy = true;
    if (s->scrub.files[SCRUB_LOG] == SCRUB_ASKED)
        scrub_log(s);
    else
        write_log(s);
    s->disks.is_log_busy = false;
}

void disks_begin_tree_job(struct server *s, const struct disk_tree_job *job)
{
    s->disks.tree_job = job;
    sem_post(&s->disks.tree_wakeup);
}

/* A checkpoint's last part goes to the historian, which syncs the history first. Once the
 * checkpoint is stored, the log from which the history could be made again may go. */
void disks_take_tree_job(void *server, const struct disk_tree_job *job)
{
    struct server *s = server;

    if (job->commits)
        s->historian.checkpoint = job;
    else
        disks_begin_tree_job(s, job);
}

static void scrub_tree(struct server *s)
{
    struct database *db = &s->disks.tree.db;

    hub_suspend(s->hub);
    database_scrub(db);
    int error = database_finish(db);
    hub_resume(s->hub);
    scrub_report(s, SCRUB_TREE, error, db->trouble);
}

static void run_tree_job(struct server *s, const struct disk_tree_job *job)
{
    struct disks *d = &s->disks;

    hub_suspend(s->hub);
    int error = tree_store_write(&d->tree, job);
    hub_resume(s->hub);
    if (error != 0 || job->commits)
        note_outcome(&d->tree.db, &d->tree_error, error);
    zab_tree_done(server_core(s)->zab, error);
}

static void *run_tree_jobs(void *context)
{
    struct server *s = context;

    for (bool is_stopping = false; !is_stopping;) {
        TEMP_FAILURE_RETRY(sem_wait(&s->disks.tree_wakeup));
        hub_lock(s->hub);
        is_stopping = s->disks.is_stopping;
        if (!is_stopping && s->disks.tree_job)
            run_tree_job(s, g_steal_pointer(&s->disks.tree_job));
        if (!is_stopping && s->scrub.files[SCRUB_TREE] == SCRUB_ASKED &&
            sqlite3_get_autocommit(s->disks.tree.db.sqlite))
            scrub_tree(s);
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
