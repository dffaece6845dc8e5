#include "lib/config.h"

#include "lib/base.h"
#include "lib/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { LINE_BYTES_MAX = 16384 };

struct parser {
    const char *wanted, *section;
    config_setter *set;
    void *context;
};

static bool enter_section(struct parser *p, char *line, char **error)
{
    static const char *const sections[] = {CONFIG_SERVER, CONFIG_MOUNT};
    char *last = line + strlen(line) - 1;

    if (*last == ']') {
        *last = '\0';
        const char *name = text_trim(line + 1);
        for (size_t i = 0; i < COUNT(sections); i++) {
            p->section = sections[i];
            if (strcmp(name, p->section) == 0)
                return true;
        }
    }
    return text_fail(error, "the sections are [" CONFIG_SERVER "] and [" CONFIG_MOUNT "]");
}

static bool parse_line(struct parser *p, char *line, char **error)
{
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    line = text_trim(line);
    if (*line == '\0' || *line == '#' || *line == ';')
        return true;
    if (*line == '[')
        return enter_section(p, line, error);
    if (!p->section)
        return text_fail(error,
                         "a setting belongs under [" CONFIG_SERVER "] or [" CONFIG_MOUNT "]");
    if (strcmp(p->section, p->wanted) != 0)
        return true;

    const char *name = text_trim(strsep(&line, "="));
    const char *value = line ? text_trim(line) : NULL;

    /* Either would become part of a path, and a server would start in a new, empty directory. */
    if (value && (*value == '"' || *value == '\''))
        return text_fail(error, "write the value of %s without quotes", name);
    if (value && (strstr(value, " #") || strstr(value, "\t#")))
        return text_fail(error, "put the comment after %s on a line of its own", name);
    return p->set(p->context, name, value, error);
}

bool config_read(const char *path, const char *section, config_setter *set, void *context,
                 char **error)
{
    struct parser parser = {.wanted = section, .set = set, .context = context};
    char line[LINE_BYTES_MAX], *cause = NULL;
    FILE *file = fopen(path, "re");
    unsigned number = 0;
    bool parsed = true;

    if (!file)
        return text_fail(error, "%s: %s", path, strerror(errno));
    while (parsed && fgets(line, sizeof line, file)) {
        number++;
        parsed = strchr(line, '\n') || feof(file)
                     ? parse_line(&parser, line, &cause)
                     : text_fail(&cause, "this line is too long, or is not text");
    }
    if (!parsed)
        text_fail(error, "%s:%u: %s", path, number, cause);
    else if (ferror(file))
        parsed = text_fail(error, "%s: %s", path, strerror(errno));
    free(cause);
    (void)fclose(file);
    return parsed;
}
