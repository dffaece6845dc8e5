/* process.c: processes of one thread each, with their forks, signals and exits. */
#include "tests/sim/mount/machine.h"

enum { STACK_BYTES = 1 << 17 };

static _Alignas(max_align_t) char stacks[CLIENTS_MAX][PROCESSES_MAX][STACK_BYTES];
static ucontext_t scheduler;
static struct process *running;

static void resume(void *subject, uint64_t alarm)
{
    struct process *p = subject;

    if (alarm != p->alarm)
        return;
    running = p;
    swapcontext(&scheduler, &p->context);
    if (p->pid == 0)
        machine_turn(p->client);
}

void process_wake(struct process *p)
{
    machine_soon(p->client, resume, p, ++p->alarm);
}

void process_block(struct process *p)
{
    swapcontext(&p->context, &scheduler);
}

void process_yield(struct process *p)
{
    process_wake(p);
    process_block(p);
}

void process_sleep(struct process *p, int64_t duration_us)
{
    struct machine *host = &p->client->host;

    process_heed_signals(p);
    sim_after(host->sim, duration_us,
              (struct event){.run = resume, .subject = p, .argument = ++p->alarm, .host = host});
    p->is_sleeping = true;
    process_block(p);
    p->is_sleeping = false;
}

static void end_process(struct process *p)
{
    p->is_exiting = true;
    p->dies_of_signal = p->signal == SIGNAL_ENDING;
    p->signal = SIGNAL_NONE;
    files_close_all(p);
    p->client->guard.has_news |= !p->is_helper;
    p->pid = 0;
    process_block(p);
}

void process_heed_signals(struct process *p)
{
    if (p->signal == SIGNAL_ENDING)
        end_process(p);
    p->signal = SIGNAL_NONE;
}

static void run_main(void)
{
    struct process *p = running;

    p->main(p);
    end_process(p);
}

static void prepare_context(struct process *p)
{
    struct client *c = p->client;

    getcontext(&p->context);
    p->context.uc_stack = (stack_t){.ss_sp = stacks[c->host.index - SERVERS_MAX][p - c->processes],
                                    .ss_size = STACK_BYTES};
    makecontext(&p->context, run_main, 0);
}

struct process *process_spawn(struct client *c, struct process *parent,
                              void (*main)(struct process *p))
{
    struct process *p = c->processes;

    while (p->pid != 0)
        if (++p == c->processes + PROCESSES_MAX)
            return NULL;
    *p = (struct process){.client = c,
                          .pid = ++c->last_pid,
                          .parent = parent ? parent->pid : 0,
                          .main = main,
                          .alarm = p->alarm};
    for (int fd = 0; parent && fd < DESCRIPTORS_MAX; fd++) {
        p->files[fd] = parent->files[fd];
        if (p->files[fd])
            p->files[fd]->descriptors++;
    }
    prepare_context(p);
    process_wake(p);
    return p;
}

struct process *process_find(struct client *c, pid_t pid)
{
    for (struct process *p = c->processes; pid != 0 && p < c->processes + PROCESSES_MAX; p++)
        if (p->pid == pid)
            return p;
    return NULL;
}

unsigned process_count(const struct client *c)
{
    unsigned count = 0;

    for (int i = 0; i < PROCESSES_MAX; i++)
        count += c->processes[i].pid != 0;
    return count;
}

bool process_has_handle(const struct process *p, uint64_t handle)
{
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++)
        if (p->files[fd] && p->files[fd]->handle == handle)
            return true;
    return false;
}

void process_signal(struct process *p, enum pending_signal signal)
{
    if (p->is_exiting)
        return;
    sim_trace(p->client->host.sim, "%d is %s", p->pid,
              signal == SIGNAL_ENDING ? "killed" : "signalled");
    p->signal = MAX(p->signal, signal);
    if (p->message)
        channel_interrupt(p->message);
    else if (p->is_sleeping && signal == SIGNAL_ENDING)
        process_wake(p);
}
