/* link.h: a client session's connection, on the simulated network. After any input the machine
 * gets a turn, in which it must call link_drive(). */
#pragma once

#include "tests/sim/sim.h"

#include <coord/session.h>

struct link {
    struct machine *host;
    struct coord_session *session;
    struct end *end;
    uint64_t number;
};

/* Returns the link's new session, which the caller frees. */
struct coord_session *link_open(struct link *link, struct machine *host,
                                const struct coord_handlers *handlers, void *context);
/* Dials, sends and sets a timer, as the session asks. */
void link_drive(struct link *link);
