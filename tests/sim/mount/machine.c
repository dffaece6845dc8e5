/* machine.c: a machine's life: it mounts, serves its users, and stops or is restarted. */
#include "lib/session/driver.h"
#include "tests/sim/mount/judge.h"

enum { LATE_ODDS = 40, LATE_FACTOR = 60 };

void machine_soon(struct client *c, void (*run)(void *, uint64_t), void *subject, uint64_t argument)
{
    struct sim *sim = c->host.sim;

    sim_after(
        sim, sim_delay(sim, c->step_us * (sim_one_in(sim, LATE_ODDS) ? LATE_FACTOR : 1)),
        (struct event){.run = run, .subject = subject, .argument = argument, .host = &c->host});
}

static void wake_up(void *subject, uint64_t unused)
{
    struct client *c = subject;

    (void)unused;
    host_resume(&c->host);
}

static void fall_asleep(void *subject, uint64_t unused)
{
    struct client *c = subject;
    struct sim *sim = c->host.sim;
    int64_t duration_us = (int64_t)sim_below(sim, 2 * MS * sim->options.session_timeout_ms);

    sim_trace(sim, "pause %s for %" PRId64 " ms", c->host.name, duration_us / MS);
    c->host.paused = true;
    sim_after(sim, duration_us, (struct event){.run = wake_up, .subject = c, .argument = unused});
}

void machine_pause_soon(struct client *c)
{
    if (!c->is_finishing)
        machine_soon(c, fall_asleep, c, 0);
}

static void start(struct client *c)
{
    c->state = STARTING;
    c->guard = (struct guard_model){0};
    c->mount = mount_new(&c->services, c->options);
    mount_start(c->mount, link_open(&c->link, &c->host, &MOUNT_HANDLERS, c->mount));
    host_wake_in(&c->host, 0);
}

/* To the cluster this is a crash. The mount's logic still sees every call to its end, so that
 * mount_free() can show that nothing has leaked. */
static void stop(struct client *c, bool power_cut)
{
    c->state = STOPPING;
    network_drop_host(&c->host, power_cut);
    for (struct process *p = c->processes; p < c->processes + PROCESSES_MAX; p++)
        if (p->pid != 0 && !p->is_helper)
            process_signal(p, SIGNAL_ENDING);
    mount_stop(c->mount);
}

static bool is_idle(const struct client *c)
{
    return c->unfinished == 0 && process_count(c) == 0 && c->guard.kill_ms == 0;
}

static void finish_stopping(struct client *c)
{
    while (entries_evict(c))
        continue;
    if (!is_idle(c))
        return;
    CHECK(c->host.sim, c->vnodes->len == 1, "the model of the kernel has kept an inode");
    mount_free(c->mount);
    coord_session_free(c->link.session);
    c->state = OFF;
    if (!c->is_finishing)
        start(c);
}

void machine_turn(struct client *c)
{
    if (c->state == OFF)
        return;
    guard_model_turn(c);
    mount_settle(c->mount);
    if (c->state == STOPPING) {
        if (is_idle(c))
            finish_stopping(c);
        return;
    }
    link_drive(&c->link);
    const struct coord_status *status = coord_session_status(c->link.session);
    oracle_on_lease(c->host.sim->oracle, &c->host, status->session, status->lease_until_ms);
    if (c->state == STARTING && mount_is_ready(c->mount)) {
        mount_attach(c->mount);
        c->state = SERVING;
    }
}

static void on_turn(struct machine *host)
{
    machine_turn(CONTAINER_OF(host, struct client, host));
}

/* A mount that ends lets go of its locks, so none does until they have all been let go anyway. */
static bool may_end(const struct client *c)
{
    return is_idle(c) && !mount_is_publishing(c->mount) &&
           tree_usage(oracle_tree(c->host.sim->oracle)).locks == 0;
}

static void on_think(void *subject, uint64_t unused)
{
    struct client *c = subject;
    struct sim *sim = c->host.sim;

    (void)unused;
    if (c->state == SERVING && !c->is_finishing) {
        users_think(c);
    } else if (c->state == SERVING && may_end(c)) {
        judge_end_of_mount(c);
        stop(c, false);
        machine_turn(c);
    }
    if (c->state != OFF)
        sim_after(sim, sim_delay(sim, sim->options.think_us),
                  (struct event){.run = on_think, .subject = c, .host = &c->host});
}

struct client *client_new(struct sim *sim, unsigned index)
{
    static const int64_t STEPS_US[] = {10, 50, 400};
    struct client *c = g_new0(struct client, 1);

    if (index == 0)
        judge_begin(sim);
    host_init(&c->host, sim, SERVERS_MAX + index);
    c->host.turn = on_turn;
    c->services = SIMULATED_HOST;
    c->step_us = STEPS_US[sim_below(sim, COUNT(STEPS_US))];
    c->options.fresh_reads = sim_one_in(sim, 10);
    c->options.stale_reads = !c->options.fresh_reads && sim_one_in(sim, 8);
    c->last_pid = 1;
    vnodes_init(c);
    entries_init(c);
    start(c);
    machine_soon(c, on_think, c, 0);
    return c;
}

void client_destroy(struct client *c)
{
    INVARIANT(c->state == OFF);
    if (c->host.index == SERVERS_MAX)
        judge_end();
    g_array_unref(c->entries);
    vnodes_destroy(c);
    g_free(c);
}

struct machine *client_host(struct client *c)
{
    return &c->host;
}

void client_restart(struct client *c)
{
    if (c->state == STOPPING)
        return;
    sim_trace(c->host.sim, "restart %s", c->host.name);
    judge_crash(c);
    stop(c, sim_one_in(c->host.sim, 2));
    host_resume(&c->host);
    machine_turn(c);
}

void client_finish(struct client *c)
{
    c->is_finishing = true;
}

bool client_has_finished(const struct client *c)
{
    return c->state == OFF;
}

bool client_counts(enum tally tally)
{
    return tally != TALLY_SEQUENTIAL_NODES && tally != TALLY_SYNCS && tally != TALLY_DEADLOCKS &&
           tally != TALLY_REFUSALS_FOR_RULES && tally != TALLY_CACHE_CHECKS &&
           tally != TALLY_ENDS_IN_STEPS;
}
