/* lines.c: splits text files into lines, and trims what editors and web pages add. */
#include "lib/lines.h"

#include "lib/base.h"
#include "lib/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { FILE_BYTES_MAX = 1 << 20, LINE_BYTES_MAX = 16384 };

char *lines_next(struct lines *lines)
{
    char *line = lines->at;

    if (line >= lines->end)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    lines->number++;
    lines->has_nul = end < lines->end && *end == '\0';
    lines->at = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : 1);
    *end = '\0';
    return line + (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0
                       ? strlen(BYTE_ORDER_MARK)
                       : 0);
}

size_t lines_invisible_length(const char *text)
{
    /* UTF-8 sorts as its characters do. */
    static const char *const ranges[][2] = {
        {"\u00a0", "\u00a0"}, {"\u00ad", "\u00ad"}, {"\u2000", "\u200f"}, {"\u2028", "\u202f"},
        {"\u205f", "\u2064"}, {"\u3000", "\u3000"}, {"\ufeff", "\ufeff"},
    };

    for (size_t i = 0; i < COUNT(ranges); i++) {
        size_t len = strlen(ranges[i][0]);
        if (strncmp(text, ranges[i][0], len) >= 0 && strncmp(text, ranges[i][1], len) <= 0 &&
            strnlen(text, len) == len)
            return len;
    }
    return 0;
}

static size_t blank_length(const char *text)
{
    return isspace((unsigned char)*text) ? 1 : lines_invisible_length(text);
}

char *lines_trim(char *text)
{
    while (blank_length(text) > 0)
        text += blank_length(text);
    char *end = text;
    for (char *at = text; *at;) {
        size_t blank = blank_length(at);
        at += MAX(blank, 1);
        if (blank == 0)
            end = at;
    }
    *end = '\0';
    return text;
}

static bool read_lines(struct lines *lines, lines_reader *read, void *context, char **error)
{
    for (char *line; (line = lines_next(lines));) {
        if (lines->has_nul)
            return text_fail(error, "this line is not text; save the file as UTF-8");
        if (strlen(line) > LINE_BYTES_MAX)
            return text_fail(error, "this line is too long");
        line = lines_trim(line);
        if (*line != '\0' && *line != '#' && *line != ';' && !read(context, line, error))
            return false;
    }
    return true;
}

bool lines_read_file(const char *path, lines_reader *read, void *context, char **error)
{
    FILE *file = fopen(path, "re");
    char *cause = NULL;
    bool done = true;

    if (!file)
        return text_fail(error, "%s: %s", path, strerror(errno));
    char *text = allocated(calloc(FILE_BYTES_MAX + 2, 1));
    size_t len = fread(text, 1, FILE_BYTES_MAX + 1, file);
    struct lines lines = {.at = text, .end = text + len};
    if (ferror(file))
        done = text_fail(error, "%s: %s", path, strerror(errno));
    else if (len > FILE_BYTES_MAX)
        done = text_fail(error, "%s: the file is larger than 1 MiB", path);
    else if (!read_lines(&lines, read, context, &cause))
        done = text_fail(error, "%s:%u: %s", path, lines.number, cause);
    explicit_bzero(text, len); /* It may have contained passwords. */
    free(text);
    free(cause);
    (void)fclose(file);
    return done;
}
