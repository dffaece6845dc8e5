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
    /* The verbs of the small file system in path_model.h, where A is a path or a place. */
    VERB_FILE_READ,   /* The file at A has the value B, as a log has. */
    VERB_FILE_WRITE,  /* The file at A becomes the one line B. */
    VERB_FILE_APPEND, /* The file at A gains the line B. */
    VERB_FILE_REMOVE, /* The file at A goes. */
    VERB_FILE_RENAME, /* The file at A replaces the file at the path B. */
    VERB_FILE_LOCK,   /* The file at A has the value B, and its lock is granted. */
    VERB_FILE_UNLOCK, /* The grant of the operation with the ID A ends. */
    VERB_LINK_SWAP,   /* The symlink leads to the place A. */
    VERB_DIR_RENAME,  /* The directory at the place A moves to the vacant place B. */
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
    struct operation stuck; /* No order that was tried gets past this operation. */
};

uint64_t history_chain(uint64_t value, uint64_t item);
void history_print(FILE *file, const struct operation *operation);
struct judgement history_judge(FILE *file);
