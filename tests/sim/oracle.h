/* oracle.h: the judge. It hears of every entry that any server applies, keeps the one true history
 * and a tree of its own, and checks servers and clients against them. */
#pragma once

#include "tests/sim/timeline.h"

struct oracle *oracle_new(struct sim *sim);
void oracle_free(struct oracle *o);

/* The last entry that any server has applied. */
uint64_t oracle_zxid(const struct oracle *o);
uint32_t oracle_rules(const struct oracle *o);
uint64_t oracle_session_count(const struct oracle *o);
uint64_t oracle_directory_count(const struct oracle *o);
const struct timeline *oracle_timeline(const struct oracle *o);

const struct tree *oracle_tree(const struct oracle *o);
/* Has another judge hear of each change to a node. The oracle then expects no tags in data. */
void oracle_delegate(struct oracle *o, void (*judge)(const struct tree_change *change));

/* Each write's data begins and ends with a tag of its own. `writer` is a client's process. */
uint32_t oracle_new_tag(struct oracle *o, unsigned writer);
void oracle_on_result(struct oracle *o, uint32_t tag, const struct coord_result *result);
/* A client believes that its session is alive until this time of its own. */
void oracle_on_lease(struct oracle *o, const struct machine *client, uint64_t session,
                     int64_t until_ms);
/* A client has been granted a lock with this fence. */
void oracle_on_fence(struct oracle *o, uint64_t fence);
void oracle_on_leader(struct oracle *o, const struct server *server);

/* Gives the true tree as a run of records. A history that has not begun gets one entry first. */
void oracle_back_up(struct oracle *o, struct buffer *records);
/* From now on this server applies entries wrongly. */
void oracle_corrupt(struct oracle *o, const struct server *server);
void oracle_check_end(struct oracle *o);
