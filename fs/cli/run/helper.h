/* helper.h: a forked part of coord, for work that may block in a mount while coord must go on
 * passing signals to its command. A helper dies with coord. */
#pragma once

#include <stdbool.h>

/* Returns a pidfd, which is readable once the helper has ended; or an error. */
int helper_start(void (*work)(void *context), void *context);

/* Waits at most that long, and says whether the helper has ended. */
bool helper_wait(int helper, int wait_ms);

/* Kills the helper, waits at most that long for its end, and closes *helper if it is open. */
void helper_end(int *helper, int wait_ms);
