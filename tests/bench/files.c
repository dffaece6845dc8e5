/* files.c: times system calls and commands, one at a time, on a mount or anywhere else. */
#include "lib/base.h"
#include "tests/bench/measure.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/wait.h>
#include <unistd.h>

static const char USAGE[] = "usage: files SECONDS read FILE\n"
                            "       files SECONDS write FILE BYTES\n"
                            "       files SECONDS append FILE BYTES   ends before 1 MiB\n"
                            "       files SECONDS crowded FILE COUNT  writes, with others open\n"
                            "       files SECONDS lock FILE COUNT     a range, with others held\n"
                            "       files SECONDS inotify FILE SAME-FILE-ON-ANOTHER-MOUNT\n"
                            "       files SECONDS spawn COMMAND...\n";

enum { VALUE_BYTES_MAX = 1 << 20, PATIENCE_MS = 10000 };

static char value[VALUE_BYTES_MAX];

static int open_file(const char *path, int flags)
{
    int fd = open(path, flags, 0644);

    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

/* Returns the file's size. */
static off_t put(const char *path, int flags, size_t len)
{
    int fd = open_file(path, O_WRONLY | O_CREAT | flags);

    if (write(fd, value, MIN(len, sizeof value)) != (ssize_t)len)
        err(1, "%s", path);
    off_t size = lseek(fd, 0, SEEK_CUR);
    if (close(fd) != 0)
        err(1, "%s", path);
    return size;
}

/* Each does its work once, and returns whether it can do it again. */

static bool read_once(char **arguments)
{
    int fd = open_file(arguments[0], O_RDONLY);

    if (read(fd, value, sizeof value) <= 0 || close(fd) != 0)
        err(1, "%s", arguments[0]);
    return true;
}

static bool write_once(char **arguments)
{
    put(arguments[0], O_TRUNC, (size_t)positive_number(arguments[1]));
    return true;
}

static bool append_once(char **arguments)
{
    size_t len = (size_t)positive_number(arguments[1]);

    return (size_t)put(arguments[0], O_APPEND, len) + len <= VALUE_BYTES_MAX;
}

static void open_others(char **arguments)
{
    for (int left = (int)positive_number(arguments[1]); left > 0; left--)
        open_file("/dev/null", O_RDONLY);
}

static bool crowded_once(char **arguments)
{
    put(arguments[0], O_TRUNC, 100);
    return true;
}

static int locked_file;

static void lock_byte(short type, off_t at)
{
    if (fcntl(locked_file, F_SETLK, &(struct flock){type, SEEK_SET, at, 1, 0}) != 0)
        err(1, "fcntl");
}

/* The gaps keep the ranges from merging. */
static void lock_others(char **arguments)
{
    locked_file = open_file(arguments[0], O_RDWR);
    for (off_t left = (off_t)positive_number(arguments[1]); left > 0; left--)
        lock_byte(F_WRLCK, 2 * left);
}

static bool lock_once(char **arguments)
{
    (void)arguments;
    lock_byte(F_WRLCK, 0);
    lock_byte(F_UNLCK, 0);
    return true;
}

static bool notify_once(char **arguments)
{
    static struct pollfd watch = {.fd = -1, .events = POLLIN};

    if (watch.fd < 0) {
        watch.fd = inotify_init();
        if (inotify_add_watch(watch.fd, arguments[1], IN_CLOSE_WRITE) < 0)
            err(1, "%s", arguments[1]);
    }
    put(arguments[0], O_TRUNC, 100);
    if (poll(&watch, 1, PATIENCE_MS) != 1 || read(watch.fd, value, sizeof value) <= 0)
        errx(1, "%s: no event came", arguments[1]);
    return true;
}

static bool spawn_once(char **arguments)
{
    posix_spawn_file_actions_t actions;
    pid_t pid;
    int status;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ) != 0 ||
        waitpid(pid, &status, 0) != pid || status != 0)
        errx(1, "%s failed", arguments[0]);
    posix_spawn_file_actions_destroy(&actions);
    return true;
}

static void repeat(bool (*once)(char **), char **arguments, double seconds)
{
    struct buffer samples = {0};
    double start = seconds_now(), now = start;

    for (bool more = true; more && now < start + seconds;) {
        double before = now;

        more = once(arguments);
        now = seconds_now();
        sample_add(&samples, now - before);
    }
    samples_report(&samples, now - start);
    putchar('\n');
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        bool (*once)(char **arguments);
        int arguments;
        void (*prepare)(char **arguments);
    } workloads[] = {
        {"read", read_once, 1, NULL},        {"write", write_once, 2, NULL},
        {"append", append_once, 2, NULL},    {"crowded", crowded_once, 2, open_others},
        {"lock", lock_once, 2, lock_others}, {"inotify", notify_once, 2, NULL},
        {"spawn", spawn_once, 1, NULL},
    };

    for (size_t i = 0; i < COUNT(workloads); i++) {
        if (argc >= 3 + workloads[i].arguments && strcmp(argv[2], workloads[i].name) == 0) {
            if (workloads[i].prepare)
                workloads[i].prepare(argv + 3);
            repeat(workloads[i].once, argv + 3, positive_number(argv[1]));
            return 0;
        }
    }
    fputs(USAGE, stderr);
    return 2;
}
