/* mount.c: passes what the kernel, the session and the cache say to the parts that care. */
#include "fs/mount/calls/steps.h"
#include "fs/mount/inodes/past.h"

#include <malloc.h>

enum { TRIM_AFTER_NODES = 4096, TRIM_DELAY_MS = 500 };

bool mount_is_ready(struct mount *m)
{
    return m->root->file->node->listing == LISTING_COMPLETE &&
           !cluster_is_disconnected(&m->cluster) && !mount_obstacle(m) &&
           births_have_id(&m->births);
}

const char *mount_obstacle(const struct mount *m)
{
    const struct coord_status *status = cluster_status(&m->cluster);

    if (status->key.error != 0)
        return status->trouble;
    return m->cluster.mirror.lacks_root ? "the tree has no such root, or the key may not see it"
                                        : NULL;
}

void mount_attach(struct mount *m)
{
    m->is_attached = true;
    m->root->lookups = 1;
}

/* Without the thread's own lookups, the best guess at its route is the way down from the root. */
static struct walk *guess_walk(const struct request *r)
{
    const struct cache *cache = &r->mount->cluster.mirror.cache;
    struct walk *walk = g_new0(struct walk, 1);

    for (const struct node *node = r->inode->file->node; node; node = node->parent)
        route_add(&walk->route, node, cache);
    for (const struct node *node = r->to_dir ? r->to_dir->file->node : NULL; node;
         node = node->parent)
        route_add(&walk->route, node, cache);
    walk->last.found = r->inode->id;
    return walk;
}

/* Ends the thread's walk, unless the kernel makes this call as a part of one. */
static struct walk *take_walk(struct mount *m, const struct request *r)
{
    enum call_kind kind = r->call.kind;
    pid_t thread = r->call.caller.thread;

    if (kind == CALL_LOOKUP || kind == CALL_GETATTR || kind == CALL_READLINK ||
        kind == CALL_RELEASE)
        return NULL;
    struct walk *walk = walk_take(&m->walks, thread);
    bool has_name = r->call.name && kind != CALL_GETXATTR;

    if (!walk && (has_name || (kind == CALL_OPEN && thread == 0)))
        return guess_walk(r);
    if (walk && kind == CALL_RENAME)
        route_join(&walk->route, &walk->former);
    else if (walk && !has_name && !walk_ends_at(walk, r->inode))
        route_clear(&walk->route); /* The caller has the inode from a descriptor or a bind mount. */
    return walk;
}

static bool is_unknown_inode(const struct mount *m, uint64_t id)
{
    return id != 0 && id <= m->inherited_ids && !inode_find(&m->inodes, id);
}

/* Returns why a call cannot be served because of a crash, or 0. An open directory needs nothing
 * but its inode, unless it is halfway through a listing. */
static int refusal_since_crash(struct mount *m, const struct call *call)
{
    if (is_unknown_inode(m, call->inode) || is_unknown_inode(m, call->to_dir))
        return -ESTALE;
    if (call->handle == 0 || call->handle > m->inherited_ids ||
        handle_find(&m->handles, call->handle))
        return 0;
    struct inode *inode = inode_find(&m->inodes, call->inode);

    if (!S_ISDIR(file_mode(inode->file)) || call->offset != 0)
        return -ENOTCONN;
    handle_revive(&m->handles, call->handle, inode, &call->caller);
    return 0;
}

void mount_call(struct mount *m, const struct call *call)
{
    static request_step *const STEPS[CALL_KINDS] = {
        [CALL_LOOKUP] = call_lookup,       [CALL_GETATTR] = call_getattr,
        [CALL_SETATTR] = call_setattr,     [CALL_READLINK] = call_readlink,
        [CALL_MAKE] = call_make,           [CALL_REMOVE] = call_remove,
        [CALL_RENAME] = call_rename,       [CALL_CREATE] = call_create,
        [CALL_OPEN] = call_open,           [CALL_GETXATTR] = call_getxattr,
        [CALL_STATFS] = call_statfs,       [CALL_READ] = call_read,
        [CALL_WRITE] = call_write,         [CALL_READDIR] = call_readdir,
        [CALL_FLUSH] = call_flush,         [CALL_RELEASE] = call_release,
        [CALL_FSYNC] = call_fsync,         [CALL_LOCK] = call_lock,
        [CALL_TEST_LOCK] = call_test_lock, [CALL_IOCTL] = call_ioctl,
        [CALL_POLL] = call_poll,           [CALL_ACCESS] = call_access,
    };
    int refusal = refusal_since_crash(m, call);

    if (refusal != 0) {
        m->cluster.host->reply(m->cluster.host, call->token, &(struct reply){.error = refusal});
        return;
    }
    struct request *r = request_new(m, call);

    /* The helper's opens have no handle, and their RELEASE does not name its sender. */
    if (call->is_replay || (call->kind >= CALL_READ && !r->handle)) {
        request_run(r, call_from_helper);
        return;
    }
    r->walk = take_walk(m, r);
    refusal = m->options.checks_modes ? access_refusal(r) : 0;
    if (refusal != 0)
        request_reply(r, refusal);
    else
        request_run(r, past_step(r) ?: STEPS[call->kind]);
}

void mount_forget(struct mount *m, uint64_t inode, uint64_t lookups)
{
    if (inode != ROOT_INODE_ID && !is_unknown_inode(m, inode))
        inode_forget(inode_find(&m->inodes, inode), lookups);
}

void mount_order_done(struct mount *m, int error)
{
    player_finish(&m->player, error);
}

void mount_hear_news(struct mount *m)
{
    locks_name_holders(&m->locks);
    waitlist_wake(&m->cluster.news);
}

void mount_settle(struct mount *m)
{
    struct cluster *c = &m->cluster;

    agenda_run(&c->agenda, cluster_now_ms(c));
    player_advance(&m->player);
    if (c->mirror.cache.nodes_freed >= TRIM_AFTER_NODES && !m->trim.alarm)
        waiter_wait_until(&m->trim, cluster_now_ms(c) + TRIM_DELAY_MS);
    c->host->wake_at(c->host, agenda_due_ms(&c->agenda));
}

static void trim(struct waiter *waiter)
{
    CONTAINER_OF(waiter, struct mount, trim)->cluster.mirror.cache.nodes_freed = 0;
    malloc_trim(0);
}

static void on_lease_end(struct waiter *waiter)
{
    struct mount *m = CONTAINER_OF(waiter, struct mount, lease_end);

    locks_check_lease(&m->locks);
    status_announce(m);
}

/* Lock holders are left to the guard, as on any host that is disconnected. */
static void shut_out(struct mount *m)
{
    struct cluster *c = &m->cluster;

    if (m->is_attached)
        log_line("forgetting all that was cached: %s", cluster_status(c)->trouble);
    c->is_revoked = true;
    drafts_abandon(&m->drafts, -EKEYREVOKED);
    mirror_forget(&c->mirror);
    requests_wake_all(m);
}

static void on_settled(void *context)
{
    struct mount *m = context;
    struct cluster *c = &m->cluster;
    const struct coord_status *status = cluster_status(c);

    if (status->key.error == -EKEYREVOKED && !c->is_revoked)
        shut_out(m);
    c->is_revoked &= c->mirror.state != MIRROR_IN_STEP;
    if (c->mirror.state == MIRROR_IN_STEP && status->lease_until_ms > c->fresh_until_ms) {
        mirror_check_root(&c->mirror);
        c->fresh_until_ms = status->lease_until_ms;
        waiter_wait_until(&m->lease_end, c->fresh_until_ms);
        /* A renewal is answered only after all that was committed before it was sent. */
        m->renewal_sent_ms = status->lease_until_ms - status->timeout_ms;
    }
    if (m->renewal_sent_ms != 0 && mirror_knows_root(&c->mirror)) {
        handles_confirm(&m->handles, 0, m->renewal_sent_ms);
        walks_confirm_climbs(&m->walks, m->renewal_sent_ms, replays_reparented_ms(&m->replays));
        walks_confirm(&m->walks, &c->mirror.cache, m->renewal_sent_ms, 0);
        m->renewal_sent_ms = 0;
    }
    c->host->guard_renew(c->host, status->lease_until_ms, status->timeout_ms);
    status_announce(m);
    waitlist_wake(&c->news);
    mount_settle(m);
}

static void on_connected(void *context)
{
    struct mount *m = context;

    if (m->is_attached)
        log_line("connected to %s", cluster_status(&m->cluster)->server);
    handles_follow_files(&m->handles);
    mirror_connected(&m->cluster.mirror);
    locks_connected(&m->locks);
    births_connected(&m->births);
}

static void on_disconnected(void *context)
{
    mirror_disconnected(&((struct mount *)context)->cluster.mirror);
}

static void on_expired(void *context)
{
    log_line("the session has expired; opening a new one");
    locks_expired(&((struct mount *)context)->locks);
}

static void on_event(void *context, const struct coord_event *event)
{
    struct mount *m = context;

    if (event->kind == COORD_GRANTED)
        locks_granted(&m->locks, event->lock_token, event->fence);
    else
        mirror_event(&m->cluster.mirror, event);
}

const struct coord_handlers MOUNT_HANDLERS = {on_connected, on_disconnected, on_expired, on_event,
                                              on_settled};

static void on_changed(void *context, const struct change *change)
{
    struct mount *m = context;

    if (m->keep)
        keep_changed(m->keep, change);
    if (change->kind == CHANGE_STAT) {
        ephemerals_check(&m->ephemerals, change->node);
        /* A drop makes the kernel ignore the reply to a lookup that is catching up, and judge
         * chmod(2) by the old owner. With fresh_reads it keeps no attributes, so it needs none. */
        if (!m->options.fresh_reads || change->node->stat.kind != COORD_DIRECTORY)
            inodes_changed(change->node);
        handles_changed(change->node);
        note_node(&m->cluster, change->node);
    } else if (change->kind == CHANGE_FREED) {
        note_erase(&m->cluster, &change->node->note);
    } else if (m->is_attached) {
        replay_change(&m->replays, &m->cluster, change);
    }
}

static void on_vanished(void *replays, struct file *dir, const char *name, struct file *file)
{
    replay_vanished(replays, dir, name, file);
}

struct mount *mount_new(struct host *host, struct mount_options options)
{
    struct mount *m = g_new0(struct mount, 1);

    m->options = options;
    m->cluster.host = host;
    return m;
}

void mount_start(struct mount *m, struct coord_session *session)
{
    struct cluster *c = &m->cluster;

    c->session = session;
    agenda_init(&c->agenda);
    mirror_init(&c->mirror, session, on_changed, m);
    if (m->options.root)
        mirror_confine(&c->mirror, m->options.root);
    if (m->options.keep)
        m->keep = keep_new(c, m->options.keep, m->options.mountpoint);
    inodes_init(&m->inodes);
    m->pasts = pasts_new();
    walks_init(&m->walks);
    locks_init(&m->locks, c, drafts_note_lost_lock, &m->drafts);
    births_init(&m->births, c, on_vanished, &m->replays);
    ephemerals_init(&m->ephemerals, c);
    drafts_init(&m->drafts, c, &m->ephemerals, &m->locks);
    m->quota = (struct quota){.cluster = c};
    handles_init(&m->handles, c);
    replay_queue_init(&m->replays);
    waiter_init(&m->lease_end, &c->agenda, on_lease_end);
    waiter_init(&m->trim, &c->agenda, trim);

    struct file *root = file_ref_for(c, c->mirror.cache.root, ROLE_NODE, 0);
    m->root = inode_ref_common(&m->inodes, root);
    file_unref(root);
    INVARIANT(m->root->id == ROOT_INODE_ID);
    player_init(&m->player, &m->replays, m->root);
}

/* The copy may trail what watchers have heard, so after a crash the servers are tried first. */
void mount_restore(struct mount *m, const struct copy *copy)
{
    if (m->inherited_ids != 0)
        keep_in_reserve(m->keep, copy, cluster_now_ms(&m->cluster) + COPY_WAIT_MS);
    else
        keep_restore(m->keep, copy);
}

bool mount_is_saving(const struct mount *m)
{
    return m->keep && keep_is_finishing(m->keep);
}

bool mount_is_publishing(const struct mount *m)
{
    return m->drafts.publishing.length > 0;
}

void mount_stop(struct mount *m)
{
    m->cluster.is_stopped = true;
    waitlist_wake(&m->cluster.news);
    requests_wake_all(m);
    drafts_abandon(&m->drafts, -ENOTCONN);
}

void mount_free(struct mount *m)
{
    waiter_cancel(&m->lease_end);
    waiter_cancel(&m->trim);
    g_clear_pointer(&m->keep, keep_free);
    player_destroy(&m->player);
    replay_queue_destroy(&m->replays);
    handles_destroy(&m->handles);
    ephemerals_destroy(&m->ephemerals);
    births_destroy(&m->births);
    locks_destroy(&m->locks);
    walks_destroy(&m->walks);
    m->root->lookups = 0;
    inode_unref(m->root);
    inodes_destroy(&m->inodes);
    g_hash_table_unref(m->pasts);
    mirror_destroy(&m->cluster.mirror);
    agenda_destroy(&m->cluster.agenda);
    g_free(m);
}
