#include "fs/cli/run/helper.h"

#include "fs/cli/read/node.h"
#include "fs/cli/wait/waiter.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become_helper(pid_t coord, void (*work)(void *context), void *context)
{
    sigset_t none;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid(); /* The terminal's signals are for coord. */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    waiter_reset();
    if (getppid() == coord)
        work(context);
    _exit(EXIT_SUCCESS);
}

int helper_start(void (*work)(void *context), void *context)
{
    pid_t coord = getpid();

    signal(SIGCHLD, SIG_DFL); /* Ignored, it would let the pid go before the pidfd is open. */
    pid_t pid = fork();
    if (pid == 0)
        become_helper(coord, work, context);
    int helper = pid < 0 ? -1 : pidfd_open(pid, 0);
    if (helper >= 0)
        return helper;
    int error = -errno;
    if (pid > 0)
        kill(pid, SIGKILL);
    return error;
}

bool helper_wait(int helper, int wait_ms)
{
    return poll(&(struct pollfd){.fd = helper, .events = POLLIN}, 1, wait_ms) > 0;
}

void helper_end(int *helper, int wait_ms)
{
    siginfo_t info;

    if (*helper < 0)
        return;
    pidfd_send_signal(*helper, SIGKILL, NULL, 0);
    if (helper_wait(*helper, wait_ms))
        waitid(P_PIDFD, (id_t)*helper, &info, WEXITED | WNOHANG);
    node_close(helper);
}
