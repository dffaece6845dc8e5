/* holdings.h: the guard's picture of who holds what. A holding is an open file or a process that
 * has locks: all of its rows have the same holders. Only the main thread calls these functions. */
#pragma once

#include "fs/guard/table.h"

#include <glib.h>

/* Which processes a scan looks at, in rising order: none; known holders, lockers and openers; also
 * those born since the last scan; all. */
enum reach { REACH_NOBODY, REACH_SUSPECTS, REACH_NEWBORN, REACH_EVERYBODY };

/* Shared between threads by a reference count (a GLib atomic rc box). */
struct holding {
    /* Any thread may read the fields from here to `anchor`. */
    enum guard_kind kind;
    uint64_t key; /* The open file's number, or the process's id. */
    pid_t locker, opener;
    int64_t opened_ms;
    uint64_t inode_number;
    _Atomic int64_t granted_ms; /* When its newest lock was granted. */
    /* An epoll descriptor that identifies the open file (see look.c), or -1 so far. */
    _Atomic int anchor;

    GArray *rows;                /* Its locks in the table, as struct row_id. */
    char path[TABLE_PATH_BYTES]; /* The path of one of its locks, for the log. */
    int64_t lost_kill_ms;        /* When SIGKILL is due if one of its locks is lost; else 0. */
    GHashTable *holders;         /* By pid. */
    pid_t shown_pid;             /* The holder that user.coord.lock shows, or 0 if none is known. */

    enum reach reach;    /* The widest scan since `shown_pid` last changed. */
    int64_t unheld_ms;   /* When it lost its shown holder, or was last scanned for. */
    int64_t searched_ms; /* The processes born before this have been looked at. */

    const char *trouble;      /* Why its holders must stop, or NULL. */
    int64_t term_ms, kill_ms; /* With `trouble`: when SIGTERM and SIGKILL are due. */
};

struct holder {
    pid_t pid;
    int pidfd;
    GPtrArray *holdings; /* What it holds, with a reference to each. */
    bool is_doomed;      /* It has been given to stop_add(). */
};

struct holdings {
    struct table *table;
    uint64_t changes;    /* table->changes, when the table was last read. */
    GHashTable *all;     /* A set of holdings. */
    GHashTable *holders; /* By pid. */
    int exits;           /* An epoll descriptor, readable when a holder has exited. */
    uint64_t generation; /* Counts changes to `all`. */
    bool has_news;       /* A row's holder has changed. Whoever tells the daemon clears this. */
};

void holdings_init(struct holdings *h, struct table *table);

/* Follows the table, and drops holders that have exited. Returns whether the table had changed. */
bool holdings_update(struct holdings *h);

/* Takes ownership of a scout's report on a process, which replaces what was known of it. */
void holdings_learn(struct holdings *h, struct holder *seen);

void holding_unref(void *holding);

/* Any thread may call holder_new() and holder_free(). A new holder has no holdings, and owns the
 * pidfd. */
struct holder *holder_new(pid_t pid, int pidfd);
void holder_free(struct holder *holder);

/* Visits the values of a GHashTable. The body must not change the table. */
#define FOR_EACH_VALUE(type, name, table)                                                          \
    for (GHashTableIter name##s, *name##_on = (g_hash_table_iter_init(&name##s, table), &name##s); \
         name##_on; name##_on = NULL)                                                              \
        for (typeof(type) *(name); g_hash_table_iter_next(&name##s, NULL, (void **)&(name));)
