#include "fs/mount/files/locks.h"

static uint32_t add_row(const struct handle *handle)
{
    const struct inode *inode = handle->inode;
    const char *name = inode->node->name;

    return guard_add_lock(inode->mount->guard, &(struct guard_lock){
                                                   .kind = GUARD_OPEN_FILE,
                                                   .thread = (pid_t)handle->lock.pid,
                                                   .path = name ? name : "a removed file",
                                                   .opener = handle->opener,
                                                   .opened_ms = handle->opened_ms,
                                                   .open_file = handle->open_file,
                                                   .inode_number = inode->paging.number,
                                               });
}

static void set_state(struct handle *handle, enum lock_state state)
{
    struct mount *m = handle->inode->mount;
    struct lock *lock = &handle->lock;

    m->locks_held += (unsigned)(state == LOCK_HELD) - (unsigned)(lock->state == LOCK_HELD);
    m->recheck = true;
    lock->state = state;
    if (state == LOCK_HELD)
        handle->guard_row = add_row(handle);
    if (state == LOCK_NONE) {
        guard_remove_lock(m->guard, handle->guard_row);
        handle->guard_row = 0;
    }
    if (state != LOCK_WAITING && lock->call)
        coord_session_abandon(m->session, g_steal_pointer(&lock->call));
    if (state == LOCK_NONE || state == LOCK_LOST)
        g_hash_table_remove(m->locks, &lock->token);
}

static void on_asked(void *context, const struct coord_result *result)
{
    struct handle *handle = context;

    handle->lock.call = NULL;
    if (result->error != 0) {
        lock_release(handle);
        handle->lock.error = result->error == -COORD_EEXPIRED ? -ENOLCK : result->error;
    } else if (result->ops[0].fence != 0) {
        locks_granted(handle->inode->mount, handle->lock.token, result->ops[0].fence);
    }
}

static void send_ask(struct handle *handle)
{
    struct lock *lock = &handle->lock;
    struct coord_op op = {
        .kind = COORD_OP_LOCK,
        .flags = (lock->shared ? COORD_SHARED : 0) | (lock->no_wait ? COORD_NO_WAIT : 0),
        .at = lock->node,
        .lock_token = lock->token,
        .pid = lock->pid,
    };
    struct coord_txn txn = {.op_count = 1, .ops = &op};

    lock->call = coord_session_submit(handle->inode->mount->session, &txn, on_asked, handle);
}

void lock_ask(struct handle *handle, bool shared, bool no_wait, pid_t pid)
{
    struct mount *m = handle->inode->mount;

    lock_release(handle); /* As on a disk, changing the mode first gives the lock up. */
    handle->lock = (struct lock){
        .shared = shared,
        .no_wait = no_wait,
        .node = handle->inode->node->stat.id,
        .token = ++m->lock_tokens,
        .pid = (uint32_t)pid,
        .asker = handle->lock.asker,
    };
    g_hash_table_insert(m->locks, &handle->lock.token, handle);
    set_state(handle, LOCK_WAITING);
    send_ask(handle);
}

void locks_granted(struct mount *m, uint64_t token, uint64_t fence)
{
    struct handle *handle = g_hash_table_lookup(m->locks, &token);

    if (handle && handle->lock.state == LOCK_WAITING) {
        handle->lock.fence = fence;
        set_state(handle, LOCK_GRANTED);
    }
}

bool lock_try_accept(struct handle *handle)
{
    struct mount *m = handle->inode->mount;

    if (handle->lock.state != LOCK_GRANTED || m->mirror.state != MIRROR_IN_STEP || m->closing ||
        !guard_has_time(m->guard, clock_now_ms()))
        return false;
    set_state(handle, LOCK_HELD);
    return true;
}

static void on_unlocked(void *context, const struct coord_result *result)
{
    struct mount *m = context;

    m->unlocks_unconfirmed--;
    m->unlocks_confirmed++;
    m->lock_losses += result->error == -COORD_EEXPIRED;
    m->recheck = true;
}

void lock_release(struct handle *handle)
{
    struct mount *m = handle->inode->mount;
    struct lock *lock = &handle->lock;
    struct coord_op op = {.kind = COORD_OP_UNLOCK, .at = lock->node, .lock_token = lock->token};
    struct coord_txn txn = {.op_count = 1, .ops = &op};
    enum lock_state was = lock->state;

    if (was == LOCK_NONE)
        return;
    set_state(handle, LOCK_NONE);
    m->unlocks_unconfirmed += was == LOCK_HELD;
    if (was != LOCK_LOST)
        coord_session_submit(m->session, &txn, was == LOCK_HELD ? on_unlocked : NULL, m);
}

/* A grant may have been sent over the connection that was lost. A question that is still open
 * would not show it, since a retry gets the answer of its first time. */
void locks_connected(struct mount *m)
{
    GHashTableIter locks;

    g_hash_table_iter_init(&locks, m->locks);
    for (void *value; g_hash_table_iter_next(&locks, NULL, &value);) {
        struct handle *handle = value;

        if (handle->lock.state != LOCK_WAITING)
            continue;
        if (handle->lock.call)
            coord_session_abandon(m->session, handle->lock.call);
        send_ask(handle);
    }
}

void locks_expired(struct mount *m)
{
    g_autoptr(GList) handles = g_hash_table_get_values(m->locks);
    unsigned lost = m->locks_held;

    for (const GList *link = handles; link; link = link->next) {
        struct handle *handle = link->data;

        handle->lock.error = -ENOLCK;
        set_state(handle, handle->lock.state == LOCK_HELD ? LOCK_LOST : LOCK_NONE);
    }
    /* A holder that has gone may have left writes behind, which its unlock would have followed. */
    if (lost > 0 || m->unlocks_unconfirmed > 0)
        m->lock_losses++;
    if (lost > 0) {
        log_line("%u locks were lost with the session", lost);
        guard_stop_holders(m->guard);
    }
}

void locks_check_lease(struct mount *m)
{
    if (m->locks_held == 0 || clock_now_ms() < m->lease_ms || m->stopped_lease_ms == m->lease_ms)
        return;
    m->stopped_lease_ms = m->lease_ms;
    guard_stop_holders(m->guard);
}
