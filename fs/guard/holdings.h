/* holdings.h: the guard's picture of who holds what. A holding is an open file or a process that
 * has locks: all of its rows have the same holders. Only the main thread calls these functions. */
#pragma once

#include "fs/guard/table.h"

#include <glib.h>

/* How far the search for a holding's holders has gone since it last had one. */
enum reach { REACH_NOBODY, REACH_SUSPECTS, REACH_NEWBORN, REACH_EVERYBODY };

/* A GLib atomic rc box. */
struct holding {
    /* Any thread may read these. */
    enum guard_kind kind;
    uint64_t key; /* The open file's number, or the process. */
    pid_t locker, opener;
    int64_t opened_ms;
    uint64_t inode_number;
    _Atomic int64_t granted_ms; /* Of its newest lock. */
    _Atomic int anchor;         /* See look.c. -1 until the open file has been identified. */

    GArray *rows;
    char path[TABLE_PATH_BYTES]; /* Of one of its locks. */
    int64_t lost_kill_ms;        /* 0 unless a lock of it is lost. */
    GHashTable *holders;
    pid_t named; /* The holder that the daemon is told of. */

    enum reach reach;
    int64_t unheld_ms;   /* Since when it has lacked a holder, or been searched for in vain. */
    int64_t searched_ms; /* The processes born before this have been looked at. */

    const char *trouble; /* Why its holders must stop, or NULL. */
    int64_t term_ms, kill_ms;
};

struct holder {
    pid_t pid;
    int pidfd;
    GPtrArray *holdings; /* Held. */
    bool is_doomed;      /* It has been handed to the stop. */
};

struct holdings {
    struct table *table;
    uint64_t changes;    /* The table's, when it was last read. */
    GHashTable *all;     /* A set of holdings. */
    GHashTable *holders; /* By pid. */
    int exits;           /* An epoll descriptor, readable when a holder has exited. */
    uint64_t generation; /* Counts changes to `all`. */
    bool has_news;       /* A row's holder has changed. Whoever tells the daemon clears this. */
};

void holdings_init(struct holdings *h, struct table *table);

/* Follows the table, and drops holders that have exited. Returns whether the table had changed. */
bool holdings_update(struct holdings *h);

/* Takes a holder as it was just seen, in place of what was known of that process. */
void holdings_learn(struct holdings *h, struct holder *seen);

void holding_release(void *holding);

/* Any thread may call these two. The holder has no holdings yet, and takes the pidfd. */
struct holder *holder_new(pid_t pid, int pidfd);
void holder_free(struct holder *holder);

/* Visits the values of a GHashTable. The body must not change the table. */
#define FOR_EACH_VALUE(type, name, table)                                                          \
    for (GHashTableIter name##s, *name##_on = (g_hash_table_iter_init(&name##s, table), &name##s); \
         name##_on; name##_on = NULL)                                                              \
        for (typeof(type) *(name); g_hash_table_iter_next(&name##s, NULL, (void **)&(name));)
