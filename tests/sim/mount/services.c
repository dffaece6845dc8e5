/* services.c: the mount's `struct host`. Each job looks at the machine late, and reports later. */
#include "tests/sim/mount/judge.h"

#include <signal.h>

enum { UNSURE_SEARCH_ODDS = 16 };

struct errand {
    struct client *client;
    struct job *job;
    uint64_t inode;
    size_t size;
};

static int64_t now_ms(struct host *host)
{
    return host_now_ms(&client_of(host)->host);
}

static int64_t wall_ns(struct host *host)
{
    return WALL_ORIGIN_NS + client_of(host)->host.sim->now_us * 1000;
}

static void wake_at(struct host *host, int64_t when_ms)
{
    host_wake_at(&client_of(host)->host, when_ms);
}

static void begin_job(void (*work)(void *errand, uint64_t unused), struct errand errand)
{
    errand.client->unfinished++;
    machine_soon(errand.client, work, g_memdup2(&errand, sizeof errand), 0);
}

static void report(void *subject, uint64_t unused)
{
    g_autofree struct errand *errand = subject;

    (void)unused;
    errand->client->unfinished--;
    errand->job->done(errand->job);
    machine_turn(errand->client);
}

static void drop_attributes(struct host *host, uint64_t inode)
{
    struct vnode *vnode = vnode_find(client_of(host), inode);

    if (vnode)
        vnode_drop_attributes(client_of(host), vnode);
}

/* The byte that the real host stores is the one that any page would be filled with by now. */
static void raise_size(void *subject, uint64_t unused)
{
    struct errand *errand = subject;
    struct vnode *vnode = vnode_find(errand->client, errand->inode);

    if (vnode && errand->size > 0) {
        vnode->size = MAX(vnode->size, errand->size);
        vnode_drop_attributes(errand->client, vnode);
    }
    machine_soon(errand->client, report, errand, unused);
}

static void empty_pages(void *subject, uint64_t unused)
{
    struct errand *errand = subject;
    struct vnode *vnode = vnode_find(errand->client, errand->inode);

    if (vnode) {
        vnode_drop_attributes(errand->client, vnode);
        vnode->pages_present = 0;
    }
    machine_soon(errand->client, vnode && vnode->pages_locked ? empty_pages : raise_size, errand,
                 unused);
}

static void drop_pages(struct host *host, uint64_t inode, size_t size, uint8_t last_byte,
                       struct job *job)
{
    (void)last_byte;
    begin_job(empty_pages, (struct errand){client_of(host), job, inode, size / CELL_BYTES});
}

static pid_t process_of(struct host *host, pid_t thread)
{
    return process_find(client_of(host), thread) ? thread : 0;
}

static pid_t parent_of(struct host *host, pid_t thread)
{
    const struct process *p = process_find(client_of(host), thread);

    return p ? process_of(host, p->parent) : 0;
}

static enum pending_signal pending_signal(struct host *host, pid_t thread)
{
    return process_find(client_of(host), thread)->signal;
}

static struct fork_mark mark_forks(struct host *host)
{
    return (struct fork_mark){.last_pid = client_of(host)->last_pid, .at_ms = now_ms(host)};
}

static bool can_write(const struct process *p, uint64_t inode)
{
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++)
        if (p->files[fd] && p->files[fd]->vnode->id == inode &&
            (p->files[fd]->flags & O_ACCMODE) != O_RDONLY)
            return true;
    return false;
}

static bool is_searched(const struct sharer_search *search, pid_t pid)
{
    for (unsigned i = 0; i < search->users->len; i++)
        if (g_array_index(search->users, pid_t, i) == pid)
            return true;
    return pid == search->closer || pid > search->opened.last_pid;
}

static void look_for_sharers(void *subject, uint64_t unused)
{
    struct errand *errand = subject;
    struct client *c = errand->client;
    struct sharer_search *search = CONTAINER_OF(errand->job, struct sharer_search, job);
    const struct process *closer = process_find(c, search->closer);

    search->closer_exits = closer->is_exiting;
    search->closer_status = closer->dies_of_signal ? SIGKILL : 0;
    search->none_left = true;
    for (const struct process *p = c->processes; p < c->processes + PROCESSES_MAX; p++)
        if (p->pid != 0 && is_searched(search, p->pid) && can_write(p, search->inode))
            search->none_left = false;
    const struct process *opener = process_find(c, g_array_index(search->users, pid_t, 0));
    if (search->none_left && ((opener && opener != closer && opener->dies_of_signal) ||
                              sim_one_in(c->host.sim, UNSURE_SEARCH_ODDS))) {
        search->none_left = false;
        judge_unsure_search(c, search->inode);
    }
    machine_soon(c, report, errand, unused);
}

static void search_sharers(struct host *host, struct sharer_search *search)
{
    begin_job(look_for_sharers, (struct errand){.client = client_of(host), .job = &search->job});
}

static void inspect_call(struct host *host, struct call_inspection *inspection)
{
    inspection->opens_exclusively =
        process_find(client_of(host), inspection->thread)->opens_exclusively;
    begin_job(report, (struct errand){.client = client_of(host), .job = &inspection->job});
}

static void keep_unsent(struct host *host, const char *path, uid_t uid, struct bytes bytes,
                        const char *why)
{
    struct sim *sim = client_of(host)->host.sim;

    (void)uid;
    sim_trace(sim, "%s is kept as unsent: %s", path, why);
    sim->tallies[TALLY_UNSENT]++;
    judge_unsent(bytes);
}

/* What is left out serves @status, drop boxes and users other than root, which no user here has. */
const struct host SIMULATED_HOST = {
    .now_ms = now_ms,
    .wall_ns = wall_ns,
    .wake_at = wake_at,
    .reply = channel_reply,
    .watch_signals = channel_watch_signals,
    .drop_attributes = drop_attributes,
    .drop_pages = drop_pages,
    .process_of = process_of,
    .parent_of = parent_of,
    .pending_signal = pending_signal,
    .mark_forks = mark_forks,
    .search_sharers = search_sharers,
    .inspect_call = inspect_call,
    .keep_unsent = keep_unsent,
    .send_order = helper_send_order,
    .guard_renew = guard_model_renew,
    .guard_add_lock = guard_model_add_lock,
    .guard_remove_lock = guard_model_remove_lock,
    .guard_stop_holders = guard_model_stop_holders,
    .guard_live_holder = guard_model_live_holder,
    .guard_has_time = guard_model_has_time,
    .guard_is_stopping = guard_model_is_stopping,
    .guard_may_unlock = guard_model_may_unlock,
};
