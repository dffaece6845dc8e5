/* sweep.c: finds who shares a locked descriptor. The process that called flock(2) has often exited,
 * and the kernel lists no FUSE locks, so every process's descriptors are searched for the locked
 * inodes. Where such a file is also open without a lock, the daemon is asked which is which, for as
 * long as there is time. Without its answer only a plain bystander is spared. */
#include "fs/control.h"
#include "fs/host/proc.h"
#include "fs/mount/guard/table.h"
#include "lib/base.h"

#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <unistd.h>

enum { ASKING_DIVISOR = 3, KILL_ROUNDS_MAX = 8 };

enum use { USE_LOCKED = 1, USE_UNLOCKED = 2 };

/* Process 0 stands for all. */
struct usage {
    uint64_t number, process;
};

struct search {
    const struct guard_table *table;
    int signal_number;
    GHashTable *uses;     /* Of the locked inodes, by usage. */
    GHashTable *examined; /* Processes. */
    int64_t asking_ms;    /* What is left of the time for asking the daemon. */
    unsigned holders;

    pid_t process;
    int pidfd;
    bool excused; /* One of its descriptors has been taken for the unlocked one that it opened. */
};

/* Holders found earlier, and the openers of locked files. They are examined first. */
static GHashTable *suspects;

static unsigned uses_of(const struct search *s, uint64_t number, pid_t process)
{
    g_autoptr(GBytes) key =
        g_bytes_new(&(struct usage){number, (uint64_t)process}, sizeof(struct usage));

    return GPOINTER_TO_UINT(g_hash_table_lookup(s->uses, key));
}

static void add_use(struct search *s, uint64_t number, pid_t process, enum use use)
{
    g_hash_table_insert(
        s->uses, g_bytes_new(&(struct usage){number, (uint64_t)process}, sizeof(struct usage)),
        GUINT_TO_POINTER(uses_of(s, number, process) | use));
}

static void collect_uses(struct search *s, enum use use)
{
    for (uint32_t i = 0; i < s->table->row_count; i++) {
        const struct guard_row *row = &s->table->rows[i];

        for (size_t n = 0; n < COUNT(row->numbers) && row->locked == (use == USE_LOCKED); n++) {
            uint64_t number = row->numbers[n];

            if (number == 0 || (use == USE_UNLOCKED && !uses_of(s, number, 0)))
                continue;
            pid_t opener = proc_process(row->opener);
            add_use(s, number, 0, use);
            add_use(s, number, opener, use);
            if (use == USE_LOCKED)
                g_hash_table_add(suspects, GINT_TO_POINTER(opener));
        }
    }
}

/* Returns 1 or 0, or -1 without an answer. A child asks, since the call hangs if the daemon is
 * frozen, and so would closing the descriptor. */
static int ask_daemon(struct search *s, int fd)
{
    int64_t began_ms = clock_now_ms();
    signed char locked = -1;
    int answer[2];

    if (s->asking_ms <= 0 || pipe(answer) != 0)
        return -1;
    if (fork() == 0) {
        int copy = pidfd_getfd(s->pidfd, fd, 0);

        locked = (signed char)(copy < 0 && errno == EBADF ? 0 : ioctl(copy, CONTROL_IS_LOCKED));
        _exit(write(answer[1], &locked, 1) != 1);
    }
    close(answer[1]);
    if (poll(&(struct pollfd){answer[0], POLLIN, 0}, 1, (int)s->asking_ms) == 1 &&
        read(answer[0], &locked, 1) != 1)
        locked = -1;
    close(answer[0]);
    s->asking_ms -= clock_now_ms() - began_ms;
    return locked;
}

static bool is_locked_descriptor(void *context, int fds, const char *fd, uint64_t number)
{
    struct search *s = context;
    unsigned uses = uses_of(s, number, 0);

    (void)fds;
    if (uses != (USE_LOCKED | USE_UNLOCKED))
        return uses == USE_LOCKED;
    int answer = ask_daemon(s, (int)strtol(fd, NULL, 10));
    if (answer >= 0)
        return answer;
    if (s->excused || uses_of(s, number, s->process) != USE_UNLOCKED)
        return true;
    s->excused = true;
    return false;
}

static void examine(struct search *s, pid_t process)
{
    if (process <= 0 || !g_hash_table_add(s->examined, GINT_TO_POINTER(process)))
        return;
    s->process = process;
    s->excused = false;
    s->pidfd = pidfd_open(process, 0); /* So that a reused pid is never signalled. */
    if (s->pidfd >= 0 && proc_find_descriptor(proc_live_thread(process), s->table->device,
                                              is_locked_descriptor, s) == PROC_FOUND) {
        s->holders += pidfd_send_signal(s->pidfd, s->signal_number, NULL, 0) == 0;
        g_hash_table_add(suspects, GINT_TO_POINTER(process));
    } else {
        g_hash_table_remove(suspects, GINT_TO_POINTER(process));
    }
    if (s->pidfd >= 0)
        close(s->pidfd);
}

static void examine_all(struct search *s)
{
    g_autoptr(GList) first = g_hash_table_get_keys(suspects);

    for (const GList *link = first; link; link = link->next)
        examine(s, GPOINTER_TO_INT(link->data));

    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));)
        examine(s, (pid_t)strtol(name, NULL, 10));
}

unsigned sweep(const struct guard_table *table, int signal_number)
{
    g_autoptr(GHashTable) uses =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    g_autoptr(GHashTable) examined = g_hash_table_new(NULL, NULL);
    struct search s = {.table = table,
                       .signal_number = signal_number,
                       .uses = uses,
                       .examined = examined,
                       .asking_ms = table->grace_ms / ASKING_DIVISOR};

    if (!suspects)
        suspects = g_hash_table_new(NULL, NULL);
    collect_uses(&s, USE_LOCKED);
    if (g_hash_table_size(uses) == 0)
        return 0;
    collect_uses(&s, USE_UNLOCKED);
    /* A holder may have forked while we looked. */
    for (unsigned round = 0, before = UINT_MAX; round < KILL_ROUNDS_MAX && s.holders != before;
         round++) {
        before = s.holders;
        examine_all(&s);
        if (signal_number != SIGKILL)
            break;
    }
    return s.holders;
}
