#include "fs/cli/run/lock_holder.h"

#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/command.h"

#include <signal.h>
#include <sys/file.h>

/* Fails once the lock or the ticket is lost. A failover loses neither. In a longer outage the mount
 * decides: it signals all that share the locked descriptor before the session can expire. */
static int check_lock(void *context)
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
        .argv = argv, .locked = holder->locked, .guard = check_lock, .context = holder};
    uint64_t fence;

    command.guard_error = node_number(holder->locked, "fence", &fence);
    if (command.guard_error == -ENODATA)
        command.guard_error = -ELAPSED;
    if (command.guard_error == 0) {
        command_export("COORD_FENCE", fence);
        command_run(&command);
    }
    /* The mount's signal may have reached the command before ours. */
    bool was_stopped =
        command.stop_signal == SIGTERM || command.status == EXIT_SIGNAL_BASE + SIGTERM;
    if (command.guard_error == 0 && was_stopped && !waiter_is_connected())
        command.guard_error = -EHOSTDOWN;

    holder->was_lost = command.guard_error != 0 || command.stop_signal == SIGTERM;

    /* Closing is not enough: the command may have left the descriptor to a daemon. */
    if (command.guard_error == 0)
        flock(holder->locked, LOCK_UN);
    if (holder->ticket)
        ticket_remove(holder->ticket);
    return command.guard_error != 0 ? report_error(command.guard_error, holder->path)
                                    : command.status;
}
