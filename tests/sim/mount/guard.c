/* guard.c: a lock guard that keeps the promises of fs/guard/guard.h. Holders ignore its SIGTERM,
 * and so work on until its SIGKILL. */
#include "tests/sim/mount/machine.h"

enum { TERM_BEFORE_MS = 200, KILL_AFTER_MS = 100 };

static int64_t term_ms(const struct guard_model *g)
{
    return g->lease_until_ms - TERM_BEFORE_MS;
}

void guard_model_renew(struct host *host, int64_t lease_until_ms, int64_t timeout_ms)
{
    (void)timeout_ms;
    if (lease_until_ms != 0)
        client_of(host)->guard.lease_until_ms = lease_until_ms;
}

uint32_t guard_model_add_lock(struct host *host, const struct guard_lock *lock)
{
    struct guard_row *rows = client_of(host)->guard.rows;

    for (uint32_t row = 1; row < GUARD_ROWS; row++) {
        if (rows[row].locker == 0) {
            rows[row] = (struct guard_row){
                lock->thread, lock->open_file, lock->inode_number,
                coord_session_status(client_of(host)->link.session)->session, false};
            return row;
        }
    }
    return 0;
}

void guard_model_remove_lock(struct host *host, uint32_t row)
{
    client_of(host)->guard.rows[row].locker = 0;
}

const struct guard_row *guard_model_row(const struct client *c, uint64_t handle)
{
    for (const struct guard_row *row = c->guard.rows; row < c->guard.rows + GUARD_ROWS; row++)
        if (row->locker != 0 && row->open_file == handle)
            return row;
    return NULL;
}

static void begin_stopping(struct client *c)
{
    struct guard_model *g = &c->guard;

    for (struct guard_row *row = g->rows; row < g->rows + GUARD_ROWS; row++)
        row->is_lost = true;
    if (g->kill_ms == 0)
        g->kill_ms = host_now_ms(&c->host) + KILL_AFTER_MS;
    host_wake_at(&c->host, g->kill_ms);
}

void guard_model_stop_holders(struct host *host)
{
    client_of(host)->guard.was_asked = true;
    begin_stopping(client_of(host));
}

pid_t guard_model_live_holder(struct host *host, uint32_t row)
{
    struct client *c = client_of(host);
    const struct guard_row *lock = &c->guard.rows[row];

    if (process_find(c, lock->locker))
        return lock->locker;
    for (const struct process *p = c->processes; p < c->processes + PROCESSES_MAX; p++)
        if (p->pid != 0 && process_has_handle(p, lock->open_file))
            return p->pid;
    return 0;
}

bool guard_model_has_time(struct host *host)
{
    const struct client *c = client_of(host);

    return guard_model_may_unlock(host) && host_now_ms(&c->host) < term_ms(&c->guard);
}

bool guard_model_is_stopping(struct host *host)
{
    return client_of(host)->guard.was_asked;
}

bool guard_model_may_unlock(struct host *host)
{
    return client_of(host)->guard.kill_ms == 0;
}

bool guard_model_is_late(const struct client *c)
{
    return host_now_ms(&c->host) >= c->guard.lease_until_ms || c->guard.was_asked;
}

static bool is_doomed(struct client *c, const struct process *p)
{
    for (const struct guard_row *row = c->guard.rows; p && row < c->guard.rows + GUARD_ROWS; row++)
        if (row->locker != 0 && row->is_lost && process_has_handle(p, row->open_file))
            return true;
    return p && is_doomed(c, process_find(c, p->parent));
}

static void kill_holders(struct client *c)
{
    for (struct process *p = c->processes; p < c->processes + PROCESSES_MAX; p++) {
        if (p->pid != 0 && is_doomed(c, p)) {
            c->host.sim->tallies[TALLY_STOPPED_HOLDERS]++;
            process_signal(p, SIGNAL_ENDING);
        }
    }
    c->guard.kill_ms = 0;
    c->guard.was_asked = false;
    c->guard.has_news = true;
}

static bool has_locks_to_lose(const struct guard_model *g)
{
    for (const struct guard_row *row = g->rows; row < g->rows + GUARD_ROWS; row++)
        if (row->locker != 0 && !row->is_lost)
            return true;
    return false;
}

void guard_model_turn(struct client *c)
{
    struct guard_model *g = &c->guard;
    int64_t now_ms = host_now_ms(&c->host);

    if (has_locks_to_lose(g) && now_ms >= term_ms(g))
        begin_stopping(c);
    else if (has_locks_to_lose(g))
        host_wake_at(&c->host, term_ms(g));
    if (g->kill_ms != 0 && now_ms >= g->kill_ms)
        kill_holders(c);
    else if (g->kill_ms != 0)
        host_wake_at(&c->host, g->kill_ms);
    if (g->has_news) {
        g->has_news = false;
        mount_hear_news(c->mount);
    }
}
