/* watch.c: `coord watch`. Its command runs between looks, never during one, so changes that come
 * meanwhile add up to one more run. */
#include "fs/cli/io/quote.h"
#include "fs/cli/io/report.h"
#include "fs/cli/run/command.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/deadline.h"
#include "fs/cli/wait/snapshot.h"
#include "lib/text.h"

#include <stdio.h>
#include <stdlib.h>

struct watch {
    const struct args *args;
    struct snapshot *snapshot;
    bool has_started; /* What the first look finds is no change. */
    bool is_due;      /* The command has yet to see the present state. */
};

static void on_change(void *context, const char *event, const char *below)
{
    struct watch *watch = context;
    const char *root = watch->args->operands[0];

    watch->is_due = true;
    if (!watch->has_started || watch->args->command)
        return;
    const char *slash = *below && root[strlen(root) - 1] != '/' ? "/" : "";
    char *path = text_format("%s%s%s", root, slash, below);
    if (watch->args->options[OPTION_JSON]) {
        printf("{\"event\":\"%s\",\"path\":", event);
        quote_json(bytes_of_text(path));
        puts("}");
    } else {
        printf("%s ", event);
        quote_text(bytes_of_text(path));
        putchar('\n');
    }
    free(path);
}

static int look(void *context)
{
    struct watch *watch = context;
    struct location location;
    int error = waiter_find(&location, watch->args->operands[0], LOCATION_FOLLOW);

    if (error == 0) {
        waiter_add_source(snapshot_descriptor(watch->snapshot));
        error = snapshot_update(watch->snapshot, location.node);
    }
    location_close(&location);
    if (fflush(stdout) != 0)
        return -errno;
    if (error != 0)
        return error;
    watch->has_started = true;
    return watch->args->command && watch->is_due ? 0 : LOOK_LATER;
}

static int follow(struct watch *watch)
{
    const struct args *args = watch->args;
    int error, status = EXIT_SUCCESS;

    while ((error = waiter_await(look, watch)) == 0) {
        struct command command = {.argv = args->command};
        command_run(&command);
        status = command.status;
        bool met_outage = status != 0 && !waiter_is_connected();
        if (command.stop_signal != 0 || status == EXIT_CANNOT_RUN || status == EXIT_NOT_FOUND ||
            (status != 0 && !met_outage && args->options[OPTION_EXIT_ON_ERROR]))
            return status;
        watch->is_due = met_outage;
        if (deadline_left_ms(0) == 0) {
            error = -EDEADLINE;
            break;
        }
    }
    int own_status = report_error(error, args->operands[0]);
    return error == -EDEADLINE && status != 0 ? status : own_status;
}

static int run_watch(const struct args *args)
{
    struct watch watch = {.args = args, .is_due = true};

    if (args->command ? args->options[OPTION_JSON] : args->options[OPTION_EXIT_ON_ERROR])
        report_usage("--json is for printing changes, and --exit-on-error for running a command");
    watch.snapshot = snapshot_new(args->options[OPTION_RECURSIVE], on_change, &watch);
    if (!watch.snapshot)
        return report_error(-errno, args->operands[0]);
    int status = follow(&watch);
    snapshot_free(watch.snapshot);
    return status;
}

const struct verb verb_watch = {
    .name = "watch",
    .run = run_watch,
    .synopsis = "[-r] [--json] PATH [-- CMD...]",
    .options =
        TAKES_COMMON | TAKES(TIMEOUT) | TAKES(RECURSIVE) | TAKES(JSON) | TAKES(EXIT_ON_ERROR),
    .operands_min = 1,
    .operands_max = 1,
    .command = COMMAND_OPTIONAL,
    .summary = "Print changes, or run a command now and after each",
    .details =
        "It prints created, changed or removed, and a path. It follows PATH through renames\n"
        "and symlink swaps; for a directory, its children too. CMD runs one at a time,\n"
        "never while the mount is cut off, and once for all that changed meanwhile.",
    .example = "coord watch /coord/config/nginx -- systemctl reload nginx",
};
