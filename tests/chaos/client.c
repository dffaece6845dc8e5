/* client WORKLOAD DIR TICK_MS: works in DIR, through plain system calls, and prints
 * its history until the file ./stop exists. Clients wake on the same ticks, so that they collide.
 * With a TICK_MS of 0 it makes the closing observation, which must succeed, and exits. */
#include "tests/chaos/client.h"

#include "lib/base.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

int dir;
const char *dir_path;
uint64_t tick_ms;
static bool left_doubt;

uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

void await_tick(void)
{
    uint64_t tick_ns = tick_ms * NS_PER_MS;

    if (tick_ns > 0)
        usleep((useconds_t)((tick_ns - now_ns() % tick_ns) / 1000));
}

uint64_t unique(void)
{
    static uint32_t count;

    return (uint64_t)getpid() * 1000000 + ++count;
}

struct operation begin(enum verb verb, uint64_t a, uint64_t b)
{
    return (struct operation){unique(), now_ns(), 0, OUTCOME_UNKNOWN, verb, a, b, 0};
}

struct operation announce(enum verb verb, uint64_t a, uint64_t b)
{
    struct operation o = begin(verb, a, b);

    history_print(stdout, &o);
    return o;
}

bool conclude(struct operation *o, enum outcome outcome)
{
    o->end_ns = now_ns();
    o->outcome = outcome;
    left_doubt |= outcome == OUTCOME_UNKNOWN;
    history_print(stdout, o);
    return outcome == OUTCOME_OK;
}

/* These errors promise that nothing was applied, and the judge holds the mount to that. */
bool finish(struct operation *o, bool succeeded)
{
    bool refused = errno == EHOSTDOWN || errno == ESTALE || errno == ENOENT || errno == EEXIST;

    o->error = succeeded ? 0 : errno;
    return conclude(o, succeeded ? OUTCOME_OK : refused ? OUTCOME_FAILED : OUTCOME_UNKNOWN);
}

bool has_left_doubt(void)
{
    return left_doubt;
}

bool write_line(int fd, uint64_t number)
{
    return dprintf(fd, "%020" PRIu64 "\n", number) == NUMBER_BYTES;
}

bool read_lines(int fd, uint64_t *chain)
{
    static char text[(1 << 20) + 1];
    ssize_t len = read(fd, text, sizeof text - 1);

    if (len > 0 && len % NUMBER_BYTES != 0)
        errx(1, "read a torn line");
    for (ssize_t at = 0; at < len; at += NUMBER_BYTES)
        *chain = history_chain(*chain, strtoull(text + at, NULL, 10));
    return len >= 0;
}

static const struct workload *workload_named(const char *name)
{
    static const struct workload *const all[] = {
        &register_workload, &log_workload,   &queue_workload,  &lock_workload,
        &group_workload,    &paths_workload, &sqlite_workload,
    };

    for (size_t i = 0; i < COUNT(all); i++)
        if (strcmp(all[i]->name, name) == 0)
            return all[i];
    return NULL;
}

int main(int argc, char **argv)
{
    const struct workload *w = argc == 4 ? workload_named(argv[1]) : NULL;

    if (!w)
        errx(2, "usage: register|log|queue|lock|group|paths|sqlite DIR TICK_MS");
    dir_path = argv[2];
    tick_ms = strtoull(argv[3], NULL, 10);
    setlinebuf(stdout);
    srandom((unsigned)getpid());
    if (tick_ms == 0) {
        if ((dir = open(dir_path, O_RDONLY)) < 0 || !w->observe())
            err(1, "the closing observation of %s", w->name);
        return 0;
    }
    for (; access("stop", F_OK) < 0; await_tick()) {
        if ((dir = open(dir_path, O_RDONLY)) < 0)
            continue;
        if (left_doubt || random() % 3 == 0)
            w->observe();
        else
            w->change();
        close(dir);
    }
    return 0;
}
