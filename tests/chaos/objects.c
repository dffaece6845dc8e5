/* The workloads on one object each, whose name never changes. */
#include "tests/chaos/client.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { QUEUE_ITEMS_WANTED = 6 };

static bool put_number(int fd, uint64_t number)
{
    int error = write_line(fd, number) ? 0 : errno;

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
    bool was_read = read_lines(fd, &o.a);

    close(fd);
    return was_read && finish(&o, true);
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

const struct workload register_workload = {"register", observe_register, change_register},
                      log_workload = {"log", observe_log, change_log},
                      queue_workload = {"queue", observe_queue, change_queue},
                      lock_workload = {"lock", count_under_lock, change_lock},
                      group_workload = {"group", observe_group, change_group};
