#include "fs/mount/open/ranges.h"

GArray *ranges_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct range));
}

static unsigned first_ending_from(const GArray *set, uint64_t byte)
{
    unsigned low = 0, high = set->len;

    while (low < high) {
        unsigned middle = low + (high - low) / 2;

        if (range_at(set, middle).end < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool ranges_remove(GArray *set, struct range range)
{
    unsigned first = first_ending_from(set, range.start), past = first;

    while (past < set->len && ranges_overlap(range_at(set, past), range))
        past++;
    if (past == first)
        return false;
    struct range head = range_at(set, first), tail = range_at(set, past - 1);

    g_array_remove_range(set, first, past - first);
    if (tail.end > range.end)
        g_array_insert_vals(set, first, &(struct range){range.end + 1, tail.end, tail.shared}, 1);
    if (head.start < range.start)
        g_array_insert_vals(set, first, &(struct range){head.start, range.start - 1, head.shared},
                            1);
    return true;
}

static void join_with_next(GArray *set, unsigned index)
{
    if (index + 1 >= set->len)
        return;
    struct range *range = &g_array_index(set, struct range, index), next = range[1];

    if (range->end + 1 == next.start && range->shared == next.shared) {
        range->end = next.end;
        g_array_remove_index(set, index + 1);
    }
}

void ranges_add(GArray *set, struct range range)
{
    ranges_remove(set, range);
    unsigned index = first_ending_from(set, range.start);

    g_array_insert_val(set, index, range);
    join_with_next(set, index);
    if (index > 0)
        join_with_next(set, index - 1);
}
