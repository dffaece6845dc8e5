/* scouts.h: threads that look at processes for the main thread, which must never block. Each lane
 * has one at work. One that blocks is replaced, and all of them end when there is nothing to do. */
#pragma once

#include "fs/guard/look.h"

enum lane {
    LANE_QUICK, /* Likely holders. */
    LANE_SLOW,  /* All the rest, and last the processes with very many descriptors. */
    LANES,
};

struct errand {
    pid_t process;
    bool is_suspect;       /* It is looked at whatever its size, and reported even if innocent. */
    int64_t born_after_ms; /* An older process is skipped. */
    bool was_put_off;      /* For its size. */
};

struct scouts;

struct scouts *scouts_new(struct table *table);

/* Takes `wanted`, for all errands that have not begun. */
void scouts_want(struct scouts *s, struct wanted *wanted);

/* The daemon will not answer any more. */
void scouts_stop_asking(struct scouts *s);

void scouts_send(struct scouts *s, enum lane lane, struct errand errand);
void scouts_cancel(struct scouts *s, enum lane lane);

/* Starts and replaces threads. Returns whether the lane has errands left that can make progress,
 * in which case it wants calling again in SCOUTS_CHECK_MS. */
bool scouts_supervise(struct scouts *s, enum lane lane);

enum { SCOUTS_CHECK_MS = 5 };

/* The next process that has been seen, or NULL. */
struct holder *scouts_take_report(struct scouts *s);
