/* tracker.h: remembers what is at a watched path, and reports how that changes. Changes are found
 * by comparing, and inotify only says where to look, so a queue that overflows, an outage or a
 * swapped symlink all give the net difference. The work follows the number of events, not the size
 * of the tree. */
#pragma once

#include <stdbool.h>

/* `event` is "created", "changed" or "removed". `path` is below the watched one, or "". */
typedef void tracker_on_change(void *context, const char *event, const char *path);

struct tracker;

/* Returns NULL and sets errno if there is no inotify instance to be had. */
struct tracker *tracker_new(bool recursive, tracker_on_change *on_change, void *context);
void tracker_free(struct tracker *tracker);

/* Readable when an update is due, other than for a change of the watched node itself. */
int tracker_descriptor(const struct tracker *tracker);

/* `root` is the node that the watched path leads to now, or -1. After an error the next update
 * compares everything. */
int tracker_update(struct tracker *tracker, int root);
