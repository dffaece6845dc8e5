/* verbs.h: what coord can do. Each of these is defined, with its help, in the file of its job. */
#pragma once

#include "fs/cli/io/args.h"

extern const struct verb verb_create, verb_set, verb_rm, verb_queue_put; /* write.c */
extern const struct verb verb_txn, verb_stat, verb_tree, verb_quota;
extern const struct verb verb_wait, verb_watch, verb_register, verb_once;
extern const struct verb verb_lock, verb_elect, verb_barrier, verb_queue_take;
extern const struct verb verb_log, verb_purge;
extern const struct verb verb_publish, verb_revert, verb_export; /* release.c */
