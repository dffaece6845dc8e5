/* random-locks SEED STEPS DIR...: has several processes make seeded fcntl lock calls, one at a
 * time, on two files, and prints each with its result. The processes are spread over the DIRs,
 * which are views of one directory. File systems that behave alike print alike.
 *
 * F_GETLK may name any one of several locks in the way, so only what does not depend on that
 * choice is printed. No call waits. */
#include "lib/base.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROCESSES = 4, SLOTS = 2, PATIENCE_SECONDS = 20 };
/* The bytes below FIRST_BYTE are markers, one for each slot. See await_release(). */
enum {
    FIRST_BYTE = PROCESSES * SLOTS,
    RANGE_BYTES = 24,
    FILE_BYTES = FIRST_BYTE + RANGE_BYTES / 2
};

static const char *const files[] = {"f", "g"};
static const char *const type_names[] = {
    [F_RDLCK] = "read", [F_WRLCK] = "write", [F_UNLCK] = "none"};

/* A request to a process, which comes back as its answer. */
struct call {
    enum { CALL_OPEN, CALL_CLOSE, CALL_CLOSE_COPY, CALL_FORK, CALL_FCNTL } kind;
    unsigned slot, file;
    int flags_or_command, error;
    struct flock lock;
};

struct slot {
    bool is_open, is_marked;
    unsigned file;
    int flags;
};

static struct process {
    const char *dir;
    pid_t pid;
    int socket;
    struct slot slots[SLOTS];
} processes[PROCESSES];

static GRand *chance;

static unsigned below(size_t bound)
{
    return (unsigned)g_rand_int_range(chance, 0, (int)bound);
}

static int open_file(const struct process *p, unsigned file, int flags)
{
    g_autofree char *path = g_build_filename(p->dir, files[file], NULL);
    int fd = open(path, flags, 0644);

    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

/* The processes' side */

/* The child's exit closes its copies, which must release nothing. */
static int fork_and_wait(void)
{
    pid_t child = fork();

    if (child == 0)
        _exit(0);
    return waitpid(child, NULL, 0);
}

static int make_call(const struct process *p, int fds[SLOTS], struct call *call)
{
    switch (call->kind) {
    case CALL_OPEN:
        return fds[call->slot] = open_file(p, call->file, call->flags_or_command);
    case CALL_CLOSE:
        return close(fds[call->slot]);
    case CALL_CLOSE_COPY:
        return close(dup(fds[call->slot]));
    case CALL_FORK:
        return fork_and_wait();
    default:
        return fcntl(fds[call->slot], call->flags_or_command, &call->lock);
    }
}

static void start(struct process *p)
{
    int ends[2], fds[SLOTS] = {0};
    struct call call;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0 || (p->pid = fork()) < 0)
        err(1, "starting a process");
    if (p->pid > 0) {
        p->socket = ends[0];
        close(ends[1]);
        return;
    }
    close(ends[0]);
    while (recv(ends[1], &call, sizeof call, 0) > 0) {
        call.error = make_call(p, fds, &call) < 0 ? errno : 0;
        send(ends[1], &call, sizeof call, 0);
    }
    _exit(0);
}

/* The director's side */

static struct call ask(const struct process *p, struct call call)
{
    if (send(p->socket, &call, sizeof call, 0) < 0 || recv(p->socket, &call, sizeof call, 0) <= 0)
        errx(1, "a process has ended");
    return call;
}

static struct call report(const struct process *p, const char *name, struct call call)
{
    call = ask(p, call);
    printf("; %s: %s", name, call.error ? strerrorname_np(call.error) : "ok");
    return call;
}

static struct flock marker(const struct process *p, unsigned slot, short type)
{
    return (struct flock){.l_type = type, .l_start = (p - processes) * SLOTS + slot, .l_len = 1};
}

/* An open file's own locks end at its last close, which FUSE reports only after close() has
 * returned. So such a file also locks its slot's marker, and the next step waits for that. */
static void await_release(struct process *p, unsigned slot)
{
    struct flock lock = marker(p, slot, F_WRLCK), unlock = marker(p, slot, F_UNLCK);

    if (p->slots[slot].is_marked) {
        int fd = open_file(p, p->slots[slot].file, O_RDWR);

        if (fcntl(fd, F_SETLKW, &lock) < 0 || fcntl(fd, F_SETLK, &unlock) < 0)
            err(1, "waiting for a closed file's locks");
        close(fd);
    }
    p->slots[slot] = (struct slot){0};
}

static void mark(struct process *p, unsigned slot)
{
    short type = p->slots[slot].flags == O_RDONLY ? F_RDLCK : F_WRLCK;
    struct call call = {CALL_FCNTL, slot, .flags_or_command = F_OFD_SETLK,
                        .lock = marker(p, slot, type)};

    p->slots[slot].is_marked = report(p, "mark", call).error == 0;
}

static void stop(struct process *p, bool by_signal)
{
    if (by_signal)
        kill(p->pid, SIGKILL);
    else
        shutdown(p->socket, SHUT_RDWR);
    waitpid(p->pid, NULL, 0);
    close(p->socket);
    for (unsigned slot = 0; slot < SLOTS; slot++)
        await_release(p, slot);
}

/* A range in any of fcntl's forms: to the end, backwards, or counted from the file's end. */
static struct flock pick_range(short type)
{
    struct flock lock = {.l_type = type, .l_start = FIRST_BYTE + below(RANGE_BYTES)};
    unsigned form = below(12);

    lock.l_len = form == 0 ? 0 : 1 + below(RANGE_BYTES / 3);
    if (form == 1) {
        lock.l_start += lock.l_len;
        lock.l_len = -lock.l_len;
    } else if (form == 2) {
        lock.l_whence = SEEK_END;
        lock.l_start -= FILE_BYTES;
    } else if (form == 3) {
        lock.l_start += (off_t)1 << 40;
    }
    return lock;
}

static struct call report_fcntl(const struct process *p, unsigned slot, const char *name,
                                int command, struct flock lock)
{
    printf(" %s %d:%lld+%lld", type_names[lock.l_type], lock.l_whence, (long long)lock.l_start,
           (long long)lock.l_len);
    return report(p, name,
                  (struct call){CALL_FCNTL, slot, .flags_or_command = command, .lock = lock});
}

#define REPORT_FCNTL(p, slot, command, lock) report_fcntl(p, slot, #command, command, lock)

static void step_lock(struct process *p, unsigned slot)
{
    static const short types[] = {F_RDLCK, F_RDLCK, F_WRLCK, F_WRLCK, F_UNLCK};
    struct flock lock = pick_range(types[below(COUNT(types))]);

    if (below(3)) {
        REPORT_FCNTL(p, slot, F_SETLK, lock);
        return;
    }
    if (!p->slots[slot].is_marked)
        mark(p, slot);
    REPORT_FCNTL(p, slot, F_OFD_SETLK, lock);
}

/* Only one write lock can cover a byte, so its range shows every split and merge. */
static void step_test(struct process *p, unsigned slot)
{
    struct flock lock = pick_range(below(3) ? F_WRLCK : F_RDLCK);
    struct call answer;

    if (below(3) && lock.l_len > 0)
        lock.l_len = 1;
    answer =
        below(3) ? REPORT_FCNTL(p, slot, F_GETLK, lock) : REPORT_FCNTL(p, slot, F_OFD_GETLK, lock);
    if (answer.error != 0)
        return;
    if (lock.l_len != 1 && answer.lock.l_type != F_UNLCK)
        printf(", in the way: a lock");
    else
        printf(", in the way: %s", type_names[answer.lock.l_type]);
    if (lock.l_len == 1 && answer.lock.l_type == F_WRLCK)
        printf(" %d:%lld+%lld", answer.lock.l_whence, (long long)answer.lock.l_start,
               (long long)answer.lock.l_len);
}

static void step_open(struct process *p, unsigned slot)
{
    static const int ways[] = {O_RDWR, O_RDWR, O_RDWR, O_RDWR, O_RDONLY, O_WRONLY};
    struct slot *s = &p->slots[slot];

    s->is_open = true;
    s->file = below(4) == 0;
    s->flags = ways[below(COUNT(ways))];
    printf(" %s %d", files[s->file], s->flags);
    report(p, "open", (struct call){CALL_OPEN, slot, s->file, .flags_or_command = s->flags});
}

static void take_step(struct process *p, unsigned slot)
{
    if (!p->slots[slot].is_open) {
        step_open(p, slot);
        return;
    }
    switch (below(40)) {
    case 0:
        printf("; exit");
        stop(p, below(2));
        start(p);
        break;
    case 1 ... 2:
        report(p, "close", (struct call){CALL_CLOSE, .slot = slot});
        await_release(p, slot);
        break;
    case 3:
        report(p, "close a copy", (struct call){CALL_CLOSE_COPY, .slot = slot});
        break;
    case 4:
        report(p, "fork", (struct call){.kind = CALL_FORK});
        break;
    case 5 ... 19:
        step_test(p, slot);
        break;
    default:
        step_lock(p, slot);
    }
}

/* Makes the files, and lets every view see them. */
static void prepare(void)
{
    for (unsigned file = 0; file < COUNT(files); file++) {
        int fd = open_file(processes, file, O_WRONLY | O_CREAT);

        if (ftruncate(fd, FILE_BYTES) < 0 || close(fd) < 0)
            err(1, "%s", files[file]);
    }
    for (struct process *p = processes; p < processes + PROCESSES; p++) {
        int dir = open(p->dir, O_RDONLY);

        if (fsync(dir) < 0)
            err(1, "%s", p->dir);
        close(dir);
    }
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: SEED STEPS DIR...");
    chance = g_rand_new_with_seed((guint32)atol(argv[1]));
    setlinebuf(stdout);
    for (int i = 0; i < PROCESSES; i++)
        processes[i].dir = argv[3 + i % (argc - 3)];
    prepare();
    for (int i = 0; i < PROCESSES; i++)
        start(&processes[i]);
    for (long step = 1; step <= atol(argv[2]); step++) {
        unsigned process = below(PROCESSES), slot = below(SLOTS);

        alarm(PATIENCE_SECONDS);
        printf("%ld: process %u, slot %u", step, process, slot);
        take_step(&processes[process], slot);
        putchar('\n');
    }
    for (int i = 0; i < PROCESSES; i++)
        stop(&processes[i], false);
    return 0;
}
