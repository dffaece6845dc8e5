/* store.h: the tree's past, in one SQLite file. It is fed the tree's stream, and used by one thread
 * at a time, which is never one that writers wait for.
 *   H1  What it keeps, and so what it answers, follows from the stream alone: not from how the
 *       stream was split up, nor from when it was written out, restarted or copied.
 *   H2  It passes over commits that it has seen, so it may be ahead of the tree. It must not fall
 *       behind the tree's checkpoint, from which the log is replayed: sync it first.
 *   H3  A call that fails loses nothing: the next one does its work.
 * Calls return 0 or an error of database.h, and leave its words in past_store_trouble(). */
#pragma once

#include "server/tree/records/past_stream.h"

struct past_store;
struct tree;

/* Whatever the outcome, *s is a store, and past_store_close() follows. */
int past_store_open(struct past_store **s, const char *path);
/* What has not been synced may be lost. */
void past_store_close(struct past_store *s);
const char *past_store_trouble(const struct past_store *s);

struct past_summary {
    uint64_t zxid;        /* The store has all of the stream up to here. */
    uint64_t oldest_zxid; /* With oldest_ns, the earliest moment that can be asked for. */
    int64_t oldest_ns;
    uint64_t bytes; /* The size that limits.bytes bounds. */
    struct past_limits limits;
    uint64_t purged_zxid;   /* The last commit that asked for values to leave the disk. */
    uint64_t scrubbed_zxid; /* The last such commit for which this server has wiped its files. */
};

struct past_summary past_store_summary(const struct past_store *s);

/* Forgets all, and begins again with the state after that commit. */
int past_store_restart(struct past_store *s, const struct past_commit *commit);

/* Takes the next part of the stream, which ends between two commits, and leaves it empty. */
int past_store_feed(struct past_store *s, struct buffer *stream);
/* Makes all that it was fed durable, and notes that this is the whole stream up to zxid. */
int past_store_sync(struct past_store *s, uint64_t zxid);

/* Rewrites the file, so that nothing that was purged is left in its free space. Ends all copies. */
int past_store_scrub(struct past_store *s);
int past_store_note_scrubbed(struct past_store *s, uint64_t zxid);

/* Access to the live tree, which an answer needs for nodes that have not changed since. */
struct past_present {
    void *context;
    const struct tree *(*lock)(void *context);
    /* Hands over the stream, at least up to the state that was seen, and then unlocks the tree. */
    void (*unlock)(void *context, struct buffer *stream);
};

/* Appends the answer, as wire_answer_decode() takes it, also when the store fails. The query's path
 * is below the tree's root, and its moment is no COORD_AT_AGO. `grants` are the asking key's, of
 * server/tree/keys/grants.h. */
int past_store_answer(struct past_store *s, const struct past_present *present,
                      const struct coord_past_query *query, struct bytes grants,
                      struct buffer *answer);

/* A copy is the store as it was at past_store_begin_copy(), in chunks of about PAST_CHUNK_BYTES and
 * less than one value more. `copy` is a number of the caller's. A copy ends with its last chunk,
 * an error or past_store_end_copy(), after which its steps give -ECANCELED. */
enum { PAST_CHUNK_BYTES = 256 << 10 };
int past_store_begin_copy(struct past_store *s, uint64_t copy);
int past_store_step_copy(struct past_store *s, uint64_t copy, struct buffer *chunk, bool *is_last);
void past_store_end_copy(struct past_store *s, uint64_t copy);

/* Receives a copy into a file beside the store. Installing puts that, or an empty past if no chunk
 * came, in the store's place, durably and with the stream taken to be whole up to zxid. After a
 * failed install the store can only be closed. */
int past_store_receive(struct past_store *s, struct bytes chunk);
int past_store_install(struct past_store *s, uint64_t zxid);
void past_store_discard(struct past_store *s);
