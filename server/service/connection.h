/* connection.h: a client's stream of bytes, between a driver that moves them (the daemon, the
 * simulator) and the front end that understands them.
 *   C1  Memory is bounded both ways: input stops while a front end cannot take more, and a client
 *       that lets too much output gather is dropped.
 *   C2  Only the driver frees a connection, with connection_close().
 *
 * After each core_flush(), a driver does this for each connection_next_changed():
 *   - sends connection_output(), unless it is still sending the previous batch;
 *   - reads only while connection_wants_input();
 *   - calls connection_close() if connection_is_finished().
 * If service_has_work() after that, it flushes again. */
#pragma once

#include "server/tree/keys/keys.h"

struct connection;
struct service;

enum {
    CONNECTION_BACKLOG_BYTES_MAX = 64 << 20, /* Output that may wait for one client. */
    CONNECTION_GREETING_MS = 10000,          /* From its start until connection_establish(). */
    /* How long an established connection without a session may idle. */
    CONNECTION_IDLE_MS = 300000,
};

/* A protocol. */
struct front_end {
    /* Returns the state of a new connection, which the other functions get. */
    void *(*open)(struct connection *c);
    /* Takes whole requests from the start of input, while !connection_is_congested(), and returns
     * how many bytes it took. The rest is offered again when more has come, when congestion ends,
     * and after connection_wake(). Called then even if there is no input. */
    size_t (*receive)(void *state, struct bytes input);
    /* Never runs inside a call that the front end made, nor inside tree_apply(). */
    void (*close)(void *state);
    /* Optional. Writes the last words to a connection whose key has other rights now. */
    void (*dismiss)(void *state);
};

/* For drivers. */

struct connection_options {
    const struct front_end *front_end;
    bool admin;         /* The client has the server key, or came where no key is asked for. */
    const char *remote; /* The client's IP address, or "" for the Unix socket. Copied. */
    uint16_t remote_port;
    struct key_id key; /* Its name is copied. */
    void *owner;       /* The driver's. */
};

/* Returns NULL if there are too many connections. */
struct connection *connection_accept(struct service *s, const struct connection_options *options);
/* Takes all of input, even if it was not wanted. */
void connection_receive(struct connection *c, struct bytes input);
/* Call it when the link is gone, or the connection is finished. Frees c. */
void connection_close(struct connection *c);

/* The next connection that has new output, or may answer the two questions below differently. */
struct connection *connection_next_changed(struct service *s);
bool connection_wants_input(const struct connection *c);
/* Whether the connection is over: its last output has been sent, or never will be. */
bool connection_is_finished(const struct connection *c);
void *connection_owner(const struct connection *c);

/* Gives the next batch to send, or nothing. The bytes stay valid and in place, whatever else
 * happens, until connection_sent() or connection_close(); until then this gives nothing more. */
struct bytes connection_output(struct connection *c);
/* The whole batch has gone. The connection counts as changed if there is more to do. */
void connection_sent(struct connection *c);

/* For front ends. */

struct service *connection_service(const struct connection *c);
bool connection_is_admin(const struct connection *c);
const char *connection_remote(const struct connection *c);
uint16_t connection_remote_port(const struct connection *c);
const struct front_end *connection_front_end(const struct connection *c);

struct key_id connection_key(const struct connection *c);
/* The rights of the connection's key. If they change, an established connection is finished. */
struct key_rights connection_rights(const struct connection *c);
/* Whether the client may list all sessions and locks. An administrator may, and so may a key that
 * has been granted the whole tree explicitly; the shared key's default rights are not enough. */
bool connection_may_survey(const struct connection *c);
/* Logs that the connection is refused for that error of its rights. Returns the cause in words,
 * which last until the next call. */
const char *connection_refuse_key(const struct connection *c, int error);

/* Logs "VERB the client at ADDRESS: WHY", unless clients have earned many lines lately. */
void connection_log(const struct connection *c, const char *verb, const char *why);

/* Where to append output. Call it anew for each message: that is where C1 is kept. */
struct buffer *connection_writer(struct connection *c);
/* Enough output waits: take no more requests, and produce no more of a long answer. */
bool connection_is_congested(const struct connection *c);
/* Has `receive` called again in this turn. For a front end that stopped for reasons of its own. */
void connection_wake(struct connection *c);
/* Marks the greeting as done. Without this the connection is dropped after
 * CONNECTION_GREETING_MS. */
void connection_establish(struct connection *c);
/* Takes no more input, and finishes once the output so far has been sent. Safe anywhere. */
void connection_finish(struct connection *c);
/* Finishes at once, without the output that waits. Safe anywhere. */
void connection_drop(struct connection *c);
