/* process_group.h: what a command's process group needs from the kernel: to die with coord, and to
 * take turns with coord at the terminal. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A tripwire is a pipe. When the last descriptor of one end closes, the kernel signals the other
 * end's owner. coord has both ends, so its death kills the group, whichever end goes first. The
 * group's leader arms it. */
void tripwire_arm(const int tripwire[2]);
void tripwire_disarm_and_close(int tripwire[2]);

/* Moves the terminal from one process group to another, if the first has it. */
bool terminal_pass(pid_t from, pid_t to);
