/* link.h: byte streams over nng, to TCP ports (with or without TLS) and Unix sockets.
 * Links belong to a hub, which is its owner's one mutex and one timer. A *run* is one hold of that
 * mutex: the thread that has news calls the owner's handlers itself, then `settle`, then sends.
 *   L1  Handlers run with the mutex held, and never from inside a call to this header.
 *   L2  What a run writes to a link leaves in one piece, at the end of the run, unless the
 *       owner sends it sooner.
 *   L3  After link_close() or `closed`, no handler runs for that link, and it must not be used.
 *   L4  Only nng's threads call `work`, so nothing that it waits for can delay the timer.
 * Call everything but hub_new(), hub_free() and hub_lock() with the mutex held. */
#pragma once

#include <coord/bytes.h>

#include "lib/address.h"
#include "lib/tls/tls.h"

#include <signal.h>

struct hub;
struct link;
struct listener;

struct hub_handlers {
    /* Ends each run, also those that the timer starts. Returns when to run next, on clock_now_ms(),
     * or INT64_MAX. */
    int64_t (*settle)(void *context);
    /* Optional. After a run's sends, `work` is called for as long as `has_work` is true. It may
     * wait for a disk, between hub_suspend() and hub_resume(). Another `settle` follows it. */
    bool (*has_work)(void *context);
    void (*work)(void *context);
    /* Dials of a name go back to the address that last connected, instead of on to the next. */
    bool keeps_to_addresses;
};

/* Returns a hub that is locked. Fork before the first call, never after. */
struct hub *hub_new(const struct hub_handlers *handlers, void *context);
/* Closes what is still open, gives unsent output a moment to leave, and waits for all threads. */
void hub_free(struct hub *h);

/* A run on the caller's thread. */
void hub_lock(struct hub *h);
void hub_unlock(struct hub *h);

/* Sends what this run has written so far, ahead of something that takes long. */
void hub_send_early(struct hub *h);

/* Lets other runs happen, without ending this one. */
void hub_suspend(struct hub *h);
void hub_resume(struct hub *h);

/* The signals that a hub's threads block, and so leave to the program's own threads. */
void hub_blocked_signals(sigset_t *signals);

/* Has the name in an address looked up ahead of a dial, or again if its answer is old. */
void hub_resolve(struct hub *h, const char *address);
/* Whether a name is being looked up for the first time. The answer starts a run. */
bool hub_is_resolving(const struct hub *h);
/* The last good addresses, as text that the caller frees, for a hub in the next process. */
char *hub_save_names(const struct hub *h);
void hub_restore_names(struct hub *h, const char *saved);

struct link_handlers {
    /* Connected, and authenticated if there are keys. An accepted link has its listener's context
     * until link_set_context(). */
    void (*opened)(void *context, struct link *link);
    /* Gets all input that is not consumed yet, and returns how much of it now is. The owner bounds
     * what it leaves. */
    size_t (*received)(void *context, struct link *link, struct bytes input);
    /* Optional. Output that had to wait for the other side is all sent. */
    void (*drained)(void *context, struct link *link);
    /* Also for a dial that failed. */
    void (*closed)(void *context, struct link *link, const char *why);
};

/* Keys may be NULL. A dial fails if its address is bad, or it is not open after LINK_OPEN_MS.
 * It tries every address that a name last had. It waits only briefly for a name that has none, but
 * the lookup goes on, for the next dial. */
enum { LINK_OPEN_MS = 10000 };
struct link *link_dial(struct hub *h, const char *address, struct tls_keys *keys,
                       const struct link_handlers *handlers, void *context);

void link_set_context(struct link *l, void *context);

/* The link's output buffer. Append to it, or swap it if it is empty; do not keep it beyond the
 * run. */
struct buffer *link_output(struct link *l);
/* Moves all of `from` to the output, without a copy if it can. */
void link_send(struct link *l, struct buffer *from);
/* Sends at once on an open link, and copies only what has to wait. Returns true if all has gone;
 * if not, `drained` follows. */
bool link_send_now(struct link *l, struct bytes bytes);
/* Output that the kernel has not taken yet. */
size_t link_backlog(const struct link *l);

/* While paused, nothing is received, so the sender soon has to wait. Unpausing offers the input
 * that was left over again. */
void link_pause(struct link *l, bool paused);

/* Output is still sent, for a short while. */
void link_close(struct link *l);

/* The other side: an IP address without port, a dialled address, or a socket's path. */
const char *link_peer(const struct link *l);
/* 0 unless the link was accepted over TCP. */
uint16_t link_peer_port(const struct link *l);
/* False only if the other side has shown a client's key. */
bool link_is_privileged(const struct link *l);
/* The key that the other side has shown. Its name lasts as long as the link. */
struct key_id link_key(const struct link *l);

struct listener_options {
    const struct address *address; /* A socket is open to its owner only. */
    struct tls_keys *keys;         /* Or NULL. They must last until they are replaced. */
    enum tls_role role;
    const struct link_handlers *handlers;
    void *context;
    struct bytes last_words; /* Sent in the clear to a caller that does not speak TLS. Borrowed. */
};

/* The hub frees the listener. Failed handshakes are logged, and never reach the handlers. On
 * failure it returns NULL and one line in *error, which the caller frees. */
struct listener *listener_new(struct hub *h, const struct listener_options *options, char **error);
void listener_set_keys(struct listener *l, struct tls_keys *keys);
/* Logs that a caller was refused, unless many refusals were just logged. */
void listener_log_refusal(struct listener *l, const char *peer, const char *why);
/* Refuses further connections. */
void listener_close(struct listener *l);
