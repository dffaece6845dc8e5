/* mount.c: passes what the session, the cache and the timer say to the parts that care. */
#include "fs/mount/mount.h"
#include "fs/mount/calls/calls.h"
#include "fs/mount/files/birth.h"
#include "fs/mount/files/ephemerals.h"
#include "fs/mount/files/locks.h"
#include "fs/mount/replay/replay.h"

#include <err.h>
#include <malloc.h>
#include <sys/timerfd.h>

enum { TRIM_AFTER_NODES = 4096, TRIM_DELAY_MS = 500 };

const struct coord_status *mount_status(const struct mount *m)
{
    return coord_session_status(m->session);
}

bool mount_is_ready(const struct mount *m)
{
    return m->mirror.cache.root->listing == LISTING_COMPLETE && !mount_is_cut_off(m) &&
           m->ids.spare != 0;
}

bool mount_is_cut_off(const struct mount *m)
{
    return clock_now_ms() >= m->fresh_until_ms;
}

void mount_submit(struct mount *m, const struct coord_op *op)
{
    coord_session_submit(m->session, &(struct coord_txn){.op_count = 1, .ops = op}, NULL, NULL);
}

void mount_wake_at(struct mount *m, int64_t when_ms)
{
    if (when_ms >= m->timer_ms)
        return;
    m->timer_ms = when_ms;
    timer_set(m->timer_fd, when_ms);
}

void mount_settle(struct mount *m)
{
    while (m->recheck) {
        m->recheck = false;
        requests_run_waiting(m);
    }
    replay_advance(m);
    if (m->mirror.cache.nodes_freed >= TRIM_AFTER_NODES)
        mount_wake_at(m, clock_now_ms() + TRIM_DELAY_MS);
}

static void on_settled(void *context)
{
    struct mount *m = context;
    int64_t lease_ms = mount_status(m)->lease_until_ms;

    if (m->mirror.state == MIRROR_IN_STEP)
        m->fresh_until_ms = MAX(m->fresh_until_ms, lease_ms);
    if (m->awaited && m->awaited(m))
        mount_wake_at(m, clock_now_ms());
    else if (!mount_is_cut_off(m))
        mount_wake_at(m, m->fresh_until_ms);
    if (lease_ms != 0)
        m->lease_ms = lease_ms;
    guard_renew(m->guard, lease_ms, mount_status(m)->timeout_ms);
    status_announce(m);
    m->recheck = true;
    mount_settle(m);
}

void mount_tick(struct mount *m)
{
    m->timer_ms = INT64_MAX;
    if (m->mirror.cache.nodes_freed >= TRIM_AFTER_NODES) {
        m->mirror.cache.nodes_freed = 0;
        malloc_trim(0);
    }
    device_check_answerer(m);
    locks_check_lease(m);
    requests_check_committing(m);
    on_settled(m);
}

static void on_connected(void *context)
{
    struct mount *m = context;

    if (m->fuse)
        log_line("connected to %s", mount_status(m)->server);
    mirror_connected(&m->mirror);
    locks_connected(m);
}

static void on_disconnected(void *context)
{
    mirror_disconnected(&((struct mount *)context)->mirror);
}

static void on_expired(void *context)
{
    log_line("the session has expired; opening a new one");
    locks_expired(context);
}

static void on_event(void *context, const struct coord_event *event)
{
    struct mount *m = context;

    if (event->kind == COORD_GRANTED)
        locks_granted(m, event->lock_token, event->zxid);
    else
        mirror_event(&m->mirror, event);
}

static void on_changed(void *context, const struct change *change)
{
    if (change->kind == CHANGE_STAT) {
        inodes_changed(change->node);
        ephemerals_check(context, change->node);
    } else {
        replay_change(context, change);
    }
}

void mount_init(struct mount *m, const struct options *options)
{
    static const struct coord_handlers HANDLERS = {on_connected, on_disconnected, on_expired,
                                                   on_event, on_settled};
    struct coord_client_options client = {
        .servers = options->servers,
        .keys = options->keys,
        .insecure = options->insecure,
        .timeout_ms = options->timeout_ms,
        .handlers = &HANDLERS,
        .context = m,
    };
    char *error;

    *m = (struct mount){
        .options = options,
        .timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK),
        .timer_ms = INT64_MAX,
        .ephemerals = g_hash_table_new(NULL, NULL),
        .locks = g_hash_table_new(g_int64_hash, g_int64_equal),
    };
    if (m->timer_fd < 0)
        err(1, "cannot make a timer");
    threads_init(&m->threads);
    replays_init(&m->replays);
    m->guard = guard_new(!options->ignore_lock_loss);

    m->client = coord_client_new(&client, &error);
    if (!m->client)
        errx(2, "%s", error);
    m->session = coord_client_session(m->client);
    mirror_init(&m->mirror, m->session, on_changed, m);
    m->root = inode_hold_for(m, m->mirror.cache.root, ROLE_NODE, 0);
    birth_take_ids(m);
}
