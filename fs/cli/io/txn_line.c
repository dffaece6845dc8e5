#include "fs/cli/io/txn_line.h"

#include "fs/cli/io/args.h"
#include "fs/cli/io/report.h"
#include "lib/lines.h"

#include <ctype.h>
#include <stdlib.h>

enum { HEXADECIMAL = 16 };

#define BLANKS " \t"

/* Reads what follows a backslash in double quotes. */
static char take_escape(char **from)
{
    static const char letters[] = "ntr\\\"", meanings[] = "\n\t\r\\\"";
    char *at = *from;
    const char *letter = *at ? strchr(letters, *at) : NULL;

    if (letter) {
        *from += 1;
        return meanings[letter - letters];
    }
    if (*at != 'x' || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
        report_usage("unknown escape; there are \\n, \\t, \\r, \\\\, \\\" and \\xHH");
    char byte = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, HEXADECIMAL);
    if (byte == '\0')
        report_usage("a word cannot hold \\x00; give the data as < FILE");
    *from += 3;
    return byte;
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static bool ends_word(char c)
{
    return strchr(BLANKS, c);
}

/* Returns the end of a word that is not quoted. A shell would drop the quotes of {"a":1}, and their
 * writer may or may not have meant that, so such a word is refused. */
static char *skip_bare_word(char *at)
{
    if (strncmp(at, "\u201c", strlen("\u201c")) == 0 ||
        strncmp(at, "\u2018", strlen("\u2018")) == 0)
        report_usage("a word starts with a curly quote; use ' or \" around the word");
    for (; !ends_word(*at); at++) {
        if (is_quote(*at))
            report_usage("a word holds %c; put the whole word in %s", *at,
                         *at == '"' ? "'...'" : "\"...\"");
        if (lines_invisible_length(at) > 0)
            report_usage("a word holds an invisible character; remove it, or quote the word");
    }
    return at;
}

/* Unquotes the word at `from` in place, and returns where it ended. The two kinds of quotes may
 * take turns, as in 'it'"'"'s', which is how programs quote text for a shell. */
static char *unquote_word(char *from)
{
    char *to = from;

    for (char quote = '\0'; !ends_word(*from); from++) {
        if (!is_quote(*from) || *from == quote)
            report_usage("text follows a closing %c; put the whole word in one pair of quotes",
                         quote);
        for (quote = *from++; *from != quote;) {
            char c = *from++;
            if (c == '\0')
                report_usage("missing closing %c", quote);
            *to++ = quote == '"' && c == '\\' ? take_escape(&from) : c;
        }
    }
    *to = '\0';
    return from;
}

/* Ends the word at *text with a NUL, and moves *text past it. */
static char *take_word(char **text)
{
    char *word = *text, *end = is_quote(*word) ? unquote_word(word) : skip_bare_word(word);

    *text = end + (*end != '\0');
    *end = '\0';
    return word;
}

struct txn_line txn_line_split(char *text)
{
    struct txn_line line = {0};
    int file_index = -1;

    while (*(text += strspn(text, BLANKS)) && *text != '#') {
        if (*text == '<' && file_index < 0) {
            file_index = line.count;
            text++;
        } else if (line.count < LINE_WORDS_MAX) {
            bool is_bare = *text == '-' && file_index < 0;
            char *word = line.words[line.count++] = take_word(&text);
            line.ends_in_option = is_bare && args_is_option(word);
        } else {
            report_usage("too many words; quote data that holds spaces");
        }
    }
    if (*text == '#' && line.count > 0 && (text[1] == '\0' || !ends_word(text[1])))
        report_usage("a word starts with #; quote it, or put a space after # for a comment");
    line.names_file = file_index >= 0;
    if (line.names_file && file_index != line.count - 1)
        report_usage("< needs one file name, at the end of the line");
    return line;
}
