/* scrub.c: after a purge, removes the values from this server's files. Each file may still have
 * them in its free space, the checkpoint in its rows until the next one, and the log until it is
 * trimmed. So each file is rewritten, by the thread that has it, once its rows are past the purge.
 * The history notes when all three are done, so a restart takes the work up again. A rewrite that
 * fails is tried again later, and the server goes on serving. */
#include "server/daemon/server.h"

#include "lib/base.h"

#include <inttypes.h>

enum { RETRY_MS = 10000 };

void scrub_report(struct server *s, enum scrub_file file, int error, const char *trouble)
{
    s->scrub.files[file] = error == 0 ? SCRUB_DONE : SCRUB_NEEDED;
    if (error == 0)
        return;
    log_line("purged values are still on the disk: %s", trouble);
    s->scrub.retry_ms = clock_now_ms() + RETRY_MS;
}

static void scrub_history(struct server *s)
{
    struct past_store *store = s->historian.store;

    hub_suspend(s->hub);
    int error = past_store_scrub(store);
    hub_resume(s->hub);
    scrub_report(s, SCRUB_HISTORY, error, past_store_trouble(store));
}

static void finish(struct server *s)
{
    hub_suspend(s->hub);
    int error = past_store_note_scrubbed(s->historian.store, s->scrub.zxid);
    hub_resume(s->hub);
    if (error != 0)
        return;
    log_line("the values that were purged up to zxid %" PRIu64 " have left this server's files",
             s->scrub.zxid);
    s->historian.summary = past_store_summary(s->historian.store);
    s->scrub = (struct scrub){0};
}

void scrub_advance(struct server *s)
{
    struct scrub *scrub = &s->scrub;
    const struct past_summary *summary = &s->historian.summary;

    if (scrub->zxid == 0 && summary->purged_zxid > summary->scrubbed_zxid) {
        scrub->zxid = summary->purged_zxid;
        zab_trim_log(server_core(s)->zab, scrub->zxid);
    }
    if (scrub->zxid == 0 || clock_now_ms() < scrub->retry_ms)
        return;
    if (scrub->files[SCRUB_TREE] == SCRUB_NEEDED && s->status.checkpoint_zxid >= scrub->zxid) {
        scrub->files[SCRUB_TREE] = SCRUB_ASKED;
        sem_post(&s->disks.tree_wakeup);
    }
    if (scrub->files[SCRUB_LOG] == SCRUB_NEEDED && s->status.trimmed_zxid >= scrub->zxid)
        scrub->files[SCRUB_LOG] = SCRUB_ASKED;
    if (scrub->files[SCRUB_HISTORY] == SCRUB_NEEDED)
        scrub_history(s);
    for (size_t i = 0; i < COUNT(scrub->files); i++)
        if (scrub->files[i] != SCRUB_DONE)
            return;
    finish(s);
}
