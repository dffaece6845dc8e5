/* series.h: the last, least, greatest and mean of some numbers. All zeroes is an empty series. */
#pragma once

#include <stdint.h>

struct series {
    int64_t count, sum, last, min, max;
};

static inline void series_add(struct series *s, int64_t value)
{
    if (s->count == 0 || value < s->min)
        s->min = value;
    if (s->count == 0 || value > s->max)
        s->max = value;
    s->count++;
    s->sum += value;
    s->last = value;
}

static inline double series_mean(const struct series *s)
{
    return s->count > 0 ? (double)s->sum / (double)s->count : 0;
}
