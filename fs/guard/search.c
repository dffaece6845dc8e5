#include "fs/guard/search.h"
#include "fs/host/proc.h"

#include <time.h>

enum {
    /* A new lock waits this long for its scan. Most have ended by then, and cost nothing. */
    SETTLE_MS = 50,
    PATROL_MS_MIN = 1000,
    URGENT_REST_MS_MIN = 20,
    BIRTH_SLACK_MS = 200, /* A process gets its time of birth before it shows in /proc. */

    /* The rest after a scan, as a multiple of the processor time that the scan took. */
    PATROL_REST = 500,
    ROUTINE_REST = 20,
    URGENT_REST = 2,
};

void search_init(struct search *s, struct holdings *holdings)
{
    *s = (struct search){.holdings = holdings, .scouts = scouts_new(holdings->table)};
}

void search_everybody(struct search *s)
{
    s->wants_everybody = true;
    s->is_fresh = s->is_complete = false;
}

static int64_t cpu_us(void)
{
    return clock() / (CLOCKS_PER_SEC / 1000000);
}

static void send_suspect(struct search *s, GHashTable *sent, pid_t process)
{
    if (process > 0 && g_hash_table_add(sent, GINT_TO_POINTER(process)))
        scouts_send(s->scouts, LANE_QUICK, (struct errand){process, .is_suspect = true});
}

/* Sends scouts to the suspects. Returns a time: a process born after it may be a holder that is not
 * known yet. */
static int64_t send_suspects(struct search *s, GHashTable *sent, enum reach reach, int64_t now_ms)
{
    int64_t born_after_ms = INT64_MAX;

    FOR_EACH_VALUE (struct holding, holding, s->holdings->all) {
        send_suspect(s, sent, holding->locker);
        send_suspect(s, sent, holding->opener);
        holding->reach = MAX(holding->reach, reach);
        holding->unheld_ms = now_ms;
        if (holding->kind == GUARD_OPEN_FILE && reach >= REACH_NEWBORN) {
            born_after_ms = MIN(born_after_ms, holding->searched_ms - BIRTH_SLACK_MS);
            holding->searched_ms = now_ms;
        }
    }
    FOR_EACH_VALUE (struct holder, holder, s->holdings->holders)
        send_suspect(s, sent, holder->pid);
    return born_after_ms;
}

static void begin_scan(struct search *s, enum reach reach, int64_t now_ms)
{
    g_autoptr(GHashTable) sent = g_hash_table_new(NULL, NULL);

    s->scan = reach;
    s->began_cpu_us = cpu_us();
    if (s->generation != s->holdings->generation)
        scouts_want(s->scouts, wanted_new(s->holdings));
    s->generation = s->holdings->generation;
    int64_t born_after_ms = send_suspects(s, sent, reach, now_ms);
    if (reach == REACH_EVERYBODY) {
        scouts_cancel(s->scouts, LANE_SLOW);
        s->wants_everybody = false;
    }
    if (born_after_ms == INT64_MAX)
        return;

    g_autoptr(GArray) processes = proc_list_processes();
    for (unsigned i = processes->len; i-- > 0;) {
        pid_t process = g_array_index(processes, pid_t, i);

        if (process == getpid() || g_hash_table_contains(sent, GINT_TO_POINTER(process)))
            continue;
        scouts_send(s->scouts, LANE_QUICK,
                    (struct errand){process, .born_after_ms = born_after_ms});
        if (reach == REACH_EVERYBODY)
            scouts_send(s->scouts, LANE_SLOW, (struct errand){.process = process});
    }
}

/* When the rest after the last scan is over. */
static int64_t rested_ms(const struct search *s, int64_t multiple, int64_t at_least_ms)
{
    return s->ended_ms + MAX(s->cost_us * multiple / 1000, at_least_ms);
}

static void end_scan(struct search *s, int64_t now_ms)
{
    s->ended_ms = now_ms;
    s->cost_us = cpu_us() - s->began_cpu_us;
    if (s->scan >= REACH_NEWBORN || s->patrol_ms == 0)
        s->patrol_ms = rested_ms(s, PATROL_REST, PATROL_MS_MIN);
    s->is_fresh = !s->wants_everybody;
    s->scan = REACH_NOBODY;
}

/* Returns when the next scan is due, and how far it must reach if that is now. A holding without
 * a holder is searched for in widening circles, once. */
static int64_t plan_scan(const struct search *s, bool is_urgent, int64_t now_ms, enum reach *reach)
{
    *reach = s->wants_everybody ? REACH_EVERYBODY : REACH_NEWBORN;
    if (s->wants_everybody)
        return now_ms;
    if (is_urgent)
        return rested_ms(s, URGENT_REST, URGENT_REST_MS_MIN);

    int64_t due_ms = s->patrol_ms != 0 ? s->patrol_ms : INT64_MAX;
    if (due_ms > now_ms)
        *reach = REACH_NOBODY;
    FOR_EACH_VALUE (struct holding, holding, s->holdings->all) {
        if (holding->shown_pid != 0 || holding->reach == REACH_EVERYBODY)
            continue;
        int64_t settled_ms = MAX(holding->unheld_ms + SETTLE_MS, rested_ms(s, ROUTINE_REST, 0));
        due_ms = MIN(due_ms, settled_ms);
        if (settled_ms <= now_ms)
            *reach = MAX(*reach, holding->reach + 1);
    }
    return due_ms;
}

int64_t search_step(struct search *s, bool is_urgent, int64_t now_ms)
{
    bool has_locks = g_hash_table_size(s->holdings->all) > 0;
    int64_t due_ms = INT64_MAX;
    enum reach reach = REACH_NOBODY;

    if (!has_locks) {
        scouts_cancel(s->scouts, LANE_SLOW);
        s->patrol_ms = 0;
        s->wants_everybody = false;
    }
    if (!scouts_supervise(s->scouts, LANE_QUICK) && s->scan != REACH_NOBODY)
        end_scan(s, now_ms);
    /* The quick lane goes first, since it identifies the open files. */
    bool is_busy = s->scan == REACH_NOBODY && scouts_supervise(s->scouts, LANE_SLOW);
    s->is_complete = s->is_fresh && !is_busy && (s->is_complete || s->scan == REACH_NOBODY);
    for (struct holder *seen; (seen = scouts_take_report(s->scouts));)
        holdings_learn(s->holdings, seen);

    if (has_locks && s->scan == REACH_NOBODY)
        due_ms = plan_scan(s, is_urgent, now_ms, &reach);
    if (due_ms <= now_ms) {
        begin_scan(s, reach, now_ms);
        scouts_supervise(s->scouts, LANE_QUICK);
    }
    return is_busy || s->scan != REACH_NOBODY ? now_ms + SCOUTS_CHECK_MS : due_ms;
}
