#include "fs/mount/open/locks.h"

enum {
    /* The kernel repeats a call that a signal has interrupted, but does not say whether it will.
     * These bound how long others wait for a caller that never comes back. */
    TURN_KEPT_MS = 2000,
    GRANT_KEPT_MS = 200,
};

void locks_init(struct locks *locks, struct cluster *c, lock_loss *lost, void *context)
{
    *locks =
        (struct locks){c, lost, context, .asks = g_hash_table_new(g_int64_hash, g_int64_equal)};
}

static bool is_held(const struct lock *lock)
{
    return lock->held->len > 0;
}

struct lock *lock_find_flock(const struct opening *opening)
{
    for (const GList *link = opening->locks.head; link; link = link->next)
        if (((struct lock *)link->data)->kind == LOCK_FLOCK)
            return link->data;
    return NULL;
}

struct lock *lock_find_ranges(const struct file *file, uint64_t owner)
{
    for (const GList *link = file->locks.head; link; link = link->next) {
        struct lock *lock = link->data;

        if (lock->kind != LOCK_FLOCK && lock->opening && lock->owner == owner)
            return lock;
    }
    return NULL;
}

struct lock *lock_new(struct locks *locks, struct file *file, enum lock_kind kind, uint64_t owner)
{
    struct lock *lock = g_new(struct lock, 1);

    *lock = (struct lock){
        .locks = locks,
        .file = file_ref(file),
        .link.data = lock,
        .file_link.data = lock,
        .opening_link.data = lock,
        .kind = kind,
        .owner = owner,
        .node = file->node->stat.id,
        .name = ++locks->last_token,
        .held = ranges_new(),
    };
    file->was_locked = true;
    g_queue_push_tail_link(&locks->all, &lock->link);
    g_queue_push_tail_link(&file->locks, &lock->file_link);
    coord_session_renew_often(locks->cluster->session, true);
    return lock;
}

static void set_opening(struct lock *lock, struct opening *opening)
{
    if (lock->opening)
        g_queue_unlink(&lock->opening->locks, &lock->opening_link);
    lock->opening = opening;
    if (opening)
        g_queue_push_tail_link(&opening->locks, &lock->opening_link);
}

static void free_if_idle(struct lock *lock)
{
    struct locks *locks = lock->locks;

    if (is_held(lock) || lock->asks.length > 0)
        return;
    INVARIANT(lock->guard_row == 0);
    set_opening(lock, NULL);
    g_queue_unlink(&locks->all, &lock->link);
    g_queue_unlink(&lock->file->locks, &lock->file_link);
    coord_session_renew_often(locks->cluster->session, locks->all.length > 0);
    file_unref(lock->file);
    g_array_unref(lock->held);
    g_free(lock);
}

/* Removes the range from what the lock holds. Returns whether the servers must be told. */
static bool let_go(struct lock *lock, struct range range)
{
    struct host *host = lock->locks->cluster->host;
    bool was_held = ranges_remove(lock->held, range) && !lock->is_lost;

    if (!is_held(lock)) {
        host->guard_remove_lock(host, lock->guard_row);
        lock->guard_row = 0;
        lock->is_lost = false;
    }
    return was_held;
}

static struct coord_op op_for(const struct lock *lock, enum coord_op_kind kind, struct range range,
                              uint64_t token)
{
    struct coord_op op = {.kind = kind, .at = lock->node, .lock_token = token};

    if (lock->kind != LOCK_FLOCK) {
        op.flags = COORD_RANGE | (lock->kind == LOCK_OF_OPEN_FILE ? COORD_OPEN_FILE_LOCK : 0U);
        op.lock_owner = lock->name;
        op.range_start = range.start;
        op.range_end = range.end;
    }
    if (kind == COORD_OP_LOCK) {
        op.flags |= range.shared ? COORD_SHARED : 0;
        op.pid = (uint32_t)lock->shown_holder;
    }
    return op;
}

static void stop_asking(struct ask *ask)
{
    struct locks *locks = ask->lock->locks;

    if (!ask->call)
        return;
    coord_session_abandon(locks->cluster->session, g_steal_pointer(&ask->call));
}

static void free_ask(struct ask *ask)
{
    struct lock *lock = ask->lock;

    INVARIANT(ask->answered.waiters.length == 0);
    stop_asking(ask);
    waiter_cancel(&ask->expiry);
    g_hash_table_remove(lock->locks->asks, &ask->token);
    g_queue_unlink(&lock->asks, &ask->link);
    g_free(ask);
    free_if_idle(lock);
}

void locks_destroy(struct locks *locks)
{
    /* Only unlocks that the servers have not confirmed are left. */
    while (locks->all.head)
        free_ask(g_queue_peek_head(&((struct lock *)locks->all.head->data)->asks));
    g_hash_table_unref(locks->asks);
}

/* A withdrawn ask for a range may have been granted. This puts its bytes back as they were, and
 * does nothing if it was not. Bytes that the owner's other threads are asking for are left. */
static void undo_range(const struct ask *ask)
{
    struct lock *lock = ask->lock;
    struct cluster *c = lock->locks->cluster;
    g_autoptr(GArray) gaps = ranges_new();

    ranges_add(gaps, ask->range);
    for (const GList *link = lock->asks.head; link; link = link->next) {
        const struct ask *other = link->data;

        if (other != ask && !other->unlocks)
            ranges_remove(gaps, other->range);
    }
    for (unsigned i = 0; i < lock->held->len; i++) {
        struct range held = range_at(lock->held, i);

        if (ranges_remove(gaps, held) && held.shared && lock->asks.length == 1) {
            struct coord_op op = op_for(lock, COORD_OP_LOCK, held, ++lock->locks->last_token);

            op.flags |= COORD_NO_WAIT;
            cluster_submit(c, &op, NULL, NULL);
        }
    }
    for (unsigned i = 0; i < gaps->len; i++) {
        struct coord_op op = op_for(lock, COORD_OP_UNLOCK, range_at(gaps, i), 0);

        cluster_submit(c, &op, NULL, NULL);
    }
}

static void withdraw(struct ask *ask)
{
    struct lock *lock = ask->lock;
    struct coord_op op = op_for(lock, COORD_OP_UNLOCK, ask->range, ask->token);

    INVARIANT(!ask->unlocks);
    stop_asking(ask);
    if (ask->state != ASK_ENDED) {
        cluster_submit(lock->locks->cluster, &op, NULL, NULL);
        if (lock->kind != LOCK_FLOCK)
            undo_range(ask);
    }
    free_ask(ask);
}

void ask_expire(struct waiter *waiter)
{
    withdraw(CONTAINER_OF(waiter, struct ask, expiry));
}

static void set_state(struct ask *ask, enum ask_state state)
{
    INVARIANT(state >= ask->state);
    ask->state = state;
    waitlist_wake(&ask->answered);
    if (state == ASK_ENDED && !ask->is_attended)
        free_ask(ask);
    else if (state == ASK_GRANTED && !ask->is_attended)
        waiter_wait_until(&ask->expiry, cluster_now_ms(ask->lock->locks->cluster) + GRANT_KEPT_MS);
}

void locks_granted(struct locks *locks, uint64_t token, uint64_t fence)
{
    struct ask *ask = g_hash_table_lookup(locks->asks, &token);

    if (!ask || ask->state >= ASK_GRANTED)
        return;
    stop_asking(ask);
    ask->fence = fence;
    set_state(ask, ASK_GRANTED);
}

static void note_loss(const struct lock *lock)
{
    lock->locks->losses++;
    lock->locks->lost(lock->locks->context, lock->name);
}

static void on_answer(void *context, const struct coord_result *result)
{
    struct ask *ask = context;
    struct locks *locks = ask->lock->locks;
    bool has_expired = result->error == -COORD_EEXPIRED;

    ask->call = NULL;
    if (ask->unlocks) {
        if (has_expired) /* The holder's last writes may not have been applied. */
            note_loss(ask->lock);
        ask->error = has_expired ? 0 : result->error;
        set_state(ask, ASK_ENDED);
    } else if (result->error != 0) {
        ask->error = has_expired ? -ENOLCK : result->error;
        set_state(ask, ASK_ENDED);
    } else if (result->ops[0].fence != 0) {
        locks_granted(locks, ask->token, result->ops[0].fence);
    } else {
        set_state(ask, ASK_QUEUED);
    }
}

static void send_ask(struct ask *ask)
{
    struct lock *lock = ask->lock;
    struct coord_op op = ask->unlocks ? op_for(lock, COORD_OP_UNLOCK, ask->range,
                                               lock->kind == LOCK_FLOCK ? lock->name : 0)
                                      : op_for(lock, COORD_OP_LOCK, ask->range, ask->token);

    op.flags |= ask->no_wait ? COORD_NO_WAIT : 0;
    ask->call = cluster_submit(lock->locks->cluster, &op, on_answer, ask);
}

static struct ask *new_ask(struct lock *lock, struct range range)
{
    struct locks *locks = lock->locks;
    struct ask *ask = g_new(struct ask, 1);

    *ask = (struct ask){.lock = lock,
                        .link.data = ask,
                        .token = ++locks->last_token,
                        .range = range,
                        .is_attended = true};
    waiter_init(&ask->expiry, &locks->cluster->agenda, ask_expire);
    g_hash_table_insert(locks->asks, &ask->token, ask);
    g_queue_push_tail_link(&lock->asks, &ask->link);
    return ask;
}

/* Withdraws the asks that signals have left behind. The lock may be freed. */
static void withdraw_unattended(struct lock *lock)
{
    for (GList *link = lock->asks.head, *next; link; link = next) {
        struct ask *ask = link->data;

        next = link->next;
        if (!ask->is_attended && !ask->unlocks)
            withdraw(ask);
    }
}

struct ask *lock_unlock(struct lock *lock, struct range range)
{
    struct ask *ask = new_ask(lock, range);

    ask->unlocks = true;
    withdraw_unattended(lock);
    if (let_go(lock, range)) {
        send_ask(ask);
        return ask;
    }
    free_ask(ask);
    return NULL;
}

static struct ask *find_unattended(const struct lock *lock, struct range range)
{
    for (const GList *link = lock->asks.head; link; link = link->next) {
        struct ask *ask = link->data;

        if (!ask->is_attended && !ask->unlocks && ask->range.start == range.start &&
            ask->range.end == range.end && ask->range.shared == range.shared)
            return ask;
    }
    return NULL;
}

struct ask *lock_ask(struct lock *lock, struct opening *opening, pid_t thread, struct range range,
                     bool no_wait)
{
    struct host *host = lock->locks->cluster->host;
    struct ask *ask = no_wait ? NULL : find_unattended(lock, range);

    set_opening(lock, opening);
    if (ask) {
        waiter_cancel(&ask->expiry);
        ask->is_attended = true;
        return ask;
    }
    ask = new_ask(lock, range);
    ask->no_wait = no_wait;
    withdraw_unattended(lock);
    /* As on a disk, flock(2) gives up the lock before it asks in the other mode. */
    if (lock->kind == LOCK_FLOCK || lock->is_lost) {
        struct ask *unlock = lock_unlock(lock, WHOLE_FILE);

        if (unlock)
            ask_leave(unlock, false);
    }
    if (!is_held(lock))
        lock->locker = lock->shown_holder = host->process_of(host, thread);
    send_ask(ask);
    return ask;
}

bool ask_may_be_accepted(const struct ask *ask)
{
    struct cluster *c = ask->lock->locks->cluster;

    return ask->state == ASK_GRANTED && c->mirror.state == MIRROR_IN_STEP &&
           c->host->guard_has_time(c->host);
}

static uint32_t tell_guard(struct lock *lock, pid_t thread)
{
    struct cluster *c = lock->locks->cluster;
    const struct node *node = lock->file->node;
    g_autofree char *path = path_in(c, cache_find(&c->mirror.cache, node->stat.parent), node->name);

    lock->opener = lock->kind == LOCK_OF_PROCESS
                       ? lock->locker
                       : c->host->process_of(c->host, lock->opening->thread);
    return c->host->guard_add_lock(
        c->host, &(struct guard_lock){
                     .kind = lock->kind == LOCK_OF_PROCESS ? GUARD_PROCESS : GUARD_OPEN_FILE,
                     .thread = thread,
                     .path = path,
                     .opener = lock->opening->thread,
                     .opened_ms = lock->opening->at_ms,
                     .open_file = lock->opening->id,
                     .inode_number = file_number(node, lock->file->role, 0),
                 });
}

int ask_accept(struct ask *ask, pid_t thread)
{
    struct lock *lock = ask->lock;

    INVARIANT(ask->state == ASK_GRANTED && ask->is_attended && !lock->is_lost);
    if (!lock->opening || (!is_held(lock) && (lock->guard_row = tell_guard(lock, thread)) == 0)) {
        withdraw(ask);
        return -ENOLCK;
    }
    if (lock->kind == LOCK_FLOCK)
        lock->name = ask->token;
    ranges_add(lock->held, ask->range);
    lock->fence = ask->fence;
    lock->locks->grants++;
    free_ask(ask);
    return 0;
}

bool ask_can_be_undone(const struct ask *ask)
{
    const GArray *held = ask->lock->held;

    for (unsigned i = 0; ask->range.shared && i < held->len; i++)
        if (!range_at(held, i).shared && ranges_overlap(range_at(held, i), ask->range))
            return false;
    return true;
}

void ask_leave(struct ask *ask, bool may_return)
{
    int64_t now_ms = cluster_now_ms(ask->lock->locks->cluster);

    ask->is_attended = false;
    if (ask->state == ASK_ENDED)
        free_ask(ask);
    else if (may_return && !ask->unlocks)
        waiter_wait_until(&ask->expiry,
                          now_ms + (ask->state == ASK_GRANTED ? GRANT_KEPT_MS : TURN_KEPT_MS));
    else if (!ask->unlocks)
        withdraw(ask);
}

void opening_close(struct opening *opening)
{
    for (struct lock *lock; (lock = g_queue_peek_head(&opening->locks));) {
        set_opening(lock, NULL);
        struct ask *unlock = lock_unlock(lock, WHOLE_FILE);

        if (unlock)
            ask_leave(unlock, false);
    }
}

bool locks_are_held_by(const struct file *file, const struct opening *opening, pid_t process)
{
    for (const GList *link = file->locks.head; link; link = link->next) {
        const struct lock *lock = link->data;

        if (is_held(lock) && !lock->is_lost &&
            (lock->opening == opening ||
             (lock->kind == LOCK_OF_PROCESS && lock->locker == process)))
            return true;
    }
    return false;
}

static bool is_held_by(const struct lock *lock, pid_t process)
{
    return is_held(lock) &&
           (process == lock->locker || process == lock->opener || process == lock->shown_holder);
}

const struct lock *lock_over(const GQueue *locks, struct host *host, pid_t thread)
{
    pid_t process = locks->length > 0 ? host->process_of(host, thread) : 0;

    for (unsigned depth = 0; process != 0 && depth < ANCESTORS_MAX; depth++) {
        for (const GList *link = locks->head; link; link = link->next)
            if (is_held_by(link->data, process))
                return link->data;
        process = host->parent_of(host, process);
    }
    return NULL;
}

bool locks_cover(const struct locks *locks, pid_t thread)
{
    return thread == 0 ? locks->all.length > 0
                       : lock_over(&locks->all, locks->cluster->host, thread) != NULL;
}

static int compare_names(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

bool lock_names_have(GArray *names, uint64_t name)
{
    return names && g_array_binary_search(names, &name, compare_names, NULL);
}

void locks_add_covering(const struct locks *locks, pid_t thread, GArray **names)
{
    struct host *host = locks->cluster->host;
    g_autoptr(GArray) before = g_steal_pointer(names);
    /* The process and its ancestors. Each costs a look into /proc, so none is asked for in vain. */
    pid_t line[ANCESTORS_MAX];
    unsigned known = 0;

    for (const GList *link = locks->all.head; link; link = link->next) {
        const struct lock *lock = link->data;
        bool covers = thread == 0 || lock_names_have(before, lock->name);

        for (unsigned i = 0; !covers && i < COUNT(line) && (i == 0 || line[i - 1] != 0); i++) {
            if (i == known)
                line[known++] =
                    i == 0 ? host->process_of(host, thread) : host->parent_of(host, line[i - 1]);
            covers = line[i] != 0 && is_held_by(lock, line[i]);
        }
        if (covers && !*names)
            *names = g_array_new(FALSE, FALSE, sizeof lock->name);
        if (covers)
            g_array_append_vals(*names, &lock->name, 1);
    }
}

/* A grant may have been sent over the connection that was lost. A question that is still open
 * would not show it, since a retry gets the answer of its first time. */
void locks_connected(struct locks *locks)
{
    for (const GList *link = locks->all.head; link; link = link->next) {
        for (const GList *of = ((struct lock *)link->data)->asks.head; of; of = of->next) {
            struct ask *ask = of->data;

            if (!ask->unlocks && !ask->no_wait && ask->state < ASK_GRANTED) {
                stop_asking(ask);
                send_ask(ask);
            }
        }
    }
}

void locks_expired(struct locks *locks)
{
    struct host *host = locks->cluster->host;
    g_autoptr(GPtrArray) refused = g_ptr_array_new();
    unsigned lost = 0;

    for (const GList *link = locks->all.head; link; link = link->next) {
        struct lock *lock = link->data;

        if (is_held(lock) && !lock->is_lost) {
            lost++;
            note_loss(lock);
        }
        lock->is_lost = is_held(lock);
        for (const GList *of = lock->asks.head; of; of = of->next) {
            struct ask *ask = of->data;

            if (!ask->unlocks)
                g_ptr_array_add(refused, ask);
            else if (ask->call) /* Its holder may have left writes behind. */
                note_loss(lock);
        }
    }
    for (unsigned i = 0; i < refused->len; i++) {
        struct ask *ask = refused->pdata[i];

        stop_asking(ask);
        ask->error = -ENOLCK;
        set_state(ask, ASK_ENDED);
    }
    if (lost > 0) {
        log_line("%u locks were lost with the session", lost);
        host->guard_stop_holders(host);
    }
}

void locks_check_lease(struct locks *locks)
{
    struct cluster *c = locks->cluster;
    int64_t lease_ms = cluster_status(c)->lease_until_ms;

    if (locks->all.length == 0 || lease_ms == 0 || cluster_now_ms(c) < lease_ms ||
        locks->stopped_lease_ms == lease_ms)
        return;
    locks->stopped_lease_ms = lease_ms;
    c->host->guard_stop_holders(c->host);
}

void locks_name_holders(struct locks *locks)
{
    struct cluster *c = locks->cluster;

    for (const GList *link = locks->all.head; link; link = link->next) {
        struct lock *lock = link->data;
        pid_t holder = is_held(lock) ? c->host->guard_live_holder(c->host, lock->guard_row) : 0;

        if (holder == 0 || holder == lock->shown_holder)
            continue;
        lock->shown_holder = holder;
        if (lock->kind == LOCK_FLOCK && !lock->is_lost) {
            struct coord_op op = op_for(lock, COORD_OP_LOCK, range_at(lock->held, 0), lock->name);

            cluster_submit(c, &op, NULL, NULL);
        }
    }
}
