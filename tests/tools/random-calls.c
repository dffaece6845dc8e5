/* random-calls SEED STEPS: makes seeded file system calls in the current directory, as root and
 * as another user, and prints each with its result. File systems that behave alike print alike.
 *
 *   random-calls SEED STEPS all DIR...       takes each step in the next of these views of one tree
 *   random-calls SEED STEPS changes DIR...   the same for mounts that may trail: makes only changes
 *                                            and locks, as root, often where the last step was
 *
 * It keeps clear of what coordfs does differently on purpose: hard links, devices, values past
 * 1 MiB, and looking at a file through one descriptor while another has unpublished writes. */
#include "lib/base.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { OTHER_USER = 65534, DATA_BYTES_MAX = 9000, PATH_BYTES = 8, SET_TIME_MAX = 1000000 };

static GRand *chance;
static char data[DATA_BYTES_MAX];
static GString *line;  /* What the present step has said. */
static int step_error; /* The errno of the step's last call that failed, or 0. */

#define say(...) g_string_append_printf(line, __VA_ARGS__)

static unsigned below(size_t bound)
{
    return (unsigned)g_rand_int_range(chance, 0, (int)bound);
}

#define ONE_OF(array) (array)[below(COUNT(array))]

/* Few names, so that calls meet. None leads upwards, so no symlink leaves the directory. */
static void pick_path(char path[PATH_BYTES])
{
    static const unsigned depths[] = {1, 1, 1, 2, 2, 2, 3};

    for (unsigned depth = ONE_OF(depths); depth > 0; depth--) {
        *path++ = (char)('a' + below(4));
        *path++ = depth > 1 ? '/' : '\0';
    }
}

static size_t pick_size(void)
{
    return below(below(4) ? 20 : DATA_BYTES_MAX);
}

static mode_t pick_mode(void)
{
    static const mode_t modes[] = {0777, 0777, 0777, 0755, 0666, 0644, 0700, 0444, 01777, 02777};

    return ONE_OF(modes);
}

static unsigned pick_user(void)
{
    return below(3) ? 0 : OTHER_USER;
}

static long report(const char *call, long result)
{
    if (result < 0)
        say("; %s: %s", call, strerrorname_np(step_error = errno));
    else
        say("; %s: %ld", call, result);
    return result;
}

/* Clocks differ, so a time shows only while it is one that step_set_time() chose. */
static void report_stat(const char *call, int result, const struct stat *st)
{
    if (report(call, result) == 0)
        say(" mode %o owner %u:%u links %lu size %lld mtime %lld", st->st_mode, st->st_uid,
            st->st_gid, (unsigned long)st->st_nlink,
            S_ISDIR(st->st_mode) ? 0 : (long long)st->st_size,
            st->st_mtime < SET_TIME_MAX ? (long long)st->st_mtime : -1);
}

static int report_open(const char *call, const char *path, int flags)
{
    int fd = open(path, flags, pick_mode());

    report(call, MIN(fd, 0));
    return fd;
}

static void step_mkdir(const char *path)
{
    mode_t mode = pick_mode();

    say(" %o", mode);
    report("mkdir", mkdir(path, mode));
}

static void step_rmdir(const char *path)
{
    report("rmdir", rmdir(path));
}

static void step_unlink(const char *path)
{
    report("unlink", unlink(path));
}

static void step_rename(const char *path)
{
    unsigned flags = below(4) ? 0 : RENAME_NOREPLACE;
    char to[PATH_BYTES];

    pick_path(to);
    say(" to %s", to);
    report(flags ? "rename noreplace" : "rename", renameat2(AT_FDCWD, path, AT_FDCWD, to, flags));
}

static void step_symlink(const char *path)
{
    char target[PATH_BYTES] = "";

    if (report("readlink", readlink(path, target, sizeof target - 1)) < 0)
        pick_path(target);
    say(" -> %s", target);
    report("symlink", symlink(target, path));
}

static void step_stat(const char *path)
{
    struct stat st;

    report_stat("lstat", lstat(path, &st), &st);
    report_stat("stat", stat(path, &st), &st);
}

static void step_chmod(const char *path)
{
    mode_t mode = pick_mode();

    say(" %o", mode);
    report("chmod", chmod(path, mode));
}

static void step_chown(const char *path)
{
    unsigned uid = pick_user(), gid = pick_user();

    say(" %u:%u", uid, gid);
    report("lchown", lchown(path, uid, gid));
}

static void step_set_time(const char *path)
{
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = below(SET_TIME_MAX)}};

    report("utimensat", utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW));
}

/* File systems disagree on whether a truncation to the same size moves mtime, so it is set. */
static void step_truncate(const char *path)
{
    size_t size = pick_size();

    say(" %zu", size);
    if (report("truncate", truncate(path, (off_t)size)) == 0)
        report("touch", utimensat(AT_FDCWD, path, NULL, 0));
}

static void step_list(const char *path)
{
    struct dirent **entries;
    long count = report("list", scandir(path, &entries, NULL, alphasort));

    for (long i = 0; i < count; i++) {
        say(" %s:%d", entries[i]->d_name, entries[i]->d_type);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

static void use_descriptor(int fd, const char *path)
{
    static char got[DATA_BYTES_MAX];
    size_t size = pick_size();
    struct stat st;
    long len;

    switch (below(16)) {
    case 0 ... 5:
        report("write", write(fd, data + below(DATA_BYTES_MAX - size), size));
        break;
    case 6 ... 8:
        if ((len = report("read", read(fd, got, size))) > 0)
            say(" hash %x", XXH32(got, (size_t)len, 0));
        break;
    case 9:
        report("seek", lseek(fd, (off_t)size, SEEK_SET));
        break;
    case 10:
        report("seek to end", lseek(fd, 0, SEEK_END));
        break;
    case 11:
        say("; to %zu", size);
        report("ftruncate", ftruncate(fd, (off_t)size));
        break;
    case 12:
        report_stat("fstat", fstat(fd, &st), &st);
        break;
    case 13:
        report("fsync", fsync(fd));
        break;
    case 14:
        report("fchmod", fchmod(fd, pick_mode()));
        break;
    default:
        (below(2) ? step_rename : step_unlink)(path);
        /* A file that goes before it is published leaves its directory's times alone. */
        g_autofree char *dir = g_path_get_dirname(path);
        utimensat(AT_FDCWD, dir, NULL, 0);
    }
}

struct way {
    const char *name;
    int flags;
};

#define WAY(flags)    \
    {                 \
#flags, flags \
    }

static void step_open(const char *path)
{
    static const struct way ways[] = {
        WAY(O_RDONLY),
        WAY(O_RDONLY | O_CREAT),
        WAY(O_RDWR),
        WAY(O_RDWR | O_CREAT),
        WAY(O_WRONLY | O_TRUNC),
        WAY(O_WRONLY | O_CREAT | O_TRUNC),
        WAY(O_RDWR | O_CREAT | O_EXCL),
        WAY(O_WRONLY | O_CREAT | O_APPEND),
        WAY(O_RDWR | O_APPEND),
    };
    const struct way *way = &ONE_OF(ways);
    int fd = report_open(way->name, path, way->flags);
    struct stat st;

    if (fd < 0)
        return;
    if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
        for (unsigned calls = below(6); calls > 0; calls--)
            use_descriptor(fd, path);
    report("close", close(fd));
}

static void take_any_step(long step)
{
    static void (*const steps[])(const char *path) = {
        step_open,   step_open,   step_open,    step_open,     step_open,     step_mkdir,
        step_mkdir,  step_mkdir,  step_rmdir,   step_unlink,   step_unlink,   step_unlink,
        step_rename, step_rename, step_symlink, step_stat,     step_stat,     step_list,
        step_chmod,  step_chown,  step_rmdir,   step_set_time, step_truncate,
    };
    unsigned user = pick_user();
    char path[PATH_BYTES];

    pick_path(path);
    setfsuid(user);
    setfsgid(user);
    say("%ld: user %u, %s", step, user, path);
    ONE_OF(steps)(path);
    setfsuid(0);
    setfsgid(0);
}

/* Changes whose result owes nothing to a read. */

static void change_by_writing(const char *path)
{
    static const struct way ways[] = {
        WAY(O_TRUNC),  WAY(O_CREAT | O_TRUNC),  WAY(O_CREAT | O_TRUNC), WAY(O_CREAT | O_EXCL),
        WAY(O_APPEND), WAY(O_CREAT | O_APPEND), WAY(O_CREAT),
    };
    const struct way *way = &ONE_OF(ways);
    size_t size = 1 + below(20);
    int fd = report_open(way->name, path, O_WRONLY | way->flags);

    if (fd < 0)
        return;
    report("write", write(fd, data + below(DATA_BYTES_MAX - size), size));
    report("close", close(fd));
}

/* To another last name, since the kernel answers a rename of a file to itself without asking. */
static void change_by_renaming(const char *path)
{
    char to[PATH_BYTES];

    do
        pick_path(to);
    while (to[strlen(to) - 1] == path[strlen(path) - 1]);
    say(" to %s", to);
    report("rename", rename(path, to));
}

static void change_to_symlink(const char *path)
{
    char target[PATH_BYTES];

    pick_path(target);
    say(" -> %s", target);
    if (report("symlink", symlink(target, "new")) == 0 && report("rename", rename("new", path)) < 0)
        report("unlink", unlink("new"));
}

/* Opens as a reader does, so a mount may refuse the lock of a file that has gone. What is read
 * under the lock shows which file was locked. A directory's lock never reaches a mount. */
static void change_by_locking(const char *path)
{
    int fd = report_open("open", path, O_RDONLY);
    static char got[DATA_BYTES_MAX];
    long len;

    if (fd < 0)
        return;
    if (report("flock", flock(fd, LOCK_EX)) < 0)
        step_error = ENOENT;
    else if ((len = report("read", read(fd, got, sizeof got))) > 0)
        say(" hash %x", XXH32(got, (size_t)len, 0));
    close(fd);
}

/* The kernel gives these errors by itself, from what it has looked up, and lookups may trail. */
static bool may_come_from_a_lookup(int error)
{
    return error == ENOENT || error == EEXIST || error == ENOTDIR || error == EISDIR ||
           error == ELOOP || error == ENOTEMPTY || error == EINVAL;
}

/* A success must be the disk's at once. A failure that may be stale must have had no effect, so
 * the change is made again after a sync, and only that result counts. */
static void make_change(long step, int dir)
{
    static void (*const changes[])(const char *path) = {
        change_by_writing,  change_by_writing,  change_by_writing,  change_by_writing,
        change_by_renaming, change_by_renaming, change_by_renaming, change_to_symlink,
        change_by_locking,  step_mkdir,         step_mkdir,         step_rmdir,
        step_unlink,        step_unlink,        step_chmod,         step_chown,
        step_truncate,
    };
    void (*change)(const char *path) = ONE_OF(changes);
    guint32 seed = g_rand_int(chance);
    static char path[PATH_BYTES];

    if (!path[0] || step_error != 0 || below(4) == 0)
        pick_path(path);
    for (bool is_synced = false;; is_synced = true) {
        g_rand_set_seed(chance, seed);
        g_string_printf(line, "%ld: %s", step, path);
        step_error = 0;
        change(path);
        if (is_synced || !may_come_from_a_lookup(step_error))
            return;
        if (fsync(dir) < 0)
            err(1, "fsync");
    }
}

int main(int argc, char **argv)
{
    bool only_changes = argc > 4 && strcmp(argv[3], "changes") == 0;
    int dir_count = MAX(argc - 4, 1);
    g_autofree int *dirs = g_new(int, (size_t)dir_count);

    if (argc != 3 && !only_changes && (argc < 5 || strcmp(argv[3], "all") != 0))
        errx(2, "usage: SEED STEPS [all|changes DIR...]");
    chance = g_rand_new_with_seed((guint32)atol(argv[1]));
    line = g_string_new("");
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)below(256);
    if (setgroups(0, NULL) < 0)
        err(1, "setgroups");
    umask(0);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    for (int i = 0; i < dir_count; i++)
        if ((dirs[i] = open(argc > 4 ? argv[4 + i] : ".", O_RDONLY | O_DIRECTORY)) < 0)
            err(1, "opening a directory");
    for (long step = 1; step <= atol(argv[2]); step++) {
        int dir = dirs[step % dir_count];

        if (fchdir(dir) < 0)
            err(1, "fchdir");
        if (only_changes)
            make_change(step, dir);
        else
            take_any_step(step);
        puts(line->str);
        g_string_truncate(line, 0);
    }
    return 0;
}
