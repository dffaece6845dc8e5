/* state.h: one native connection. native.c reads its frames and serves a session,
 * query.c and past.c answer queries, admin.c serves administrators, and fleet.c lists sessions and
 * locks. */
#pragma once

#include <coord/wire.h>

#include "server/service/service.h"

enum native_phase {
    NATIVE_NEW,
    NATIVE_GREETED,
    NATIVE_OPENING,
    NATIVE_OPEN,
    NATIVE_ADMIN,
};

struct native {
    struct service *service;
    struct connection *connection;
    struct service_client *client;
    struct watcher *watcher;
    enum native_phase phase;
    bool is_limited;           /* Its key's rights are. They last as long as the connection. */
    uint32_t version;          /* Of the wire, from its WIRE_HELLO. */
    uint64_t client_zxid;      /* The last that it had seen when it came. */
    uint64_t uncommitted_zxid; /* Of the last event, until a WIRE_COMMIT follows it. */
    uint64_t told_parents[2];  /* If limited: where the last event's node is, and where it was. */
    size_t scanned;            /* Input that is not taken yet, but whose pings are. */

    uint8_t job;            /* The administrative request being answered, or 0. */
    bool job_ready;         /* Its sync has ended. */
    uint64_t job_at;        /* The last session listed, or the zxid of the backup. */
    struct buffer job_name; /* The key that was asked for. */
    uint64_t job_serial;    /* The last lock listed of the session after job_at. */
    uint64_t proposed;      /* Entries without a WIRE_DONE. */
    struct tree_cut *cut;
    struct past_copy *past_copy; /* Of a backup, whose chunks follow the cut's. */

    struct buffer past_queries; /* Each sized. They wait for past_job. */
    unsigned past_query_count;
    struct past_job *past_job;
};

/* For any frame but an event. */
struct buffer *native_writer(struct native *n);
void native_send(struct native *n, const struct wire_frame *frame);
void native_send_members(struct native *n);
/* Sends a frame with the zxid and usage added. */
void native_send_progress(struct native *n, struct wire_frame frame);
/* Says why, and finishes the connection. */
void native_refuse(struct native *n, int error, const char *why);
void native_refuse_frame(struct native *n);

void native_answer(struct native *n, const struct coord_query *query);

void native_ask_past(struct native *n, struct bytes query);
void native_past_continue(struct native *n);
void native_past_end(struct native *n);

/* Returns false if the request must wait: the connection is woken when it can go on. */
bool native_admin_request(struct native *n, const struct wire_frame *frame);
/* Goes on with a long answer, for one slice of time. */
void native_admin_continue(struct native *n);

/* Each sends one slice of its list, and returns true at the end. */
bool native_list_sessions(struct native *n);
bool native_list_locks(struct native *n);
