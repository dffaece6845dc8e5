/* register.c: `coord register`. PATH is made through @held, so the mount restores it after an
 * expiry, and removes it when its descriptor closes. A helper process, the lister, keeps that
 * descriptor open, runs the checks, and makes PATH again whenever it is missing. So coord itself
 * never waits for a mount while the service runs, and unlists the service by killing the lister. */
#include "fs/cli/io/report.h"
#include "fs/cli/io/stream.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/command.h"
#include "fs/cli/run/helper.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/deadline.h"
#include "lib/base.h"
#include "lib/text.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CHECK_INTERVAL_MS_DEFAULT = 2000,
    RETRY_MS = 1000,
    /* How long a stop waits for the cluster to confirm the unlisting. The mount keeps trying. */
    UNLIST_WAIT_MS = 2000,
};

struct registration {
    const char *path, *check;
    struct bytes data;
    int64_t interval_ms;
    int fd;     /* The descriptor that keeps PATH listed, or -1. */
    int lister; /* The lister's pidfd, or -1. */
    bool is_failing;
    int logged_error;
};

static int find_file(const struct registration *r, struct location *file)
{
    int error = waiter_find(file, r->path, LOCATION_FRESH | LOCATION_FILE | LOCATION_MAKE_PARENTS);

    return error == 0 && S_ISDIR(file->type) ? -EISDIR : error;
}

static int publish(struct registration *r, const struct location *file)
{
    char *box = text_format(COORD_NAME_HELD "%s", strrchr(file->path, '/'));

    node_close(&r->fd);
    r->fd = openat(file->dir, box, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE);
    int error = r->fd < 0 ? -errno : stream_write(r->fd, r->data);
    if (error == 0 && fsync(r->fd) != 0)
        error = -errno;
    if (error != 0)
        node_close(&r->fd);
    free(box);
    return error;
}

/* Creates PATH if this process has not listed it yet, or if it is missing. A later registration
 * that has taken PATH over is left alone until it ends. */
static int look_to_list(void *context)
{
    struct registration *r = context;
    struct location file;
    int error = find_file(r, &file);

    if (error == 0 && (r->fd < 0 || file.node < 0))
        error = publish(r, &file);
    location_close(&file);
    return error;
}

static int look_to_stay_listed(void *context)
{
    struct registration *r = context;
    int error = look_to_list(r);

    if (error != 0)
        return error;
    r->logged_error = 0;
    return LOOK_LATER;
}

/* Keeps PATH listed until the deadline. The service is running, so no error is a reason to give
 * up. */
static void stay_listed(struct registration *r)
{
    do {
        int error = waiter_await(look_to_stay_listed, r), left_ms = deadline_left_ms(0);

        if (error == -EDEADLINE || error == -EINTR || error_is_outage(error))
            continue;
        if (error != r->logged_error)
            log_line("%s: not listed for now: %s", r->path, report_text(error));
        r->logged_error = error;
        if (error_is_mount_loss(error)) {
            node_close(&r->fd);
            waiter_await_mount(r->path);
        } else {
            poll(NULL, 0, left_ms < 0 ? RETRY_MS : MIN(left_ms, RETRY_MS));
        }
    } while (deadline_left_ms(0) != 0);
}

static bool passes_check(struct registration *r)
{
    struct command check = {.script = r->check, .is_quiet = true, .time_limit_ms = r->interval_ms};

    command_run(&check);
    bool fails = check.status != 0;
    if (fails && !r->is_failing && check.has_timed_out)
        log_line("%s: not listed: the check hangs", r->path);
    else if (fails && !r->is_failing)
        log_line("%s: not listed: the check fails with status %d", r->path, check.status);
    else if (!fails && r->is_failing)
        log_line("%s: the check passes", r->path);
    r->is_failing = fails;
    return !fails;
}

static void run_lister(void *context)
{
    struct registration *r = context;

    for (;;) {
        deadline_ms = r->check ? clock_now_ms() + r->interval_ms : DEADLINE_NEVER;
        if (!r->check || passes_check(r)) {
            stay_listed(r);
        } else {
            node_close(&r->fd);
            poll(NULL, 0, deadline_left_ms(0));
        }
    }
}

/* The service's guard. It starts the lister, and starts it again if somebody kills it. */
static int look_after_lister(void *context)
{
    struct registration *r = context;

    if (r->lister >= 0 && helper_wait(r->lister, 0)) {
        helper_end(&r->lister, 0);
        r->lister = helper_start(run_lister, r);
    }
    if (r->lister >= 0)
        waiter_add_source(r->lister);
    return 0;
}

static void await_removal(void *context)
{
    const struct registration *r = context;
    struct location file;

    if (location_find(&file, r->path, LOCATION_CONNECTED, NULL) == 0)
        status_flush(file.status_fd);
    location_close(&file);
}

/* Only the mount knows whether PATH has been taken over, so the removal is left to the mount. */
static void unlist(void *context)
{
    struct registration *r = context;

    if (r->lister < 0)
        return;
    helper_end(&r->lister, UNLIST_WAIT_MS);
    int flusher = helper_start(await_removal, r);
    if (flusher >= 0)
        helper_wait(flusher, UNLIST_WAIT_MS);
    helper_end(&flusher, 0);
}

/* Finds the user's mistakes that would keep a healthy service from being listed. An outage is not a
 * mistake. */
static int look_for_mistakes(void *context)
{
    struct location file;
    struct buffer owner = {0};
    int error = find_file(context, &file);

    if (error == 0 && file.node >= 0 && node_text(file.node, "owner", &owner) == -ENODATA)
        error = -EEXIST;
    if (error == 0 && file.absent == -ENOTDIR)
        error = -ENOTDIR;
    if (error == 0 && faccessat(file.dir, ".", W_OK, AT_EACCESS) != 0)
        error = -errno;
    buffer_free(&owner);
    location_close(&file);
    return error_is_outage(error) ? 0 : error;
}

/* Stands in for the command when the service is already running. */
static int await_signal(void *context)
{
    (void)context;
    return pause();
}

static int run_register(const struct args *args)
{
    struct registration r = {
        .path = args->operands[0],
        .check = args->options[OPTION_HEALTH_CHECK],
        .interval_ms = args_option_ms_or(args, OPTION_CHECK_INTERVAL, CHECK_INTERVAL_MS_DEFAULT),
        .fd = -1,
    };
    struct command service = {
        .argv = args->command,
        .function = args->command ? NULL : await_signal,
        .guard = look_after_lister,
        .before_stop = unlist,
        .stop_delay_ms = args_option_ms_or(args, OPTION_DRAIN, 0),
        .context = &r,
    };

    args_require(args, TAKES(CHECK_INTERVAL), OPTION_HEALTH_CHECK);
    if (r.interval_ms == 0)
        report_usage("--every must be more than 0");
    r.data = args_data(args->operands[1]);
    int error = waiter_await(r.check ? look_for_mistakes : look_to_list, &r);
    if (error == 0 && (r.lister = helper_start(run_lister, &r)) < 0)
        error = r.lister;
    if (error != 0)
        return report_error(error, r.path);
    node_close(&r.fd);
    waiter_reset();
    command_run(&service);
    unlist(&r);
    return service.status;
}

const struct verb verb_register = {
    .name = "register",
    .run = run_register,
    .synopsis = "PATH DATA [--check 'CMD'] [--drain TIME] [-- CMD...]",
    .options =
        TAKES_COMMON | TAKES(TIMEOUT) | TAKES(HEALTH_CHECK) | TAKES(CHECK_INTERVAL) | TAKES(DRAIN),
    .operands_min = 2,
    .operands_max = 2,
    .command = COMMAND_OPTIONAL,
    .summary = "List a service as the file PATH while it runs and is healthy",
    .details = "For a service that is already running, leave out CMD. A check that hangs counts\n"
               "as failed. On SIGTERM, SIGINT or SIGQUIT it removes PATH, waits for --drain,\n"
               "and then passes the signal on. An outage or a remount leaves CMD running.",
    .example = "coord register \"/coord/web/$(hostname)\" 10.0.0.5:80 \\\n"
               "      --check 'curl -fs localhost/health' --drain 5 -- ./server",
};
