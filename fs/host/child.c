#include "fs/host/child.h"
#include "lib/base.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

int child_start(struct child *child, const char *name, int given_fd, bool foreground)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return -errno;
    int given = fcntl(given_fd, F_DUPFD_CLOEXEC, CHILD_GIVEN_FD + 1); /* Out of the socket's way. */
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, pair[1], CHILD_SOCKET_FD);
    posix_spawn_file_actions_adddup2(&files, given, CHILD_GIVEN_FD);
    posix_spawn_file_actions_addclosefrom_np(&files, CHILD_GIVEN_FD + 1);
    posix_spawn_file_actions_addchdir_np(&files, "/");
    posix_spawnattr_init(&attributes);
    /* Whoever kills the daemon's process group must leave the guard to do its work. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    int error = posix_spawn(&child->pid, "/proc/self/exe", &files, &attributes,
                            (char *[]){(char *)name, foreground ? "-f" : NULL, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(given);
    close(pair[1]);
    child->socket = pair[0];
    if (error != 0) {
        close(pair[0]);
        child->pid = 0;
    }
    return -error;
}

void child_finish(struct child *child)
{
    if (child->pid == 0)
        return;
    close(child->socket);
    waitpid(child->pid, NULL, 0);
    child->pid = 0;
}

static void log_to_syslog(const char *line)
{
    syslog(LOG_NOTICE, "%s", line);
}

void leave_terminal(void)
{
    int nowhere = open("/dev/null", O_RDWR);

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nowhere, fd);
    close(nowhere);
    openlog("coordfs", LOG_PID, LOG_DAEMON);
    log_sink = log_to_syslog;
}

void child_begin(char **argv)
{
    sigset_t none;

    prctl(PR_SET_NAME, argv[0]);
    if (!argv[1])
        leave_terminal();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}
