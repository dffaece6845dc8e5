#include "fs/mount/kernel/sharers.h"
#include "fs/host/proc.h"

#include <signal.h>
#include <sys/wait.h>

enum { MS_PER_S = 1000, FORK_ROUNDS_MAX = 64 };

/* How many processes and threads the machine had made when a search last looked. */
static _Atomic uint64_t forks_seen;

struct fork_mark sharers_mark_forks(struct host *host)
{
    (void)host;
    return (struct fork_mark){proc_newest_pid(), forks_seen, clock_now_ms()};
}

/* A FUSE file handle starts with the node id, and getting one makes no call on the mount. */
static bool has_inode_id(int fds, const char *fd, uint64_t id)
{
    uint32_t words[MAX_HANDLE_SZ / sizeof(uint32_t)];
    _Alignas(struct file_handle) char space[sizeof(struct file_handle) + sizeof words];
    struct file_handle *handle = (void *)space;
    int mount_id;

    handle->handle_bytes = sizeof words;
    if (name_to_handle_at(fds, fd, handle, &mount_id, AT_SYMLINK_FOLLOW) != 0)
        return errno != ENOENT;
    memcpy(words, handle->f_handle, handle->handle_bytes);
    return ((uint64_t)words[0] << 32 | words[1]) == id;
}

struct thread_search {
    const struct sharer_search *search;
    pid_t thread;
};

static bool has_access(pid_t thread, const char *fd, int access)
{
    g_autofree char *file = g_strconcat("fdinfo/", fd, NULL);
    struct proc_text info;

    return !proc_read(thread, file, &info) ||
           (int)(proc_value(&info, "\nflags:", 8) & (O_ACCMODE | O_APPEND)) == access;
}

/* The mode of a descriptor's link is its access mode. */
static bool can_write_inode(void *context, int fds, const char *fd, uint64_t number)
{
    const struct thread_search *in = context;
    struct stat link;

    (void)number;
    return fstatat(fds, fd, &link, AT_SYMLINK_NOFOLLOW) == 0 && link.st_mode & S_IWUSR &&
           has_inode_id(fds, fd, in->search->inode) &&
           (in->search->access == 0 || has_access(in->thread, fd, in->search->access));
}

static enum proc_search search_thread(const struct daemon *d, struct sharer_search *search,
                                      pid_t thread)
{
    return proc_find_descriptor(thread, d->device, can_write_inode,
                                &(struct thread_search){search, thread});
}

/* A process that moves its descriptor during one look then waits in close() for the next. */
static bool is_sharer(const struct daemon *d, struct sharer_search *search, pid_t process)
{
    /* The process has gone, or the pid is a thread's. */
    if (tgkill(process, process, 0) != 0 && errno != EPERM)
        return false;
    pid_t thread = proc_live_thread(process);

    for (unsigned look = 0; look < 2; look++)
        if (search_thread(d, search, thread) == PROC_FOUND)
            return true;
    return false;
}

static uint64_t number_in_file(const char *path, const char *key)
{
    g_autofree char *text = NULL;
    const char *at = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, key) : NULL;

    return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

static bool is_younger(pid_t process, int64_t since_ms)
{
    struct proc_text stat;
    int64_t tick_ms = MS_PER_S / sysconf(_SC_CLK_TCK);

    return proc_read(process, "stat", &stat) &&
           (strtoll(proc_field(&stat, PROC_STAT_START_TICKS), NULL, 10) + 1) * tick_ms >= since_ms;
}

static bool has_younger_sharer(const struct daemon *d, struct sharer_search *search, pid_t closer)
{
    g_autoptr(GArray) all = proc_list_processes();

    for (unsigned i = 0; i < all->len; i++) {
        pid_t process = g_array_index(all, pid_t, i);

        if (process != closer && is_younger(process, search->opened.at_ms) &&
            is_sharer(d, search, process))
            return true;
    }
    return false;
}

/* Pids rise until they wrap round, so the young processes are those of one range, unless there
 * have been enough forks to go all the way round. */
static bool may_have_forked_sharer(const struct daemon *d, struct sharer_search *search,
                                   pid_t closer)
{
    enum { PIDS_MIN = 32768 }; /* The kernel's default pid_max. */
    pid_t searched = search->opened.last_pid, newest = proc_newest_pid();
    uint64_t forks = number_in_file("/proc/stat", "\nprocesses ");
    bool has_wrapped = forks - search->opened.forks > PIDS_MIN / 2;

    forks_seen = forks;
    for (unsigned round = 0; round < FORK_ROUNDS_MAX; round++) {
        if (has_wrapped || newest < searched) {
            if (has_younger_sharer(d, search, closer))
                return true;
        } else {
            for (pid_t process = searched + 1; process <= newest; process++)
                if (process != closer && is_sharer(d, search, process))
                    return true;
        }
        /* A sharer may have forked and then closed while we looked. */
        has_wrapped = false;
        searched = newest;
        newest = proc_newest_pid();
        if (newest == searched)
            return false;
    }
    return true;
}

/* A thread that exits gives up its memory and its descriptors before it closes them. */
static bool is_exiting(const struct proc_text *status)
{
    return !strstr(status->text, "\nVmExe:");
}

static int exit_status(pid_t thread)
{
    struct proc_text stat;

    return proc_read(thread, "stat", &stat)
               ? (int)strtol(proc_field(&stat, PROC_STAT_EXIT_CODE), NULL, 10)
               : 0;
}

/* Such a process lists no descriptors, yet the close that discards its draft may be still to come.
 */
static bool is_being_killed(pid_t process)
{
    struct proc_text status;

    return proc_read(process, "status", &status) && is_exiting(&status) &&
           WIFSIGNALED(exit_status(process));
}

static void search_all(struct daemon *d, void *data)
{
    struct sharer_search *search = data;
    struct proc_text text;

    if (search->closer == 0 || !proc_read(search->closer, "status", &text))
        return;
    pid_t closer = (pid_t)proc_value(&text, "\nTgid:", 10);

    /* A thread in execve has no program yet; looking into it would wait for the very close that
     * waits for us. */
    search->closer_exits = is_exiting(&text);
    if (!search->closer_exits && proc_value(&text, "\nVmExe:", 10) == 0)
        return;
    if (search->closer_exits)
        search->closer_status = exit_status(search->closer);

    enum proc_search own =
        search->closer_exits ? PROC_EMPTY : search_thread(d, search, search->closer);
    if (own == PROC_FOUND || own == PROC_UNKNOWN ||
        (search->mappable != 0 && proc_writes_mapping(search->closer, d->device, search->mappable)))
        return;
    for (unsigned i = 0; i < search->users->len; i++) {
        pid_t user = g_array_index(search->users, pid_t, i);
        bool is_opener = i == 0;

        if (user == 0 || (user != closer &&
                          (is_sharer(d, search, user) || (is_opener && is_being_killed(user)))))
            return;
    }
    search->none_left = !may_have_forked_sharer(d, search, closer);
}

void sharers_search(struct host *host, struct sharer_search *search)
{
    daemon_run_job(daemon_of(host), search_all, search, &search->job);
}
