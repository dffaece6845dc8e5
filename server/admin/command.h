/* command.h: coordd's command line and config file, checked against what one verb takes. */
#pragma once

#include <coord/bytes.h>

/* 0 is success, and 1 a failure or a degraded cluster. */
enum { EXIT_USAGE = 2, EXIT_NO_SERVICE = 3 };

enum flag {
    FLAG_CONFIG,
    FLAG_KEYS,
    FLAG_INSECURE,
    FLAG_DATA,
    FLAG_ID,
    FLAG_CLUSTER,
    FLAG_LISTEN,
    FLAG_QUOTA,
    FLAG_HISTORY_AGE,
    FLAG_HISTORY_SIZE,
    FLAG_MAX_CONNECTIONS,
    FLAG_METRICS,
    FLAG_ZK,
    FLAG_ZK_ROOT,
    FLAG_ZK_INSECURE,
    FLAG_ZK_MIN_TIMEOUT,
    FLAG_ZK_MAX_TIMEOUT,
    FLAG_ZK_CONTAINER_SWEEP,
    FLAG_SERVER_END, /* Those above belong to `serve`, and to the config file. */
    FLAG_OBSERVER = FLAG_SERVER_END,
    FLAG_FROM,
    FLAG_CREDENTIALS,
    FLAG_RENEW,
    FLAG_DAYS,
    FLAG_JUMP,
    FLAG_AUTHORITY,
    FLAG_OUT,
    FLAG_RW,
    FLAG_RO,
    FLAG_UID,
    FLAG_GID,
    FLAG_JSON,
    FLAG_END,
};

#define FLAG_BIT(flag) (UINT64_C(1) << (flag))

struct given_flag {
    enum flag flag;
    const char *value;
};

struct command {
    char *flags[FLAG_END]; /* NULL if not given; "" for one that takes no value. */
    char *servers;         /* As given, or else the addresses of the config file's cluster. */
    const char *operand;
    char *const *more;        /* The operands that follow that one. */
    struct given_flag *given; /* All of the command line's, for flags that may be repeated. */
    size_t given_count;
};

struct verb {
    const char *name; /* One word, or two. */
    bool takes_servers, takes_operand;
    int more_operands;
    uint64_t flags; /* The FLAG_BIT() of each that it takes. */
    const char *synopsis, *help;
    int (*run)(const struct command *command); /* Returns the exit status. */
};

/* Parses what follows the verb's name, whose last word is argv[0], then runs it or shows help. */
int command_run(const struct verb *verb, int argc, char **argv);

/* Logs the line, frees it, and returns the status. */
int command_fail(int status, char *error);

/* Leaves *number alone if the flag was not given. On failure *error is one line, which the caller
 * frees. */
bool command_number(const struct command *c, enum flag flag, uint64_t min, uint64_t max,
                    uint64_t *number, char **error);

/* Prints a user's text so that it cannot pass for other fields, or steer a terminal. */
void command_print_word(struct bytes text);
