/* watch_set.h: the inotify watches that a look asks for (see waiter.h), and which of their events
 * matter to it. A watch that one look after another asks for is never dropped in between. */
#pragma once

#include <coord/bytes.h>

struct watch_set {
    int inotify; /* Non-blocking. The set's owner opens it before adding a watch. */
    struct buffer present, former; /* What this look has asked for, and the one before it. */
};

/* Only the watches that are added between these two calls outlast the second. */
void watch_set_begin_look(struct watch_set *watches);
void watch_set_end_look(struct watch_set *watches);

/* Watches `path`. Of its children only `child` matters, or with "" all. */
int watch_set_add(struct watch_set *watches, const char *path, uint32_t events, const char *child);

/* Empties the queue of events, and says whether any of them mattered. */
bool watch_set_take_events(struct watch_set *watches);
