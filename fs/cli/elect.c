/* elect.c: `coord elect`. Candidates line up in the directory, and the first leads. It locks its
 * own entry on winning, for a fence above all earlier leaders' and for the mount's guard. */
#include "fs/cli/holder.h"
#include "fs/cli/node.h"
#include "fs/cli/report.h"
#include "fs/cli/verbs.h"
#include "fs/cli/waiter.h"
#include "lib/text.h"

#include <stdlib.h>
#include <sys/file.h>

struct candidate {
    char *line; /* Its entry's content. */
    struct entry entry;
    int predecessor;
};

/* A leader whose entry was removed by hand keeps its lock until its command has ended. */
static int outlast_predecessor(struct candidate *candidate)
{
    int error = candidate->predecessor < 0 ? 0 : waiter_flock(candidate->predecessor, LOCK_SH);

    if (error != 0 && error != -ENOENT)
        return error;
    node_close(&candidate->predecessor);
    return 0;
}

static int look(void *context)
{
    struct candidate *candidate = context;
    struct entry *entry = &candidate->entry;
    int result = entry_create(entry, bytes_of_text(candidate->line));

    if (result != 0)
        return result;
    if ((result = entry_look_ahead(entry, 1, &candidate->predecessor)) == 0 &&
        (result = outlast_predecessor(candidate)) == 0 &&
        (result = waiter_flock(entry->fd, LOCK_EX)) == 0)
        result = entry_check(entry);
    if (result == -ENOENT)
        result = entry_loss(entry);
    if (result != -ELAPSED)
        return result;
    node_close(&entry->fd); /* It has led nothing, so it can stand anew. */
    return LOOK_AGAIN;
}

static int run_elect(const struct args *args)
{
    const char *path = args->operands[0];

    args_check_name(args->operands[1]);
    int dir = waiter_open_directory(path);
    if (dir < 0)
        return report_error(dir, path);

    struct candidate candidate = {
        .line = text_format("%s\n", args->operands[1]),
        .entry = {.dir = dir, .prefix = CANDIDATE_PREFIX, .fd = -1},
        .predecessor = -1,
    };
    struct entry *entry = &candidate.entry;
    int error = waiter_await(look, &candidate);
    free(candidate.line);
    if (error != 0) {
        entry_remove(entry);
        return report_error(error, path);
    }
    struct holder holder = {path, .locked = entry->fd, .session = entry->session, .entry = entry};
    return holder_run(&holder, args->command);
}

const struct verb verb_elect = {
    .name = "elect",
    .run = run_elect,
    .synopsis = "DIR NAME -- CMD...",
    .options = TAKES_COMMON | TAKES(TIMEOUT),
    .operands_min = 2,
    .operands_max = 2,
    .command = COMMAND_REQUIRED,
    .summary = "Stand for election, and run a command while leading",
    .details = "Candidates lead in the order in which they came. CMD gets a fencing token in\n"
               "COORD_FENCE, and its whole process group is ended if the lead comes into doubt.",
    .example = "coord elect /coord/elections/db \"$(hostname)\" -- ./run-primary",
};
