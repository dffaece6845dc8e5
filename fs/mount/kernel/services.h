/* services.h: what the real machine gives the mount's logic (base/host.h). */
#pragma once

#include "fs/mount/base/host.h"

/* For the host of a struct daemon. */
extern const struct host REAL_HOST;
