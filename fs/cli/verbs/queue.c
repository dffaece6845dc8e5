/* queue.c: `coord queue take`, which gives a queue's items to a command. */
#include "fs/cli/io/report.h"
#include "fs/cli/io/stream.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/command.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/deadline.h"
#include "fs/cli/wait/work_queue.h"
#include "lib/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { RETRY_DELAY_MS_DEFAULT = 5000 };

/* Printing counts as a command that either succeeds or does not start. */
static void print_item(struct bytes value, struct command *outcome)
{
    int error = stream_write(STDOUT_FILENO, value);

    if (isatty(STDOUT_FILENO) && value.len > 0 && value.at[value.len - 1] != '\n')
        putchar('\n');
    outcome->status = report_error(error, "standard output");
    outcome->has_started = error == 0;
}

/* The command reads a copy, which no outage can take from it. */
static void run_on_item(const struct queue *queue, struct command *command)
{
    command->input = memfd_create("item", MFD_CLOEXEC);
    int error =
        command->input < 0 ? -errno : stream_write(command->input, buffer_bytes(&queue->value));

    command->status = report_error(error, queue->path);
    if (error == 0) {
        lseek(command->input, 0, SEEK_SET);
        setenv("COORD_ITEM", queue->item.name, 1);
        command_export("COORD_ATTEMPT", queue->item.attempts);
        command_run(command);
    }
    node_close(&command->input);
}

static int work_on_item(struct queue *queue, struct command *command)
{
    if (command->argv)
        run_on_item(queue, command);
    else
        print_item(buffer_bytes(&queue->value), command);
    deadline_ms = DEADLINE_NEVER;
    if (!command->has_started)
        return queue_give_back(queue);
    if (command->status == 0)
        return queue_finish(queue);
    /* A worker that is told to stop leaves at once. Its item is not at fault, and need not rest. */
    return command->stop_signal != 0 ? 0 : queue_fail(queue);
}

static int run_take(const struct args *args)
{
    static struct queue queue = {.max_attempts = UINT64_MAX};
    int timeout_ms = deadline_left_ms(0);

    if (args->options[OPTION_LOOP] && !args->command)
        report_usage("--loop needs a command");
    if (args->options[OPTION_MAX_ATTEMPTS])
        queue.max_attempts = args_option_number(args, OPTION_MAX_ATTEMPTS, 1, UINT32_MAX);
    queue.retry_delay_ms = args_option_ms_or(args, OPTION_RETRY_DELAY, RETRY_DELAY_MS_DEFAULT);
    queue.path = args->operands[0];
    queue.takes_many = args->options[OPTION_LOOP];
    queue_init(&queue);
    for (bool had_mount = false;; deadline_restart(timeout_ms)) {
        struct command command = {.argv = args->command};
        int error = queue_take(&queue);
        bool goes_on = args->options[OPTION_LOOP];

        if (error == 0) {
            error = work_on_item(&queue, &command);
            goes_on &= command.has_started && command.stop_signal == 0;
        }
        had_mount |= queue.worker.dir >= 0;
        queue_release(&queue, goes_on && error == 0);
        if (goes_on && had_mount && error_is_mount_loss(error)) {
            log_line("%s: %s; waiting for a mount", queue.path, report_text(error));
            error = waiter_await_mount(queue.path);
        }
        if (error != 0 || !goes_on)
            return error != 0 ? report_error(error, queue.path) : command.status;
    }
}

const struct verb verb_queue_take = {
    .name = "queue take",
    .run = run_take,
    .synopsis = "[--loop] [--max-attempts N] DIR [-- CMD...]",
    .options =
        TAKES_COMMON | TAKES(TIMEOUT) | TAKES(MAX_ATTEMPTS) | TAKES(RETRY_DELAY) | TAKES(LOOP),
    .operands_min = 1,
    .operands_max = 1,
    .command = COMMAND_OPTIONAL,
    .summary = "Take the next item from a queue, and print it or run a command on it",
    .details = "CMD gets the item on standard input, and COORD_ITEM and COORD_ATTEMPT in its\n"
               "environment. The item is removed only if CMD succeeds. Otherwise it is tried\n"
               "again after --retry-delay, and other items are taken meanwhile.",
    .example = "coord queue take --loop --max-attempts 3 /coord/jobs -- ./work",
};
