/* scouts.h: threads that look at processes for the main thread, which must never block. An errand
 * names one process to look at. Errands wait in two queues, the lanes, and each lane has one scout
 * at work. A scout that blocks is replaced, and one without errands ends. */
#pragma once

#include "fs/guard/look.h"

enum lane {
    LANE_QUICK, /* Likely holders. */
    LANE_SLOW,  /* All the rest, and last the processes with very many descriptors. */
    LANES,
};

struct errand {
    pid_t process;
    /* Look at the process however many descriptors it has, and report it even if it holds
     * nothing. */
    bool is_suspect;
    int64_t born_after_ms; /* An older process is skipped. */
    bool was_put_off;      /* It was moved to the end of LANE_SLOW for having many descriptors. */
};

struct scouts;

struct scouts *scouts_new(struct table *table);

/* Sets what to look for in all errands that have not begun. Takes over the caller's reference. */
void scouts_want(struct scouts *s, struct wanted *wanted);

/* Call when the daemon will not answer any more. */
void scouts_stop_asking(struct scouts *s);

void scouts_send(struct scouts *s, enum lane lane, struct errand errand);
void scouts_cancel(struct scouts *s, enum lane lane);

/* Starts and replaces threads. Returns whether the lane has errands left that can make progress, in
 * which case call this again in SCOUTS_CHECK_MS. */
bool scouts_supervise(struct scouts *s, enum lane lane);

enum { SCOUTS_CHECK_MS = 5 };

/* Returns the next process that a scout has looked at, for the caller to own; or NULL. */
struct holder *scouts_take_report(struct scouts *s);
