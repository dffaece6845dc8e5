/* past.h: a tree's stream of its past (past_stream.h), and the settings that bound it. */
#pragma once

#include "server/tree/records/past_stream.h"

#define PAST_BYTES_DEFAULT (UINT64_C(1) << 30)
#define PAST_AGE_MS_DEFAULT (UINT64_C(7) * 24 * 60 * 60 * 1000)

struct tree;

/* From now on tree_apply() appends to the stream, whose owner may empty it between two entries. */
void tree_stream_past(struct tree *t, struct buffer *stream);

/* All zeroes under the first rules. */
struct past_limits tree_past_limits(const struct tree *t);

/* The age limit is applied at least this often. A store has no clock but the commits, so a leader
 * proposes a TREE_SWEEP at this pace. */
static inline uint64_t past_aging_step_ms(struct past_limits limits)
{
    enum { STEPS = 64, STEP_MS_MIN = 1000 };

    return limits.age_ms / STEPS > STEP_MS_MIN ? limits.age_ms / STEPS : STEP_MS_MIN;
}
