/* search.h: decides which processes to look at, and when, so that the holders of every lock are
 * known before they must be stopped. Descriptors are inherited at birth, so a routine scan takes
 * in only the suspects (known holders, lockers and openers) and the processes born since the last.
 * Everybody else can only have been sent the descriptor, and is looked at in the background. */
#pragma once

#include "fs/guard/scouts.h"

struct search {
    struct holdings *holdings;
    struct scouts *scouts;
    /* holdings->generation, when the scouts were last told what to look for. */
    uint64_t generation;

    enum reach scan;           /* The reach of the scan that is under way, or REACH_NOBODY. */
    int64_t began_cpu_us;      /* The guard's processor time when that scan began. */
    int64_t ended_ms, cost_us; /* When the last scan ended, and the processor time that it took. */
    int64_t patrol_ms;         /* When the next routine scan is due. */

    bool wants_everybody; /* The next scan must reach every process. */
    bool is_fresh;        /* A scan has begun and ended since search_everybody(). */
    bool is_complete;     /* That scan's errands in LANE_SLOW have ended too. */
};

void search_init(struct search *s, struct holdings *holdings);

/* Has every process looked at anew. */
void search_everybody(struct search *s);

/* Takes in what has been seen, and begins a scan if one is due. Returns when to call again. */
int64_t search_step(struct search *s, bool is_urgent, int64_t now_ms);
