/* status.c: @status, which never asks a server (fs/control.h). */
#include "fs/mount/calls/steps.h"

#include <inttypes.h>
#include <poll.h>

static bool is_serving(const struct mount *m)
{
    return !cluster_is_disconnected(&m->cluster) && !m->cluster.is_revoked;
}

static enum coord_state shown_state(const struct mount *m)
{
    enum coord_state state = cluster_status(&m->cluster)->state;
    bool usable = m->cluster.mirror.state == MIRROR_IN_STEP && is_serving(m);

    return state == COORD_CONNECTED && !usable ? COORD_SUSPENDED : state;
}

void status_open(struct mount *m, struct handle *handle)
{
    status_announce(m);
    handle->status = g_new0(struct status, 1);
    handle->status->link.data = handle->status;
    handle->status->changes_seen = m->statuses.changes;
    handle->status->text = g_string_new(NULL);
    g_queue_push_tail_link(&m->statuses.open, &handle->status->link);
}

void status_close(struct mount *m, struct handle *handle)
{
    struct status *status = g_steal_pointer(&handle->status);

    if (!status)
        return;
    g_queue_unlink(&m->statuses.open, &status->link);
    if (status->has_stages)
        cluster_submit(
            &m->cluster,
            &(struct coord_op){.kind = COORD_OP_UNSTAGE, .stage_token = handle->opening.id}, NULL,
            NULL);
    note_erase(&m->cluster, &status->note);
    g_string_free(status->text, TRUE);
    buffer_free(&status->transaction);
    buffer_free(&status->result);
    g_free(status);
}

void status_read(struct request *r)
{
    static const char *const STATES[] = {[COORD_CONNECTED] = "connected",
                                         [COORD_SUSPENDED] = "suspended",
                                         [COORD_EXPIRED] = "expired"};
    struct mount *m = r->mount;
    const struct coord_status *now = cluster_status(&m->cluster);
    struct status *status = r->handle->status;
    GString *text = status->text;

    if (r->call.offset == 0 || text->len == 0) {
        status_announce(m);
        status->changes_seen = m->statuses.changes;
        g_string_printf(
            text,
            "state=%s\nsession=%" PRIu64 "\nserver=%s\nzxid=%" PRIu64 "\nunsent=%u\nserving=%s\n",
            STATES[m->statuses.state], now->session, now->server,
            m->cluster.mirror.state == MIRROR_IN_STEP ? now->zxid : m->cluster.mirror.in_step_zxid,
            m->drafts.unsent, m->statuses.serving ? "yes" : "no");
        if (*now->key.name)
            g_string_append_printf(text, "key=%s\n", now->key.name);
        if (m->keep && keep_age_s(m->keep) < 0)
            g_string_append(text, "copy_age=none\n");
        else if (m->keep)
            g_string_append_printf(text, "copy_age=%" PRId64 "\n", keep_age_s(m->keep));
    }
    size_t start = MIN(r->call.offset, text->len);
    request_reply_bytes(r, bytes_of(text->str + start, MIN(r->call.size, text->len - start)));
}

void call_poll(struct request *r)
{
    struct status *status = r->handle->status;
    unsigned events = POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM; /* As for any regular file. */

    if (status && status->changes_seen != r->mount->statuses.changes)
        events |= POLLPRI;
    if (status && r->call.poller) {
        status->poller = r->call.poller;
        note_poller(&r->mount->cluster, &status->note, status->poller);
    }
    request_send(r, &(struct reply){REPLY_POLL, .number = events});
}

void status_announce(struct mount *m)
{
    enum coord_state state = shown_state(m);
    uint64_t session = cluster_status(&m->cluster)->session;
    bool serving = is_serving(m);

    if (state == m->statuses.state && session == m->statuses.session &&
        serving == m->statuses.serving)
        return;
    if (m->statuses.serving && !serving && !m->cluster.is_revoked)
        log_line("cut off for the session timeout: %s", cluster_status(&m->cluster)->trouble);
    m->statuses.state = state;
    m->statuses.session = session;
    m->statuses.serving = serving;
    m->statuses.changes++;
    for (const GList *link = m->statuses.open.head; link; link = link->next) {
        struct status *status = link->data;
        if (status->poller)
            m->cluster.host->wake_poller(m->cluster.host, status->poller);
        status->poller = 0;
    }
}
