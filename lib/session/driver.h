/* driver.h: the other side of <coord/session.h>, for whoever supplies links and time.
 * A link is a stream of bytes; the session does its own framing. After each call here, and after
 * each batch of calls to <coord/session.h>, a driver does this, in this order:
 *   1  coord_session_advance()
 *   2  if coord_session_link() names another link than the one it has: drops that, dials this
 *   3  sends coord_session_output()
 *   4  sets its timer to coord_session_deadline()
 * The session times its dials out itself. News of a link that it no longer wants is ignored. */
#pragma once

#include <coord/session.h>

struct coord_session_options {
    const char *const *servers; /* Addresses, which the session copies and never parses. */
    size_t server_count;        /* 1 to COORD_SERVERS_MAX. */
    bool fixed_servers;         /* Never dial members that it learns of: set for a Unix socket. */
    const char *host;           /* Shown as the owner of its ephemerals and locks. */
    uint32_t timeout_ms;        /* 0 for the default. */
    uint64_t seed;              /* Random: the client's identity comes from it. */
    const struct coord_identity *resume; /* NULL, or as in <coord/client.h>. */
    const struct coord_handlers *handlers;
    void *context;
};

struct coord_link {
    uint64_t number;     /* A new one for each dial; 0 while the session wants no link. */
    const char *address; /* Valid until the next call. */
};

struct coord_session *coord_session_new(const struct coord_session_options *options,
                                        int64_t now_ms);
/* Runs no handler. */
void coord_session_free(struct coord_session *s);

/* Acts on deadlines that have passed, and on what was asked since the last call. Cheap if there
 * is nothing to do. It may run handlers, as link_down and receive may. */
void coord_session_advance(struct coord_session *s, int64_t now_ms);
int64_t coord_session_deadline(const struct coord_session *s);

struct coord_link coord_session_link(const struct coord_session *s);

/* The addresses that it may ask for: those that it was given, and those that it has learnt. */
size_t coord_session_server_count(const struct coord_session *s);
const char *coord_session_server(const struct coord_session *s, size_t index);
void coord_session_link_up(struct coord_session *s, uint64_t link, int64_t now_ms);
/* Also for a dial that failed. `why` becomes part of the status's trouble. */
void coord_session_link_down(struct coord_session *s, uint64_t link, const char *why,
                             int64_t now_ms);
void coord_session_receive(struct coord_session *s, uint64_t link, struct bytes input,
                           int64_t now_ms);

/* Bytes for the present link; empty until it is up. The driver consumes what it sends, or swaps
 * the buffer for an empty one. The session's windows bound what gathers here. */
struct buffer *coord_session_output(struct coord_session *s);

/* Ends the session after the transactions already submitted. No handler runs from now on. Keep
 * driving until coord_session_is_closed(), which says that no session is left on the servers. */
void coord_session_close(struct coord_session *s);
bool coord_session_is_closed(const struct coord_session *s);
