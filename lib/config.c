/* config.c: parses the config file, and refuses values that were probably not meant as typed. */
#include "lib/config.h"

#include "lib/base.h"
#include "lib/lines.h"
#include "lib/text.h"

#include <coord/bytes.h>

#include <ctype.h>
#include <stdlib.h>

static const struct section {
    const char *name;
    char joiner; /* Between the words of its names: flags have -, and mount options _. */
} sections[] = {{CONFIG_SERVER, '-'}, {CONFIG_MOUNT, '_'}};

struct parser {
    const char *wanted;
    const struct section *section;
    config_setter *set;
    void *context;
    struct buffer names; /* The names that have been set, each followed by a NUL. */
};

static bool enter_section(struct parser *p, char *line, char **error)
{
    char *rest = line + 1;
    const char *name = lines_trim(strsep(&rest, "]"));

    for (size_t i = 0; rest && strchr("#;", *lines_trim(rest)) && i < COUNT(sections); i++) {
        p->section = &sections[i];
        if (strcasecmp(name, p->section->name) == 0)
            return true;
    }
    return text_fail(error, "the sections are [" CONFIG_SERVER "] and [" CONFIG_MOUNT "]");
}

static void respell(char *name, char joiner)
{
    if (strncasecmp(name, "x-", 2) == 0) /* mount(8) keeps these names for other programs. */
        return;
    for (char *at = name; *at; at++)
        *at = (char)(strchr("-_", *at) && at != name ? joiner : tolower((unsigned char)*at));
}

static bool is_repeated(struct parser *p, const char *name)
{
    const char *names = (const char *)p->names.at;

    for (size_t at = 0; at < p->names.len; at += strlen(names + at) + 1) {
        if (strcmp(names + at, name) == 0)
            return true;
    }
    buffer_put(&p->names, name, strlen(name) + 1);
    return false;
}

static bool starts_with_any(const char *text, const char *const *starts)
{
    while (*starts && strncmp(text, *starts, strlen(*starts)) != 0)
        starts++;
    return *starts;
}

/* Refuses quotes, comments and the like in a value. They would become part of a path, and a server
 * would start in a new, empty directory. */
static bool check_value(const char *name, const char *value, char **error)
{
    static const char *const quotes[] = {"\"",     "'",      "`",      "\u2018",
                                         "\u201c", "\u201e", "\u00ab", NULL};
    static const char *const comments[] = {";", " #", "\t#", "# ", " //", "\t//", " -- ", NULL};
    static const char LATIN1_NO_BREAK_SPACE = '\xa0';

    if (starts_with_any(value, quotes))
        return text_fail(error, "write the value of %s without quotes", name);
    if (*value == '=' || *value == '>')
        return text_fail(error, "write one = between %s and its value", name);
    if (*value == '~' || *value == '$' || strstr(value, "${"))
        return text_fail(error, "write the value of %s in full: ~ and $ are not expanded", name);
    for (const char *at = value; *at; at++) {
        bool follows_ascii = at == value || isascii(at[-1]);
        if (starts_with_any(at, comments) || *value == '#')
            return text_fail(
                error, "put the comment after %s on a line of its own, and no ; after the value",
                name);
        if (lines_invisible_length(at) > 0 || (iscntrl((unsigned char)*at) && *at != '\t') ||
            (*at == LATIN1_NO_BREAK_SPACE && follows_ascii))
            return text_fail(error, "the value of %s holds an invisible character; type it again",
                             name);
    }
    if (*value == '/' && strchr(",\\\"'", value[strlen(value) - 1]))
        return text_fail(error, "remove the %c after the value of %s", value[strlen(value) - 1],
                         name);
    return true;
}

static bool parse_line(void *context, char *line, char **error)
{
    struct parser *p = context;

    if (*line == '[')
        return enter_section(p, line, error);
    if (!p->section)
        return text_fail(error,
                         "a setting belongs under [" CONFIG_SERVER "] or [" CONFIG_MOUNT "]");
    if (strcmp(p->section->name, p->wanted) != 0)
        return true;

    char *name = lines_trim(strsep(&line, "="));
    const char *value = line ? lines_trim(line) : NULL;

    respell(name, p->section->joiner);
    if (is_repeated(p, name))
        return text_fail(error, "%s is set twice; remove one", name);
    return (!value || check_value(name, value, error)) && p->set(p->context, name, value, error);
}

bool config_read(const char *path, const char *section, config_setter *set, void *context,
                 char **error)
{
    struct parser parser = {.wanted = section, .set = set, .context = context};
    bool parsed = lines_read_file(path, parse_line, &parser, error);

    buffer_free(&parser.names);
    return parsed;
}

bool config_switch(const char *name, const char *value, bool *is_on, char **error)
{
    static const char *const words[][2] = {
        {"false", "true"}, {"no", "yes"}, {"off", "on"}, {"0", "1"}};

    for (size_t i = 0; i < COUNT(words); i++) {
        *is_on = !value || strcasecmp(value, words[i][1]) == 0;
        if (*is_on || strcasecmp(value, words[i][0]) == 0)
            return true;
    }
    return text_fail(error, "%s takes true or false, not '%s'", name, value);
}
