/* text.c: formats strings, and parses numbers, sizes and durations. */
#include "lib/text.h"

#include "lib/base.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DECIMAL = 10 };

__attribute__((format(printf, 1, 0))) static char *format_list(const char *format,
                                                               va_list arguments)
{
    char *text;

    return allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

bool text_fail(char **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    *error = format_list(format, arguments);
    va_end(arguments);
    return false;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

bool text_to_number(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
    char *end;

    errno = 0;
    *number = strtoull(text, &end, DECIMAL);
    return isdigit((unsigned char)*text) && *end == '\0' && errno == 0 && min <= *number &&
           *number <= max;
}

/* Returns 0 for an unknown unit. "M" is left unknown, since it means months to some. */
static double unit_ms(const char *name, size_t len)
{
    static const struct {
        double ms;
        const char *names[5];
    } units[] = {
        {1, {"ms", "msec"}},
        {1e3, {"s", "sec", "secs", "second", "seconds"}},
        {60e3, {"m", "min", "mins", "minute", "minutes"}},
        {3600e3, {"h", "hr", "hour", "hours"}},
        {86400e3, {"d", "day", "days"}},
        {604800e3, {"w", "week", "weeks"}},
    };

    if (len == 1 && *name == 'M')
        return 0;
    for (size_t i = 0; i < COUNT(units); i++) {
        for (size_t n = 0; n < COUNT(units[i].names) && units[i].names[n]; n++) {
            if (strlen(units[i].names[n]) == len && strncasecmp(units[i].names[n], name, len) == 0)
                return units[i].ms;
        }
    }
    return 0;
}

bool text_to_duration_ms(const char *text, int64_t *ms)
{
    static const double TOTAL_MS_MAX = 1e12;
    const char *at = text;
    double total = 0;

    do {
        char *end;
        double number = strtod(at, &end);
        if (end == at || !(number >= 0) || memchr(at, 'x', (size_t)(end - at)))
            return false;
        const char *unit = end + strspn(end, " ");
        size_t len = 0;
        while (isalpha((unsigned char)unit[len]))
            len++;
        double factor = at == text && *unit == '\0' ? unit_ms("s", 1) : unit_ms(unit, len);
        total += number * factor;
        if (factor == 0 || total > TOTAL_MS_MAX)
            return false;
        at = unit + len;
    } while (*at);
    *ms = MAX((int64_t)(total + 0.5), total > 0);
    return true;
}

bool text_to_size(const char *text, uint64_t *bytes)
{
    enum { BITS_A_UNIT = 10 };
    static const char units[] = "BKMGT";
    size_t digit_count = strspn(text, "0123456789");
    const char *unit = text + digit_count + strspn(text + digit_count, " ");
    const char *found = *unit ? strchr(units, toupper((unsigned char)*unit)) : units;

    if (!found)
        return false;
    int shift = (int)(found - units) * BITS_A_UNIT;
    const char *rest = *unit ? unit + 1 : unit;
    char *digits = allocated(strndup(text, digit_count));
    bool is_size =
        (!*rest || (shift > 0 && (strcasecmp(rest, "B") == 0 || strcasecmp(rest, "iB") == 0))) &&
        text_to_number(digits, 0, (uint64_t)INT64_MAX >> shift, bytes);

    free(digits);
    if (is_size)
        *bytes <<= shift;
    return is_size;
}

char *text_absolute_path(const char *path)
{
    char directory[PATH_MAX];

    if (path[0] == '/' || !getcwd(directory, sizeof directory))
        return allocated(strdup(path));
    return text_format("%s/%s", directory, path);
}
