/* client.h: libcoord's entry point, a session over real links and the real clock.
 * One lock guards the session. Handlers run on the library's threads with it held, and must not
 * block. Fork before the first call here, never after. */
#pragma once

#include <coord/session.h>

struct coord_client;

struct coord_client_options {
    const char *servers; /* "HOST:PORT,..." or the path of a Unix socket. */
    const char *keys;    /* A directory made by `coordd keygen`. TCP needs it, or `insecure`. */
    bool insecure;
    uint32_t timeout_ms; /* 0 for the default. */
    /* If not NULL, continues that session, with its timeout. As after any reconnect there are no
     * subscriptions, and waiters must ask again. If the session has ended, `expired` runs. */
    const struct coord_identity *resume;
    const struct coord_handlers *handlers;
    void *context;
    const char *saved_names; /* NULL, or from coord_client_save_names(). */
};

/* Returns a client that is locked, and starts to connect when it is unlocked. For bad options it
 * returns NULL and puts one line that names the cause in *error, which the caller frees. */
struct coord_client *coord_client_new(const struct coord_client_options *options, char **error);

void coord_client_lock(struct coord_client *c);
/* Also sends, in one batch, what was asked of the session meanwhile. */
void coord_client_unlock(struct coord_client *c);

/* Use it only under the lock. */
struct coord_session *coord_client_session(struct coord_client *c);

/* Whether DNS has yet to answer or fail for a server's name. Call it with the lock held. */
bool coord_client_is_resolving(const struct coord_client *c);

/* The servers' last good IP addresses, with which a client in another process can resume while DNS
 * is down. Call it with the lock held, and free the text. */
char *coord_client_save_names(const struct coord_client *c);

/* Call without the lock. Ends the session after the transactions already submitted, which removes
 * its ephemerals and locks at once, and frees c. Waits for the servers up to wait_ms. No handler
 * runs after this is called. Returns whether the servers confirmed the end. */
bool coord_client_close(struct coord_client *c, uint32_t wait_ms);
