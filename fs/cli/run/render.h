/* render.h: keeps a local file equal to a generator's output, as `coord watch --output` does.
 *   R1  The file is replaced whole, and only by output that is complete, different and accepted.
 *   R2  `then` runs after each replacement, until it has succeeded. A marker beside the file says
 *       that it is due, so this holds across a restart of coord too. */
#pragma once

#include "fs/cli/run/command.h"

struct render {
    char **generator;
    const char *path;
    const char *check, *then; /* Lines for /bin/sh, or NULL. */
};

/* Returns the outcome of the step that ended it: status 0 if the file is up to date. */
struct command render_once(const struct render *render);
