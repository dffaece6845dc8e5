/* upgrade_command.h: `coordfs --upgrade [PID...]`, which asks daemons and waits for the outcome. */
#pragma once

#define UPGRADE_FLAG "--upgrade"

/* Without pids it asks every daemon that has our user and our root directory. Returns the exit
 * status. */
int upgrade_command(char **pids);
