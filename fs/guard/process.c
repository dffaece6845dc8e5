/* process.c: the guard's main thread, which decides whose holders must stop. It never blocks. */
#include "fs/guard/search.h"
#include "fs/guard/stop.h"
#include "fs/host/child.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { CHANGES_POLL_MS = 50, NICENESS = -10 };

/* The main thread's state. A holding is condemned once it has a `trouble`, and its holders are
 * doomed once they have been given to the stop. */
struct warden {
    struct table *table;
    struct holdings holdings;
    struct search search;
    struct stop *stop; /* NULL unless holders are being stopped. */

    uint64_t demands; /* table->demands, when it was last read. */
    /* The end of the last lease that ran short enough to cause a scan of everybody. */
    int64_t alarmed_lease_ms;
    int64_t patience_ms; /* Until when a demand waits for the slow part of the search. */
    bool is_ending;      /* The daemon has finished or died. */

    int64_t now_ms, wake_ms;
};

static void wake_by(struct warden *w, int64_t when_ms)
{
    w->wake_ms = MIN(w->wake_ms, when_ms);
}

/* Whether that time has come. If not, the guard will wake for it. */
static bool has_come(struct warden *w, int64_t when_ms)
{
    if (when_ms > w->now_ms)
        wake_by(w, when_ms);
    return when_ms <= w->now_ms;
}

static void tell_daemon(void)
{
    send(CHILD_SOCKET_FD, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* While locks come and go the table is polled, so that the daemon need not call for each. */
static void follow_table(struct warden *w)
{
    uint64_t demands = w->table->demands; /* Read before the rows: the daemon marks those first. */

    if (holdings_update(&w->holdings)) {
        wake_by(w, w->now_ms + CHANGES_POLL_MS);
    } else {
        w->table->wants_waking = true;
        if (w->table->changes != w->holdings.changes)
            wake_by(w, w->now_ms);
    }
    if (demands != w->demands) {
        w->demands = demands;
        w->patience_ms = table_lost_kill_ms(w->table, w->now_ms);
        search_everybody(&w->search);
    }
}

/* For a lock that is lost without warning. SIGTERM waits for a fresh scan of its holders, but at
 * most half of the time until SIGKILL. */
static void condemn_suddenly(struct warden *w, struct holding *holding, const char *trouble,
                             int64_t kill_ms)
{
    holding->trouble = trouble;
    holding->term_ms = (w->now_ms + kill_ms) / 2;
    holding->kill_ms = kill_ms;
}

static void judge(struct warden *w, struct holding *holding)
{
    if (holding->lost_kill_ms != 0) {
        condemn_suddenly(w, holding, "was lost", holding->lost_kill_ms);
    } else if (w->is_ending) {
        condemn_suddenly(w, holding, "ends with its mount",
                         table_lost_kill_ms(w->table, w->now_ms));
    } else if (has_come(w, table_term_ms(w->table))) {
        holding->trouble = "could not be renewed";
        holding->term_ms = w->now_ms;
        holding->kill_ms = MIN(table_kill_ms(w->table), w->now_ms + table_margin_ms(w->table));
    }
}

/* Whether only five eighths of the lease are left. Several renewals have then been missed, so every
 * process is scanned, once for each such lease. */
static bool is_lease_alarming(struct warden *w)
{
    int64_t lease_ms = w->table->lease_until_ms;

    if (!has_come(w, lease_ms - w->table->timeout_ms * 5 / 8))
        return false;
    if (w->alarmed_lease_ms != lease_ms)
        search_everybody(&w->search);
    w->alarmed_lease_ms = lease_ms;
    return true;
}

/* Returns whether holders are about to be stopped, and so must be known as they are now. */
static bool judge_all(struct warden *w)
{
    bool has_sound_locks = false, is_urgent = false;

    FOR_EACH_VALUE (struct holding, holding, w->holdings.all) {
        if (!holding->trouble)
            judge(w, holding);
        has_sound_locks |= !holding->trouble;
        is_urgent |= holding->trouble && w->now_ms < holding->kill_ms;
    }
    return (has_sound_locks && is_lease_alarming(w)) || is_urgent;
}

static void doom(struct warden *w, struct holder *holder, const struct holding *holding)
{
    g_autofree char *cause = g_strdup_printf("the lock on %s %s", holding->path, holding->trouble);

    if (!w->stop)
        w->stop = stop_new(w->table->daemon);
    stop_add(w->stop, holder->pid, holder->pidfd, cause, holding->kill_ms);
    holder->is_doomed = true;
}

/* Signals the holders of condemned holdings when that is due. Returns whether any holding is
 * condemned. */
static bool stop_holders(struct warden *w)
{
    bool has_condemned = false;

    FOR_EACH_VALUE (struct holding, holding, w->holdings.all) {
        has_condemned |= holding->trouble != NULL;
        if (!holding->trouble || !(w->search.is_fresh || has_come(w, holding->term_ms)))
            continue;
        FOR_EACH_VALUE (struct holder, holder, holding->holders) {
            if (holder->is_doomed)
                continue;
            w->table->is_signalling = true;
            doom(w, holder, holding);
        }
    }
    int64_t again_ms = w->stop ? stop_step(w->stop, w->now_ms) : 0;
    if (again_ms != 0) {
        wake_by(w, again_ms);
    } else if (w->table->is_signalling) {
        w->table->is_signalling = false;
        tell_daemon();
        g_clear_pointer(&w->stop, stop_finish);
    }
    return has_condemned;
}

/* Does what is due. Returns whether all that the daemon has demanded is done. */
static bool step(struct warden *w)
{
    bool stops_holders = w->table->stops_holders;

    w->now_ms = clock_now_ms();
    w->wake_ms = INT64_MAX;
    follow_table(w);
    bool is_urgent = stops_holders && judge_all(w);
    wake_by(w, search_step(&w->search, is_urgent, w->now_ms));
    bool has_condemned = stop_holders(w);
    bool is_done = !w->stop &&
                   (!has_condemned ||
                    (w->search.is_fresh && (w->search.is_complete || has_come(w, w->patience_ms))));
    bool meets_demand = is_done && w->table->demands_met != w->demands;

    if (meets_demand)
        w->table->demands_met = w->demands;
    if (meets_demand || w->holdings.has_news)
        tell_daemon();
    w->holdings.has_news = false;
    return is_done;
}

/* The daemon has gone. No caller waits for the guard now, so the search may take what is left of
 * the lease. */
static void begin_ending(struct warden *w)
{
    w->is_ending = true;
    w->patience_ms = table_kill_ms(w->table);
    scouts_stop_asking(w->search.scouts);
    search_everybody(&w->search);
}

/* `timer` also counts the time for which the host was suspended. */
static void sleep_until_due(struct warden *w, int timer)
{
    struct pollfd fds[] = {{w->is_ending ? -1 : CHILD_SOCKET_FD, POLLIN, 0},
                           {timer, POLLIN, 0},
                           {w->holdings.exits, POLLIN, 0}};
    ssize_t got;
    char byte;

    timer_set(timer, w->wake_ms);
    poll(fds, COUNT(fds), -1);
    if (!fds[0].revents)
        return;
    while ((got = recv(CHILD_SOCKET_FD, &byte, 1, MSG_DONTWAIT)) > 0)
        continue;
    if (got == 0 || errno != EAGAIN)
        begin_ending(w);
}

/* Each holder takes a descriptor, and the signals must be on time on a busy host. An ordinary user
 * is refused the priority. */
static void claim_resources(void)
{
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    setpriority(PRIO_PROCESS, 0, NICENESS);
}

int guard_main(void)
{
    static struct warden w;
    int timer = timerfd_create(CLOCK_BOOTTIME, 0);

    w.table = mmap(NULL, sizeof *w.table, PROT_READ | PROT_WRITE, MAP_SHARED, CHILD_GIVEN_FD, 0);
    if (w.table == MAP_FAILED || timer < 0)
        return 1;
    INVARIANT(w.table->version == TABLE_VERSION);
    claim_resources();
    holdings_init(&w.holdings, w.table);
    search_init(&w.search, &w.holdings);
    while (!step(&w) || !w.is_ending)
        sleep_until_due(&w, timer);
    shutdown(CHILD_SOCKET_FD, SHUT_RDWR); /* A blocked scout would keep the socket open. */
    _exit(0);
}
