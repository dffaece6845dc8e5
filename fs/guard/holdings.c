#include "fs/guard/holdings.h"

#include <stdatomic.h>
#include <sys/epoll.h>
#include <unistd.h>

/* One use of a row of the table. */
struct row_id {
    uint32_t row, serial;
};

static unsigned hash_holding(const void *holding)
{
    return g_int64_hash(&((const struct holding *)holding)->key);
}

static int is_same_holding(const void *one, const void *other)
{
    const struct holding *a = one, *b = other;

    return a->kind == b->kind && a->key == b->key;
}

static void clear_holding(void *memory)
{
    struct holding *holding = memory;

    if (holding->anchor >= 0)
        close(holding->anchor);
    g_array_unref(holding->rows);
    g_hash_table_unref(holding->holders);
}

void holding_unref(void *holding)
{
    g_atomic_rc_box_release_full(holding, clear_holding);
}

struct holder *holder_new(pid_t pid, int pidfd)
{
    struct holder *holder = g_new(struct holder, 1);

    *holder = (struct holder){pid, pidfd, g_ptr_array_new_with_free_func(holding_unref), false};
    return holder;
}

void holder_free(struct holder *holder)
{
    close(holder->pidfd);
    g_ptr_array_unref(holder->holdings);
    g_free(holder);
}

void holdings_init(struct holdings *h, struct table *table)
{
    *h = (struct holdings){
        .table = table,
        .all = g_hash_table_new_full(hash_holding, is_same_holding, holding_unref, NULL),
        .holders = g_hash_table_new(NULL, NULL),
        .exits = epoll_create1(0),
    };
    INVARIANT(h->exits >= 0);
}

static void publish_shown_pid(struct holdings *h, const struct holding *holding)
{
    for (unsigned i = 0; i < holding->rows->len; i++) {
        struct row_id id = g_array_index(holding->rows, struct row_id, i);
        uint64_t holder = (uint64_t)id.serial << 32 | (uint32_t)holding->shown_pid;

        if (atomic_exchange(&h->table->rows[id.row].holder, holder) != holder && holding->shown_pid)
            h->has_news = true;
    }
}

static bool is_held_by(const struct holding *holding, pid_t pid)
{
    return g_hash_table_contains(holding->holders, GINT_TO_POINTER(pid));
}

static pid_t choose_shown_pid(const struct holding *holding)
{
    const pid_t preferred[] = {holding->locker, holding->opener, holding->shown_pid};

    for (size_t i = 0; i < COUNT(preferred); i++)
        if (is_held_by(holding, preferred[i]))
            return preferred[i];
    FOR_EACH_VALUE (struct holder, holder, holding->holders)
        return holder->pid;
    return 0;
}

static void update_shown_pids(struct holdings *h, const GPtrArray *holdings)
{
    for (unsigned i = 0; i < holdings->len; i++) {
        struct holding *holding = holdings->pdata[i];
        pid_t pid = choose_shown_pid(holding);

        if (pid == holding->shown_pid)
            continue;
        holding->shown_pid = pid;
        holding->reach = REACH_SUSPECTS;
        holding->unheld_ms = clock_now_ms();
        publish_shown_pid(h, holding);
    }
}

static void unlink_holder(struct holdings *h, const struct holder *holder)
{
    void *key = GINT_TO_POINTER(holder->pid);

    g_hash_table_remove(h->holders, key);
    epoll_ctl(h->exits, EPOLL_CTL_DEL, holder->pidfd, NULL);
    for (unsigned i = 0; i < holder->holdings->len; i++)
        g_hash_table_remove(((struct holding *)holder->holdings->pdata[i])->holders, key);
}

static void link_holder(struct holdings *h, struct holder *holder)
{
    void *key = GINT_TO_POINTER(holder->pid);

    g_hash_table_insert(h->holders, key, holder);
    epoll_ctl(h->exits, EPOLL_CTL_ADD, holder->pidfd, &(struct epoll_event){EPOLLIN, {holder}});
    for (unsigned i = 0; i < holder->holdings->len; i++)
        g_hash_table_insert(((struct holding *)holder->holdings->pdata[i])->holders, key, holder);
}

/* Frees a holder that unlink_holder() has removed, and finds its holdings another to show. */
static void retire_holder(struct holdings *h, struct holder *holder)
{
    update_shown_pids(h, holder->holdings);
    holder_free(holder);
}

static void drop_exited_holders(struct holdings *h)
{
    for (struct epoll_event exit; epoll_wait(h->exits, &exit, 1, 0) == 1;) {
        unlink_holder(h, exit.data.ptr);
        retire_holder(h, exit.data.ptr);
    }
}

void holdings_learn(struct holdings *h, struct holder *seen)
{
    drop_exited_holders(h); /* So that a known holder with this pid is this process. */
    struct holder *known = g_hash_table_lookup(h->holders, GINT_TO_POINTER(seen->pid));

    if (known) {
        seen->is_doomed = known->is_doomed;
        unlink_holder(h, known);
    }
    if (seen->holdings->len > 0) {
        link_holder(h, seen);
        update_shown_pids(h, seen->holdings);
    } else {
        holder_free(seen);
    }
    if (known)
        retire_holder(h, known);
}

static struct holding *holding_of(struct holdings *h, const struct table_lock *lock)
{
    bool is_process = lock->kind == GUARD_PROCESS;
    struct holding wanted = {
        .kind = lock->kind,
        .key = is_process ? (uint64_t)lock->locker : lock->open_file,
        .locker = lock->locker,
        .opener = lock->opener,
        .opened_ms = lock->opened_ms,
        .inode_number = lock->inode_number,
        .anchor = -1,
        .unheld_ms = lock->granted_ms,
        .searched_ms = lock->opened_ms,
    };
    struct holding *holding = g_hash_table_lookup(h->all, &wanted);

    if (holding)
        return holding;
    holding = g_atomic_rc_box_dup(sizeof wanted, &wanted);
    holding->rows = g_array_new(FALSE, FALSE, sizeof(struct row_id));
    holding->holders = g_hash_table_new(NULL, NULL);
    g_hash_table_add(h->all, holding);
    h->generation++;
    return holding;
}

/* A row that changes meanwhile is skipped, and read after the change that follows. */
static void read_row(struct holdings *h, uint32_t number)
{
    const struct table_row *row = &h->table->rows[number];
    struct row_id id = {number, row->serial};

    if (id.serial == 0)
        return;
    struct table_lock lock = row->lock;
    int64_t lost_kill_ms = row->lost_kill_ms;
    atomic_thread_fence(memory_order_acquire);
    if (row->serial != id.serial)
        return;

    struct holding *holding = holding_of(h, &lock);
    if (holding->rows->len == 0 || lost_kill_ms != 0)
        memcpy(holding->path, lock.path, sizeof lock.path);
    if (holding->lost_kill_ms == 0)
        holding->lost_kill_ms = lost_kill_ms;
    if (lock.granted_ms > holding->granted_ms)
        holding->granted_ms = lock.granted_ms;
    g_array_append_val(holding->rows, id);
}

static int has_no_rows(void *holding, void *same, void *unused)
{
    (void)same, (void)unused;
    return ((struct holding *)holding)->rows->len == 0;
}

static int forget_ended_holdings(void *pid, void *value, void *context)
{
    struct holder *holder = value;

    (void)pid;
    for (unsigned i = holder->holdings->len; i-- > 0;)
        if (has_no_rows(holder->holdings->pdata[i], NULL, NULL))
            g_ptr_array_remove_index_fast(holder->holdings, i);
    if (holder->holdings->len > 0)
        return false;
    epoll_ctl(((struct holdings *)context)->exits, EPOLL_CTL_DEL, holder->pidfd, NULL);
    holder_free(holder);
    return true;
}

bool holdings_update(struct holdings *h)
{
    uint64_t changes = h->table->changes;

    drop_exited_holders(h);
    if (changes == h->changes)
        return false;
    h->changes = changes;
    FOR_EACH_VALUE (struct holding, holding, h->all)
        g_array_set_size(holding->rows, 0);
    for (uint32_t row = 1; row <= h->table->last_row; row++)
        read_row(h, row);
    h->generation += g_hash_table_foreach_remove(h->all, has_no_rows, NULL);
    g_hash_table_foreach_remove(h->holders, forget_ended_holdings, h);
    FOR_EACH_VALUE (struct holding, holding, h->all)
        publish_shown_pid(h, holding);
    return true;
}
