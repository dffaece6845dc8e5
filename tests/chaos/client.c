/* client WORKLOAD DIR TICK_MS: works on one object in DIR, through plain system calls, and prints
 * its history until the file ./stop exists. Clients wake on the same ticks, so that they collide.
 * With a TICK_MS of 0 it makes the closing observation, which must succeed, and exits. */
#include "lib/base.h"
#include "tests/chaos/history.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

enum { NUMBER_BYTES = 21, QUEUE_ITEMS_WANTED = 6, NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

static int dir; /* Opened for each step, so that a step stays on one mount even if that dies. */
static uint64_t tick_ms;
static bool left_doubt; /* One unknown outcome a client keeps the judge's search small. */

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static void await_tick(void)
{
    uint64_t tick_ns = tick_ms * NS_PER_MS;

    if (tick_ns > 0)
        usleep((useconds_t)((tick_ns - now_ns() % tick_ns) / 1000));
}

static uint64_t unique(void)
{
    static uint32_t count;

    return (uint64_t)getpid() * 1000000 + ++count;
}

static struct operation begin(enum verb verb, uint64_t a, uint64_t b)
{
    return (struct operation){unique(), now_ns(), 0, OUTCOME_UNKNOWN, verb, a, b, 0};
}

/* For a change: it is on record as unknown before it is tried. */
static struct operation announce(enum verb verb, uint64_t a, uint64_t b)
{
    struct operation o = begin(verb, a, b);

    history_print(stdout, &o);
    return o;
}

/* These errors promise that nothing was applied, and the judge holds the mount to that. */
static bool finish(struct operation *o, bool succeeded)
{
    bool refused = errno == EHOSTDOWN || errno == ESTALE || errno == ENOENT || errno == EEXIST;

    o->error = succeeded ? 0 : errno;
    o->end_ns = now_ns();
    o->outcome = succeeded ? OUTCOME_OK : refused ? OUTCOME_FAILED : OUTCOME_UNKNOWN;
    left_doubt |= o->outcome == OUTCOME_UNKNOWN;
    history_print(stdout, o);
    return succeeded;
}

static bool put_number(int fd, uint64_t number)
{
    int error = dprintf(fd, "%020" PRIu64 "\n", number) == NUMBER_BYTES ? 0 : errno;

    if (close(fd) < 0 && error == 0)
        return false;
    errno = error;
    return error == 0;
}

static bool write_number(const char *path, int flags, uint64_t number)
{
    int fd = openat(dir, path, O_WRONLY | flags, 0644);

    return fd >= 0 && put_number(fd, number);
}

/* Returns 1, 0 at the end, or -1. */
static int get_number(int fd, uint64_t *number)
{
    char text[NUMBER_BYTES + 1] = "", *end;
    ssize_t got = read(fd, text, NUMBER_BYTES);

    if (got <= 0)
        return (int)got;
    *number = strtoull(text, &end, 10);
    if (end != text + NUMBER_BYTES - 1)
        errx(1, "read a torn number: %s", text);
    return 1;
}

static bool read_number(const char *path, uint64_t *number)
{
    int fd = openat(dir, path, O_RDONLY), got = get_number(fd, number);

    if (got == 0)
        errx(1, "%s is empty", path);
    close(fd);
    return got > 0;
}

static int is_not_dot(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Lists a directory as of now. Returns the count or -1; *first is a path to free, or NULL. */
static int list(const char *path, char **first, uint64_t *member_sum)
{
    struct dirent **entries = NULL;
    int count = fsync(dir) < 0 ? -1 : scandirat(dir, path, &entries, is_not_dot, alphasort);

    if (first && (count <= 0 || asprintf(first, "%s/%s", path, entries[0]->d_name) < 0))
        *first = NULL;
    for (int i = 0; i < count; i++) {
        if (member_sum)
            *member_sum += history_chain(0, strtoull(entries[i]->d_name, NULL, 10));
        free(entries[i]);
    }
    free(entries);
    return count;
}

/* The register. An in-place edit is its compare-and-set. */

static bool observe_register(void)
{
    struct operation o = begin(VERB_READ, 0, 0);

    return fsync(dir) == 0 && read_number("register", &o.a) && finish(&o, true);
}

static void change_register(void)
{
    struct operation o;
    uint64_t seen;
    int fd;

    if (random() % 3 == 0) {
        o = announce(VERB_WRITE, unique(), 0);
        finish(&o, write_number("register", O_TRUNC, o.a));
    } else if ((fd = openat(dir, "register", O_RDWR)) >= 0) {
        char text[NUMBER_BYTES + 1] = "";
        bool written;

        if (get_number(fd, &seen) > 0) {
            /* Only the tail is rewritten: a seek to 0 would move on to the current version. */
            o = announce(VERB_SWAP, seen, unique());
            snprintf(text, sizeof text, "%020" PRIu64 "\n", o.b);
            written = pwrite(fd, text + 1, NUMBER_BYTES - 1, 1) > 0;
            finish(&o, written && fsync(fd) == 0);
        }
        close(fd);
    }
}

/* The log */

static bool observe_log(void)
{
    struct operation o = begin(VERB_READ, 0, 0);
    int fd = fsync(dir) < 0 ? -1 : openat(dir, "log", O_RDONLY);
    static char text[(1 << 20) + 1];
    ssize_t len = read(fd, text, sizeof text - 1);

    close(fd);
    if (len > 0 && len % NUMBER_BYTES != 0)
        errx(1, "the log has a torn line");
    for (ssize_t at = 0; at < len; at += NUMBER_BYTES)
        o.a = history_chain(o.a, strtoull(text + at, NULL, 10));
    return len >= 0 && finish(&o, true);
}

static void change_log(void)
{
    struct operation o = announce(VERB_APPEND, unique(), 0);

    finish(&o, write_number("log", O_APPEND, o.a));
    observe_log(); /* Only a read tells the judge the order, which it must guess until then. */
}

/* The queue. Of those who read an item, the one whose unlink succeeds has taken it. */

static int take_or_put(bool may_take, bool may_put)
{
    struct operation o = begin(VERB_EMPTY, 0, 0);
    char *first;
    int count = list("queue", &first, NULL);
    uint64_t item;

    if (count == 0)
        finish(&o, true);
    if (may_put && count >= 0 && count < QUEUE_ITEMS_WANTED) {
        o = announce(VERB_PUT, unique(), 0);
        finish(&o, write_number("queue/@sequential/item-", O_CREAT, o.a));
    } else if (may_take && first && read_number(first, &item)) {
        o = announce(VERB_TAKE, item, 0);
        finish(&o, unlinkat(dir, first, 0) == 0);
    }
    free(first);
    return count;
}

static bool observe_queue(void)
{
    int count;

    while ((count = take_or_put(tick_ms == 0, false)) > 0 && tick_ms == 0)
        continue;
    return count >= 0;
}

static void change_queue(void)
{
    take_or_put(true, random() % 2);
}

/* The lock. A holder that loses it is killed, which leaves its release unknown. There is no sync:
 * a grant must bring what earlier holders wrote. */

static bool count_under_lock(void)
{
    struct operation acquire = begin(VERB_ACQUIRE, 0, 0), increment, release;
    int fd = openat(dir, "lock", O_RDONLY);
    char fence[NUMBER_BYTES] = "";
    bool counted = false;
    uint64_t count;

    if (flock(fd, LOCK_EX) == 0 && fgetxattr(fd, "user.coord.fence", fence, sizeof fence - 1) > 0) {
        acquire.a = strtoull(fence, NULL, 0);
        release = announce(VERB_RELEASE, acquire.a, 0);
        finish(&acquire, true);
        if (read_number("counter", &count)) {
            increment = announce(VERB_INCREMENT, acquire.a, count);
            counted = finish(&increment, write_number("counter", O_TRUNC, count + 1));
        }
        await_tick();
        release.start_ns = now_ns();
        if (flock(fd, LOCK_UN) == 0)
            finish(&release, true);
    }
    close(fd);
    return counted;
}

static void change_lock(void)
{
    count_under_lock();
}

/* The group. A member is a claim, which only its owner or the end of its session removes. */

static bool observe_group(void)
{
    struct operation o = begin(VERB_READ, 0, 0);

    return list("group", NULL, &o.a) >= 0 && finish(&o, true);
}

static void change_group(void)
{
    struct operation join = announce(VERB_JOIN, unique(), 0);
    struct operation leave = announce(VERB_LEAVE, join.a, 0);
    char path[64];

    snprintf(path, sizeof path, "group/@ephemeral/%" PRIu64, join.a);
    if (!finish(&join, write_number(path, O_CREAT | O_EXCL, join.a)))
        return;
    await_tick();
    observe_group();
    snprintf(path, sizeof path, "group/%" PRIu64, join.a);
    leave.start_ns = now_ns();
    if (unlinkat(dir, path, 0) == 0)
        finish(&leave, true);
}

static const struct workload {
    const char *name;
    bool (*observe)(void);
    void (*change)(void);
} workloads[] = {
    {"register", observe_register, change_register}, {"log", observe_log, change_log},
    {"queue", observe_queue, change_queue},          {"lock", count_under_lock, change_lock},
    {"group", observe_group, change_group},
};

int main(int argc, char **argv)
{
    const struct workload *w = workloads;

    while (argc != 4 || strcmp(w->name, argv[1]) != 0)
        if (++w == workloads + COUNT(workloads))
            errx(2, "usage: register|log|queue|lock|group DIR TICK_MS");
    tick_ms = strtoull(argv[3], NULL, 10);
    setlinebuf(stdout);
    srandom((unsigned)getpid());
    if (tick_ms == 0) {
        if ((dir = open(argv[2], O_RDONLY)) < 0 || !w->observe())
            err(1, "the closing observation of the %s", w->name);
        return 0;
    }
    for (; access("stop", F_OK) < 0; await_tick()) {
        if ((dir = open(argv[2], O_RDONLY)) < 0)
            continue;
        if (left_doubt || random() % 3 == 0)
            w->observe();
        else
            w->change();
        close(dir);
    }
    return 0;
}
