/* unsent.h: where bytes go that could not be published. */
#pragma once

#include "fs/mount/files/handle.h"

/* Saves the handle's draft in a file that only root can read, logs its name, and counts it. */
void unsent_keep(const struct handle *handle, int cause);
