#include "fs/guard/scouts.h"
#include "fs/host/proc.h"

#include <pthread.h>
#include <unistd.h>

enum { SCOUTS_MAX = 1024, BLOCKED_AFTER_MS = 15, MANY_DESCRIPTORS = 1024 };

struct scout {
    struct scouts *scouts;
    enum lane lane;
    pid_t thread;
    struct errand errand;
    int64_t active_ms; /* When it last began an errand, or was seen to be runnable. */
};

struct scouts {
    struct table *table;
    pthread_mutex_t mutex; /* Guards all that follows, and the scouts. */
    struct wanted *wanted;
    bool may_ask_daemon;
    GQueue errands[LANES];
    struct scout *working[LANES]; /* A scout that is not named here ends after its errand. */
    GHashTable *visits;           /* The scout that is looking at each process. */
    unsigned count;
    GQueue reports;
};

struct scouts *scouts_new(struct table *table)
{
    struct scouts *s = g_new0(struct scouts, 1);

    s->table = table;
    pthread_mutex_init(&s->mutex, NULL);
    s->may_ask_daemon = true;
    s->visits = g_hash_table_new(NULL, NULL);
    return s;
}

void scouts_want(struct scouts *s, struct wanted *wanted)
{
    pthread_mutex_lock(&s->mutex);
    g_clear_pointer(&s->wanted, wanted_unref);
    s->wanted = wanted;
    pthread_mutex_unlock(&s->mutex);
}

void scouts_stop_asking(struct scouts *s)
{
    pthread_mutex_lock(&s->mutex);
    s->may_ask_daemon = false;
    pthread_mutex_unlock(&s->mutex);
}

void scouts_send(struct scouts *s, enum lane lane, struct errand errand)
{
    pthread_mutex_lock(&s->mutex);
    g_queue_push_tail(&s->errands[lane], g_memdup2(&errand, sizeof errand));
    pthread_mutex_unlock(&s->mutex);
}

void scouts_cancel(struct scouts *s, enum lane lane)
{
    pthread_mutex_lock(&s->mutex);
    g_queue_clear_full(&s->errands[lane], g_free);
    pthread_mutex_unlock(&s->mutex);
}

struct holder *scouts_take_report(struct scouts *s)
{
    pthread_mutex_lock(&s->mutex);
    struct holder *report = g_queue_pop_head(&s->reports);
    pthread_mutex_unlock(&s->mutex);
    return report;
}

static bool has_many_descriptors(pid_t process)
{
    struct proc_text status;

    return proc_read(process, "status", &status) &&
           proc_value(&status, "\nFDSize:", 10) > MANY_DESCRIPTORS;
}

/* Runs without the mutex. Returns what to report, or NULL. */
static struct holder *run_errand(struct scouts *s, struct errand errand,
                                 const struct wanted *wanted, bool may_ask_daemon)
{
    if (errand.born_after_ms > 0 && look_up_birth_ms(errand.process) < errand.born_after_ms)
        return NULL;
    if (!errand.is_suspect && !errand.was_put_off && has_many_descriptors(errand.process)) {
        scouts_send(s, LANE_SLOW, (struct errand){errand.process, .was_put_off = true});
        return NULL;
    }
    struct holder *seen = look_at(wanted, errand.process, may_ask_daemon);
    if (seen && seen->holdings->len == 0 && !errand.is_suspect)
        g_clear_pointer(&seen, holder_free);
    return seen;
}

/* A process that has blocked one scout is not allowed to block more. */
static void visit(struct scout *scout, struct errand errand)
{
    struct scouts *s = scout->scouts;
    void *key = GINT_TO_POINTER(errand.process);
    const struct scout *visitor = g_hash_table_lookup(s->visits, key);

    if (visitor && visitor != s->working[visitor->lane])
        return;
    struct wanted *wanted = wanted_ref(s->wanted);
    bool may_ask_daemon = s->may_ask_daemon;
    g_hash_table_insert(s->visits, key, scout);
    scout->errand = errand;
    scout->active_ms = clock_now_ms();
    pthread_mutex_unlock(&s->mutex);
    struct holder *report = run_errand(s, errand, wanted, may_ask_daemon);
    pthread_mutex_lock(&s->mutex);
    wanted_unref(wanted);
    if (report)
        g_queue_push_tail(&s->reports, report);
    if (g_hash_table_lookup(s->visits, key) == scout)
        g_hash_table_remove(s->visits, key);
}

static void *work(void *context)
{
    struct scout *scout = context;
    struct scouts *s = scout->scouts;
    GQueue *errands = &s->errands[scout->lane];

    pthread_mutex_lock(&s->mutex);
    scout->thread = gettid();
    while (s->working[scout->lane] == scout && errands->length > 0) {
        g_autofree struct errand *errand = g_queue_pop_head(errands);

        visit(scout, *errand);
    }
    if (s->working[scout->lane] == scout)
        s->working[scout->lane] = NULL;
    s->count--;
    pthread_mutex_unlock(&s->mutex);
    g_free(scout);
    return NULL;
}

static void hire(struct scouts *s, enum lane lane)
{
    struct scout *scout = g_new(struct scout, 1);
    pthread_t thread;

    *scout = (struct scout){.scouts = s, .lane = lane};
    if (s->count == SCOUTS_MAX || pthread_create(&thread, NULL, work, scout) != 0) {
        g_free(scout);
        return;
    }
    pthread_detach(thread);
    s->working[lane] = scout;
    s->count++;
}

/* A plain deadline would mistake a busy host, or a large process, for a blocked call. */
static bool is_blocked(struct scout *scout)
{
    int64_t now_ms = clock_now_ms();
    struct proc_text status;

    if (scout->thread == 0 ||
        (proc_read(scout->thread, "status", &status) && strstr(status.text, "\nState:\tR")))
        scout->active_ms = now_ms;
    return now_ms - scout->active_ms >= BLOCKED_AFTER_MS;
}

/* If it is the daemon that does not answer, the next scout can do the errand without asking. */
static void dismiss(struct scouts *s, struct scout *scout)
{
    s->working[scout->lane] = NULL;
    if (s->table->asker != scout->thread)
        return;
    g_hash_table_remove(s->visits, GINT_TO_POINTER(scout->errand.process));
    g_queue_push_head(&s->errands[scout->lane], g_memdup2(&scout->errand, sizeof scout->errand));
}

bool scouts_supervise(struct scouts *s, enum lane lane)
{
    pthread_mutex_lock(&s->mutex);
    if (s->working[lane] && is_blocked(s->working[lane]))
        dismiss(s, s->working[lane]);
    if (!s->working[lane] && s->errands[lane].length > 0)
        hire(s, lane);
    bool is_busy = s->working[lane] != NULL;
    pthread_mutex_unlock(&s->mutex);
    return is_busy;
}
