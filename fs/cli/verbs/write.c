/* write.c: the verbs that are one commit each: create, set, rm and queue put. */
#include "fs/cli/io/report.h"
#include "fs/cli/run/command.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/write/change.h"

static int run_create(const struct args *args)
{
    return change_one(change_create, args, args_data(args->operands[1]));
}

static int run_set(const struct args *args)
{
    static struct buffer output;
    struct command command = {
        .argv = args->command, .output = &output, .output_bytes_max = COORD_DATA_BYTES_MAX};

    if (!args->command)
        return change_one(change_set, args, args_data(args->operands[1]));
    args_at_most_one(args, TAKES(CREATE) | TAKES(IF_VERSION)); /* Before CMD has run. */
    command_run(&command);
    if (command.output_error != 0)
        return report_error(command.output_error, args->operands[0]);
    if (!command_succeeded(&command))
        return command_failure_status(&command);
    return change_one(change_set, args, buffer_bytes(&output));
}

static int run_rm(const struct args *args)
{
    return change_one(change_rm, args, (struct bytes){0});
}

static int run_queue_put(const struct args *args)
{
    return change_one(change_put, args, args_data(args->operands[1]));
}

const struct verb verb_create = {
    .name = "create",
    .run = run_create,
    .synopsis = "[-e] [-s] [-p] [--ttl TIME] PATH [DATA]",
    .options = TAKES_COMMON | TAKES(EPHEMERAL) | TAKES(SEQUENTIAL) | TAKES(PARENTS) | TAKES(TTL),
    .operands_min = 1,
    .operands_max = 2,
    .summary = "Create a file and print its path, or fail if it exists",
    .details = "DATA is stored exactly as given, with no newline added. - reads it from\n"
               "standard input.",
    .example = "coord create -p --ttl 1h /coord/maintenance/db \"$USER is upgrading it\"",
};

const struct verb verb_set = {
    .name = "set",
    .run = run_set,
    .synopsis = "[--if-version N | --create] {PATH DATA | --run PATH -- CMD...}",
    .options = TAKES_COMMON | TAKES(IF_VERSION) | TAKES(CREATE) | TAKES(RUN),
    .operands_min = 2,
    .operands_max = 2,
    .summary = "Replace a file's data, optionally only if it is unchanged",
    .details = "DATA is stored exactly as given, with no newline added. - reads it from\n"
               "standard input. Unlike CMD >PATH, --run leaves PATH as it was if CMD fails.",
    .example = "coord set --if-version \"$(coord stat -f version /coord/mode)\" /coord/mode blue",
};

const struct verb verb_rm = {
    .name = "rm",
    .run = run_rm,
    .synopsis = "[-r] [--if-version N] PATH",
    .options = TAKES_COMMON | TAKES(RECURSIVE) | TAKES(IF_VERSION),
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Remove a file or an empty directory, or with -r a whole tree",
    .details = "A symlink is removed, not followed. Removing DIR/@data empties it. With -r, up\n"
               "to 50,000 files are removed in one commit, or none is.",
    .example = "coord rm --if-version 3 /coord/mode",
};

const struct verb verb_queue_put = {
    .name = "queue put",
    .run = run_queue_put,
    .synopsis = "DIR DATA",
    .options = TAKES_COMMON,
    .operands_min = 2,
    .operands_max = 2,
    .summary = "Add an item to the end of a queue",
    .details = "DATA is stored exactly as given, with no newline added. - reads it from\n"
               "standard input.",
    .example = "coord queue put /coord/jobs 'resize 17.jpg'",
};
