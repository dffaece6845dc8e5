#include "fs/cli/run/lock_holder.h"

#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/command.h"

#include <signal.h>
#include <sys/file.h>

/* A failover leaves the claim good. For a longer silence the mount's own clock decides: it signals
 * all that share the locked descriptor before the session can expire. */
static int check_claim(void *context)
{
    const struct holder *holder = context;
    const struct mount_status *status = waiter_status();
    const struct ticket *ticket = holder->ticket;

    if (status->expired || status->session != holder->session)
        return -ELAPSED;
    if (!status->serving)
        return -EHOSTDOWN;
    if (!ticket || !status->connected)
        return 0;
    int error = waiter_watch(ticket->dir, ticket->name, EVENTS_OF_REMOVAL);
    if (error == 0)
        error = ticket_check(ticket);
    return error == -ENOENT ? ticket_loss(ticket) : error_is_outage(error) ? 0 : error;
}

int holder_run(struct holder *holder, char **argv)
{
    struct command command = {
        .argv = argv, .locked = holder->locked, .guard = check_claim, .context = holder};
    uint64_t fence;

    command.doubt = node_number(holder->locked, "fence", &fence);
    if (command.doubt == -ENODATA)
        command.doubt = -ELAPSED;
    if (command.doubt == 0) {
        command_export("COORD_FENCE", fence);
        command_run(&command);
    }
    /* The mount's signal may have reached the command before ours. */
    bool was_stopped =
        command.stop_signal == SIGTERM || command.status == EXIT_SIGNAL_BASE + SIGTERM;
    if (command.doubt == 0 && was_stopped && !waiter_is_connected())
        command.doubt = -EHOSTDOWN;

    holder->was_lost = command.doubt != 0 || command.stop_signal == SIGTERM;

    /* Closing is not enough: the command may have left the descriptor to a daemon. */
    if (command.doubt == 0)
        flock(holder->locked, LOCK_UN);
    if (holder->ticket)
        ticket_remove(holder->ticket);
    return command.doubt != 0 ? report_error(command.doubt, holder->path) : command.status;
}
