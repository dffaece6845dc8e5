#include "fs/cli/run/process_group.h"

#include "fs/cli/read/node.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

void tripwire_arm(const int tripwire[2])
{
    for (int end = 0; end < 2; end++) {
        fcntl(tripwire[end], F_SETOWN, -getpid());
        fcntl(tripwire[end], F_SETSIG, SIGKILL);
        fcntl(tripwire[end], F_SETFL, O_ASYNC);
    }
}

void tripwire_disarm_and_close(int tripwire[2])
{
    for (int end = 0; end < 2; end++)
        fcntl(tripwire[end], F_SETFL, 0);
    for (int end = 0; end < 2; end++)
        node_close(&tripwire[end]);
}

bool terminal_pass(pid_t from, pid_t to)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    sighandler_t before = signal(SIGTTOU, SIG_IGN);
    bool passed = terminal >= 0 && tcgetpgrp(terminal) == from && tcsetpgrp(terminal, to) == 0;

    signal(SIGTTOU, before);
    node_close(&terminal);
    return passed;
}
