/* sequence.h: names that are a prefix and a sequence number, and the lists that they form. */
#pragma once

#include <coord/bytes.h>

#include <limits.h>

/* A list of sequence numbers. All zeroes is an empty list. */
struct sequence {
    struct buffer store;
    const uint64_t *at;
    size_t count;
};

/* Lists, in rising order, the numbers of the children of dir that are named PREFIX and a number. */
int sequence_list(struct sequence *numbers, int dir, const char *prefix);
/* Adds one number. That is cheap if it is the highest. */
void sequence_add(struct sequence *numbers, uint64_t number);
/* How many of the numbers are lower than `number`. */
size_t sequence_below(const struct sequence *numbers, uint64_t number);
bool sequence_contains(const struct sequence *numbers, uint64_t number);

struct numbered_name {
    char text[NAME_MAX + 1];
};

struct numbered_name numbered_name(const char *prefix, uint64_t number);
/* Gives the number in `name`. Accepts only a name that numbered_name() would make. */
bool numbered_name_parse(const char *name, const char *prefix, uint64_t *number);
