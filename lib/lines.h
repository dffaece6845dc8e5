/* lines.h: text files as people and their editors save them. A line ends with LF, CRLF or CR, and
 * may start with a byte order mark. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A walk over the lines of a text. A NUL must follow the text, and each line's ending is
 * overwritten. */
struct lines {
    char *at, *end;
    unsigned number; /* The number of the line that was taken last, from 1. */
    bool has_nul;    /* That line has a NUL byte, as UTF-16 does, and so seems to end early. */
};

/* Returns the next line without its ending, or NULL after the last. */
char *lines_next(struct lines *lines);

/* The length of the character at `text` if it is outside ASCII and shows as a space or not at all,
 * such as the no-break space of a web page. Otherwise 0. */
size_t lines_invisible_length(const char *text);

/* Trims white space and invisible characters off both ends, in place. */
char *lines_trim(char *text);

/* On failure it returns false and puts one line in *error, which the caller frees. */
typedef bool lines_reader(void *context, char *line, char **error);

/* Gives each line of a file to `read`, trimmed, unless it is blank or a comment (# or ;).
 * Fails as `read` does, with the path and the line's number before the cause. */
bool lines_read_file(const char *path, lines_reader *read, void *context, char **error);
