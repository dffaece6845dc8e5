/* ledger.h: memory that outlives the daemon, with the logic's notes and a few facts of the host's.
 * The daemon may be killed between any two stores, so each store leaves it readable. At worst a
 * block is lost, or a note and its replacement are both there. */
#pragma once

#include "fs/mount/handover/recovery.h"

enum { LEDGER_HELPERS = 4, LEDGER_GREETING_BYTES_MAX = 512, LEDGER_BLOCK_UNITS_MAX = 16 };

struct ledger_head {
    uint32_t version; /* Stays first in every version. */
    uint32_t timeout_ms, crashes;
    uint64_t purpose;              /* Equal for the options that may continue this mount. */
    pid_t helpers[LEDGER_HELPERS]; /* The present helper, then those of daemons that crashed. */
    pid_t caretaker;               /* An upgrade has two for a moment, and only this one may act. */
    uint32_t greeting_len;
    uint8_t greeting[LEDGER_GREETING_BYTES_MAX];

    /* Owned by ledger.c, and counted in units. */
    _Atomic uint32_t end, first_free[LEDGER_BLOCK_UNITS_MAX + 1];
};

struct ledger {
    int fd;
    struct ledger_head *head; /* The mapping, which moves when the ledger grows. */
    size_t size;
};

/* Exits if memory runs out. */
void ledger_create(struct ledger *l);
/* Returns false, having changed nothing, if the ledger has a version that is not ours. */
bool ledger_adopt(struct ledger *l, int fd);
void ledger_close(struct ledger *l);

/* As note() in base/host.h. */
uint32_t ledger_note(struct ledger *l, uint32_t old, struct bytes note);
/* Returns an array of struct found_note, whose bytes are within *copy. The caller frees both. */
GArray *ledger_read(const struct ledger *l, void **copy);

/* Whether the thread is the helper of a daemon that crashed, still carrying out its last order.
 * Taken for anybody else's, its calls would commit. */
bool ledger_knows_stray(const struct ledger *l, pid_t thread, bool has_daemon);
