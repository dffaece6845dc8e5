/* child.h: the processes that work for a mount: the replay helper, the guard and the caretaker.
 * Each is this program again, without the daemon's FUSE descriptor: else, after `kill -9` of the
 * daemon, one that was in a call on the mount would keep the connection open and wait for itself.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* In the child: its socket to the daemon, and the descriptor that it was given. */
enum { CHILD_SOCKET_FD = 3, CHILD_GIVEN_FD = 4 };

struct child {
    pid_t pid; /* 0 while there is none. */
    int socket;
};

/* `name` becomes its argv[0]. Returns 0 or a negative errno. */
int child_start(struct child *child, const char *name, int given_fd, bool foreground);

/* Closes the socket, which tells the child to finish, and waits for it. */
void child_finish(struct child *child);

/* In the child: takes its name, and leaves it to the daemon to say when to stop. */
void child_begin(char **argv);

/* Lets go of the standard descriptors, and logs to syslog from now on. */
void leave_terminal(void);
