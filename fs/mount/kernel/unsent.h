/* unsent.h: where bytes go that could not be published. */
#pragma once

#include "fs/mount/kernel/daemon.h"

/* Saves them in a file that only the daemon's user can read, and logs its name. */
void unsent_keep(struct host *host, const char *path, uid_t uid, struct bytes bytes,
                 const char *why);
