/* snapshot.h: what a watched path held when last looked at. Changes are found by comparing, and
 * inotify only says where to look, so a queue that overflows, an outage or a swapped symlink all
 * give the net difference. The work follows the number of events, not the size of the tree. */
#pragma once

#include <stdbool.h>

/* `event` is "created", "changed" or "removed". `path` is below the watched one, or "". */
typedef void snapshot_on_change(void *context, const char *event, const char *path);

struct snapshot;

/* Returns NULL and sets errno if there is no inotify instance to be had. */
struct snapshot *snapshot_new(bool recursive, snapshot_on_change *on_change, void *context);
void snapshot_free(struct snapshot *snapshot);

/* Readable when an update is due, other than for a change of the watched node itself. */
int snapshot_descriptor(const struct snapshot *snapshot);

/* `root` is the node that the watched path leads to now, or -1. After an error the next update
 * compares everything. */
int snapshot_update(struct snapshot *snapshot, int root);
