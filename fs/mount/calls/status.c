/* status.c: @status, which never asks a server (fs/control.h). */
#include "fs/mount/calls/calls.h"

#include <inttypes.h>
#include <poll.h>

static bool is_serving(const struct mount *m)
{
    return !mount_is_cut_off(m);
}

static enum coord_state shown_state(const struct mount *m)
{
    enum coord_state state = mount_status(m)->state;
    bool usable = m->mirror.state == MIRROR_IN_STEP && is_serving(m);

    return state == COORD_CONNECTED && !usable ? COORD_SUSPENDED : state;
}

void status_open(struct handle *handle)
{
    struct mount *m = handle->inode->mount;

    status_announce(m);
    handle->status = g_new0(struct status, 1);
    handle->status->link.data = handle->status;
    handle->status->changes_seen = m->status.changes;
    handle->status->text = g_string_new(NULL);
    g_queue_push_tail_link(&m->status.open, &handle->status->link);
}

void status_close(struct handle *handle)
{
    struct status *status = handle->status;

    if (!status)
        return;
    g_queue_unlink(&handle->inode->mount->status.open, &status->link);
    g_clear_pointer(&status->poller, fuse_pollhandle_destroy);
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
    const struct coord_status *now = mount_status(m);
    struct status *status = r->handle->status;
    GString *text = status->text;

    if (r->offset == 0 || text->len == 0) {
        status_announce(m);
        status->changes_seen = m->status.changes;
        g_string_printf(text,
                        "state=%s\nsession=%" PRIu64 "\nserver=%s\nzxid=%" PRIu64
                        "\nunsent=%u\nserving=%s\n",
                        STATES[m->status.state], now->session, now->server,
                        m->mirror.state == MIRROR_IN_STEP ? now->zxid : m->mirror.in_step_zxid,
                        m->unsent, m->status.serving ? "yes" : "no");
    }
    size_t start = MIN(r->offset, text->len);
    request_reply_bytes(r, bytes_of(text->str + start, MIN(r->size, text->len - start)));
}

void status_poll(struct request *r, struct fuse_pollhandle *poller)
{
    struct status *status = r->handle->status;
    unsigned events = POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM; /* As for any regular file. */

    if (status && status->changes_seen != r->mount->status.changes)
        events |= POLLPRI;
    if (status && poller) {
        g_clear_pointer(&status->poller, fuse_pollhandle_destroy);
        status->poller = poller;
    } else if (poller) {
        fuse_pollhandle_destroy(poller);
    }
    fuse_reply_poll(r->fuse, events);
    request_end(r);
}

void status_announce(struct mount *m)
{
    enum coord_state state = shown_state(m);
    uint64_t session = mount_status(m)->session;
    bool serving = is_serving(m);

    if (state == m->status.state && session == m->status.session && serving == m->status.serving)
        return;
    if (m->status.serving && !serving)
        log_line("cut off for the session timeout: %s", mount_status(m)->trouble);
    m->status.state = state;
    m->status.session = session;
    m->status.serving = serving;
    m->status.changes++;
    for (const GList *link = m->status.open.head; link; link = link->next) {
        const struct status *status = link->data;
        if (status->poller)
            fuse_lowlevel_notify_poll(status->poller);
    }
}
