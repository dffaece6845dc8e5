/* serve.h: `coordd serve`. */
#pragma once

#include "server/admin/command.h"

/* A server whose tree differs from the leader's needs a person, not a restart. */
enum { EXIT_DIVERGED = 4 };

int run_serve(const struct command *command);
