/* ranges.h: the bytes of a file that one owner has locked. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct range {
    uint64_t start, end; /* Inclusive. */
    bool shared;
};

/* The kernel's name for the end of any file. */
#define WHOLE_FILE ((struct range){0, INT64_MAX, false})

static inline bool ranges_overlap(struct range a, struct range b)
{
    return a.start <= b.end && b.start <= a.end;
}

/* A set is an array of ranges that do not overlap, in order. */
GArray *ranges_new(void);

static inline struct range range_at(const GArray *set, unsigned index)
{
    return g_array_index(set, struct range, index);
}

/* Returns whether the set had any of those bytes. */
bool ranges_remove(GArray *set, struct range range);

/* Replaces what the set had of those bytes, and joins neighbours of the same mode. */
void ranges_add(GArray *set, struct range range);
