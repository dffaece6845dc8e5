/* search.h: decides which processes to look at, and when, so that the holders of every lock are
 * known before they must be stopped. Descriptors are inherited at birth, so a routine round takes
 * in only the suspects (known holders, lockers and openers) and the processes born since the last.
 * Everybody else can only have been sent the descriptor, and is looked at in the background. */
#pragma once

#include "fs/guard/scouts.h"

struct search {
    struct holdings *holdings;
    struct scouts *scouts;
    uint64_t generation; /* Of the holdings that the scouts want. */

    enum reach round;          /* REACH_NOBODY between rounds. */
    int64_t began_cpu_us;      /* The guard's, when the round began. */
    int64_t ended_ms, cost_us; /* Of the last round. */
    int64_t patrol_ms;         /* When the next routine round is due. */

    bool wants_everybody;
    bool is_fresh;    /* A round has begun and ended since search_everybody(). */
    bool is_complete; /* And so has its part in the background. */
};

void search_init(struct search *s, struct holdings *holdings);

/* Has every process looked at anew. */
void search_everybody(struct search *s);

/* Takes in what has been seen, and begins a round if one is due. Returns when to call again. */
int64_t search_step(struct search *s, bool is_urgent, int64_t now_ms);
