/* moment.c: parses a moment of the history: a zxid, a duration or a time. GLib could read the
 * times, but `coord` would take longer to start. */
#include <coord/past.h>

#include "lib/text.h"

#include <ctype.h>
#include <time.h>

enum { NS_PER_MS = 1000000, NS_PER_S = 1000000000, DECIMAL = 10 };

static const char *take_fraction(const char *text, int64_t *ns)
{
    if ((*text != '.' && *text != ',') || !isdigit((unsigned char)text[1]))
        return text;
    for (int64_t unit = NS_PER_S / DECIMAL; isdigit((unsigned char)*++text); unit /= DECIMAL)
        *ns += (*text - '0') * unit;
    return text;
}

/* strptime() takes February 30, which timegm() then turns into another day. */
static bool parse_time(const char *text, uint64_t *since_1970_ns)
{
    struct tm date = {0}, zone = {0};
    int64_t ns = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &date);

    if (rest && (*rest == 'T' || *rest == ' '))
        rest = strptime(rest + 1, "%H:%M", &date);
    if (rest && *rest == ':' && (rest = strptime(rest + 1, "%S", &date)))
        rest = take_fraction(rest, &ns);
    bool has_zone = rest && *rest != '\0';
    if (has_zone)
        rest = strptime(rest, "%z", &zone);
    if (!rest || *rest != '\0')
        return false;

    int day = date.tm_mday;
    date.tm_isdst = -1;
    time_t seconds = has_zone ? timegm(&date) - zone.tm_gmtoff : mktime(&date);
    if (date.tm_mday != day || seconds < 0 || seconds >= INT64_MAX / NS_PER_S)
        return false;
    *since_1970_ns = (uint64_t)(seconds * NS_PER_S + ns);
    return true;
}

bool coord_moment_parse(const char *text, struct coord_moment *moment)
{
    int64_t ms = 0;

    *moment = (struct coord_moment){.kind = COORD_AT_ZXID};
    if (text[strspn(text, "0123456789.")] == '\0')
        return text_to_number(text, 0, INT64_MAX, &moment->value);
    if (strcmp(text, COORD_NAME_NOW) == 0 || text_to_duration_ms(text, &ms)) {
        *moment = (struct coord_moment){COORD_AT_AGO, (uint64_t)ms * NS_PER_MS};
        return ms <= INT64_MAX / NS_PER_MS;
    }
    moment->kind = COORD_AT_TIME;
    return parse_time(text, &moment->value);
}
