/* link.h: one connection of a ZooKeeper client, for the files of this folder only. */
#pragma once

#include "server/service/service.h"
#include "server/tree/zk/view.h"
#include "server/watch/watch.h"
#include "server/zk/protocol.h"

enum zk_link_state {
    ZK_LINK_NEW,
    ZK_LINK_OPENING,
    ZK_LINK_OPEN,
    ZK_LINK_READ_ONLY, /* Without a leader, and so without a real session. */
    ZK_LINK_SYNCING,
    ZK_LINK_CLOSING,
    ZK_LINK_OVER,
};

struct zk_link {
    struct connection *connection;
    struct service *service;
    struct service_client *client;
    struct watcher *watcher;
    enum zk_link_state state;
    uint64_t session;
    bool knows_read_only;
    struct buffer identities;

    /* The requests that have no reply yet, oldest first from queue_start. */
    struct buffer queue;
    size_t queue_start;
    uint32_t queued_reads;
    bool awaits_results; /* Input has stopped until the queue is shorter. */
    uint64_t syncs;

    struct buffer ops, acls, txn; /* Scratch for one write. */
};

struct zk_request {
    int32_t xid, opcode;
    struct reader body;
};

/* A reply that is being written. Nothing else may be sent meanwhile. */
struct zk_reply {
    struct buffer *out;
    size_t frame, body;
};

/* replies.c */

struct zk_reply zk_reply_begin(struct zk_link *l, int32_t xid);
/* An error discards the body. */
void zk_reply_end(struct zk_reply reply, enum zk_error error);
void zk_reply_bare(struct zk_link *l, int32_t xid, enum zk_error error);
/* `stat` has the time of the data as its mtime. */
void zk_reply_stat(const struct zk_link *l, struct buffer *out, const struct coord_stat *stat,
                   uint64_t acl_version);

/* nodes.c */

/* Returns false unless the path is absolute. ZooKeeper reads an empty one as the root. */
bool zk_path_below_root(struct bytes path, struct bytes *below);
/* Whether it is /zookeeper or below, and whether it is one of the nodes there. */
bool zk_path_is_system(struct bytes path);
bool zk_path_is_system_node(struct bytes path);
/* Finds a node of the tree, or one of the made-up ones. Checks `perms` unless that is 0. */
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
/* Leaves its transaction in l->txn. Returns false if it is malformed. */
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

/* words.c */

enum { ZK_WORD_BYTES = 4 };

/* Answers a four-letter word, known or not. Returns false if these bytes are no word. */
bool zk_answer_word(struct zk_link *l, struct bytes word);
