/* main.c: coord, the shell's helper. It finds the verb, applies the options that all verbs share,
 * and prints help. It reaches the cluster only through a mount, with its user's permissions.
 * Each folder includes only those below it in this list:
 *   verbs/    one file for each verb, with its help
 *   release/  makes a whole tree equal to another
 *   run/      runs a user's command, also under a lock
 *   wait/     waits for the tree to change, and through outages
 *   write/    builds and commits transactions
 *   read/     finds paths on a mount, and reads nodes
 *   io/       the command line, messages, paths as text, and streams */
#include "fs/cli/io/report.h"
#include "fs/cli/run/command.h"
#include "fs/cli/verbs/recipe.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/deadline.h"
#include "lib/base.h"

#include <coord/limits.h>

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const struct verb *const verbs[] = {
    &verb_create,  &verb_set,       &verb_rm,         &verb_stat, &verb_tree,   &verb_txn,
    &verb_wait,    &verb_watch,     &verb_register,   &verb_lock, &verb_elect,  &verb_once,
    &verb_barrier, &verb_queue_put, &verb_queue_take, &verb_log,  &verb_revert, &verb_publish,
    &verb_export,  &verb_purge,     &verb_quota,
};

static void print_summary(const struct verb *verb)
{
    printf("  %-12s %s\n", verb->name, verb->summary);
}

static void print_overview(void)
{
    puts("usage: coord VERB [OPTION...] [OPERAND...]\n\n"
         "Coordinates processes on many hosts through a coordfs mount.\n\nVerbs:");
    for (size_t i = 0; i < COUNT(verbs); i++)
        print_summary(verbs[i]);
    recipe_each(print_summary);
    puts("\nOptions:");
    args_describe(TAKES_COMMON | TAKES(TIMEOUT) | TAKES(VERSION));
    puts("\nExit status: 0 success, 1 condition not met, timeout or other error, 2 bad usage,\n"
         "3 outage or no mount. A verb that runs a command exits with that command's status.\n\n"
         "`coord VERB --help` says more, with an example. See also coord(1).");
}

static void print_help(const struct verb *verb)
{
    printf("usage: coord %s %s\n\n%s.\n%s\n\nOptions:\n", verb->name, verb->synopsis, verb->summary,
           verb->details);
    args_describe(verb->options);
    printf("\nExample:\n  %s\n", verb->example);
}

static bool starts_with_word(const struct verb *verb, const char *word)
{
    return bytes_equal(bytes_of(verb->name, strcspn(verb->name, " ")), bytes_of_text(word));
}

/* Finds the verb that *words starts with, and moves *words to its last word. Returns NULL for the
 * first word of a two-word verb without a second that fits, as in `coord queue`. */
static const struct verb *find_verb(char ***words)
{
    const char *first = (*words)[0], *second = (*words)[1];
    bool is_family = false;

    for (size_t i = 0; i < COUNT(verbs); i++) {
        if (!starts_with_word(verbs[i], first))
            continue;
        const char *space = strchr(verbs[i]->name, ' ');
        if (!space || (second && strcmp(space + 1, second) == 0)) {
            *words += space != NULL;
            return verbs[i];
        }
        is_family = true;
    }
    if (is_family)
        return NULL;
    const struct verb *recipe = recipe_find(first);
    if (!recipe)
        report_usage("unknown verb '%s'; see coord --help", first);
    return recipe;
}

/* Answers `coord queue` without put or take. */
static void explain_family(char **words, bool wants_help)
{
    const char *first = words[0], *second = words[1] ? words[1] : "", *gap = "";

    if (!wants_help && strcmp(second, "--help") != 0 && strcmp(second, "-h") != 0)
        report_usage("%s: missing or unknown second word; see coord %s --help", first, first);
    for (size_t i = 0; i < COUNT(verbs); i++) {
        if (starts_with_word(verbs[i], first)) {
            fputs(gap, stdout);
            print_help(verbs[i]);
            gap = "\n";
        }
    }
}

static void apply_common_options(const struct args *args)
{
    const char *inherited = getenv(DEADLINE_VARIABLE);

    report_options.quiet = args->options[OPTION_QUIET];
    if (args->options[OPTION_FAIL_STATUS])
        report_options.unmet_status =
            (int)args_option_number(args, OPTION_FAIL_STATUS, 0, UINT8_MAX);
    if (args->options[OPTION_NO_WAIT])
        deadline_ms = clock_now_ms();
    else if (args->options[OPTION_TIMEOUT])
        deadline_ms = clock_now_ms() + args_option_ms(args, OPTION_TIMEOUT);
    else if (inherited && (args->verb->options & TAKES(TIMEOUT)))
        deadline_ms = MAX(clock_now_ms(),
                          (int64_t)args_number(DEADLINE_VARIABLE, inherited, 0, INT64_MAX / 2));
}

static int run(int argc, char **argv)
{
    struct args args = {0};
    char **words = argv + args_parse_leading(&args, argc, argv);

    if (args.options[OPTION_VERSION]) {
        puts("coord " COORD_VERSION);
        return EXIT_SUCCESS;
    }
    if (*words && strcmp(*words, "help") == 0)
        args.options[OPTION_HELP] = *words++;
    if (!*words && !args.options[OPTION_HELP])
        report_usage("missing verb; see coord --help");
    if (!*words) {
        print_overview();
        return EXIT_SUCCESS;
    }
    const struct verb *verb = find_verb(&words);
    if (!verb) {
        explain_family(words, args.options[OPTION_HELP]);
        return EXIT_SUCCESS;
    }
    args_parse(&args, verb, (int)(argv + argc - words), words);
    if (args.options[OPTION_HELP]) {
        print_help(verb);
        return EXIT_SUCCESS;
    }
    apply_common_options(&args);
    return verb->run(&args);
}

/* Opens /dev/null in place of each closed standard descriptor. Otherwise a node could get
 * descriptor 1 or 2, and our output. The access mode is the wrong one, so that calls still fail. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
    }
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    int status = run(argc, argv);

    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS)
        status = report_error(errno != 0 ? -errno : -EIO, "standard output");
    /* A shell leaves its loop on Ctrl-C only if the program died of it. */
    if (status == EXIT_SIGNAL_BASE + SIGINT && command_was_interrupted())
        raise(SIGINT);
    return status;
}
