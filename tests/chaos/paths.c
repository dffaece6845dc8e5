/* The workload that works by path, in the small file system of path_model.h. Only its reads come
 * after a sync: a change or a lock must find what its path names by itself. */
#include "lib/base.h"
#include "tests/chaos/client.h"
#include "tests/chaos/path_model.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHANGES_IN_A_ROW = 8, RESTS_ONE_IN = 4, REST_TICKS_MAX = 16 };

struct name {
    char text[32];
};

static const char *const places[] = {"d0", "d1", "d2", [PLACE_BY_LINK] = "link"};

static uint64_t below(uint64_t bound)
{
    return (uint64_t)random() % bound;
}

static uint64_t path_at(uint64_t place, uint64_t name)
{
    return place * PATHS_PER_PLACE + name;
}

static uint64_t pick_path(uint64_t name)
{
    return path_at(below(3) ? below(PLACES) : PLACE_BY_LINK, name);
}

static struct name name_of(uint64_t path)
{
    struct name name;

    snprintf(name.text, sizeof name.text, "%s/f%" PRIu64, places[path / PATHS_PER_PLACE],
             path % PATHS_PER_PLACE);
    return name;
}

/* A mount trails most just after another's change. So each client tells the others, through a
 * local FIFO, which path it has given a new meaning, and one of them goes for that path at once. */
static int baton(void)
{
    static int fifo = -1;

    if (fifo < 0 && ((mkfifo("baton", 0600) < 0 && errno != EEXIST) ||
                     (fifo = open("baton", O_RDWR | O_NONBLOCK)) < 0))
        err(1, "baton");
    return fifo;
}

static uint64_t await_baton(void)
{
    uint64_t path;

    while (read(baton(), &path, sizeof path) > 0)
        continue;
    poll(&(struct pollfd){.fd = baton(), .events = POLLIN}, 1, (int)below(tick_ms));
    return read(baton(), &path, sizeof path) > 0 ? path : pick_path(below(NAMES));
}

static void pass_baton(uint64_t path)
{
    if (write(baton(), &path, sizeof path) < 0)
        err(1, "baton");
}

static bool read_file(uint64_t path)
{
    struct operation o = begin(VERB_FILE_READ, path, 0);
    bool was_read;
    int fd;

    if (fsync(dir) < 0)
        return false;
    if ((fd = openat(dir, name_of(path).text, O_RDONLY)) < 0)
        return errno == ENOENT && finish(&o, true);
    was_read = read_lines(fd, &o.b);
    close(fd);
    return was_read && finish(&o, true);
}

/* Like a shell, this believes open() and write(), and ignores an error from close(). Only the death
 * of the daemon excuses a mount from publishing after those two have succeeded. */
static void put_line(enum verb verb, uint64_t path, int flags)
{
    struct operation o = announce(verb, path, unique());
    int fd = openat(dir, name_of(path).text, O_WRONLY | O_CREAT | flags, 0644);
    int error = fd >= 0 && write_line(fd, o.b) ? 0 : errno;

    if (fd >= 0 && close(fd) < 0 && (errno == ENOTCONN || errno == ECONNABORTED))
        error = errno;
    errno = error;
    finish(&o, error == 0);
    read_file(path);
}

static void write_file(uint64_t path)
{
    put_line(VERB_FILE_WRITE, path, O_TRUNC);
}

static void append_to_file(uint64_t path)
{
    put_line(VERB_FILE_APPEND, path, O_APPEND);
}

static void remove_file(uint64_t path)
{
    struct operation o = announce(VERB_FILE_REMOVE, path, 0);

    if (finish(&o, unlinkat(dir, name_of(path).text, 0) == 0))
        pass_baton(path);
}

/* To the other name, since the kernel answers a rename of a file to itself without asking. */
static void rename_file(uint64_t path)
{
    struct operation o = announce(VERB_FILE_RENAME, path, pick_path((path + 1) % NAMES));

    if (finish(&o, renameat(dir, name_of(o.a).text, dir, name_of(o.b).text) == 0))
        pass_baton(below(2) ? o.a : o.b);
}

/* Opens as flock(1) does. What the descriptor reads tells the judge which file was locked. */
static void lock_file(uint64_t path)
{
    struct operation lock = begin(VERB_FILE_LOCK, path, 0), unlock;
    int fd = openat(dir, name_of(path).text, O_RDONLY | O_CREAT, 0644);

    if (flock(fd, LOCK_EX) == 0 && read_lines(fd, &lock.b)) {
        unlock = announce(VERB_FILE_UNLOCK, lock.id, 0);
        finish(&lock, true);
        await_tick();
        unlock.start_ns = now_ns();
        if (flock(fd, LOCK_UN) == 0)
            finish(&unlock, true);
    }
    close(fd);
}

static void swap_link(uint64_t path)
{
    uint64_t place = below(PLACES);
    struct operation o;
    struct name next;

    snprintf(next.text, sizeof next.text, "link-%" PRIu64, unique());
    if (symlinkat(places[place], dir, next.text) < 0)
        return;
    o = announce(VERB_LINK_SWAP, place, 0);
    if (finish(&o, renameat(dir, next.text, dir, places[PLACE_BY_LINK]) == 0))
        pass_baton(path_at(PLACE_BY_LINK, path % NAMES));
}

static void rename_directory(uint64_t path)
{
    uint64_t from = below(PLACES), to = (from + 1 + below(PLACES - 1)) % PLACES;
    struct operation o = announce(VERB_DIR_RENAME, from, to);

    if (finish(&o, renameat2(dir, places[from], dir, places[to], RENAME_NOREPLACE) == 0))
        pass_baton(path_at(from, path % NAMES));
}

static bool observe_paths(void)
{
    for (uint64_t place = 0; place < PLACES; place++)
        for (uint64_t name = 0; name < NAMES; name++)
            if (!read_file(path_at(place, name)))
                return false;
    return true;
}

/* A busy client would spend each fault waiting in the call that it began before. One that rests
 * begins a change on a mount that has fallen far behind. */
static void sometimes_rest(void)
{
    for (uint64_t ticks = below(RESTS_ONE_IN) ? 0 : below(REST_TICKS_MAX); ticks > 0; ticks--)
        await_tick();
}

static void change_paths(void)
{
    static void (*const changes[])(uint64_t path) = {
        write_file,  write_file, write_file, append_to_file,   append_to_file,   rename_file,
        rename_file, swap_link,  lock_file,  rename_directory, rename_directory, remove_file,
    };

    sometimes_rest();
    for (int left = CHANGES_IN_A_ROW; left > 0 && !has_left_doubt(); left--)
        changes[below(COUNT(changes))](await_baton());
}

const struct workload paths_workload = {"paths", observe_paths, change_paths};
