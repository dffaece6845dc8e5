#include "fs/cli/run/keeper.h"

#include "fs/cli/io/stream.h"
#include "fs/cli/read/node.h"
#include "lib/base.h"
#include "lib/text.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DECIMAL = 10, KILL_AGAIN_MS = 10 };

/* Adds the pids of the children of each of a process's threads. */
static void add_children(pid_t parent, struct buffer *pids)
{
    char *pattern = text_format("/proc/%d/task/*/children", parent);
    struct buffer text = {0};
    glob_t lists = {0};

    glob(pattern, GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc; i++) {
        int fd = open(lists.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        text.len = 0;
        char *rest = fd >= 0 && stream_read(fd, SIZE_MAX, &text) == 0 ? (char *)text.at : NULL;
        for (pid_t child; rest && (child = (pid_t)strtol(rest, &rest, DECIMAL)) > 0;)
            buffer_put(pids, &child, sizeof child);
        node_close(&fd);
    }
    globfree(&lists);
    buffer_free(&text);
    free(pattern);
}

/* A process is signalled only after its children are known, because its death would move them. */
static bool signal_descendants(pid_t root, int signal)
{
    struct buffer pids = {0};

    add_children(root, &pids);
    for (size_t at = 0; signal != 0 && at < pids.len; at += sizeof(pid_t)) {
        pid_t pid;
        memcpy(&pid, pids.at + at, sizeof pid);
        add_children(pid, &pids);
        kill(pid, signal);
    }
    bool found = pids.len > 0;
    buffer_free(&pids);
    return found;
}

static void send_number(int socket, int number)
{
    send(socket, &number, sizeof number, MSG_NOSIGNAL);
}

static void reap_and_report(int socket, pid_t child)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid == child)
            send_number(socket, status);
    }
}

/* Returns once coord has dismissed the keeper (true), or has died (false). */
static bool serve_coord(int socket, int signals, pid_t child)
{
    struct pollfd sources[] = {{.fd = socket, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    struct signalfd_siginfo info;
    pid_t coord = getppid();
    int dismissal;

    while (sources[0].revents == 0) {
        poll(sources, COUNT(sources), -1);
        while (read(signals, &info, sizeof info) == sizeof info) {
            if (info.ssi_signo == SIGCHLD)
                reap_and_report(socket, child);
            else if (getpgid((pid_t)info.ssi_pid) == child && getppid() == coord)
                kill(coord, (int)info.ssi_signo); /* `kill $PPID` is meant for coord. */
        }
    }
    return recv(socket, &dismissal, sizeof dismissal, 0) > 0;
}

static _Noreturn void become_keeper(int socket, int signals, void (*become)(void *), void *context)
{
    setpgid(0, 0); /* A SIGKILL for coord's whole group must leave the keeper. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = fork();
    if (child == 0)
        become(context);
    if (child > 0)
        setpgid(child, child);
    send_number(socket, child < 0 ? -errno : child);
    if (child > 0 && !serve_coord(socket, signals, child)) {
        while (signal_descendants(getpid(), SIGKILL)) {
            poll(NULL, 0, KILL_AGAIN_MS);
            reap_and_report(socket, child);
        }
    }
    _exit(EXIT_SUCCESS);
}

pid_t keeper_start(struct keeper *keeper, int signals, void (*become)(void *), void *context)
{
    int sockets[2];
    pid_t child = -ECHILD;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
        return -errno;
    if ((keeper->pid = fork()) == 0) {
        close(sockets[0]);
        become_keeper(sockets[1], signals, become, context);
    }
    if (keeper->pid < 0)
        child = -errno;
    close(sockets[1]);
    keeper->socket = sockets[0];
    recv(keeper->socket, &child, sizeof child, 0);
    return child;
}

int keeper_receive(struct keeper *keeper, int *status)
{
    if (keeper->socket < 0)
        return 0;
    ssize_t len = recv(keeper->socket, status, sizeof *status, MSG_DONTWAIT);
    if (len > 0 || (len < 0 && errno == EAGAIN))
        return len > 0;
    node_close(&keeper->socket);
    return -1;
}

bool keeper_signal_all(const struct keeper *keeper, int signal)
{
    /* coord adopts a dead keeper's children. Whether the keeper lives is asked after the search. */
    struct pollfd hang_up = {.fd = keeper->socket};

    if (keeper->socket >= 0 && signal_descendants(keeper->pid, signal))
        return true;
    return (keeper->socket < 0 || poll(&hang_up, 1, 0) > 0) && signal_descendants(getpid(), signal);
}

void keeper_dismiss(struct keeper *keeper)
{
    if (keeper->socket >= 0 && keeper->pid > 0) {
        send_number(keeper->socket, 0);
        waitpid(keeper->pid, NULL, 0);
    }
    node_close(&keeper->socket);
}
