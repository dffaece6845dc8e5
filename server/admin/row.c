/* row.c: prints the fields of one row of a list, as words or as JSON. */
#include "server/admin/row.h"

#include "lib/quote.h"
#include "server/admin/command.h"

#include <inttypes.h>
#include <stdio.h>

enum { MS_A_SECOND = 1000 };

struct bytes row_keep(GStringChunk *texts, struct bytes text)
{
    if (text.len == 0)
        return (struct bytes){0};
    return bytes_of(g_string_chunk_insert_len(texts, (const char *)text.at, (gssize)text.len),
                    text.len);
}

void row_name(struct row *row, const char *name)
{
    if (row->json)
        printf("%c\"%s\":", row->fields > 0 ? ',' : '{', name);
    else
        printf("%s%s=", row->fields > 0 ? " " : "", name);
    row->fields++;
}

void row_unknown(struct row *row, const char *name)
{
    row_name(row, name);
    (void)fputs(row->json ? "null" : "-", stdout);
}

void row_text(struct row *row, const char *name, struct bytes text)
{
    if (text.len == 0) {
        row_unknown(row, name);
        return;
    }
    row_name(row, name);
    (row->json ? quote_json : command_print_word)(text);
}

void row_number(struct row *row, const char *name, uint64_t number)
{
    row_name(row, name);
    printf("%" PRIu64, number);
}

void row_seconds(struct row *row, const char *name, uint64_t ms)
{
    row_name(row, name);
    printf("%.15g", (double)ms / MS_A_SECOND);
}

void row_end(struct row *row)
{
    puts(row->json ? "}" : "");
    row->fields = 0;
}
