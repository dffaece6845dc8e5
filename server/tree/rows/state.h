/* state.h: the inside of a tree, for the files of server/tree only.
 *
 * Nodes, sessions, locks, reservations and settings are rows, and a row never changes. rows.c swaps
 * one version of a row for the next and keeps the indexes true. journal.c notes each swap, and then
 * either undoes them all or commits them: only a commit reaches the observer, the digest and the
 * cuts. Every other file changes rows through the journal, and reads them directly. */
#pragma once

#include "lib/base.h"
#include "server/tree/records/past_stream.h"
#include "server/tree/rows/lock_index.h"
#include "server/tree/rows/znode.h"
#include "server/tree/tree.h"

enum { NS_PER_MS = 1000000 };

/* Exists while a node has children or reserved names. */
struct directory {
    struct names children; /* From each child's name to its id. */
    uint32_t child_count, subdirectory_count, reservation_count;
    uint64_t changed_zxid; /* No child has changed since. */
};

/* What past/past.c needs to tell the history of each commit. */
struct past_teller {
    struct buffer *stream; /* NULL if nobody keeps the history. */
    struct past_limits limits;
    /* Who made the entry that is being applied. */
    uint64_t session;
    bool has_uid;
    uint32_t uid;
    uint64_t told_zxid;   /* The zxid of the last PAST_COMMIT in the stream. */
    struct set arrivals;  /* The directories that have had a PAST_ARRIVAL in that commit. */
    struct buffer purges; /* The paths to purge, each sized, until the journal commits. */
    struct buffer author;
};

struct tree {
    struct counters_record counters;
    int64_t now_ns; /* The time of the entry that is being applied. counters.zxid is its zxid. */

    /* For each table, from key to row: a struct znode, a struct client, or else a struct record. */
    struct map rows[RECORD_TABLES];
    uint64_t row_count[RECORD_TABLES];
    uint64_t used_bytes, quota_bytes, ephemeral_count;
    struct tree_zk_usage zk_usage;
    uint64_t client_bytes; /* What TREE_CLIENT_BYTES_MAX bounds. */

    struct map attributes;         /* The struct znode_attributes that nodes share, by hash. */
    struct map directories;        /* From a node's id to its struct directory. */
    struct pairs ephemerals;       /* (session, node) */
    struct pairs due_nodes;        /* (time, timed node) */
    struct pairs empty_containers; /* (since when, node) */
    struct pairs due_clients;      /* (time, client) */
    /* (hash of the place, serial). Each reservation is here twice: hashed with its session and
     * without. */
    struct pairs reservation_names;
    struct pairs directory_reservations; /* (node, serial) */
    struct pairs session_reservations;   /* (session, serial) */
    struct lock_index locks;
    struct map key_names;    /* From a hash of the name to the struct host_key_record. */
    struct map quota_uses;   /* By directory. */
    uint64_t overrun_quotas; /* How many quotas the present entry has taken (further) over. */
    uint64_t quota_overruns; /* Rises with each change that adds to a quota that is then over. */
    struct pairs session_stages; /* (session, serial) */
    struct set ending_sessions;
    uint64_t staged_bytes;
    struct past_teller past;

    struct buffer journal;
    uint32_t journal_op;                       /* The operation that is being journalled. */
    struct counters_record committed_counters; /* What journal_undo() goes back to. */

    struct set changed[RECORD_TABLES]; /* The keys for the next tree_cut_changes(). */
    struct tree_cut *cuts;
    bool loading;           /* From the first loaded row until tree_load_finish(). */
    uint64_t stored_digest; /* While loading: the digest that the rows must add up to. */

    struct tree_observer observer;
    void *observer_context;
    struct buffer txn_scratch, result_scratch, path_scratch, encoded_result;
};

/* rows/rows.c */

static inline const struct znode *node_by_id(const struct tree *t, uint64_t id)
{
    return map_get(&t->rows[RECORD_NODE], id);
}

static inline const struct record *row_by_key(const struct tree *t, int table, uint64_t key)
{
    return map_get(&t->rows[table], key);
}

const struct znode *node_by_name(const struct tree *t, uint64_t parent, struct bytes name);
/* The oldest reservation of the name, or NULL. An exclusive one is always the oldest. */
const struct reservation_record *reservation_by_name(const struct tree *t, uint64_t parent,
                                                     struct bytes name);
/* A reservation with the parent, name, session and kind of `like`; or NULL. */
const struct reservation_record *reservation_like(const struct tree *t,
                                                  const struct reservation_record *like);
/* No two keys have the same hash: a new key whose name collides is refused. */
uint64_t key_name_hash(struct bytes name);
/* The time that is after_ms past from_ns, kept within 0 to INT64_MAX so that it sorts as a key. */
uint64_t due_key(int64_t from_ns, uint64_t after_ms);

/* Copies a record of any table but the clients' and the counters'. */
void *row_new(struct tree *t, const struct record *r);
void row_free(struct tree *t, int table, void *row);
void row_read(int table, const void *row, struct record *r);
uint64_t row_hash(int table, const void *row);
uint64_t record_hash(const struct record *r);
/* Stores `row` under the key, or removes the key if `row` is NULL. Returns the old row, or NULL. */
void *row_swap(struct tree *t, int table, uint64_t key, void *row);
void rows_free(struct tree *t);

/* rows/quotas.c */

/* What quotas count for the node itself. */
uint64_t node_cost(const struct znode *z);
/* These two keep each quota's use up to date as rows come (sign 1) and go (sign -1). Except during
 * a load, a quota's directory must exist. */
void quotas_index_quota(struct tree *t, const struct quota_record *quota, int sign);
void quotas_index_node(struct tree *t, const struct znode *before, const struct znode *after);
/* Counts each quota's use, once the directories have been checked. False if a quota is invalid. */
bool quotas_finish_load(struct tree *t);

/* rows/journal.c */

/* What the observer is told of a new version of a node: an enum coord_event_kind, and these. */
enum {
    TELL_KIND = 0xff,
    TELL_NOTHING = 0xff,
    TELL_RESHAPED = 1 << 8,
    TELL_REWRITTEN = 1 << 9,
};

/* A row that these calls replace stays readable until the commit. `tail` is appended to the node's
 * data. If a node is removed with TELL_NOTHING just before a COORD_MOVED, the move has replaced
 * it. */
void journal_put_node(struct tree *t, const struct node_record *node, struct bytes tail, int tell);
void journal_remove_node(struct tree *t, uint64_t id, int tell);
void journal_put(struct tree *t, const struct record *r);
void journal_remove(struct tree *t, int table, uint64_t key);
void journal_commit(struct tree *t);
void journal_undo(struct tree *t);

/* saving/cut.c */

/* Call for each change of a row, so that open cuts can save `before`: its last committed version,
 * or NULL. */
void cuts_note_change(struct tree *t, int table, uint64_t key, const void *before);

/* past/past.c */

void past_read_settings(struct tree *t);
/* Writes this entry's PAST_COMMIT to the stream, unless that has been done. */
void past_note_commit(struct tree *t);
/* journal_commit() calls the first for each swap of a node, and then the second. */
void past_note_swap(struct tree *t, const struct znode *before, const struct znode *after);
void past_note_purges(struct tree *t);

/* clients.c */

struct client;

struct client *client_by_id(const struct tree *t, uint64_t id);
uint64_t client_session(const struct client *c);
void client_begin_session(struct tree *t, uint64_t id, uint64_t session);
/* For an expiry, call it while the session's ephemerals are still there. */
void client_end_session(struct tree *t, uint64_t id, bool expired);
/* Before each earlier step of an expiry, which is about to remove the first `count` ephemerals. */
void client_remember_registrations(struct tree *t, uint64_t id, uint64_t count);
void client_forget(struct tree *t, uint64_t id);
/* Forgets clients that have no session, while TREE_CLIENT_BYTES_MAX is exceeded. */
void clients_keep_budget(struct tree *t);
/* Returns 0 if the transaction is to be applied now, 1 if *earlier is its result, or an error. */
int client_admit(struct tree *t, const struct tree_entry *entry, struct bytes *earlier);
void client_remember(struct tree *t, const struct tree_entry *entry, struct bytes result);
bool client_may_restore(const struct tree *t, uint64_t id, uint64_t node);
/* Call these two only after client_admit(), which has let open cuts save the client's record. */
void client_note_restored(struct tree *t, uint64_t id, uint64_t node);
void client_note_ids(struct tree *t, uint64_t id, uint64_t first_node);
bool client_has_taken_id(const struct tree *t, uint64_t id, uint64_t node);
void client_read(const struct client *c, struct record *r);
int client_load(struct tree *t, const struct record *r);
void client_free(void *c);

/* sessions.c */

int session_open(struct tree *t, const struct tree_entry *entry, uint64_t *session);
int session_move(struct tree *t, const struct tree_entry *entry);
int session_bind(struct tree *t, const struct tree_entry *entry);
/* Takes one step of the end, which for most sessions is all of it. */
int session_end(struct tree *t, uint64_t id, bool expired);

/* locks/locks.c */

/* COORD_OP_LOCK and COORD_OP_UNLOCK. They leave *fence alone unless the result has one. */
int lock_join(struct tree *t, uint64_t session, uint64_t node, const struct coord_op *op,
              uint64_t *fence);
int lock_leave(struct tree *t, uint64_t session, uint64_t node, const struct coord_op *op,
               uint64_t *fence);
void locks_end_session(struct tree *t, uint64_t session);
bool lock_has_fence(const struct tree *t, uint64_t node, uint64_t fence);

/* settings.c */

int setting_put(struct tree *t, uint8_t setting, struct bytes value);
/* Returns 0 unless the text is a number above 0. */
uint64_t number_from_text(struct bytes text);
uint64_t setting_container_patience_ms(const struct tree *t);
uint64_t setting_ending_step(const struct tree *t);

/* sweep.c */

void sweep_apply(struct tree *t);

/* restore.c */

int restore_apply(struct tree *t, uint64_t jump);

/* ops/txn.c */

/* Applies all of the transaction or none, and leaves its result in t->encoded_result. */
void txn_apply(struct tree *t, const struct tree_entry *entry);

/* ops/set_key.c */

int key_put(struct tree *t, const struct tree_entry *entry);

/* ops/zk_import.c */

int zk_import(struct tree *t, const struct tree_entry *entry, uint32_t *failed);
