/* interests.h: the inotify watches that a look asks for (see waiter.h), and which of their events
 * matter to it. A watch that one look after another asks for is never dropped in between. */
#pragma once

#include <coord/bytes.h>

struct interests {
    int inotify; /* Non-blocking. Its owner opens it before adding the first. */
    struct buffer present, former;
};

/* Only those that are added between these two calls outlast the second. */
void interests_begin_look(struct interests *interests);
void interests_end_look(struct interests *interests);

/* Watches `path`. Of its children only `child` matters, or with "" all. */
int interests_add(struct interests *interests, const char *path, uint32_t events,
                  const char *child);

/* Empties the queue of events, and says whether any of them mattered. */
bool interests_take_events(struct interests *interests);
