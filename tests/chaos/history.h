/* history.h: what clients did to one object, and whether a single copy of it could have done that.
 *
 * A history is lines of "ID START END OUTCOME VERB A B". A later line replaces an earlier one with
 * its ID, so a client first records the worst case, and corrects it if it lives to know better. */
#pragma once

#include <stdint.h>
#include <stdio.h>

enum outcome {
    OUTCOME_OK,      /* It took effect once, between START and END. */
    OUTCOME_FAILED,  /* It never took effect. */
    OUTCOME_UNKNOWN, /* It took effect once, any time after START, or never. */
    OUTCOME_COUNT,
};

enum verb {
    VERB_READ,      /* The object's value is A. For a register, a log or a group. */
    VERB_WRITE,     /* The register becomes A. */
    VERB_SWAP,      /* The register goes from A to B. */
    VERB_APPEND,    /* The log gains A, which makes its value history_chain(value, A). */
    VERB_JOIN,      /* The group gains A. Its value is the sum of history_chain(0, member). */
    VERB_LEAVE,     /* The group loses A. */
    VERB_PUT,       /* The queue gains A. */
    VERB_TAKE,      /* The queue's first item is A, and goes. */
    VERB_EMPTY,     /* The queue is empty. */
    VERB_ACQUIRE,   /* The free lock is granted with fence A, above all before it. */
    VERB_INCREMENT, /* Under fence A, the counter goes from B to B + 1. */
    VERB_RELEASE,   /* The grant with fence A ends. */
    VERB_COUNT,
};

struct operation {
    uint64_t id, start_ns, end_ns;
    enum outcome outcome;
    enum verb verb;
    uint64_t a, b;
    int error; /* Printed last on its line, for people only. */
};

enum verdict { LINEARIZABLE, NOT_LINEARIZABLE, UNREADABLE, TOO_HARD };

struct judgement {
    enum verdict verdict;
    unsigned counts[OUTCOME_COUNT];
    struct operation stuck; /* NOT_LINEARIZABLE: no order of operations gets past this one. */
};

uint64_t history_chain(uint64_t value, uint64_t item);
void history_print(FILE *file, const struct operation *operation);
struct judgement history_judge(FILE *file);
