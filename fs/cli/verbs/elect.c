/* elect.c: `coord elect`. Candidates line up in the directory, and the first leads once it has the
 * lock of DIR/@data. That gives it a fence and the mount's guard, and makes it wait for a leader
 * whose ticket has gone but whose command has not. */
#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/command.h"
#include "fs/cli/run/lock_holder.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/deadline.h"
#include "fs/cli/wait/waiter.h"
#include "lib/base.h"
#include "lib/text.h"

#include <coord/limits.h>

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>

struct candidate {
    char *line; /* NAME and a newline, the content of its ticket. */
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
    /* The candidate has not led yet, so it can stand again with a new ticket. */
    node_close(&ticket->fd);
    return LOOK_AGAIN;
}

/* One candidacy, and the term in office that may follow. */
struct term {
    const struct args *args;
    bool follows_loss;
    bool is_final; /* The term has ended in a way after which even --rejoin does not stand again. */
};

static int serve_term(void *context)
{
    struct term *term = context;
    const char *path = term->args->operands[0];
    int dir = term->follows_loss ? waiter_await_mount(path) : 0;

    if (dir == 0)
        dir = waiter_open_directory(path);
    if (dir < 0) {
        term->is_final =
            !term->follows_loss || !error_is_mount_loss(dir) || deadline_left_ms(0) == 0;
        return report_error(dir, path);
    }
    struct candidate candidate = {
        .line = text_format("%s\n", term->args->operands[1]),
        .ticket = {.dir = dir, .prefix = "candidate-", .fd = -1},
    };
    struct ticket *ticket = &candidate.ticket;
    int error = waiter_await(look, &candidate);
    free(candidate.line);
    if (error != 0) {
        term->is_final = error != -EDEPOSED && !error_is_mount_loss(error);
        ticket_remove(ticket);
        return report_error(error, path);
    }
    struct holder holder = {
        .path = path, .locked = candidate.locked, .session = ticket->session, .ticket = ticket};
    int status = holder_run(&holder, term->args->command);
    term->is_final = !holder.was_lost;
    return status;
}

/* For --rejoin. Each term is served by a child, because the mount's guard may kill all who share
 * the locked descriptor. This process never shares it. */
static int serve_terms(const struct args *args)
{
    struct term *term =
        mmap(NULL, sizeof *term, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int timeout_ms = deadline_left_ms(0);

    if (term == MAP_FAILED)
        return report_error(-errno, args->operands[0]);
    for (*term = (struct term){.args = args};; term->follows_loss = true) {
        struct command command = {.function = serve_term, .context = term};

        deadline_restart(timeout_ms);
        command_run(&command);
        /* A command that takes SIGHUP for "reload" has not been asked to end. */
        bool was_told_to_end =
            command.stop_signal != 0 &&
            (command.stop_signal != SIGHUP || command.status == EXIT_SIGNAL_BASE + SIGHUP);
        if (term->is_final || was_told_to_end || !command.has_started)
            return command.status;
        log_line("%s: standing again", args->operands[0]);
    }
}

static int run_elect(const struct args *args)
{
    args_check_name(args->operands[1]);
    return args->options[OPTION_REJOIN] ? serve_terms(args)
                                        : serve_term(&(struct term){.args = args});
}

const struct verb verb_elect = {
    .name = "elect",
    .run = run_elect,
    .synopsis = "[--rejoin] DIR NAME -- CMD...",
    .options = TAKES_COMMON | TAKES(TIMEOUT) | TAKES(REJOIN),
    .operands_min = 2,
    .operands_max = 2,
    .command = COMMAND_REQUIRED,
    .summary = "Wait to become the leader, and then run a command",
    .details = "Candidates lead in the order in which they came. If the lead is lost, CMD and\n"
               "all that it started are stopped. COORD_FENCE is set to a number that is higher\n"
               "than any earlier leader's.",
    .example = "coord elect /coord/elections/db \"$(hostname)\" -- ./run-primary",
};
