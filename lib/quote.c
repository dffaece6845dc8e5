/* quote.c: prints users' bytes with escapes, as text or as JSON. */
#include "lib/quote.h"

#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <wchar.h>
#include <wctype.h>

enum { UNICODE_MAX = 0x10ffff };

/* Returns the length of the character at the start of value, or 0 if that is not UTF-8. */
static size_t decode(struct bytes value, wchar_t *character)
{
    static locale_t utf8;
    mbstate_t state = {0};

    *character = value.at[0];
    if (isascii(value.at[0]))
        return 1;
    if (!utf8)
        uselocale(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0));
    size_t len = mbrtowc(character, (const char *)value.at, value.len, &state);
    return len <= value.len && *character <= UNICODE_MAX ? len : 0;
}

static void quote(struct bytes value, bool json)
{
    for (struct reader rest = reader_of(value); reader_has_more(&rest);) {
        wchar_t character;
        size_t len = decode(rest.rest, &character);
        struct bytes taken = reader_take(&rest, len > 0 ? len : 1);

        if (len == 0) {
            printf(json ? "\\udc%02x" : "\\x%02x", taken.at[0]);
        } else if (character == '\n' || character == '\t') {
            fputs(character == '\n' ? "\\n" : "\\t", stdout);
        } else if (character == '\\' || (json && character == '"')) {
            printf("\\%c", (char)character);
        } else if (!iswcntrl((wint_t)character)) {
            fwrite(taken.at, 1, taken.len, stdout);
        } else if (json) {
            printf("\\u%04x", (unsigned)character);
        } else {
            for (size_t i = 0; i < taken.len; i++)
                printf("\\x%02x", taken.at[i]);
        }
    }
}

void quote_text(struct bytes value)
{
    quote(value, false);
}

void quote_json(struct bytes value)
{
    putchar('"');
    quote(value, true);
    putchar('"');
}
