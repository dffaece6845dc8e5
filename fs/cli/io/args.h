/* args.h: coord's verbs and options, and the parser of a command line or a transaction's line.
 * Bad usage is reported here, and ends the process. */
#pragma once

#include <coord/bytes.h>

enum option_id {
    OPTION_EPHEMERAL,
    OPTION_SEQUENTIAL,
    OPTION_TTL,
    OPTION_PARENTS,
    OPTION_CREATE,
    OPTION_IF_VERSION,
    OPTION_FIELD,
    OPTION_GONE,
    OPTION_COUNT,
    OPTION_EMPTY,
    OPTION_PREFIX,
    OPTION_CHANGED,
    OPTION_FROM_VERSION,
    OPTION_OR,
    OPTION_RECURSIVE,
    OPTION_EXIT_ON_ERROR,
    OPTION_SHARED,
    OPTION_NO_WAIT,
    OPTION_SLOTS,
    OPTION_NAME,
    OPTION_MAX_ATTEMPTS,
    OPTION_RETRY_DELAY,
    OPTION_LOOP,
    OPTION_RUN,
    OPTION_HEALTH_CHECK,
    OPTION_CHECK_INTERVAL,
    OPTION_DRAIN,
    OPTION_SETTLE,
    OPTION_OUTPUT,
    OPTION_OUTPUT_CHECK,
    OPTION_THEN,
    OPTION_PERIOD,
    OPTION_RETRY,
    OPTION_REJOIN,
    OPTION_PATCH,
    OPTION_DRY_RUN,
    OPTION_TO,
    OPTION_AT,
    OPTION_JSON,
    OPTION_TIMEOUT,
    OPTION_FAIL_STATUS,
    OPTION_QUIET,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_IDS,
};

#define TAKES(option) (UINT64_C(1) << OPTION_##option)
#define TAKES_COMMON (TAKES(FAIL_STATUS) | TAKES(QUIET) | TAKES(HELP))

struct args;

struct verb {
    const char *name;                    /* One word or two. */
    int (*run)(const struct args *args); /* Returns the exit status. */
    const char *synopsis;
    uint64_t options;
    int operands_min, operands_max;
    enum { COMMAND_NONE, COMMAND_OPTIONAL, COMMAND_REQUIRED } command;
    bool options_first; /* After the first operand, no word is an option. */
    const char *summary, *details, *example;
};

struct args {
    const struct verb *verb;
    const char *options[OPTION_IDS]; /* The argument, "" for a flag, or NULL if not given. */
    char **operands;                 /* Ends with NULL. */
    int operand_count;
    char **command; /* The words of CMD, or NULL if there is none. */
};

/* Whether the word looks like an option. Negative numbers, "-" and "--" do not. */
bool args_is_option(const char *word);

/* Reads the options that come before a verb. Returns the index of the first other word. */
int args_parse_leading(struct args *args, int argc, char **argv);

/* Reads what follows the verb, which is argv[0], and gathers the operands at argv's front. */
void args_parse(struct args *args, const struct verb *verb, int argc, char **argv);

/* Prints a line of help for each option in the set, which is made of TAKES() bits. */
void args_describe(uint64_t options);

/* Refuses a command line that has more than one option of the set. */
void args_at_most_one(const struct args *args, uint64_t options);

uint64_t args_number(const char *what, const char *text, uint64_t min, uint64_t max);
uint64_t args_option_number(const struct args *args, enum option_id id, uint64_t min, uint64_t max);

/* Reads a duration: seconds, or a number with a unit. */
int64_t args_option_ms(const struct args *args, enum option_id id);
int64_t args_option_ms_or(const struct args *args, enum option_id id, int64_t default_ms);

/* Refuses any option of the set unless option `needed` is given too. */
void args_require(const struct args *args, uint64_t options, enum option_id needed);

/* The value of a DATA operand: nothing for NULL, and all of stdin for "-". */
struct bytes args_data(const char *operand);

/* Refuses a NAME that would not be one line. */
void args_check_name(const char *name);
