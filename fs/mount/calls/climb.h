/* climb.h: the ".." of a relative path. The kernel follows it by its own entries, without a lookup,
 * and those move only when another host's rename is replayed. So a call is taken to have climbed
 * through each directory from its caller's working directory up to one that has its subjects. */
#pragma once

#include "fs/mount/calls/request.h"

/* These three need r->inspection. */

/* Adds the hops that the caller may have climbed. */
void climb_add_hops(const struct request *r, struct route *route);

/* Whether the kernel may have had one of them under a former parent, at that time or since. */
bool climb_may_have_strayed(const struct request *r, int64_t since_ms);

/* The call has come to that node from a descriptor. Tells the trail if a false ".." may have led to
 * that descriptor. */
void climb_judge_descriptor(const struct request *r, const struct node *subject,
                            struct trail *trail);

/* Returns the `moving_start` for a second walk, and has the kernel ask about that directory. */
uint64_t climb_prepare_retry(const struct request *r);
/* For a GETATTR, which the kernel sends for a directory before it leaves it. */
void climb_note_start(const struct request *r);
