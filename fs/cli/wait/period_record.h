/* period_record.h: the files in which `coord once` records its runs. A record is named for the
 * start of its period in UTC, and contains KEY=VALUE lines for people and scripts to read. */
#pragma once

#include "fs/cli/write/batch.h"

#include <limits.h>

enum { RECORDS_KEPT = 400, RECORD_RUNNING = -1 };

struct timestamp {
    char text[sizeof "2030-01-31T23:59:59Z"];
};

struct record {
    struct timestamp period;
    char runner[NAME_MAX + 1]; /* The name of the runner's ticket. */
    uint64_t attempt;
    int64_t started_ms, ended_ms; /* By the cluster's clock. These two are not read back. */
    int status;                   /* The command's, or RECORD_RUNNING. */
    uint64_t mzxid; /* The mzxid of the file's version that was read or written last. */
};

struct timestamp timestamp_of(int64_t wall_ms);

/* Reads the record of record->period. */
int record_read(int dir, struct record *record);

/* Commits the record: as a new file if mzxid is 0, else in place of that version, and in either
 * case only while `ticket` exists, unless that is NULL. Gives the commit's time by the cluster's
 * clock. */
int record_write(int dir, struct record *record, const char *ticket, int64_t *wall_ms);

/* Removes the oldest records beyond RECORDS_KEPT, but none from `period` on. Returns -ERANGE if
 * `period` is so old that its own record may have been removed. */
int records_prune(int dir, struct timestamp period);
