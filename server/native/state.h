/* state.h: one connection of the native protocol, for the files of this folder.
 *   native.c   reads its frames, and serves a session
 *   query.c    answers reads of the tree
 *   past.c     answers reads of the history
 *   admin.c    serves administrators
 *   backup.c   streams a backup
 *   fleet.c    lists sessions and locks */
#pragma once

#include <coord/wire.h>

#include "server/service/service.h"

enum { NATIVE_CHUNK_BYTES = 256 << 10 };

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
    bool is_limited;      /* Whether its key is limited. A change of rights ends the connection. */
    uint32_t version;     /* The protocol's version, from its WIRE_HELLO. */
    uint64_t client_zxid; /* The last zxid that the client had seen when it came. */
    uint64_t uncommitted_zxid; /* The last event's zxid, until a WIRE_COMMIT follows it. */
    uint64_t told_parents[2]; /* For a limited key: the last event's parent, and its from_parent. */
    size_t scanned;           /* Bytes of waiting input whose pings have been served early. */

    uint8_t job;            /* The administrative request being answered, or 0. */
    bool job_ready;         /* The sync that comes before the job has ended. */
    struct buffer job_name; /* The name of the one key to list, or empty for all. */
    struct {
        uint64_t session; /* The last session that has been listed in full. */
        uint64_t lock;    /* The serial of the last lock listed of the session after that. */
        uint64_t key;     /* The serial of the last key listed. */
    } listed;
    uint64_t proposed; /* How many proposed entries have had no WIRE_DONE yet. */

    /* A backup is a cut of the tree, and then a copy of the history. */
    uint64_t backup_zxid;
    struct tree_cut *cut;
    struct past_copy *past_copy;

    struct buffer past_queries; /* Queries that wait for past_job to end, each sized. */
    unsigned past_query_count;
    struct past_job *past_job;
};

/* Where to write any frame but an event. It first closes an open run of events. */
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

/* Sends a WIRE_DONE. `why` is sent only with an error. */
void native_send_done(struct native *n, int error, const char *why, uint64_t zxid);

/* Sends the next chunk of the backup, and ends the job after the last. */
void native_backup_continue(struct native *n);

/* Each sends one slice of its list, and returns true at the end. */
bool native_list_sessions(struct native *n);
bool native_list_locks(struct native *n);
