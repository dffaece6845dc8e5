/* tally.h: the last, least, greatest and mean of a series of numbers. All zeroes is an empty one.
 */
#pragma once

#include <stdint.h>

struct tally {
    int64_t count, sum, last, min, max;
};

static inline void tally_add(struct tally *t, int64_t value)
{
    if (t->count == 0 || value < t->min)
        t->min = value;
    if (t->count == 0 || value > t->max)
        t->max = value;
    t->count++;
    t->sum += value;
    t->last = value;
}

static inline double tally_mean(const struct tally *t)
{
    return t->count > 0 ? (double)t->sum / (double)t->count : 0;
}
