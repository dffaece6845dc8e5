/* helper.c: the replay helper, as fs/mount/kernel/helper.c, but a new process for each order. */
#include "tests/sim/mount/machine.h"

static struct path split(char *text)
{
    char *slash = strchr(text, '/');

    if (!slash)
        return (struct path){NULL, text};
    *slash = '\0';
    return (struct path){text, slash + 1};
}

static int write_file(struct process *p, struct path path, int flags)
{
    int fd, error = sys_open(p, path, O_WRONLY | flags, &fd);

    return error != 0 ? error : sys_close(p, fd);
}

static int make_call(struct process *p, const struct order *order, struct path path, struct path to)
{
    switch (order->kind) {
    case REPLAY_CREATE:
        return order->type == S_IFDIR   ? sys_mkdir(p, path)
               : order->type == S_IFLNK ? sys_symlink(p, ".", path)
                                        : write_file(p, path, O_CREAT | O_EXCL);
    case REPLAY_WRITE:
        return write_file(p, path, 0);
    case REPLAY_REMOVE:
        return sys_remove(p, path, order->type == S_IFDIR);
    case REPLAY_MOVE:
        sys_stat(p, path);
        return sys_rename(p, path, to, 0);
    default:
        return sys_chmod(p, path, 0);
    }
}

static void report(void *subject, uint64_t error)
{
    struct client *c = subject;

    c->unfinished--;
    mount_order_done(c->mount, (int)error);
    machine_turn(c);
}

static void carry_out(struct process *p)
{
    struct client *c = p->client;
    struct order *order = &c->order;
    struct path to = split(order->paths + strlen(order->paths) + 1), path = split(order->paths);
    int error = make_call(p, order, path, to);

    if (error == 0 && order->ends_in_limbo)
        sys_stat(p, order->kind == REPLAY_MOVE ? to : path);
    c->host.sim->tallies[TALLY_REPLAYS] += error == 0;
    c->unfinished++;
    machine_soon(c, report, c, (uint64_t)-error);
}

bool helper_send_order(struct host *host, const struct order *order, size_t len)
{
    struct client *c = client_of(host);
    struct process *p = c->state == SERVING ? process_spawn(c, NULL, carry_out) : NULL;

    if (p) {
        p->is_helper = true;
        memcpy(&c->order, order, len);
    }
    return p != NULL;
}
