/* txn_line.h: splits a line of a transaction into words. A whole word may be in '...', or in "..."
 * with escapes. A # starts a comment at the start of the line, or between spaces. Text that could
 * mean two things is a mistake. A mistake is reported, and ends the process. */
#pragma once

#include <stdbool.h>

enum { LINE_WORDS_MAX = 16 };

struct txn_line {
    char *words[LINE_WORDS_MAX + 1]; /* Ends with NULL. */
    int count;
    bool names_file;     /* Its last word follows a `<`. */
    bool ends_in_option; /* Its last word is not quoted, and looks like an option. */
};

/* Unquotes the words in place, so they borrow from text. */
struct txn_line txn_line_split(char *text);
