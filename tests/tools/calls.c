/* calls: makes the system calls that a shell cannot, one after another, on one descriptor.
 *
 *   calls open FILE wronly,creat write TEXT pause fsync close
 *
 * The first failure prints "CALL: ERRNO" and exits 1. `pause` stops the process until SIGCONT.
 * SIGALRM interrupts a call without ending the process. */
#include "lib/base.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct flag {
    const char *name;
    int value;
};

static const struct flag flags[] = {
    {"rdonly", O_RDONLY},
    {"wronly", O_WRONLY},
    {"rdwr", O_RDWR},
    {"creat", O_CREAT},
    {"excl", O_EXCL},
    {"trunc", O_TRUNC},
    {"append", O_APPEND},
    {"shared", LOCK_SH},
    {"exclusive", LOCK_EX},
    {"nowait", LOCK_NB},
    {"unlock", LOCK_UN},
    {"replace", 0},
    {"noreplace", RENAME_NOREPLACE},
    {"setlk", F_SETLK},
    {"setlkw", F_SETLKW},
    {"getlk", F_GETLK},
    {"ofd-setlk", F_OFD_SETLK},
    {"ofd-setlkw", F_OFD_SETLKW},
    {"rdlck", F_RDLCK},
    {"wrlck", F_WRLCK},
    {"unlck", F_UNLCK},
};

static int fd = -1;

static _Noreturn void reject(const char *word)
{
    log_line("cannot understand %s", word);
    exit(2);
}

static int parse_flags(char *list)
{
    int value = 0;

    for (const char *name; (name = strsep(&list, ","));) {
        size_t i = 0;

        while (strcmp(flags[i].name, name) != 0)
            if (++i == COUNT(flags))
                reject(name);
        value |= flags[i].value;
    }
    return value;
}

static long call_open(char **arg)
{
    return fd = open(arg[0], parse_flags(arg[1]), 0666);
}

static long call_close(char **arg)
{
    (void)arg;
    return close(fd);
}

static long call_write(char **arg)
{
    return write(fd, arg[0], strlen(arg[0]));
}

static long call_read(char **arg)
{
    size_t size = strtoul(arg[0], NULL, 0);
    char *bytes = allocated(malloc(size));
    ssize_t got = read(fd, bytes, size);

    if (got >= 0)
        printf("%.*s\n", (int)got, bytes);
    free(bytes);
    return got;
}

static long call_seek(char **arg)
{
    return lseek(fd, strtol(arg[0], NULL, 0), SEEK_SET);
}

static long call_truncate(char **arg)
{
    return ftruncate(fd, strtol(arg[0], NULL, 0));
}

static long call_fsync(char **arg)
{
    (void)arg;
    return fsync(fd);
}

static long call_size(char **arg)
{
    struct stat st;

    (void)arg;
    return fstat(fd, &st) < 0 ? -1 : printf("%lld\n", (long long)st.st_size);
}

static long call_stat(char **arg)
{
    struct stat st;

    return stat(arg[0], &st) < 0 ? -1 : printf("%lld\n", (long long)st.st_size);
}

static long call_flock(char **arg)
{
    return flock(fd, parse_flags(arg[0]));
}

static long call_fcntl_lock(char **arg)
{
    (void)arg;
    return fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK});
}

/* fcntl COMMAND TYPE START LENGTH. getlk prints the start, length and pid of the lock in the way.
 */
static long call_fcntl(char **arg)
{
    int command = parse_flags(arg[0]);
    struct flock lock = {
        .l_type = (short)parse_flags(arg[1]), .l_start = atol(arg[2]), .l_len = atol(arg[3])};

    if (fcntl(fd, command, &lock) < 0)
        return -1;
    if (command == F_GETLK && lock.l_type != F_UNLCK)
        printf("%lld %lld %d\n", (long long)lock.l_start, (long long)lock.l_len, lock.l_pid);
    return 0;
}

static long call_rename(char **arg)
{
    return renameat2(AT_FDCWD, arg[0], AT_FDCWD, arg[1], (unsigned)parse_flags(arg[2]));
}

static long call_pause(char **arg)
{
    (void)arg;
    return raise(SIGSTOP);
}

static const struct call {
    const char *name;
    int argument_count;
    long (*make)(char **arg);
} calls[] = {
    {"open", 2, call_open},     {"close", 0, call_close},
    {"write", 1, call_write},   {"read", 1, call_read},
    {"seek", 1, call_seek},     {"truncate", 1, call_truncate},
    {"fsync", 0, call_fsync},   {"size", 0, call_size},
    {"flock", 1, call_flock},   {"fcntl-lock", 0, call_fcntl_lock},
    {"rename", 3, call_rename}, {"pause", 0, call_pause},
    {"stat", 1, call_stat},     {"fcntl", 4, call_fcntl},
};

static void interrupt(int signal)
{
    (void)signal;
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    for (int i = 1; i < argc;) {
        const struct call *call = calls;

        while (strcmp(call->name, argv[i]) != 0 || i + call->argument_count >= argc)
            if (++call == calls + COUNT(calls))
                reject(argv[i]);
        if (call->make(argv + i + 1) < 0) {
            printf("%s: %s\n", call->name, strerrorname_np(errno));
            return 1;
        }
        i += 1 + call->argument_count;
    }
    return 0;
}
