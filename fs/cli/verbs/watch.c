/* watch.c: `coord watch`. Its command runs between looks, never during one, so changes that come
 * meanwhile add up to one more run. */
#include "fs/cli/io/path.h"
#include "fs/cli/io/report.h"
#include "fs/cli/run/render.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/deadline.h"
#include "fs/cli/wait/tracker.h"
#include "lib/base.h"
#include "lib/quote.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    PATHS_MAX = 64,
    SETTLE_MS_DEFAULT = 250,
    SETTLES_MAX = 5, /* Changes that never pause delay a run by at most that many times --settle. */
    RETRY_MS_FIRST = 1000,
    RETRY_MS_MAX = 30000,
};

struct watch {
    const struct args *args;
    struct watched {
        struct watch *watch;
        const char *path;
        struct tracker *tracker;
    } paths[PATHS_MAX];
    const char *culprit; /* The path that a message is about. */
    bool has_started;    /* False during the first look, whose findings are not changes. */
    bool has_changed;    /* Something has changed during this look. */
    int64_t settle_ms;
    int64_t due_ms;       /* When the command runs next, or DEADLINE_NEVER. */
    int64_t burst_end_ms; /* However many changes come, due_ms is not put off beyond this. */
};

static void on_change(void *context, const char *event, const char *below)
{
    const struct watched *watched = context;
    struct watch *watch = watched->watch;

    watch->has_changed = watch->has_started;
    if (!watch->has_started || watch->args->command)
        return;
    char *path = path_join(watched->path, below);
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

static int update_trackers(struct watch *watch)
{
    uint64_t first_mount_id = 0;
    int error = 0;

    for (int i = 0; error == 0 && i < watch->args->operand_count; i++) {
        const struct watched *watched = &watch->paths[i];
        struct location location;

        watch->culprit = watched->path;
        error = waiter_find(&location, watched->path, LOCATION_FOLLOW);
        if (i == 0)
            first_mount_id = location.mount_id;
        if (error == 0 && location.mount_id != first_mount_id)
            report_usage("%s: not on the same mount as the paths before it", watched->path);
        if (error == 0) {
            waiter_add_source(tracker_descriptor(watched->tracker));
            error = tracker_update(watched->tracker, location.node);
        }
        location_close(&location);
    }
    return error;
}

static int look(void *context)
{
    struct watch *watch = context;
    int error = update_trackers(watch);
    int64_t now_ms = clock_now_ms();

    if (fflush(stdout) != 0)
        return -errno;
    if (error != 0)
        return error;
    watch->has_started = true;
    if (!watch->args->command)
        return LOOK_LATER;
    if (watch->has_changed) {
        watch->burst_end_ms = MIN(watch->burst_end_ms, now_ms + SETTLES_MAX * watch->settle_ms);
        watch->due_ms = MIN(now_ms + watch->settle_ms, watch->burst_end_ms);
        watch->has_changed = false;
    }
    if (watch->due_ms != DEADLINE_NEVER)
        waiter_wake_at(watch->due_ms);
    return now_ms >= watch->due_ms ? 0 : LOOK_LATER;
}

static struct command react(const struct args *args)
{
    struct command command = {.argv = args->command};
    struct render render = {
        .generator = args->command,
        .path = args->options[OPTION_OUTPUT],
        .check = args->options[OPTION_OUTPUT_CHECK],
        .then = args->options[OPTION_THEN],
    };

    if (render.path)
        return render_once(&render);
    command_run(&command);
    return command;
}

static int follow(struct watch *watch)
{
    const struct args *args = watch->args;
    int error, status = EXIT_SUCCESS;
    int64_t retry_ms = 0;

    while ((error = waiter_await_through_crashes(look, watch)) == 0) {
        uint64_t disturbances = waiter_disturbances();
        struct command command = react(args);
        bool met_outage = waiter_disturbances() != disturbances || !waiter_is_connected();

        status = command.status;
        if (command.stop_signal != 0 || status == EXIT_CANNOT_RUN || status == EXIT_NOT_FOUND ||
            (status != 0 && !met_outage && args->options[OPTION_EXIT_ON_ERROR]))
            return status;
        watch->due_ms = watch->burst_end_ms = DEADLINE_NEVER;
        retry_ms =
            status == 0 || met_outage ? 0 : MIN(MAX(2 * retry_ms, RETRY_MS_FIRST), RETRY_MS_MAX);
        if (status != 0)
            watch->due_ms = clock_now_ms() + retry_ms;
        if (deadline_left_ms(0) == 0) {
            error = -EDEADLINE;
            break;
        }
    }
    int own_status = report_error(error, watch->culprit);
    return error == -EDEADLINE && status != 0 ? status : own_status;
}

static int run_watch(const struct args *args)
{
    static struct watch watch = {.burst_end_ms = DEADLINE_NEVER};

    if (args->command ? args->options[OPTION_JSON] != NULL
                      : args->options[OPTION_EXIT_ON_ERROR] || args->options[OPTION_OUTPUT] ||
                            args->options[OPTION_SETTLE])
        report_usage("--json is for printing changes; --exit-on-error, --output and --settle need "
                     "a command");
    args_require(args, TAKES(OUTPUT_CHECK) | TAKES(THEN), OPTION_OUTPUT);
    if (args->operand_count > PATHS_MAX)
        report_usage("a watch takes at most %d paths; watch their directory instead", PATHS_MAX);
    watch.args = args;
    watch.settle_ms = args_option_ms_or(args, OPTION_SETTLE, SETTLE_MS_DEFAULT);
    for (int i = 0; i < args->operand_count; i++) {
        struct watched *watched = &watch.paths[i];

        *watched = (struct watched){.watch = &watch, .path = args->operands[i]};
        watched->tracker = tracker_new(args->options[OPTION_RECURSIVE], on_change, watched);
        if (!watched->tracker)
            return report_error(-errno, watched->path);
    }
    int status = follow(&watch);
    for (int i = 0; i < args->operand_count; i++)
        tracker_free(watch.paths[i].tracker);
    return status;
}

const struct verb verb_watch = {
    .name = "watch",
    .run = run_watch,
    .synopsis = "[-r] PATH... [--output FILE [--check 'CMD'] [--then 'CMD']] [-- CMD...]",
    .options = TAKES_COMMON | TAKES(TIMEOUT) | TAKES(RECURSIVE) | TAKES(JSON) |
               TAKES(EXIT_ON_ERROR) | TAKES(SETTLE) | TAKES(OUTPUT) | TAKES(OUTPUT_CHECK) |
               TAKES(THEN),
    .operands_min = 1,
    .operands_max = INT_MAX,
    .command = COMMAND_OPTIONAL,
    .summary = "Run a command, or update a file, after each change",
    .details = "CMD runs now, and once after each burst of changes to a PATH or its entries. It\n"
               "is repeated if it fails, and does not run while the mount is cut off. Without\n"
               "CMD, each change is printed as created, changed or removed, with its path.",
    .example = "coord watch /coord/web --output /etc/nginx/conf.d/web.conf \\\n"
               "      --then 'systemctl reload nginx' -- ./list-backends",
};
