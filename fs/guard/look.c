/* look.c: the kernel lists no FUSE locks, and nothing in /proc names a descriptor's open file. So
 * the guard borrows a descriptor of a locked inode and asks the daemon which open file it is. A
 * locked one is then added to an epoll instance, its anchor. An anchor does not keep the file open,
 * yet kcmp(2) can compare any descriptor with it, even after the daemon has frozen or died.
 * A holding has no anchor if the daemon froze just after the grant, or if the guard may not borrow
 * descriptors. Its holders are then presumed. */
#include "fs/guard/look.h"
#include "fs/control.h"
#include "fs/host/proc.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Every borrowed file is put at this one descriptor number, because kcmp(2) finds a file in an
 * epoll instance by the number that it was added under. */
static int borrowed_fd = -1;

struct wanted {
    struct table *table;
    GHashTable *by_inode;   /* Arrays of the holdings that are open files. */
    GHashTable *by_process; /* The holdings that are processes. */
};

struct descriptor {
    int fd;
    const GPtrArray *holdings; /* The holdings of the inode that it leads to. */
};

struct look {
    const struct wanted *wanted;
    struct holder *holder;
    pid_t thread, parent;
    bool may_ask_daemon;
};

struct wanted *wanted_new(const struct holdings *h)
{
    struct wanted *w = g_atomic_rc_box_new(struct wanted);

    if (borrowed_fd < 0)
        borrowed_fd = open("/", O_PATH);
    w->table = h->table;
    w->by_inode =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    w->by_process = g_hash_table_new_full(NULL, NULL, NULL, holding_unref);
    FOR_EACH_VALUE (struct holding, holding, h->all) {
        g_atomic_rc_box_acquire(holding);
        if (holding->kind == GUARD_PROCESS) {
            g_hash_table_insert(w->by_process, GINT_TO_POINTER(holding->locker), holding);
            continue;
        }
        if (!g_hash_table_contains(w->by_inode, &holding->inode_number))
            g_hash_table_insert(w->by_inode, &holding->inode_number,
                                g_ptr_array_new_with_free_func(holding_unref));
        g_ptr_array_add(g_hash_table_lookup(w->by_inode, &holding->inode_number), holding);
    }
    return w;
}

struct wanted *wanted_ref(struct wanted *wanted)
{
    return g_atomic_rc_box_acquire(wanted);
}

static void clear_wanted(void *memory)
{
    struct wanted *w = memory;

    g_hash_table_unref(w->by_inode);
    g_hash_table_unref(w->by_process);
}

void wanted_unref(struct wanted *wanted)
{
    g_atomic_rc_box_release_full(wanted, clear_wanted);
}

int64_t look_up_birth_ms(pid_t process)
{
    struct proc_text stat;

    if (!proc_read(process, "stat", &stat))
        return -1;
    return strtoll(proc_field(&stat, PROC_STAT_START_TICKS), NULL, 10) * 1000 /
           sysconf(_SC_CLK_TCK);
}

static pid_t parent_of(pid_t process)
{
    struct proc_text status;

    return proc_read(process, "status", &status) ? (pid_t)proc_value(&status, "\nPPid:", 10) : 0;
}

/* Whether the process was born before the grant. If not, it has only inherited the pid of the
 * locker or opener. */
static bool predates_grant(pid_t process, const struct holding *holding)
{
    int64_t birth_ms = look_up_birth_ms(process);

    return birth_ms >= 0 && birth_ms <= holding->granted_ms;
}

struct listing {
    const struct wanted *wanted;
    GArray *descriptors;
};

/* The mode of a descriptor's link is its access mode, and O_PATH has none. */
static bool list_descriptor(void *context, int fds, const char *fd, uint64_t number)
{
    struct listing *listing = context;
    struct descriptor d = {(int)strtol(fd, NULL, 10),
                           g_hash_table_lookup(listing->wanted->by_inode, &number)};
    struct stat link;

    if (d.holdings && fstatat(fds, fd, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
        link.st_mode & (S_IRUSR | S_IWUSR))
        g_array_append_val(listing->descriptors, d);
    return false;
}

/* The thread's descriptors of locked inodes, or NULL if they cannot be seen. */
static GArray *list_descriptors(const struct wanted *wanted, pid_t thread)
{
    struct listing listing = {wanted, g_array_new(FALSE, FALSE, sizeof(struct descriptor))};

    if (g_hash_table_size(wanted->by_inode) > 0 &&
        proc_find_descriptor(thread, wanted->table->device, list_descriptor, &listing) ==
            PROC_UNKNOWN)
        g_clear_pointer(&listing.descriptors, g_array_unref);
    return listing.descriptors;
}

static bool is_same_file(pid_t thread, int fd, pid_t other, int other_fd)
{
    return syscall(SYS_kcmp, thread, other, KCMP_FILE, fd, other_fd) == 0;
}

static bool is_anchored_file(pid_t thread, int fd, int anchor)
{
    struct kcmp_epoll_slot slot = {.efd = (uint32_t)anchor, .tfd = (uint32_t)borrowed_fd};

    return syscall(SYS_kcmp, thread, getpid(), KCMP_EPOLL_TFD, fd, &slot) == 0;
}

static void anchor_borrowed_file(const struct look *look, int fd, struct holding *holding)
{
    int anchor = epoll_create1(0);

    if (epoll_ctl(anchor, EPOLL_CTL_ADD, borrowed_fd, &(struct epoll_event){0}) == 0 &&
        is_anchored_file(look->thread, fd, anchor))
        holding->anchor = anchor;
    else
        close(anchor);
}

/* Returns whether the daemon answered, and then which holding the descriptor is, if any. */
static bool ask_about_borrowed(const struct look *look, const struct descriptor *d,
                               struct holding **found)
{
    uint64_t inode_number, open_file;
    dev_t device;

    /* The process may have put another file there, to which our ioctl means something else. */
    if (!cached_identity(borrowed_fd, "", &device, &inode_number) ||
        device != look->wanted->table->device ||
        ioctl(borrowed_fd, CONTROL_OPEN_FILE, &open_file) != 0)
        return false;
    for (unsigned i = 0; i < d->holdings->len; i++)
        if (((struct holding *)d->holdings->pdata[i])->key == open_file)
            *found = d->holdings->pdata[i];
    if (*found && (*found)->anchor < 0)
        anchor_borrowed_file(look, d->fd, *found);
    return true;
}

/* One thread asks at a time, so that a frozen daemon costs one thread. */
static bool ask_daemon(const struct look *look, const struct descriptor *d, struct holding **found)
{
    struct table *table = look->wanted->table;
    bool answered = false;

    if (!look->may_ask_daemon ||
        !atomic_compare_exchange_strong(&table->asker, &(pid_t){0}, gettid()))
        return false;
    int copy = pidfd_getfd(look->holder->pidfd, d->fd, 0);
    if (copy >= 0) {
        dup2(copy, borrowed_fd);
        close(copy);
        answered = ask_about_borrowed(look, d, found);
        dup2(look->holder->pidfd, borrowed_fd); /* Gives the file back, and keeps the number. */
    }
    table->asker = 0;
    return answered;
}

enum verdict { VERDICT_UNKNOWN, VERDICT_SAME, VERDICT_OTHER };

/* Compares the descriptor with those of `witness`, the holding's locker or opener. A witness that
 * still has the inode open is taken to have the locked file. */
static enum verdict compare_with(const struct look *look, const struct descriptor *d,
                                 const struct holding *holding, pid_t witness)
{
    enum verdict verdict = VERDICT_UNKNOWN;

    if (!predates_grant(witness, holding))
        return VERDICT_UNKNOWN;
    if (witness == look->holder->pid)
        return VERDICT_SAME;
    pid_t thread = proc_live_thread(witness);
    g_autoptr(GArray) theirs = list_descriptors(look->wanted, thread);
    for (unsigned i = 0; theirs && i < theirs->len && verdict != VERDICT_SAME; i++) {
        const struct descriptor *their = &g_array_index(theirs, struct descriptor, i);

        if (their->holdings == d->holdings)
            verdict =
                is_same_file(look->thread, d->fd, thread, their->fd) ? VERDICT_SAME : VERDICT_OTHER;
    }
    return verdict;
}

/* Only processes that were born after the open can have inherited the locked file. */
static bool may_have_inherited(const struct look *look, int fd, const struct holding *holding)
{
    int64_t tick_ms = 1000 / sysconf(_SC_CLK_TCK);

    for (pid_t sharer = look->thread; sharer != 0; sharer = parent_of(sharer)) {
        if (sharer != look->thread && !is_same_file(look->thread, fd, sharer, fd))
            break;
        if (look_up_birth_ms(sharer) + tick_ms <= holding->opened_ms)
            return false;
    }
    return true;
}

/* Whether the descriptor is probably the open file of a holding that has no anchor. */
static bool is_presumed(const struct look *look, const struct descriptor *d,
                        const struct holding *holding)
{
    if (holding->anchor >= 0)
        return false;
    enum verdict verdict = compare_with(look, d, holding, holding->locker);
    if (verdict == VERDICT_UNKNOWN)
        verdict = compare_with(look, d, holding, holding->opener);
    if (verdict == VERDICT_UNKNOWN)
        return may_have_inherited(look, d->fd, holding);
    return verdict == VERDICT_SAME;
}

static bool is_proven(const struct look *look, const struct descriptor *d,
                      const struct holding *holding)
{
    return holding->anchor >= 0 && is_anchored_file(look->thread, d->fd, holding->anchor);
}

typedef bool holding_test(const struct look *look, const struct descriptor *d,
                          const struct holding *holding);

/* Tries the holdings of the process and its parent first: a file can have thousands of readers. */
static struct holding *find_holding(const struct look *look, const struct descriptor *d,
                                    holding_test *test)
{
    for (int is_near = 1; is_near >= 0; is_near--) {
        for (unsigned i = 0; i < d->holdings->len; i++) {
            struct holding *holding = d->holdings->pdata[i];
            pid_t opener = holding->opener;

            if ((opener == look->holder->pid || opener == look->parent) == is_near &&
                test(look, d, holding))
                return holding;
        }
    }
    return NULL;
}

static bool lacks_anchor(const struct look *look, const struct descriptor *d,
                         const struct holding *holding)
{
    (void)look, (void)d;
    return holding->anchor < 0;
}

/* Returns the holding whose open file the descriptor is, or NULL. */
static struct holding *identify(const struct look *look, const struct descriptor *d)
{
    bool may_be_unproven = find_holding(look, d, lacks_anchor) != NULL;
    struct holding *found = find_holding(look, d, is_proven);

    if (found || !may_be_unproven || ask_daemon(look, d, &found))
        return found;
    found = find_holding(look, d, is_presumed);
    return found ? found : find_holding(look, d, is_proven); /* Another thread may have anchored. */
}

struct holder *look_at(const struct wanted *wanted, pid_t process, bool may_ask_daemon)
{
    int pidfd = pidfd_open(process, 0); /* First, so that a reused pid is never signalled. */

    if (pidfd < 0)
        return NULL;
    struct look look = {wanted, holder_new(process, pidfd), proc_live_thread(process), 0,
                        may_ask_daemon};
    struct holding *own = g_hash_table_lookup(wanted->by_process, GINT_TO_POINTER(process));
    g_autoptr(GArray) descriptors = list_descriptors(wanted, look.thread);
    g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);

    if (own && predates_grant(process, own))
        g_hash_table_add(found, own);
    if (descriptors && descriptors->len > 0)
        look.parent = parent_of(process);
    for (unsigned i = 0; descriptors && i < descriptors->len; i++) {
        struct holding *holding =
            identify(&look, &g_array_index(descriptors, struct descriptor, i));

        if (holding)
            g_hash_table_add(found, holding);
    }
    FOR_EACH_VALUE (struct holding, holding, found)
        g_ptr_array_add(look.holder->holdings, g_atomic_rc_box_acquire(holding));
    if (!descriptors && !own)
        g_clear_pointer(&look.holder, holder_free);
    return look.holder;
}
