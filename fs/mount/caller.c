#include "fs/mount/caller.h"
#include "fs/host/proc.h"
#include "fs/mount/files/handle.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { PF_EXITING = 4, BLOCKED_CHECK_MS = 10, BLOCKED_CHECKS_MAX = 3, RUNNING_TRIES_MAX = 10000 };

enum { TELLING_FLAGS = O_ACCMODE | O_APPEND, OTHER_OPENS_MAX = 4 };

struct likeness {
    int flags;
    uint64_t offset;
};

struct inspection {
    struct mount *mount;
    unsigned holds;
    pid_t thread;
    pid_t inspector;
    uint64_t number;                              /* Of the inode to look for, or 0. */
    struct likeness own, others[OTHER_OPENS_MAX]; /* Of the inode's opens for writing. */
    unsigned other_count;

    bool done;
    struct findings findings;
    int64_t next_check_ms;
    unsigned blocked_checks;
};

bool caller_same_process(pid_t thread, pid_t other)
{
    return thread != 0 && (thread == other || proc_has_thread(other, thread));
}

pid_t caller_parent(pid_t thread)
{
    struct proc_text status;

    return proc_read(thread, "status", &status) ? (pid_t)proc_value(&status, "\nPPid:", 10) : 0;
}

bool caller_is_signalled(pid_t thread)
{
    static const int HARMLESS[] = {SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGPROF, SIGIO};
    struct proc_text status;

    if (!proc_read(thread, "status", &status))
        return true;
    uint64_t pending = proc_value(&status, "\nSigPnd:", 16) | proc_value(&status, "\nShdPnd:", 16);
    pending &= ~proc_value(&status, "\nSigBlk:", 16);
    for (size_t i = 0; i < COUNT(HARMLESS); i++)
        pending &= ~(UINT64_C(1) << (HARMLESS[i] - 1));
    return pending != 0;
}

bool caller_is_creating(pid_t thread)
{
    struct proc_text call = {""};
    char *at = call.text;
    uint64_t flags = 0;

    /* It may not have gone to sleep yet. */
    for (unsigned tries = 0; proc_read(thread, "syscall", &call) && *at == 'r'; tries++) {
        if (tries == RUNNING_TRIES_MAX)
            return false;
        sched_yield();
    }
    if (strtol(at, &at, 10) != SYS_openat)
        return false;
    for (int argument = 0; argument < 3; argument++)
        flags = strtoull(at, &at, 16);
    return flags & O_EXCL;
}

/* Nothing names a descriptor's open file, but its flags and offset mostly tell two apart. */
static bool is_of_another_open(const struct inspection *i, const char *fd)
{
    g_autofree char *file = g_build_filename("fdinfo", fd, NULL);
    struct proc_text info;

    if (!proc_read(i->thread, file, &info))
        return false;
    struct likeness seen = {(int)proc_value(&info, "flags:", 8) & TELLING_FLAGS,
                            proc_value(&info, "pos:", 10)};
    if (seen.flags != i->own.flags)
        return true;
    for (unsigned n = 0; n < i->other_count && seen.offset != i->own.offset; n++)
        if (seen.flags == i->others[n].flags && seen.offset == i->others[n].offset)
            return true;
    return false;
}

/* The text of a descriptor's link changes on unlink; its mode is the descriptor's access mode. */
static bool is_writable_descriptor(void *context, int fds, const char *fd, uint64_t number)
{
    const struct inspection *i = context;
    struct stat link;

    if (number != i->number ||
        (fstatat(fds, fd, &link, AT_SYMLINK_NOFOLLOW) == 0 && !(link.st_mode & S_IWUSR)))
        return false;
    return i->other_count == 0 || !is_of_another_open(i, fd);
}

struct findings inspection_run(struct inspection *i)
{
    enum proc_search search = i->number == 0 ? PROC_UNKNOWN
                                             : proc_find_descriptor(i->thread, i->mount->device,
                                                                    is_writable_descriptor, i);
    struct findings found = {.last_descriptor = search == PROC_ABSENT || search == PROC_EMPTY};
    struct proc_text stat;

    /* A thread that exits gives up its table of descriptors before it closes them. */
    if (search == PROC_FOUND || search == PROC_ABSENT)
        return found;
    if (!proc_read(i->thread, "stat", &stat))
        return (struct findings){0};
    found.exiting = strtoul(proc_field(&stat, PROC_STAT_FLAGS), NULL, 10) & PF_EXITING;
    if (found.exiting)
        found.killed = WIFSIGNALED(strtol(proc_field(&stat, PROC_STAT_EXIT_CODE), NULL, 10));
    found.last_descriptor |= i->number != 0 && found.exiting;
    return found;
}

void inspection_finish(struct inspection *i, struct findings found)
{
    if (!i->done)
        i->findings = found;
    i->done = i->mount->recheck = true;
    inspection_release(i);
}

static struct inspection *start(const struct request *r, bool scan_descriptors)
{
    struct mount *m = r->mount;
    struct inspection *i = g_new0(struct inspection, 1);

    i->mount = m;
    i->holds = 2;
    i->inspector = gettid();
    i->thread = r->caller.pid;
    i->number = scan_descriptors ? r->inode->paging.number : 0;
    for (const GList *link = r->inode->handles.head; link; link = link->next) {
        const struct handle *open = link->data;
        struct likeness likeness = {open->flags & TELLING_FLAGS, open->written_to};

        if (open == r->handle)
            i->own = likeness;
        else if (open->flags & O_ACCMODE && i->other_count < OTHER_OPENS_MAX)
            i->others[i->other_count++] = likeness;
    }
    i->next_check_ms = r->began_ms + BLOCKED_CHECK_MS;
    INVARIANT(!m->inspection_due);
    m->inspection_due = i;
    return i;
}

/* A plain deadline would mistake a busy machine for the deadlock, and publish after close(). */
static bool is_deadlocked(struct inspection *i)
{
    struct proc_text stat;
    bool blocked =
        proc_read(i->inspector, "stat", &stat) && *proc_field(&stat, PROC_STAT_STATE) == 'D';

    i->blocked_checks = blocked ? i->blocked_checks + 1 : 0;
    i->next_check_ms = clock_now_ms() + BLOCKED_CHECK_MS;
    return i->blocked_checks >= BLOCKED_CHECKS_MAX;
}

bool caller_inspect(struct request *r, bool scan_descriptors, struct findings *findings)
{
    if (!r->inspection)
        r->inspection = start(r, scan_descriptors);

    struct inspection *i = r->inspection;
    if (!i->done && clock_now_ms() >= i->next_check_ms)
        i->done = is_deadlocked(i);
    if (!i->done)
        request_wait_until(r, i->next_check_ms);
    *findings = i->findings;
    return i->done;
}

void inspection_release(struct inspection *inspection)
{
    if (inspection && --inspection->holds == 0)
        g_free(inspection);
}
