/* waiter.h: the one way in which coord waits. A verb supplies a look at the tree, which says what
 * to watch *before* it reads it. The look is repeated whenever any of that changes.
 *   W1  No change after a look goes unnoticed. Only a change, or a time that the look has asked
 *       for, causes another: there is no polling.
 *   W2  A look runs only while the mount is connected, so an outage is never taken for an answer.
 * The first look sets no watches, because most need no wait, and inotify is slow to close. */
#pragma once

#include "fs/cli/read/location.h"

#include <sys/inotify.h>

/* A look returns 0 when the wait is over, an error, or one of these values to be repeated. An
 * outage's error is waited out, so a look must be safe to repeat after any of its steps. */
enum {
    LOOK_LATER = 1, /* Once something that it watches has changed. */
    LOOK_AGAIN = 2, /* At once. */
};
typedef int waiter_look(void *context);

enum {
    EVENTS_OF_NAMES = IN_CREATE | IN_DELETE | IN_MOVE,
    EVENTS_OF_DATA = IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB,
    /* A removed file that is open somewhere on this host raises only IN_ATTRIB. */
    EVENTS_OF_REMOVAL = IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF,
};

/* Returns the look's result; at the deadline -EDEADLINE, or -EHOSTDOWN during an outage. */
int waiter_await(waiter_look *look, void *context);
/* The same, but it goes on if the mount is resumed after a crash. For a look that has no open file
 * and nothing in the session, since those are lost. */
int waiter_await_through_crashes(waiter_look *look, void *context);

/* Opens directory `path`, and makes it first if need be, waiting out any outage. */
int waiter_open_directory(const char *path);

/* For a caller with a poll loop of its own: once this descriptor is readable, call waiter_check().
 * That runs the look, connected or not, and returns its result or why the mount is gone. */
int waiter_descriptor(void);
int waiter_check(waiter_look *look, void *context);

/* Whether the mount is connected at this moment. */
bool waiter_is_connected(void);

/* A count that differs between two calls if the mount lost or found a server between them. */
uint64_t waiter_disturbances(void);

/* Lets go of the mount and of all watches, as a forked process must before it waits. */
void waiter_reset(void);

/* After the loss of a mount: waits until `path` is on one again, or until the deadline. */
int waiter_await_mount(const char *path);

/* The functions below are for use in a look. */

/* As location_find(), and watches every name on the way. The wait is now tied to that mount. */
int waiter_find(struct location *location, const char *path, unsigned flags);

/* As waiter_find(), for a directory. Returns its O_PATH descriptor, or an error. */
int waiter_find_directory(const char *path, unsigned flags);

/* Watches `name` in dir, or with "" dir itself, until the next look. */
int waiter_watch(int dir, const char *name, uint32_t events);

/* Has the look repeated at that clock_now_ms(), even if nothing changes. */
void waiter_wake_at(int64_t when_ms);

/* From now on new input on fd causes a look. */
void waiter_add_source(int fd);

/* flock(2) until the deadline, then -EDEADLINE; -ELAPSED if the session expires first.
 * LOOK_AGAIN if the path may have changed before fd was opened, so that it must be opened anew. */
int waiter_flock(int fd, int operation);

/* The mount's state, as it was last read: at the latest, when this look began. */
const struct mount_status *waiter_status(void);
