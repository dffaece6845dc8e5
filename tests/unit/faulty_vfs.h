/* faulty_vfs.h: a SQLite VFS over the real one, which fails a chosen write or sync, and can cut the
 * power. Beside each file NAME it keeps NAME.durable: what a disk is sure to hold. */
#pragma once

#include <stdbool.h>

enum fault {
    FAULT_FULL,      /* That one call finds the disk full. */
    FAULT_IO,        /* That one call fails; a write leaves half of its bytes. */
    FAULT_KILL,      /* It and all later calls fail, and what was written stays in the cache. */
    FAULT_POWER_CUT, /* The same, and what was not synced is lost. */
    FAULT_TORN_CUT,  /* The same, but some sectors of that have reached the disk. */
};

/* Makes it SQLite's default. */
void faulty_vfs_register(void);

/* The fault strikes the nth write, truncation or sync from now; 0 for none. */
void faulty_vfs_arm(enum fault fault, unsigned nth);
bool faulty_vfs_has_struck(void);

/* With all files closed: makes those in the directory what a power cut would leave. */
void faulty_vfs_cut_power(const char *directory, bool is_torn);
