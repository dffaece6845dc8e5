/* backup.c: streams a backup to an administrator: a cut of the tree, and then a copy of the history
 * as of the same zxid, a chunk at a time. */
#include "lib/base.h"
#include "server/native/state.h"
#include "server/replica/past_lane.h"

#include <glib.h>

static void begin_cut(void *context)
{
    struct native *n = context;

    n->cut = tree_cut_all(service_tree(n->service));
    n->backup_zxid = service_zxid(n->service);
    connection_wake(n->connection);
}

static void wake(void *context)
{
    connection_wake(((struct native *)context)->connection);
}

/* The cut begins when the copy of the history does, so that the two are of one moment. Returns as
 * past_copy_take() does. */
static int step_backup(struct native *n, struct buffer *out)
{
    struct past_lane *lane = service_past_lane(n->service);

    if (!n->cut && !n->past_copy && lane->has_driver && tree_rules(service_tree(n->service)) >= 2)
        n->past_copy = past_copy_begin(lane, begin_cut, wake, n);
    else if (!n->cut && !n->past_copy)
        begin_cut(n);
    if (!n->cut)
        return past_copy_take(n->past_copy, out);
    if (!tree_cut_step(n->cut, out, NATIVE_CHUNK_BYTES))
        return 0;
    tree_cut_end(n->cut, false);
    n->cut = NULL;
    return !n->past_copy;
}

void native_backup_continue(struct native *n)
{
    struct buffer *out = native_writer(n);
    size_t len = out->len, opened = wire_begin(out, &(struct wire_frame){.type = WIRE_CHUNK});
    int step = step_backup(n, out);

    buffer_close_sized(out, opened);
    if (step < 0)
        out->len = len;
    if (step == 0)
        connection_wake(n->connection);
    if (step == 0 || step == -EAGAIN)
        return;
    native_send_done(n, MIN(step, 0),
                     step == -ECANCELED ? "a purge came between: take the backup again"
                                        : "the server cannot read its history",
                     n->backup_zxid);
    g_clear_pointer(&n->past_copy, past_copy_end);
    n->job = 0;
}
