#include "fs/cli/io/args.h"

#include "fs/cli/io/report.h"
#include "fs/cli/io/stream.h"
#include "lib/base.h"
#include "lib/text.h"

#include <coord/limits.h>

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONG_OPTION_BASE = 256, LABEL_BYTES_MAX = 64 };

static const struct option_spec {
    const char *name;
    char letter;
    const char *argument, *help;
} specs[OPTION_IDS] = {
    [OPTION_EPHEMERAL] = {"ephemeral", 'e', NULL, "remove it when this mount's session ends"},
    [OPTION_SEQUENTIAL] = {"sequential", 's', NULL, "add the directory's next number to its name"},
    [OPTION_TTL] = {"ttl", 0, "TIME", "remove it that long after its last write"},
    [OPTION_PARENTS] = {"parents", 'p', NULL, "make missing parent directories"},
    [OPTION_CREATE] = {"create", 'c', NULL, "create the file if it is missing"},
    [OPTION_IF_VERSION] = {"if-version", 0, "N", "only if its version is N"},
    [OPTION_FIELD] = {"field", 'f', "NAME", "print only that field's value"},
    [OPTION_GONE] = {"gone", 0, NULL, "until PATH does not exist"},
    [OPTION_COUNT] = {"count", 0, "N", "until the directory has at least N children"},
    [OPTION_EMPTY] = {"empty", 0, NULL, "until the directory has no children"},
    [OPTION_PREFIX] = {"prefix", 0, "TEXT", "count only the names that start with TEXT"},
    [OPTION_CHANGED] = {"changed", 0, NULL, "until its data or its list of children changes"},
    [OPTION_FROM_VERSION] = {"from-version", 0, "N",
                             "with --changed: also if its version is not N"},
    [OPTION_OR] = {"or", 0, "OTHER", "or until the path OTHER exists"},
    [OPTION_RECURSIVE] = {"recursive", 'r', NULL, "also everything below the directory"},
    [OPTION_EXIT_ON_ERROR] = {"exit-on-error", 0, NULL, "exit with CMD's status when it fails"},
    [OPTION_SHARED] = {"shared", 0, NULL, "take the lock for reading, with other readers"},
    [OPTION_NO_WAIT] = {"no-wait", 'n', NULL, "fail if the lock is not free"},
    [OPTION_SLOTS] = {"slots", 0, "N", "let up to N callers run at once"},
    [OPTION_NAME] = {"name", 0, "NAME", "this caller's name in messages (HOST:PID)"},
    [OPTION_MAX_ATTEMPTS] = {"max-attempts", 0, "N", "move an item to DIR/.failed after N tries"},
    [OPTION_RETRY_DELAY] = {"retry-delay", 0, "TIME",
                            "retry a failed item after that long (5s), doubling"},
    [OPTION_LOOP] = {"loop", 0, NULL, "keep taking items"},
    [OPTION_RUN] = {"run", 0, NULL, "store CMD's output, if CMD succeeds"},
    [OPTION_HEALTH_CHECK] = {"check", 0, "'CMD'", "list PATH only while this shell command passes"},
    [OPTION_CHECK_INTERVAL] = {"every", 0, "TIME", "how often to check; also its time limit (2s)"},
    [OPTION_DRAIN] = {"drain", 0, "TIME", "wait between removing PATH and stopping CMD"},
    [OPTION_SETTLE] = {"settle", 0, "TIME", "run CMD once changes pause that long (250ms)"},
    [OPTION_OUTPUT] = {"output", 'o', "FILE", "replace FILE with CMD's output, if that differs"},
    [OPTION_OUTPUT_CHECK] = {"check", 0, "'CMD'",
                             "only if this shell command accepts $COORD_OUTPUT"},
    [OPTION_THEN] = {"then", 0, "'CMD'", "run this shell command after replacing FILE"},
    [OPTION_PERIOD] = {"every", 0, "TIME", "the length of a period, such as 1h or 1d"},
    [OPTION_RETRY] = {"retry", 0, NULL, "wait, and take over if the first run fails"},
    [OPTION_REJOIN] = {"rejoin", 0, NULL, "be a candidate again after losing the lead"},
    [OPTION_PATCH] = {"patch", 'p', NULL, "show how each change altered the value"},
    [OPTION_DRY_RUN] = {"dry-run", 'n', NULL, "print what would change, and change nothing"},
    [OPTION_TO] = {"to", 0, "WHEN", "the moment to go back to"},
    [OPTION_AT] = {"at", 0, "WHEN", "the moment to copy (now)"},
    [OPTION_JSON] = {"json", 0, NULL, "print JSON, one object a line"},
    [OPTION_TIMEOUT] = {"timeout", 't', "TIME", "stop waiting after that long"},
    [OPTION_FAIL_STATUS] = {"fail-status", 'E', "N", "exit N, not 1, if the condition is not met"},
    [OPTION_QUIET] = {"quiet", 'q', NULL, "say nothing if the condition is not met"},
    [OPTION_HELP] = {"help", 'h', NULL, "print this help"},
    [OPTION_VERSION] = {"version", 0, NULL, "print the version"},
};

struct parser {
    char letters[2 * OPTION_IDS + sizeof "+:"];
    struct option words[OPTION_IDS + 1];
    /* The set that this verb takes. A letter can mean another option to another verb. */
    uint64_t options;
};

static void parser_init(struct parser *parser, uint64_t options)
{
    *parser = (struct parser){.letters = "+:", .options = options};
    char *letter = strchr(parser->letters, '\0');
    struct option *word = parser->words;

    for (int id = 0; id < OPTION_IDS; id++) {
        if (!(options & UINT64_C(1) << id))
            continue;
        *word++ = (struct option){specs[id].name, specs[id].argument != NULL, NULL,
                                  LONG_OPTION_BASE + id};
        if (specs[id].letter)
            *letter++ = specs[id].letter;
        if (specs[id].letter && specs[id].argument)
            *letter++ = ':';
    }
    optind = 0;
    /* Makes getopt forget the last command line. */
    getopt_long(1, (char *[]){"", NULL}, parser->letters, parser->words, NULL);
}

bool args_is_option(const char *word)
{
    return word[0] == '-' && word[1] != '\0' && !isdigit((unsigned char)word[1]) &&
           strcmp(word, "--") != 0;
}

static void take_option(struct args *args, const struct parser *parser, int argc, char **argv)
{
    const char *word = argv[optind];
    int code = getopt_long(argc, argv, parser->letters, parser->words, NULL);

    if (code == ':')
        report_usage("%s needs a value", word);
    for (int id = 0; id < OPTION_IDS; id++) {
        if (code == LONG_OPTION_BASE + id ||
            (code == specs[id].letter && parser->options & UINT64_C(1) << id)) {
            args->options[id] = specs[id].argument ? optarg : "";
            if (specs[id].argument && !*optarg && id != OPTION_PREFIX)
                report_usage("the value of --%s is empty", specs[id].name);
            return;
        }
    }
    if (!args->verb)
        report_usage("unknown option %s; see coord --help", word);
    report_usage("unknown option %s; usage: %s %s", word, args->verb->name, args->verb->synopsis);
}

int args_parse_leading(struct args *args, int argc, char **argv)
{
    struct parser parser;

    parser_init(&parser, TAKES_COMMON | TAKES(TIMEOUT) | TAKES(VERSION));
    while (optind < argc && args_is_option(argv[optind]))
        take_option(args, &parser, argc, argv);
    return optind;
}

/* The verb as the options so far have changed it: with --run, a command replaces its last
 * operand. */
static struct verb shape_of(const struct args *args)
{
    struct verb shape = *args->verb;

    if (args->options[OPTION_RUN]) {
        shape.operands_min = --shape.operands_max;
        shape.command = COMMAND_REQUIRED;
    }
    return shape;
}

static void check_shape(const struct args *args)
{
    const struct verb shape = shape_of(args), *verb = &shape;
    const char *problem = NULL;

    if (args->operand_count < verb->operands_min)
        problem = "missing operand";
    else if (args->operand_count > verb->operands_max)
        problem = "too many operands";
    else if (args->command ? !args->command[0] : verb->command == COMMAND_REQUIRED)
        problem = "missing command";
    else if (args->options[OPTION_TIMEOUT] && !(verb->options & TAKES(TIMEOUT)))
        problem = "--timeout is for verbs that wait";
    if (problem && !args->options[OPTION_HELP])
        report_usage("%s; usage: %s %s", problem, verb->name, verb->synopsis);
}

void args_parse(struct args *args, const struct verb *verb, int argc, char **argv)
{
    struct parser parser;
    bool options_over = false;

    args->verb = verb;
    args->operands = argv;
    parser_init(&parser, verb->options);
    while (optind < argc && !args->command) {
        struct verb shape = shape_of(args);
        char *word = argv[optind];
        bool is_divider = !options_over && strcmp(word, "--") == 0;
        if (!options_over && args_is_option(word)) {
            take_option(args, &parser, argc, argv);
        } else if (shape.command != COMMAND_NONE &&
                   (is_divider || args->operand_count == shape.operands_max)) {
            args->command = argv + optind + is_divider;
        } else {
            if (!is_divider)
                args->operands[args->operand_count++] = word;
            options_over |= is_divider || verb->options_first;
            optind++;
        }
    }
    args->operands[args->operand_count] = NULL;
    check_shape(args);
}

void args_describe(uint64_t options)
{
    for (int id = 0; id < OPTION_IDS; id++) {
        const struct option_spec *spec = &specs[id];
        char label[LABEL_BYTES_MAX], letter[] = {'-', spec->letter, ',', '\0'};
        if (!(options & UINT64_C(1) << id))
            continue;
        snprintf(label, sizeof label, "%3s --%s %s", spec->letter ? letter : "", spec->name,
                 spec->argument ? spec->argument : "");
        printf("  %-24s %s\n", label, spec->help);
    }
}

void args_at_most_one(const struct args *args, uint64_t options)
{
    const char *first = NULL;

    for (int id = 0; id < OPTION_IDS; id++) {
        if (!(options & UINT64_C(1) << id) || !args->options[id])
            continue;
        if (first)
            report_usage("--%s and --%s do not go together", first, specs[id].name);
        first = specs[id].name;
    }
}

uint64_t args_number(const char *what, const char *text, uint64_t min, uint64_t max)
{
    uint64_t number;

    if (!text_to_number(text, min, max, &number))
        report_usage("%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", what,
                     min, max, text);
    return number;
}

uint64_t args_option_number(const struct args *args, enum option_id id, uint64_t min, uint64_t max)
{
    char label[LABEL_BYTES_MAX];

    snprintf(label, sizeof label, "--%s", specs[id].name);
    return args_number(label, args->options[id], min, max);
}

int64_t args_option_ms(const struct args *args, enum option_id id)
{
    int64_t ms;

    if (!text_to_duration_ms(args->options[id], &ms))
        report_usage("--%s must be a time, such as 30, 0.5, 250ms, 5m, 2h or 1d, not '%s'",
                     specs[id].name, args->options[id]);
    return ms;
}

int64_t args_option_ms_or(const struct args *args, enum option_id id, int64_t default_ms)
{
    return args->options[id] ? args_option_ms(args, id) : default_ms;
}

void args_require(const struct args *args, uint64_t options, enum option_id needed)
{
    for (int id = 0; id < OPTION_IDS; id++) {
        if ((options & UINT64_C(1) << id) && args->options[id] && !args->options[needed])
            report_usage("--%s needs --%s", specs[id].name, specs[needed].name);
    }
}

struct bytes args_data(const char *operand)
{
    static struct buffer input;

    if (!operand || strcmp(operand, "-") != 0)
        return bytes_of_text(operand ? operand : "");
    int error = stream_read(STDIN_FILENO, COORD_DATA_BYTES_MAX, &input);
    if (error != 0)
        exit(report_error(error, "standard input"));
    return buffer_bytes(&input);
}

void args_check_name(const char *name)
{
    if (*name == '\0' || strchr(name, '\n') || strlen(name) > COORD_NAME_BYTES_MAX)
        report_usage("NAME must be one line of 1 to %d bytes", COORD_NAME_BYTES_MAX);
}
