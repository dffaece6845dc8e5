/* child.h: starts and ends the processes that work for a mount, such as the replay helper and the
 * guard. Each runs this same program, but without the FUSE descriptor. With it, a child that was in
 * a call on the mount when the daemon died would keep the connection open, and wait forever for an
 * answer. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* In the child: its socket to the daemon, and the descriptor that it was given. */
enum { CHILD_SOCKET_FD = 3, CHILD_GIVEN_FD = 4 };

struct child {
    pid_t pid; /* 0 while there is none. */
    int socket;
};

/* Starts a child with `name` as its argv[0]. Returns 0 or a negative errno. */
int child_start(struct child *child, const char *name, int given_fd, bool foreground);

/* Closes the socket, which tells the child to finish, and waits for it. */
void child_finish(struct child *child);

/* In the child: sets the process's name and log, and ignores the signals that end a job. Only the
 * daemon tells the child to stop. */
void child_begin(char **argv);

/* Lets go of the standard descriptors, and logs to syslog from now on. */
void leave_terminal(void);
