#include "fs/cli/io/txn_line.h"

#include "fs/cli/io/args.h"
#include "fs/cli/io/report.h"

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

/* Unquotes the word at *text in place, and moves *text past it. */
static char *take_word(char **text)
{
    char *word = *text, *from = word, *to = word, quote = '\0';

    while (*from && (quote || !strchr(BLANKS, *from))) {
        char c = *from++;
        if (c == quote)
            quote = '\0';
        else if (!quote && (c == '"' || c == '\''))
            quote = c;
        else
            *to++ = quote == '"' && c == '\\' ? take_escape(&from) : c;
    }
    if (quote)
        report_usage("missing closing %c", quote);
    *text = from + (*from != '\0');
    *to = '\0';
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
    line.names_file = file_index >= 0;
    if (line.names_file && file_index != line.count - 1)
        report_usage("< needs one file name, at the end of the line");
    return line;
}
