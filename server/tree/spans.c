/* spans.c: interval trees. Each group is an AVL tree in the order of starts. Each branch knows the
 * furthest end below it, so that a search can skip the branch. */
#include "server/tree/spans.h"

#include "lib/base.h"

#include <stdlib.h>

enum { LEFT, RIGHT };

struct branch {
    struct branch *sides[2];
    struct span span;
    uint64_t id, furthest_end;
    int height;
};

static int height_of(const struct branch *b)
{
    return b ? b->height : 0;
}

static struct branch *measured(struct branch *b)
{
    b->height = 1 + MAX(height_of(b->sides[LEFT]), height_of(b->sides[RIGHT]));
    b->furthest_end = b->span.end;
    for (int side = LEFT; side <= RIGHT; side++)
        if (b->sides[side])
            b->furthest_end = MAX(b->furthest_end, b->sides[side]->furthest_end);
    return b;
}

/* Rotates the subtree so that the child on that side is on top, and returns that child. */
static struct branch *rotated(struct branch *b, int side)
{
    struct branch *child = b->sides[side];

    INVARIANT(child);
    b->sides[side] = child->sides[!side];
    child->sides[!side] = measured(b);
    return measured(child);
}

static struct branch *balanced(struct branch *b)
{
    int tall = height_of(b->sides[RIGHT]) > height_of(b->sides[LEFT]) ? RIGHT : LEFT;
    struct branch *child = b->sides[tall];

    if (!child || child->height <= height_of(b->sides[!tall]) + 1)
        return measured(b);
    if (height_of(child->sides[!tall]) > height_of(child->sides[tall]))
        b->sides[tall] = rotated(child, !tall);
    return rotated(b, tall);
}

static int side_for(const struct branch *b, uint64_t start, uint64_t id)
{
    return (start != b->span.start ? start > b->span.start : id > b->id) ? RIGHT : LEFT;
}

static struct branch *with(struct branch *b, struct branch *leaf)
{
    if (!b)
        return measured(leaf);
    int side = side_for(b, leaf->span.start, leaf->id);
    b->sides[side] = with(b->sides[side], leaf);
    return balanced(b);
}

static struct branch *without(struct branch *b, uint64_t start, uint64_t id)
{
    INVARIANT(b);
    if (b->id != id) {
        int side = side_for(b, start, id);

        b->sides[side] = without(b->sides[side], start, id);
        return balanced(b);
    }
    const struct branch *next = b->sides[RIGHT];
    if (!next) {
        struct branch *left = b->sides[LEFT];

        free(b);
        return left;
    }
    while (next->sides[LEFT])
        next = next->sides[LEFT];
    b->span = next->span;
    b->id = next->id;
    b->sides[RIGHT] = without(b->sides[RIGHT], b->span.start, b->id);
    return balanced(b);
}

void spans_add(struct spans *s, uint64_t group, struct span span, uint64_t id)
{
    struct branch *leaf = allocated(malloc(sizeof *leaf));

    *leaf = (struct branch){.span = span, .id = id};
    map_put(&s->groups, group, with(map_get(&s->groups, group), leaf));
}

void spans_remove(struct spans *s, uint64_t group, struct span span, uint64_t id)
{
    map_put(&s->groups, group, without(map_get(&s->groups, group), span.start, id));
}

static uint64_t find(const struct branch *b, struct span span,
                     bool (*accept)(void *context, uint64_t id), void *context)
{
    if (!b || b->furthest_end < span.start)
        return 0;
    uint64_t id = find(b->sides[LEFT], span, accept, context);
    if (id != 0 || b->span.start > span.end)
        return id;
    if (spans_meet(b->span, span) && accept(context, b->id))
        return b->id;
    return find(b->sides[RIGHT], span, accept, context);
}

uint64_t spans_find(const struct spans *s, uint64_t group, struct span span,
                    bool (*accept)(void *context, uint64_t id), void *context)
{
    return find(map_get(&s->groups, group), span, accept, context);
}

static void free_branch(void *branch)
{
    struct branch *b = branch;

    if (!b)
        return;
    free_branch(b->sides[LEFT]);
    free_branch(b->sides[RIGHT]);
    free(b);
}

void spans_free(struct spans *s)
{
    map_free(&s->groups, free_branch);
}
