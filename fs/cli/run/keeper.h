/* keeper.h: the process between coord and a command that runs under a lock. The keeper shares the
 * locked descriptor and adopts orphans, so whatever the command starts stays a descendant of a
 * lock holder, where coord and the mount's guard can find it. If coord is killed, the keeper kills
 * them all before it lets go of the lock. If the keeper is killed, coord does. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct keeper {
    pid_t pid;
    int socket; /* Readable when keeper_receive() has news. -1 once the keeper is gone. */
};

/* Starts the keeper, which runs `become` in a child. `signals` is a signalfd for all that the
 * caller has blocked. Returns the child's pid, or an error. */
pid_t keeper_start(struct keeper *keeper, int signals, void (*become)(void *), void *context);

/* Returns 1 and the child's next wait status, 0 if there is none yet, or -1 if the keeper died. */
int keeper_receive(struct keeper *keeper, int *status);

/* Signals all that the child has started, and the child. Returns whether there was anybody. */
bool keeper_signal_all(const struct keeper *keeper, int signal);

/* Ends the keeper. Processes that it has adopted live on. */
void keeper_dismiss(struct keeper *keeper);
