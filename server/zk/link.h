/* link.h: one connection of a ZooKeeper client, for this folder and words/ only. */
#pragma once

#include "server/service/series.h"
#include "server/service/service.h"
#include "server/tree/zk/view.h"
#include "server/watch/watch.h"
#include "server/zk/protocol.h"
#include "server/zk/zk.h"

#include <sys/queue.h>

enum zk_link_state {
    ZK_LINK_NEW,
    ZK_LINK_OPENING,
    ZK_LINK_OPEN,
    ZK_LINK_READ_ONLY, /* Without a leader, and so without a real session. */
    ZK_LINK_SYNCING,
    ZK_LINK_CLOSING,
    ZK_LINK_OVER,
};

struct zk_traffic {
    uint64_t received, sent;  /* Frames. */
    struct series latency_ms; /* From taking a request to answering it. */
};

struct zk_port {
    struct front_end front_end;
    struct zk_port_options options;
    TAILQ_HEAD(, zk_link) links;
    int64_t started_ms;
    struct zk_traffic traffic;
    struct series reply_bytes;
    uint64_t refused_credentials;
};

struct zk_last_reply {
    int32_t opcode, xid; /* The xid is that of the last request that had one of its own. */
    uint64_t zxid;
    int64_t sent_ms;
};

struct zk_link {
    TAILQ_ENTRY(zk_link) in_port;
    struct zk_port *port;
    struct connection *connection;
    struct service *service;
    struct service_client *client;
    struct watcher *watcher;
    enum zk_link_state state;
    uint64_t session;
    uint32_t timeout_ms;
    bool knows_read_only;
    struct buffer identities;

    /* The requests that have no reply yet, oldest first from queue_start. */
    struct buffer queue;
    size_t queue_start;
    uint32_t queued, queued_reads;
    bool awaits_results; /* Input has stopped until the queue is shorter. */
    uint64_t syncs;      /* How many it has asked for: the token of the last. */

    struct buffer ops, acls, txn; /* Scratch for one write. */

    int64_t connected_ns; /* On the wall clock. */
    int64_t greeted_ms;   /* When the client asked for its session. */
    struct zk_traffic traffic;
    struct zk_last_reply last_reply;
};

struct zk_request {
    int32_t xid, opcode;
    int64_t taken_ms;
    struct reader body;
};

/* A reply that is being written. Nothing else may be sent meanwhile. */
struct zk_reply {
    struct zk_link *link;
    struct buffer *out;
    size_t frame, body;
};

/* replies.c */

void zk_count_received(struct zk_link *l);
/* zk_reply_begin() calls this, so call it only for a frame that is written without a zk_reply. */
void zk_count_answered(struct zk_link *l, const struct zk_request *request);

/* Begins an event if `request` is NULL. */
struct zk_reply zk_reply_begin(struct zk_link *l, const struct zk_request *request);
/* An error discards the body so far. */
void zk_reply_end(struct zk_reply reply, enum zk_error error);
void zk_reply_bare(struct zk_link *l, const struct zk_request *request, enum zk_error error);
void zk_reply_refuse_sasl(struct zk_link *l, const struct zk_request *request);
/* `stat` has the time of the data as its mtime. */
void zk_reply_stat(const struct zk_link *l, struct buffer *out, const struct coord_stat *stat,
                   uint64_t acl_version);

/* nodes.c */

/* Returns false unless the path is absolute. ZooKeeper reads an empty one as the root. */
bool zk_path_below_root(struct bytes path, struct bytes *below);
/* What the connection's key may do with a node of the tree. */
enum key_level zk_key_level(const struct zk_link *l, const struct node_record *node);
/* Finds a node of the tree, as its key may see that, or one of the made-up ones. Checks `perms`
 * unless that is 0. */
enum zk_error zk_find(const struct zk_link *l, struct bytes path, uint32_t perms,
                      struct node_record *node);
bool zk_may(const struct zk_link *l, const struct node_record *node, uint32_t perms);
void zk_put_children(const struct zk_link *l, const struct node_record *node, struct buffer *out);
uint64_t zk_count_below(const struct zk_link *l, const struct node_record *node);

/* reads.c */

/* Answers any request that needs no other server, an unknown one too. */
void zk_answer(struct zk_link *l, struct zk_request *request);

/* writes.c */

bool zk_is_write(int32_t opcode);
/* Encodes the request's transaction in l->txn. Returns false if the request is malformed. */
bool zk_write_encode(struct zk_link *l, struct zk_request request);
/* Whether zk_write_reply() needs the request's body. */
bool zk_write_reply_needs_body(int32_t opcode);
void zk_write_reply(struct zk_link *l, struct zk_request request,
                    const struct coord_result *result);

/* watches.c */

extern const struct watch_handlers zk_watch_handlers;

enum zk_error zk_watch(struct zk_link *l, struct bytes path, enum watch_mode mode);
/* May send events. */
enum zk_error zk_set_watches(struct zk_link *l, struct zk_request *request);
enum zk_error zk_add_watch(struct zk_link *l, struct reader *body, struct buffer *out);
enum zk_error zk_check_watches(struct zk_link *l, struct reader *body, struct buffer *out);
enum zk_error zk_remove_watches(struct zk_link *l, struct reader *body, struct buffer *out);

/* auth.c */

/* Returns whether the connection has gained the identity, or had it. */
bool zk_authenticate(struct zk_link *l, struct reader *body);
enum zk_error zk_who_am_i(struct zk_link *l, struct reader *body, struct buffer *out);
struct acl_entry zk_take_acl_entry(struct reader *r);
/* Takes an ACL and appends what is to be stored for it. Returns 0, -EBADE or -E2BIG. */
int zk_take_acl(const struct zk_link *l, struct reader *r, struct buffer *acl);
void zk_put_acl(const struct zk_link *l, const struct node_record *node, struct buffer *out);

/* words/ */

enum { ZK_WORD_BYTES = 4 };

/* Answers a four-letter word, known or not. Returns false if these bytes are no word. */
bool zk_answer_word(struct zk_link *l, struct bytes word);
