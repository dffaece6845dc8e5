#include "fs/cli/read/sequence.h"

#include "fs/cli/read/listing.h"
#include "lib/text.h"

#include <coord/limits.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

bool numbered_name_parse(const char *name, const char *prefix, uint64_t *number)
{
    size_t len = strlen(prefix);

    return strncmp(name, prefix, len) == 0 && text_to_number(name + len, 0, UINT64_MAX, number) &&
           strcmp(name, numbered_name(prefix, *number).text) == 0;
}

struct numbered_name numbered_name(const char *prefix, uint64_t number)
{
    struct numbered_name name;

    snprintf(name.text, sizeof name.text, "%s%0*" PRIu64, prefix, COORD_SEQUENCE_DIGITS, number);
    return name;
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

    return (first > second) - (first < second);
}

void sequence_add(struct sequence *numbers, uint64_t number)
{
    buffer_put(&numbers->store, &number, sizeof number);
    uint64_t *all = (void *)numbers->store.at;
    size_t at = numbers->count++;

    /* Names sort as their numbers do only while they are equally long. */
    for (; at > 0 && all[at - 1] > number; at--)
        all[at] = all[at - 1];
    all[at] = number;
    numbers->at = all;
}

int sequence_list(struct sequence *numbers, int dir, const char *prefix)
{
    struct listing listing;
    uint64_t number;

    numbers->store.len = numbers->count = 0;
    listing_open(&listing, dir);
    for (const struct dirent64 *child; (child = listing_next(&listing));) {
        if (numbered_name_parse(child->d_name, prefix, &number))
            sequence_add(numbers, number);
    }
    return listing_close(&listing);
}

size_t sequence_below(const struct sequence *numbers, uint64_t number)
{
    size_t count = 0;

    while (count < numbers->count && numbers->at[count] < number)
        count++;
    return count;
}

bool sequence_contains(const struct sequence *numbers, uint64_t number)
{
    return numbers->count > 0 &&
           bsearch(&number, numbers->at, numbers->count, sizeof number, compare_numbers);
}
