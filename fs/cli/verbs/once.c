/* once.c: `coord once`. The caller who creates a period's record runs the command. Each caller has
 * a ticket, which shows that it lives. Writing to the ticket reads the cluster's clock.
 *   O1  A first attempt starts only within its own period.
 *   O2  A later attempt replaces the record of one that failed, or whose ticket is gone.
 *   O3  With --retry a runner holds the record's lock, so it has stopped before the next starts. */
#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/command.h"
#include "fs/cli/run/lock_holder.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/deadline.h"
#include "fs/cli/wait/period_record.h"
#include "lib/base.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>

enum { MS_PER_S = 1000, NS_PER_MS = 1000000, EALREADY_RUN = EALREADY };

struct once {
    const char *path;
    int64_t period_ms;
    bool retries;
    struct ticket ticket;
    int64_t clock_offset_ms; /* The cluster's clock, less clock_now_ms(). */
    struct record record;
    bool is_standing_by; /* Waits to take over record.period, which another caller has begun. */
    /* The names of the tickets under which this caller may have written the record. An outage can
     * hide a write's result, and end the ticket. */
    struct buffer own_runner_names;
    int locked;
};

static int64_t cluster_now_ms(const struct once *once)
{
    return clock_now_ms() + once->clock_offset_ms;
}

static struct timestamp period_at(const struct once *once, int64_t wall_ms)
{
    return timestamp_of(wall_ms - wall_ms % once->period_ms);
}

static bool is_in_period(const struct once *once, int64_t wall_ms)
{
    return strcmp(period_at(once, wall_ms).text, once->record.period.text) == 0;
}

/* Makes sure of a living ticket, and writes to it to learn the time. */
static int read_clock(struct once *once, int64_t *wall_ms)
{
    struct ticket *ticket = &once->ticket;
    struct bytes name = bytes_of_text(ticket_own_name());
    struct batch batch = {0};
    int error = ticket_create(ticket, name);

    if (error != 0)
        return error;
    batch_add_same(&batch, COORD_OP_SET, ticket->name, ticket->id)->data = name;
    error = batch_commit(&batch, ticket->dir, COORD_NAME_STATUS);
    if (error == 0) {
        *wall_ms = batch.result.ops[0].stat.mtime_ns / NS_PER_MS;
        once->clock_offset_ms = *wall_ms - clock_now_ms();
    }
    batch_free(&batch);
    if (!error_is_conflict(error))
        return error;
    node_close(&ticket->fd);
    return LOOK_AGAIN;
}

/* Removes a first attempt's record whose period has passed before the command could start. */
static int withdraw(struct once *once)
{
    struct batch batch = {0};
    struct coord_op *op =
        batch_add(&batch, COORD_OP_REMOVE, once->record.period.text, (struct bytes){0});

    op->flags = COORD_IF_MZXID;
    op->mzxid = once->record.mzxid;
    int error = batch_finish(&batch, once->ticket.dir);
    return error == 0 || error_is_conflict(error) ? LOOK_AGAIN : error;
}

/* Writes the record in this caller's name, in place of the version that it has read, if any. */
static int write_as_runner(struct once *once, uint64_t attempt)
{
    struct record *record = &once->record;
    int64_t wall_ms;

    record->attempt = attempt;
    record->status = RECORD_RUNNING;
    record->started_ms = cluster_now_ms(once);
    memcpy(record->runner, once->ticket.name, sizeof record->runner);
    int error = record_write(once->ticket.dir, record, once->ticket.name, &wall_ms);
    if (error == 0 || error_is_outage(error))
        buffer_put(&once->own_runner_names, record->runner, strlen(record->runner) + 1);
    if (error != 0)
        return error_is_conflict(error) ? LOOK_AGAIN : error;
    /* A failover can delay the result, so the commit's own time is not enough. */
    bool is_in_time = is_in_period(once, wall_ms) && is_in_period(once, cluster_now_ms(once));
    return attempt > 1 || is_in_time ? 0 : withdraw(once);
}

static bool is_own(const struct once *once)
{
    const char *runner = once->record.runner;

    return memmem(once->own_runner_names.at, once->own_runner_names.len, runner,
                  strlen(runner) + 1);
}

static int begin_first_attempt(struct once *once)
{
    int error = records_prune(once->ticket.dir, once->record.period);

    once->record.mzxid = 0;
    return error != 0 ? error : write_as_runner(once, 1);
}

/* Returns LOOK_LATER while the record's runner is at work, and 0 once it has failed or died. */
static int watch_runner(const struct once *once)
{
    uint64_t id;

    if (once->record.status != RECORD_RUNNING)
        return 0;
    int error = waiter_watch(once->ticket.dir, once->record.runner, EVENTS_OF_REMOVAL);
    if (error == 0)
        error = node_id(once->ticket.dir, once->record.runner, &id);
    return error == 0 ? LOOK_LATER : error == -ENOENT ? 0 : error;
}

static int look_to_run(void *context)
{
    struct once *once = context;
    struct record *record = &once->record;
    int64_t wall_ms = 0;
    int result = read_clock(once, &wall_ms);

    if (result != 0)
        return result;
    if (once->own_runner_names.len > 0) {
        if ((result = record_read(once->ticket.dir, record)) != 0 && result != -ENOENT)
            return result;
        /* Writing the record again gives it the present ticket, and checks O1 anew. */
        if (result == 0 && is_own(once))
            return write_as_runner(once, record->attempt);
        once->own_runner_names.len = 0;
    }
    if (!once->is_standing_by)
        record->period = period_at(once, wall_ms);
    result = record_read(once->ticket.dir, record);
    if (result == -ENOENT) {
        once->is_standing_by = false;
        return is_in_period(once, wall_ms) ? begin_first_attempt(once) : LOOK_AGAIN;
    }
    if (result != 0)
        return result;
    if (!once->retries || record->status == 0)
        return -EALREADY_RUN;
    once->is_standing_by = true;
    result = watch_runner(once);
    return result != 0 ? result : write_as_runner(once, record->attempt + 1);
}

static int look_to_lock(void *context)
{
    struct once *once = context;
    int result = look_to_run(once);

    if (result != 0)
        return result;
    once->locked = openat(once->ticket.dir, once->record.period.text, O_RDONLY | O_CLOEXEC);
    result = once->locked < 0 ? -errno : waiter_flock(once->locked, LOCK_EX);
    if (result == 0)
        result = ticket_check(&once->ticket);
    if (result != 0)
        node_close(&once->locked);
    return result == -ENOENT || result == -ELAPSED ? LOOK_AGAIN : result;
}

/* A conflict means that the end has been written already, or that another caller has taken over. */
static int look_to_record_end(void *context)
{
    struct once *once = context;
    int64_t wall_ms;
    int error = record_write(once->ticket.dir, &once->record, NULL, &wall_ms);

    return error_is_conflict(error) ? 0 : error;
}

static int run_and_record(struct once *once, char **argv)
{
    struct command command = {.argv = argv};
    struct holder holder = {
        .path = once->path, .locked = once->locked, .session = once->ticket.session};

    setenv("COORD_PERIOD", once->record.period.text, 1);
    command_export("COORD_ATTEMPT", once->record.attempt);
    if (once->retries)
        command.status = holder_run(&holder, argv);
    else
        command_run(&command);
    node_close(&once->locked);
    once->record.status = command.status;
    once->record.ended_ms = cluster_now_ms(once);
    /* A caller that was told to stop, or has lost its lock, does not sit out an outage. */
    deadline_restart(holder.was_lost || command.stop_signal != 0 ? 0 : -1);
    int error = waiter_await(look_to_record_end, once);
    if (error != 0)
        log_line("%s: the run's end is not recorded: %s", once->path, report_text(error));
    return command.status;
}

static int run_once(const struct args *args)
{
    static struct once once = {.ticket = {.prefix = ".caller-", .fd = -1}, .locked = -1};
    int status = EXIT_SUCCESS;

    once.path = args->operands[0];
    once.retries = args->options[OPTION_RETRY];
    once.period_ms = args_option_ms_or(args, OPTION_PERIOD, 0);
    if (once.period_ms == 0 || once.period_ms % MS_PER_S != 0)
        report_usage("once needs --every with a whole number of seconds, such as 30s, 1h or 1d");
    if ((once.ticket.dir = waiter_open_directory(once.path)) < 0)
        return report_error(once.ticket.dir, once.path);

    int error = waiter_await(once.retries ? look_to_lock : look_to_run, &once);
    if (error == 0) {
        status = run_and_record(&once, args->command);
    } else if (error == -ERANGE) {
        log_line("%s: the cluster's clock has gone back to %s, before all records", once.path,
                 once.record.period.text);
        status = EXIT_FAILURE;
    } else if (error == -EBADMSG) {
        log_line("%s/%s: not a record of coord once", once.path, once.record.period.text);
        status = EXIT_FAILURE;
    } else if (error != -EALREADY_RUN) {
        status = report_error(error, once.path);
    }
    ticket_remove(&once.ticket);
    return status;
}

const struct verb verb_once = {
    .name = "once",
    .run = run_once,
    .synopsis = "--every TIME [--retry] DIR -- CMD...",
    .options = TAKES_COMMON | TAKES(TIMEOUT) | TAKES(PERIOD) | TAKES(RETRY),
    .operands_min = 1,
    .operands_max = 1,
    .command = COMMAND_REQUIRED,
    .summary = "Run a command on one host in each period, as a fleet's cron job",
    .details = "The first caller in a period runs CMD, and the others exit 0. Periods follow the\n"
               "cluster's clock, in UTC. A file in DIR records each run's host, times and status.",
    .example = "coord once --every 1d /coord/cron/backup -- ./backup.sh",
};
