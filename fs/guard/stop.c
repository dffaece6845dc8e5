#include "fs/guard/stop.h"
#include "fs/host/proc.h"
#include "lib/base.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LOOK_AGAIN_MS = 10, CHASE_PASSES_MAX = 10000, NAME_BYTES = 64 };

struct victim {
    pid_t pid;
    int pidfd; /* -1 once it has ended. */
    char name[NAME_BYTES];
    unsigned cause;   /* An index into the stop's causes. */
    bool is_branded;  /* Branding another user's process takes CAP_SYS_RESOURCE. */
    bool is_due_term; /* It has yet to get its SIGTERM. Never set for a victim's cleanup. */
    int last_signal, error;
};

struct stop {
    pid_t daemon;
    uint64_t first_brand; /* A victim's brand is this plus its cause. */
    int64_t kill_ms, next_look_ms;
    bool is_killing;
    GPtrArray *causes;
    char *cause_of_init; /* Why pid 1 would have been stopped, or NULL. */
    GPtrArray *victims;  /* Parents come before their children. */
    GHashTable *living;  /* Victims, by pid. */
};

struct stop *stop_new(pid_t daemon)
{
    struct stop *s = g_new(struct stop, 1);

    *s = (struct stop){
        .daemon = daemon,
        .first_brand = (uint64_t)g_random_int_range(1, INT32_MAX) << 31,
        .kill_ms = INT64_MAX,
        .causes = g_ptr_array_new_with_free_func(g_free),
        .victims = g_ptr_array_new_with_free_func(g_free),
        .living = g_hash_table_new(NULL, NULL),
    };
    return s;
}

static bool has_ended(int pidfd)
{
    return poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) > 0;
}

static bool is_living(struct stop *s, struct victim *v)
{
    if (v->pidfd >= 0 && has_ended(v->pidfd)) {
        close(v->pidfd);
        v->pidfd = -1;
        g_hash_table_remove(s->living, GINT_TO_POINTER(v->pid));
    }
    return v->pidfd >= 0;
}

static struct victim *living_victim(struct stop *s, pid_t pid)
{
    struct victim *v = g_hash_table_lookup(s->living, GINT_TO_POINTER(pid));

    return v && is_living(s, v) ? v : NULL;
}

/* Whether the process has a brand of this stop. If so, gives the cause that the brand stands
 * for. */
static bool read_brand(const struct stop *s, pid_t pid, unsigned *cause)
{
    struct rlimit limit;

    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) != 0 ||
        limit.rlim_max - s->first_brand >= s->causes->len)
        return false;
    *cause = (unsigned)(limit.rlim_max - s->first_brand);
    return true;
}

static void send_signal(struct victim *v, int signal_number)
{
    v->last_signal = signal_number;
    if (pidfd_send_signal(v->pidfd, signal_number, NULL, 0) != 0 && errno != ESRCH)
        v->error = errno;
}

/* Sends SIGSTOP or SIGCONT to a victim without a brand. It must not fork between the listing of its
 * children and its signal, since that child could not be traced. */
static void signal_unbranded(const struct victim *v, int signal_number)
{
    if (!v->is_branded)
        pidfd_send_signal(v->pidfd, signal_number, NULL, 0);
}

struct candidate {
    pid_t pid, parent;
    int pidfd;
    struct proc_text status;
};

/* Fills in the candidate, which takes the pidfd. Returns false, having closed the pidfd, for a
 * process that is gone, is a victim already, or must be spared. */
static bool examine(struct stop *s, pid_t pid, int pidfd, struct candidate *c)
{
    if (pidfd < 0)
        return false;
    c->pid = pid;
    c->pidfd = pidfd;
    if (pid != 1 && pid != s->daemon && pid != getpid() && !living_victim(s, pid) &&
        proc_read(pid, "status", &c->status) && !has_ended(pidfd)) {
        c->parent = (pid_t)proc_value(&c->status, "\nPPid:", 10);
        if (c->parent != s->daemon || s->daemon == 1)
            return true;
    }
    close(pidfd);
    return false;
}

static struct victim *add_victim(struct stop *s, const struct candidate *c, unsigned cause,
                                 bool is_due_term)
{
    struct victim *v = g_new(struct victim, 1);
    struct rlimit brand = {s->first_brand + cause, s->first_brand + cause};
    const char *name = c->status.text + strlen("Name:\t");

    *v = (struct victim){c->pid, c->pidfd, .cause = cause, .is_due_term = is_due_term};
    g_strlcpy(v->name, name, MIN(sizeof v->name, strcspn(name, "\n") + 1));
    v->is_branded = prlimit(v->pid, RLIMIT_LOCKS, &brand, NULL) == 0;
    g_ptr_array_add(s->victims, v);
    g_hash_table_insert(s->living, GINT_TO_POINTER(v->pid), v);
    return v;
}

void stop_add(struct stop *s, pid_t process, int pidfd, const char *cause, int64_t kill_ms)
{
    struct candidate c;
    unsigned inherited;

    s->kill_ms = MIN(s->kill_ms, kill_ms);
    if (process == 1 && !s->cause_of_init)
        s->cause_of_init = g_strdup(cause);
    if (!examine(s, process, dup(pidfd), &c))
        return;
    const struct victim *parent = living_victim(s, c.parent);
    bool is_cleanup = parent ? !parent->is_due_term : read_brand(s, process, &inherited);
    g_ptr_array_add(s->causes, g_strdup(cause));
    add_victim(s, &c, s->causes->len - 1, !is_cleanup);
    s->next_look_ms = 0;
}

static void add_children(struct stop *s, const struct victim *parent)
{
    g_autoptr(GArray) children = proc_list_children(parent->pid);

    for (unsigned i = 0; i < children->len; i++) {
        pid_t pid = g_array_index(children, pid_t, i);
        struct candidate c;

        if (living_victim(s, pid) || !examine(s, pid, pidfd_open(pid, 0), &c))
            continue;
        /* The child may have been orphaned since it was listed, or its pid been used again. */
        if (c.parent == parent->pid || has_ended(parent->pidfd))
            add_victim(s, &c, parent->cause, parent->is_due_term);
        else
            close(c.pidfd);
    }
}

static void add_descendants(struct stop *s)
{
    for (unsigned i = 0; i < s->victims->len; i++) {
        struct victim *v = s->victims->pdata[i];

        if (!is_living(s, v) || v->last_signal == SIGKILL)
            continue;
        if (v->is_due_term || s->is_killing)
            signal_unbranded(v, SIGSTOP);
        add_children(s, v);
    }
}

/* The brand is read a second time, when the pidfd has tied the pid to one process. */
static void add_if_branded(struct stop *s, pid_t pid)
{
    struct candidate c;
    unsigned cause;

    if (!read_brand(s, pid, &cause) || !examine(s, pid, pidfd_open(pid, 0), &c))
        return;
    if (!read_brand(s, pid, &cause)) {
        close(c.pidfd);
        return;
    }
    struct victim *v = add_victim(s, &c, cause, false);
    if (s->is_killing)
        send_signal(v, SIGKILL);
}

/* A process that keeps forking and exiting is in no listing for long, so the pids that are given
 * out meanwhile are followed until there are no more. */
static void add_branded(struct stop *s)
{
    pid_t followed = INT32_MAX;

    for (unsigned pass = 0; pass < CHASE_PASSES_MAX; pass++) {
        pid_t newest = proc_newest_pid();

        if (newest == followed)
            return;
        if (newest < followed) { /* The first pass, or pids have wrapped around. */
            g_autoptr(GArray) all = proc_list_processes();

            for (unsigned i = 0; i < all->len; i++)
                add_if_branded(s, g_array_index(all, pid_t, i));
            followed = newest;
        }
        while (followed < newest)
            add_if_branded(s, ++followed);
    }
}

/* Returns how many victims may still run. */
static unsigned signal_victims(struct stop *s)
{
    unsigned running = 0;

    for (unsigned i = 0; i < s->victims->len; i++) {
        struct victim *v = s->victims->pdata[i];

        if (v->last_signal == SIGKILL || !is_living(s, v))
            continue;
        running++;
        if (s->is_killing) {
            send_signal(v, SIGKILL);
        } else if (v->is_due_term) {
            send_signal(v, SIGTERM);
            signal_unbranded(v, SIGCONT);
        }
        v->is_due_term = false;
    }
    return running;
}

int64_t stop_step(struct stop *s, int64_t now_ms)
{
    s->is_killing = now_ms >= s->kill_ms;
    if (s->is_killing || now_ms >= s->next_look_ms) {
        add_descendants(s);
        unsigned running = signal_victims(s), known = s->victims->len;

        if (running == 0 || s->is_killing)
            add_branded(s);
        if (s->is_killing || (running == 0 && s->victims->len == known))
            return 0;
        s->next_look_ms = clock_now_ms() + LOOK_AGAIN_MS;
    }
    return MIN(s->next_look_ms, s->kill_ms);
}

void stop_finish(struct stop *s)
{
    for (unsigned i = 0; i < s->victims->len; i++) {
        const struct victim *v = s->victims->pdata[i];
        const char *cause = s->causes->pdata[v->cause];

        if (v->error != 0)
            log_line("cannot stop process %d (%s), although %s: %s", v->pid, v->name, cause,
                     strerror(v->error));
        else if (v->last_signal != 0)
            log_line("stopped process %d (%s) with SIG%s, because %s", v->pid, v->name,
                     sigabbrev_np(v->last_signal), cause);
        if (v->pidfd >= 0)
            close(v->pidfd);
    }
    if (s->cause_of_init)
        log_line("process 1 is never stopped, although %s", s->cause_of_init);
    g_free(s->cause_of_init);
    g_ptr_array_unref(s->causes);
    g_ptr_array_unref(s->victims);
    g_hash_table_unref(s->living);
    g_free(s);
}
