/* channel.c: /dev/fuse. The mount reads messages in order but late, and each caller acts on its
 * reply when it next runs. */
#include "tests/sim/mount/machine.h"

enum { SIGNAL_ODDS = 80, WAITER_SIGNAL_ODDS = 6 };

struct message {
    struct client *client;
    struct call call;
    uint64_t forgotten;     /* If not 0, it is a FORGET of that many lookups. */
    struct process *caller; /* NULL if nobody waits for it. */
    struct vnode *held;     /* By a RELEASE. */
    bool was_read, was_interrupted;
    void *request; /* From watch_signals(). */
    struct reply reply;
    struct buffer *room;
};

static const char *const CALL_NAMES[CALL_KINDS] = {
    [CALL_LOOKUP] = "lookup",     [CALL_GETATTR] = "getattr", [CALL_SETATTR] = "setattr",
    [CALL_READLINK] = "readlink", [CALL_MAKE] = "make",       [CALL_REMOVE] = "remove",
    [CALL_RENAME] = "rename",     [CALL_CREATE] = "create",   [CALL_OPEN] = "open",
    [CALL_READ] = "read",         [CALL_WRITE] = "write",     [CALL_FLUSH] = "flush",
    [CALL_RELEASE] = "release",   [CALL_LOCK] = "lock",
};

static void trace(const struct message *m, const struct reply *reply)
{
    struct sim *sim = m->client->host.sim;
    const struct call *call = &m->call;

    if (!sim->options.verbose)
        return;
    if (reply)
        sim_trace(sim,
                  "%d   %s: %s inode=%" PRIu64 " node=%ju size=%jd handle=%" PRIu64 " bytes=%zu",
                  call->caller.thread, CALL_NAMES[call->kind], strerror(-reply->error),
                  reply->inode, (uintmax_t)reply->attributes.st_ino,
                  (intmax_t)reply->attributes.st_size, reply->open.handle, reply->bytes.len);
    else
        sim_trace(sim, "%d %s%s%s inode=%" PRIu64 " %s %s handle=%" PRIu64 " flags=%#o",
                  call->caller.thread, call->is_replay ? "replay " : "",
                  call->lock.unlocks ? "un" : "", CALL_NAMES[call->kind], call->inode,
                  call->name ? call->name : "", call->to_name ? call->to_name : "", call->handle,
                  call->flags);
}

static void read_message(void *subject, uint64_t unused)
{
    struct client *c = subject;
    struct message *m = g_queue_pop_head(&c->unread);

    (void)unused;
    c->unfinished--;
    if (m && m->forgotten != 0) {
        mount_forget(c->mount, m->call.inode, m->forgotten);
        g_free(m);
    } else if (m) {
        m->was_read = true;
        m->call.token = m;
        trace(m, NULL);
        mount_call(c->mount, &m->call);
    }
    machine_turn(c);
}

static void post(struct message *m)
{
    m->client->unfinished++;
    g_queue_push_tail(&m->client->unread, m);
    machine_soon(m->client, read_message, m->client, 0);
}

void channel_reply(struct host *host, void *token, const struct reply *reply)
{
    struct message *m = token;

    trace(m, reply);
    if (!m->caller) {
        vnode_unref(client_of(host), m->held);
        g_free(m);
        return;
    }
    INVARIANT(m->caller->message == m);
    m->reply = *reply;
    if (reply->bytes.len > 0 && reply->kind == REPLY_OPENED)
        vnode_store_pages(client_of(host), vnode_find(client_of(host), reply->inode), reply->bytes);
    else if (reply->bytes.len > 0)
        buffer_put(m->room, reply->bytes.at, reply->bytes.len);
    m->caller->message = NULL;
    process_wake(m->caller);
}

/* libfuse reports an earlier interrupt from inside this call. */
void channel_watch_signals(struct host *host, void *token, void *request)
{
    struct message *m = token;

    (void)host;
    m->request = request;
    if (m->was_interrupted)
        mount_interrupt(request);
}

static void read_interrupt(void *subject, uint64_t pid)
{
    struct client *c = subject;
    struct process *p = process_find(c, (pid_t)pid);
    struct message *m = p && p->signal != SIGNAL_NONE ? p->message : NULL;

    if (!m || m->was_interrupted)
        return;
    m->was_interrupted = true;
    c->host.sim->tallies[TALLY_INTERRUPTS]++;
    if (m->request)
        mount_interrupt(m->request);
    machine_turn(c);
}

/* A caller that is being killed takes back what has not been read, except a FLUSH. */
void channel_interrupt(struct message *m)
{
    if (!m->was_read && m->caller->signal == SIGNAL_ENDING && m->call.kind != CALL_FLUSH) {
        g_queue_remove(&m->client->unread, m);
        channel_reply(&m->client->services, m, &(struct reply){.error = -EINTR});
    } else {
        machine_soon(m->client, read_interrupt, m->client, (uint64_t)m->caller->pid);
    }
}

static void send_signal(void *subject, uint64_t pid)
{
    struct client *c = subject;
    struct process *p = process_find(c, (pid_t)pid);

    if (p)
        process_signal(p, sim_one_in(c->host.sim, 2) ? SIGNAL_ENDING : SIGNAL_HANDLED);
}

/* Signals are aimed at calls, where they do most harm. */
static void risk_signal(const struct process *p, const struct call *call)
{
    struct client *c = p->client;
    struct sim *sim = c->host.sim;
    bool waits = call->kind == CALL_LOCK || call->kind == CALL_FLUSH;

    if (p->is_helper || c->is_finishing ||
        !sim_one_in(sim, waits ? WAITER_SIGNAL_ODDS : SIGNAL_ODDS))
        return;
    sim_after(
        sim, (int64_t)sim_below(sim, (uint64_t)c->step_us << sim_below(sim, 12)),
        (struct event){
            .run = send_signal, .subject = c, .argument = (uint64_t)p->pid, .host = &c->host});
}

struct reply channel_call(struct process *p, struct call call, struct buffer *room)
{
    struct message m = {.client = p->client, .call = call, .caller = p, .room = room};

    m.call.caller.thread = p->pid;
    m.call.is_replay = p->is_helper;
    p->message = &m;
    post(&m);
    if (p->signal != SIGNAL_NONE)
        channel_interrupt(&m);
    risk_signal(p, &call);
    process_block(p);
    return m.reply;
}

void channel_release(struct client *c, struct vnode *vnode, uint64_t handle)
{
    struct message m = {c, {CALL_RELEASE, .inode = vnode->id, .handle = handle}, .held = vnode};

    post(g_memdup2(&m, sizeof m));
}

void channel_forget(struct client *c, uint64_t id, uint64_t lookups)
{
    struct message m = {c, {.inode = id}, .forgotten = lookups};

    post(g_memdup2(&m, sizeof m));
}
