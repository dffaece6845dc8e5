/* spans.h: groups of intervals, which may overlap, and finding those that meet another interval.
 * A change costs the logarithm of its group's size, and so does each interval that a search finds.
 * All zeroes is an empty one. */
#pragma once

#include "server/tree/maps.h"

struct span {
    uint64_t start, end; /* Both ends are included. */
};

static inline bool spans_meet(struct span a, struct span b)
{
    return a.start <= b.end && b.start <= a.end;
}

struct spans {
    struct map groups;
};

/* An id is not 0, and names one span of its group. */
void spans_add(struct spans *s, uint64_t group, struct span span, uint64_t id);
void spans_remove(struct spans *s, uint64_t group, struct span span, uint64_t id);

/* Calls `accept` for each span of the group that meets `span`, ordered by start and then by id,
 * until it returns true. Returns that id, or 0. The spans must not change meanwhile. */
uint64_t spans_find(const struct spans *s, uint64_t group, struct span span,
                    bool (*accept)(void *context, uint64_t id), void *context);

void spans_free(struct spans *s);
