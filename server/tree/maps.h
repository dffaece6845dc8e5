/* maps.h: ordered containers on Judy arrays, which are compact and never stop to rehash.
 * All zeroes is an empty one. Running out of memory aborts. A `seek` moves the key to the first
 * one at or after it. */
#pragma once

#include <coord/bytes.h>

struct set {
    void *judy;
};

/* Both return whether the set changed. */
bool set_add(struct set *s, uint64_t key);
bool set_remove(struct set *s, uint64_t key);
bool set_has(const struct set *s, uint64_t key);
bool set_seek(const struct set *s, uint64_t *key);
uint64_t set_count(const struct set *s);
void set_free(struct set *s);

/* From numbers to pointers. NULL means absent. */
struct map {
    void *judy;
};

void *map_get(const struct map *m, uint64_t key);
/* Returns what was there before. */
void *map_put(struct map *m, uint64_t key, void *value);
void *map_seek(const struct map *m, uint64_t *key);
/* Calls free_value, unless that is NULL, on each value. */
void map_free(struct map *m, void (*free_value)(void *));

static inline bool map_is_empty(const struct map *m)
{
    return !m->judy;
}

/* A set of (first, second) pairs of numbers, for a one-to-many index. `second` is never 0. */
struct pairs {
    struct map firsts;
};

bool pairs_add(struct pairs *p, uint64_t first, uint64_t second);
bool pairs_remove(struct pairs *p, uint64_t first, uint64_t second);
/* The lowest second number above `after` that is paired with `first`, or 0. */
uint64_t pairs_next(const struct pairs *p, uint64_t first, uint64_t after);
uint64_t pairs_count(const struct pairs *p, uint64_t first);
bool pairs_seek(const struct pairs *p, uint64_t *first);
void pairs_free(struct pairs *p);

/* Adds the pair for a sign of 1, and removes it for -1. */
static inline void pairs_note(struct pairs *p, uint64_t first, uint64_t second, int sign)
{
    if (sign > 0)
        pairs_add(p, first, second);
    else
        pairs_remove(p, first, second);
}

static inline bool pairs_are_empty(const struct pairs *p)
{
    return map_is_empty(&p->firsts);
}

/* From the names of nodes, in byte order, to numbers. 0 means absent. */
struct names {
    void *judy;
};

/* These two lookups accept any bytes, even those that no name can have. */
uint64_t names_get(const struct names *n, struct bytes name);
uint64_t names_next(const struct names *n, struct bytes after);
void names_put(struct names *n, struct bytes name, uint64_t value);
void names_each(const struct names *n, void (*visit)(void *context, struct bytes name),
                void *context);
void names_free(struct names *n);

static inline bool names_are_empty(const struct names *n)
{
    return !n->judy;
}
