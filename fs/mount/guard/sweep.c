/* sweep.c: finds who shares a locked descriptor. The process that called flock(2) has often exited,
 * and the kernel lists no FUSE locks, so every process's descriptors are searched for the locked
 * inodes. Where such a file is also open without a lock, the daemon is asked which is which; if it
 * cannot answer, only a process that is plainly a bystander is spared. */
#include "fs/control.h"
#include "fs/mount/guard/table.h"
#include "fs/mount/proc.h"
#include "lib/base.h"

#include <dirent.h>
#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <unistd.h>

enum { ANSWER_WAIT_DIVISOR = 2, KILL_ROUNDS_MAX = 8 };

enum use { USE_LOCKED = 1, USE_UNLOCKED = 2 };

struct search {
    const struct guard_table *table;
    GHashTable *uses; /* Of each locked inode, by number. */
    bool daemon_silent;

    pid_t process;
    int pidfd;
    uint64_t excused; /* The inode of a descriptor that the process opened itself, unlocked. */
};

static unsigned uses_of(const struct search *s, uint64_t number)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(s->uses, &number));
}

static void collect_uses(struct search *s, enum use use)
{
    for (uint32_t i = 0; i < s->table->row_count; i++) {
        const struct guard_row *row = &s->table->rows[i];

        for (size_t n = 0; n < COUNT(row->numbers) && row->locked == (use == USE_LOCKED); n++) {
            uint64_t number = row->numbers[n];
            unsigned known = uses_of(s, number);

            if (number != 0 && (known || use == USE_LOCKED))
                g_hash_table_insert(s->uses, g_memdup2(&number, sizeof number),
                                    GUINT_TO_POINTER(known | use));
        }
    }
}

/* Returns 1 or 0, or -1 without an answer. A child asks, since the call hangs if the daemon is
 * frozen, and so would closing the descriptor. */
static int ask_daemon(struct search *s, int fd)
{
    signed char locked = -1;
    int answer[2];

    if (s->daemon_silent || pipe(answer) != 0)
        return -1;
    if (fork() == 0) {
        int copy = pidfd_getfd(s->pidfd, fd, 0);

        locked = (signed char)(copy < 0 && errno == EBADF ? 0 : ioctl(copy, CONTROL_IS_LOCKED));
        _exit(write(answer[1], &locked, 1) != 1);
    }
    close(answer[1]);
    s->daemon_silent = poll(&(struct pollfd){answer[0], POLLIN, 0}, 1,
                            (int)(s->table->grace_ms / ANSWER_WAIT_DIVISOR)) != 1 ||
                       read(answer[0], &locked, 1) != 1;
    close(answer[0]);
    return locked;
}

static bool opened_only_unlocked(const struct search *s, uint64_t number)
{
    unsigned own = 0;

    for (uint32_t i = 0; i < s->table->row_count; i++) {
        const struct guard_row *row = &s->table->rows[i];

        if ((row->numbers[0] == number || row->numbers[1] == number) &&
            proc_has_thread(s->process, row->opener))
            own |= row->locked ? USE_LOCKED : USE_UNLOCKED;
    }
    return own == USE_UNLOCKED;
}

static bool is_locked_descriptor(void *context, int fds, const char *fd, uint64_t number)
{
    struct search *s = context;
    unsigned uses = uses_of(s, number);

    (void)fds;
    if (uses != (USE_LOCKED | USE_UNLOCKED))
        return uses == USE_LOCKED;
    int answer = ask_daemon(s, (int)strtol(fd, NULL, 10));
    if (answer >= 0)
        return answer;
    if (s->excused != 0 || !opened_only_unlocked(s, number))
        return true;
    s->excused = number;
    return false;
}

static unsigned signal_holders(struct search *s, int signal_number, GHashTable *signalled)
{
    DIR *processes = opendir("/proc");
    unsigned count = 0;

    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        s->process = (pid_t)strtol(entry->d_name, NULL, 10);
        s->excused = 0;
        if (s->process <= 0 || g_hash_table_contains(signalled, GINT_TO_POINTER(s->process)))
            continue;
        s->pidfd = pidfd_open(s->process, 0); /* So that a reused pid is never signalled. */
        if (s->pidfd < 0)
            continue;
        if (proc_find_descriptor(s->process, s->table->device, is_locked_descriptor, s) == 1) {
            count += pidfd_send_signal(s->pidfd, signal_number, NULL, 0) == 0;
            g_hash_table_add(signalled, GINT_TO_POINTER(s->process));
        }
        close(s->pidfd);
    }
    if (processes)
        closedir(processes);
    return count;
}

unsigned sweep(const struct guard_table *table, int signal_number)
{
    g_autoptr(GHashTable) uses = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GHashTable) signalled = g_hash_table_new(NULL, NULL);
    struct search s = {.table = table, .uses = uses};
    unsigned total = 0, found = 1;

    collect_uses(&s, USE_LOCKED);
    if (g_hash_table_size(uses) == 0)
        return 0;
    collect_uses(&s, USE_UNLOCKED);
    /* A holder may fork while we look. */
    for (unsigned round = signal_number == SIGKILL ? 0 : KILL_ROUNDS_MAX - 1;
         found && round < KILL_ROUNDS_MAX; round++) {
        found = signal_holders(&s, signal_number, signalled);
        total += found;
    }
    return total;
}
