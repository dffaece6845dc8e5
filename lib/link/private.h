/* private.h: what the files of this folder share.
 * nng frees an aio only after its callback has returned, and its cancellations race with
 * completions. So nothing is freed on closing: a link counts its operations, and once the last has
 * called back, the hub's thread frees it without the mutex. */
#pragma once

#include "lib/link/link.h"
#include "lib/link/resolver.h"

#include <nng/nng.h>
#include <pthread.h>
#include <sys/queue.h>

enum link_state { LINK_DIALLING, LINK_HANDSHAKING, LINK_OPEN, LINK_LINGERING, LINK_CLOSED };

struct link {
    struct hub *hub;
    const struct link_handlers *handlers;
    void *context;
    struct listener *listener; /* The listener that accepted it, or NULL. */
    char *peer;
    uint16_t peer_port;
    enum link_state state;
    unsigned users;      /* Operations under way, and queues that it is in. */
    int64_t deadline_ms; /* By when it must open, or finish lingering. */
    bool paused, has_news, is_due, is_receiving, is_sending;
    /* A failure that was found where no handler may run, for the next run to report. */
    const char *failure;

    struct dial *dial; /* NULL if it was accepted. */
    nng_stream *stream;
    nng_aio *receive_aio, *send_aio, *quick_send_aio;

    struct tls_channel *tls;
    unsigned handshake_steps;
    struct buffer input, output;
    struct buffer sealed_input, sealed_output; /* With TLS: the encrypted bytes. */
    struct buffer sending;
    size_t consumed, sent, receive_bytes;

    TAILQ_ENTRY(link) in_hub, in_due, in_handshakes;
};

TAILQ_HEAD(link_list, link);

struct listener {
    struct hub *hub;
    struct listener_options options;
    struct address address;
    nng_stream_listener *nng;
    nng_aio *aio;
    bool is_closed;
    int64_t retry_ms; /* After accept() has failed. */
    int64_t log_window_ms;
    unsigned logged, unlogged;
    struct listener *next;
};

struct hub {
    pthread_mutex_t mutex;
    const struct hub_handlers *handlers;
    void *context;
    bool is_ending, has_ended;

    /* Each link is in one of these. `timed` has those with a deadline, oldest first. */
    struct link_list timed, open, closed, unused;
    size_t timed_count;
    struct link_list due; /* To be served at the end of this run. */
    struct listener *listeners;
    struct resolver *resolver;

    pthread_t timer_thread;
    int timer_fd;
    int64_t armed_ms, sweep_ms;

    nng_aio *work_aio;
    bool is_work_posted;

    /* A handshake costs milliseconds, so a crowd of them must keep off the threads that run. */
    struct link_list urgent_handshakes, new_handshakes;
    pthread_cond_t has_handshakes;
    pthread_t handshake_thread;
    bool has_handshake_thread;
};

/* hub.c */
void hub_run_and_work(struct hub *h); /* Ends a run on one of nng's threads; keeps the mutex. */
void hub_sweep_at(struct hub *h, int64_t when_ms);
nng_aio *hub_new_aio(void (*callback)(void *), void *context);

/* link.c */
void link_accepted(struct listener *listener, nng_stream *stream);
char *link_socket_url(const struct address *address); /* The caller frees it. */
void link_connected(struct link *l);
void link_make_due(struct link *l);
void link_open(struct link *l);
void link_fail(struct link *l, const char *why);
void link_shut(struct link *l);
/* Ends an aio's callback: does its run, and unlocks the mutex. */
void link_end_callback(struct link *l);
void link_release(struct link *l);
void link_free(struct link *l);

/* dial.c. No handler runs from these. */
void dial_begin(struct link *l);
void dial_advance(struct link *l); /* Does what is due, if the link is dialling. */
void dials_take_answer(struct hub *h, const struct name *name);
void dial_cancel(struct dial *d);
void dial_free(struct dial *d);

/* transfer.c */
void link_init_transfers(struct link *l);
bool link_deliver(struct link *l); /* Returns whether a handler may have run. */
void link_transmit(struct link *l);
void link_listen(struct link *l);

/* handshake.c */
void link_queue_handshake(struct link *l);

/* listener.c */
void listener_retry(struct listener *l, int64_t now_ms);
void listener_free(struct listener *l);
