/* elect.c: `coord elect`. Candidates line up in the directory, and the first leads once it has the
 * lock of DIR/@data. That gives it a fence and the mount's guard, and makes it wait for a leader
 * whose ticket has gone but whose command has not. */
#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/lock_holder.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/waiter.h"
#include "lib/text.h"

#include <coord/limits.h>

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>

struct candidate {
    char *line; /* Its ticket's content. */
    struct ticket ticket;
    int locked;
};

static int take_office(struct candidate *candidate)
{
    candidate->locked = openat(candidate->ticket.dir, COORD_NAME_DATA, O_RDONLY | O_CLOEXEC);
    int error = candidate->locked < 0 ? -errno : waiter_flock(candidate->locked, LOCK_EX);

    if (error == 0)
        error = ticket_check(&candidate->ticket);
    if (error != 0)
        node_close(&candidate->locked);
    return error;
}

static int look(void *context)
{
    struct candidate *candidate = context;
    struct ticket *ticket = &candidate->ticket;
    int result = ticket_create(ticket, bytes_of_text(candidate->line));

    if (result != 0)
        return result;
    if ((result = ticket_look_ahead(ticket, 1)) == 0)
        result = take_office(candidate);
    if (result == -ENOENT)
        result = ticket_loss(ticket);
    if (result != -ELAPSED)
        return result;
    node_close(&ticket->fd); /* It has led nothing, so it can stand anew. */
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
        .ticket = {.dir = dir, .prefix = "candidate-", .fd = -1},
    };
    struct ticket *ticket = &candidate.ticket;
    int error = waiter_await(look, &candidate);
    free(candidate.line);
    if (error != 0) {
        ticket_remove(ticket);
        return report_error(error, path);
    }
    struct holder holder = {path, candidate.locked, ticket->session, ticket};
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
