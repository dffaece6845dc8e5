#include "fs/cli/holder.h"

#include "fs/cli/command.h"
#include "fs/cli/node.h"
#include "fs/cli/report.h"

#include <signal.h>
#include <sys/file.h>

/* A failover leaves the claim good. For a longer silence the mount's own clock decides: it signals
 * all that share the locked descriptor before the session can expire. */
static int check_claim(void *context)
{
    const struct holder *holder = context;
    const struct status *status = waiter_status();
    const struct entry *entry = holder->entry;

    if (status->expired || status->session != holder->session)
        return -ELAPSED;
    if (!status->serving)
        return -EHOSTDOWN;
    if (!entry || !status->connected)
        return 0;
    int error = waiter_watch(entry->dir, entry->name, EVENTS_OF_REMOVAL);
    if (error == 0)
        error = entry_check(entry);
    return error == -ENOENT ? entry_loss(entry) : error_is_outage(error) ? 0 : error;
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

    /* Closing is not enough: the command may have left the descriptor to a daemon. */
    if (command.doubt == 0)
        flock(holder->locked, LOCK_UN);
    if (holder->entry)
        entry_remove(holder->entry);
    return command.doubt != 0 ? report_error(command.doubt, holder->path) : command.status;
}
