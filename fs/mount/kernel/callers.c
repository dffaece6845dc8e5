#include "fs/mount/kernel/callers.h"
#include "fs/control.h"
#include "fs/host/proc.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { ARGUMENTS = 4, PATH_START_BYTES = 512 };

pid_t caller_process(struct host *host, pid_t thread)
{
    (void)host;
    return thread == 0 ? 0 : proc_process(thread);
}

pid_t caller_parent(struct host *host, pid_t thread)
{
    struct proc_text status;

    (void)host;
    return proc_read(thread, "status", &status) ? (pid_t)proc_value(&status, "\nPPid:", 10) : 0;
}

static uint64_t signal_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

enum pending_signal caller_pending_signal(struct host *host, pid_t thread)
{
    static const int HARMLESS[] = {SIGCHLD, SIGCONT, SIGURG,  SIGWINCH,
                                   SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
    struct proc_text status;

    (void)host;
    if (!proc_read(thread, "status", &status))
        return SIGNAL_ENDING; /* Otherwise a caller that /proc does not show could not be killed. */
    uint64_t pending = proc_value(&status, "\nSigPnd:", 16) | proc_value(&status, "\nShdPnd:", 16);
    uint64_t handled = proc_value(&status, "\nSigCgt:", 16) & ~signal_bit(CONTROL_SIGNAL);

    pending &= ~(proc_value(&status, "\nSigBlk:", 16) | proc_value(&status, "\nSigIgn:", 16));
    for (size_t i = 0; i < COUNT(HARMLESS); i++)
        pending &= ~signal_bit(HARMLESS[i]);
    return pending & ~handled ? SIGNAL_ENDING : pending ? SIGNAL_HANDLED : SIGNAL_NONE;
}

uint32_t caller_groups(struct host *host, void *token, uint32_t *groups, uint32_t room)
{
    int count = fuse_req_getgroups(token, (int)room, groups);

    (void)host;
    return (uint32_t)CLAMP(count, 0, (int)room);
}

static bool is_descriptor(uint64_t argument)
{
    return (int)argument != AT_FDCWD;
}

/* Leaves the path empty if it cannot be read. */
static void read_path(pid_t thread, uint64_t address, char path[PATH_START_BYTES])
{
    g_autofree char *memory = g_strdup_printf("/proc/%d/mem", thread);
    int fd = open(memory, O_RDONLY | O_CLOEXEC);
    ssize_t len = pread(fd, path, PATH_START_BYTES - 1, (off_t)address);

    path[MAX(len, 0)] = '\0';
    close(fd);
}

static bool names_an_open_file(pid_t thread, uint64_t path_address)
{
    char path[PATH_START_BYTES];

    read_path(thread, path_address, path);
    return g_regex_match_simple("^/(dev/std(in|out|err)|(dev|proc/.*)/(fd/[0-9]+|exe))$", path,
                                G_REGEX_RAW, 0);
}

static void judge_call(struct call_inspection *call, long number,
                       const uint64_t argument[ARGUMENTS])
{
    switch (number) {
#ifdef SYS_open /* musl calls open(2), not openat(2), on the architectures that have it. */
    case SYS_open:
        call->opens_exclusively = argument[1] & O_EXCL;
        call->reopens = call->reads_path && names_an_open_file(call->thread, argument[0]);
        break;
#endif
    case SYS_openat:
        call->opens_exclusively = argument[2] & O_EXCL;
        call->reopens = call->reads_path && names_an_open_file(call->thread, argument[1]);
        call->starts_at_descriptor[0] = is_descriptor(argument[0]);
        break;
    case SYS_fchmod:
    case SYS_fchown:
        call->has_no_path = true;
        break;
    case SYS_utimensat:
        call->has_no_path = argument[1] == 0;
        call->starts_at_descriptor[0] = is_descriptor(argument[0]);
        break;
    case SYS_openat2:
    case SYS_mkdirat:
    case SYS_mknodat:
    case SYS_unlinkat:
    case SYS_fchmodat:
    case SYS_fchownat:
        call->starts_at_descriptor[0] = is_descriptor(argument[0]);
        break;
    case SYS_symlinkat:
        call->starts_at_descriptor[0] = is_descriptor(argument[1]);
        break;
#ifdef SYS_rename
    case SYS_rename:
        call->renames = true;
        break;
#endif
#ifdef SYS_renameat
    case SYS_renameat:
#endif
    case SYS_renameat2:
        call->renames = true;
        call->starts_at_descriptor[0] = is_descriptor(argument[0]);
        call->starts_at_descriptor[1] = is_descriptor(argument[2]);
        break;
    case SYS_fcntl:
        call->locks_open_file = argument[1] == F_OFD_SETLK || argument[1] == F_OFD_SETLKW;
        break;
    default:
        break;
    }
}

static bool makes_directory(long number)
{
#ifdef SYS_mkdir
    if (number == SYS_mkdir)
        return true;
#endif
    return number == SYS_mkdirat;
}

/* GNU's `mkdir -p` and `install` enter each directory of their path. Their working directory is
 * therefore not where their user means to be, but stands for a descriptor. */
static bool enters_directories(pid_t thread)
{
    struct proc_text name;
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", thread), *words = NULL;
    size_t len = 0;

    if (!proc_read(thread, "comm", &name))
        return false;
    if (strcmp(name.text, "mkdir\n") == 0)
        g_file_get_contents(path, &words, &len, NULL);
    for (size_t at = 0; at < len; at += strlen(words + at) + 1)
        if (words[at] == '-' && strchr(words + at, 'p'))
            return true;
    return strcmp(name.text, "install\n") == 0;
}

static bool is_directory(void *context, int fds, const char *fd, uint64_t number)
{
    struct statx s;

    (void)context;
    (void)number;
    return statx(fds, fd, AT_STATX_DONT_SYNC, STATX_TYPE, &s) == 0 && S_ISDIR(s.stx_mode);
}

static void find_first_name(const struct daemon *d, struct call_inspection *call,
                            const uint64_t argument[ARGUMENTS])
{
    char path[PATH_START_BYTES], *rest = path, *name;
    enum proc_search search = proc_find_descriptor(call->thread, d->device, is_directory, NULL);

    if (search == PROC_FOUND || search == PROC_UNKNOWN)
        return;
    read_path(call->thread, argument[(int)argument[0] == AT_FDCWD ? 1 : 0], path);
    do
        name = strsep(&rest, "/");
    while (rest && (strcmp(name, ".") == 0 || strcmp(name, "..") == 0));
    g_strlcpy(call->first_name, name, sizeof call->first_name);
}

static uint64_t working_directory(const struct daemon *d, pid_t thread)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/cwd", thread);
    uint64_t number;
    dev_t device;

    return cached_identity(AT_FDCWD, path, &device, &number) && device == d->device ? number : 0;
}

static void inspect(struct daemon *d, void *data)
{
    struct call_inspection *call = data;
    struct proc_text text = {""};
    uint64_t arguments[ARGUMENTS];
    char *at = text.text;

    call->working_directory = working_directory(d, call->thread);
    /* The thread may not have gone to sleep yet, but cannot go on without our answer. */
    while (proc_read(call->thread, "syscall", &text) && g_str_has_prefix(at, "running"))
        sched_yield();
    long number = g_ascii_isdigit(*at) ? strtol(at, &at, 10) : -1;

    for (size_t i = 0; i < ARGUMENTS; i++)
        arguments[i] = strtoull(at, &at, 16);
    judge_call(call, number, arguments);
    if ((call->reads_descriptors || makes_directory(number)) && enters_directories(call->thread)) {
        call->starts_at_descriptor[0] = true;
        call->working_directory = working_directory(d, caller_parent(NULL, call->thread));
    } else if (call->reads_descriptors) {
        find_first_name(d, call, arguments);
    }
}

void caller_inspect(struct host *host, struct call_inspection *inspection)
{
    daemon_run_job(daemon_of(host), inspect, inspection, &inspection->job);
}
