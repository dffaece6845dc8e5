#include "fs/cli/run/command.h"

#include "fs/cli/read/node.h"
#include "fs/cli/wait/deadline.h"
#include "lib/base.h"
#include "lib/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* From SIGTERM to SIGKILL: short when a successor may be starting, long when it waits for coord. */
enum { DOUBT_GRACE_MS = 1000, LEFTOVER_GRACE_MS = 5000 };

/* These are about coord itself. Any other signal is passed on. */
static const int own_signals[] = {SIGPIPE, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS, SIGFPE, SIGILL};

struct child {
    struct command *command;
    pid_t pid; /* Also its group's. */
    bool ended, killed, has_terminal;
    int signals;
    sigset_t mask_before;
    int tripwire[2];
};

static bool was_interrupted;

bool command_was_interrupted(void)
{
    return was_interrupted;
}

static bool is_ignored(int signal)
{
    struct sigaction action;

    return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* When the last descriptor of one end of a pipe closes, the kernel signals the other end's owner.
 * coord alone will hold both, so its death does that, whichever end goes first (C2). */
static void set_tripwire(const struct child *child)
{
    for (size_t i = 0; i < COUNT(child->tripwire); i++) {
        fcntl(child->tripwire[i], F_SETOWN, -getpid());
        fcntl(child->tripwire[i], F_SETSIG, SIGKILL);
        fcntl(child->tripwire[i], F_SETFL, O_ASYNC);
    }
}

static void clear_tripwire(struct child *child)
{
    for (size_t i = 0; i < COUNT(child->tripwire); i++)
        fcntl(child->tripwire[i], F_SETFL, 0);
    for (size_t i = 0; i < COUNT(child->tripwire); i++)
        node_close(&child->tripwire[i]);
}

static _Noreturn void become_command(const struct child *child)
{
    const struct command *command = child->command;

    setpgid(0, 0);
    set_tripwire(child);
    if (command->input > 0)
        dup2(command->input, STDIN_FILENO);
    if (command->locked > 0)
        fcntl(command->locked, F_SETFD, 0);
    /* A background job inherits these ignored. relay() shields it from the terminal instead. */
    signal(SIGINT, SIG_DFL);
    signal(SIGQUIT, SIG_DFL);
    sigprocmask(SIG_SETMASK, &child->mask_before, NULL);
    unsetenv(DEADLINE_VARIABLE);
    execvp(command->argv[0], command->argv);
    int error = errno;
    log_line("%s: %s", command->argv[0], strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static int start(struct child *child)
{
    sigset_t caught;

    sigfillset(&caught);
    for (size_t i = 0; i < COUNT(own_signals); i++)
        sigdelset(&caught, own_signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &caught, &child->mask_before);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* So that we hear when the last of the group ends. */
    fflush(stdout);
    if ((child->signals = signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC)) < 0 ||
        pipe2(child->tripwire, O_CLOEXEC) != 0 || (child->pid = fork()) < 0)
        return -errno;
    if (child->pid == 0)
        become_command(child);
    setpgid(child->pid, child->pid);
    return 0;
}

/* Moves the terminal from one process group to another, if the first has it. */
static bool pass_terminal(pid_t from, pid_t to)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    sighandler_t before = signal(SIGTTOU, SIG_IGN);
    bool passed = terminal >= 0 && tcgetpgrp(terminal) == from && tcsetpgrp(terminal, to) == 0;

    signal(SIGTTOU, before);
    node_close(&terminal);
    return passed;
}

/* The command gets the terminal only when it needs it, so that the rest of a pipeline keeps it.
 * Otherwise we stop as well, for the shell to see. SIGCONT is relayed like any other signal. */
static void on_stopped(struct child *child, int signal)
{
    if (signal == SIGSTOP)
        return;
    if (signal != SIGTSTP && pass_terminal(getpgrp(), child->pid)) {
        child->has_terminal = true;
        kill(-child->pid, SIGCONT);
        return;
    }
    bool whole_job = child->has_terminal && pass_terminal(child->pid, getpgrp());
    kill(whole_job ? 0 : getpid(), SIGSTOP);
}

static void reap(struct child *child)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid != child->pid)
            continue;
        if (WIFSTOPPED(status)) {
            on_stopped(child, WSTOPSIG(status));
            continue;
        }
        child->ended = true;
        child->killed = WIFSIGNALED(status);
        child->command->status =
            child->killed ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    }
}

static void relay(struct child *child, const struct signalfd_siginfo *info)
{
    int signal = (int)info->ssi_signo;
    bool asks_to_end =
        signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;

    /* Started under nohup, or as a background job, coord is meant not to hear its terminal. */
    if (is_ignored(signal) && (signal == SIGHUP || info->ssi_code == SI_KERNEL))
        return;
    kill(-child->pid, signal);
    was_interrupted |= signal == SIGINT;
    if (asks_to_end) {
        child->command->stop_signal = signal;
        kill(-child->pid, SIGCONT);
    }
}

static void take_signals(struct child *child)
{
    struct signalfd_siginfo info;

    while (read(child->signals, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGCHLD)
            reap(child);
        else
            relay(child, &info);
    }
}

static void ask_guard(struct command *command)
{
    int result = waiter_check(command->guard, command->context);

    command->doubt = MIN(result, 0);
}

static void supervise(struct child *child)
{
    struct command *command = child->command;
    struct pollfd sources[] = {
        {.fd = child->signals, .events = POLLIN},
        {.fd = command->guard ? waiter_descriptor() : -1, .events = POLLIN},
    };

    while (!child->ended && command->doubt == 0) {
        if (poll(sources, COUNT(sources), -1) <= 0)
            continue;
        take_signals(child);
        if (sources[1].revents != 0)
            ask_guard(command);
    }
}

static void end_group(struct child *child, int grace_ms)
{
    struct pollfd source = {.fd = child->signals, .events = POLLIN};
    int64_t until = clock_now_ms() + grace_ms;

    kill(-child->pid, SIGTERM);
    kill(-child->pid, SIGCONT);
    for (int64_t left; kill(-child->pid, 0) == 0 && (left = until - clock_now_ms()) > 0;) {
        poll(&source, 1, (int)left);
        take_signals(child);
    }
    kill(-child->pid, SIGKILL);
    siginfo_t info;
    while (waitid(P_PGID, (id_t)child->pid, &info, WEXITED | WNOWAIT) == 0)
        reap(child);
}

void command_run(struct command *command)
{
    struct child child = {.command = command, .signals = -1, .tripwire = {-1, -1}};

    if (command->guard)
        ask_guard(command);
    if (command->doubt != 0)
        return;
    int error = start(&child);
    if (error != 0) {
        log_line("%s: %s", command->argv[0], strerror(-error));
        command->status = EXIT_CANNOT_RUN;
    } else {
        supervise(&child);
        if (command->doubt != 0 || command->stop_signal != 0 || child.killed)
            end_group(&child, command->doubt != 0 ? DOUBT_GRACE_MS : LEFTOVER_GRACE_MS);
        was_interrupted |= child.has_terminal && child.killed;
        if (child.has_terminal)
            pass_terminal(child.pid, getpgrp());
        take_signals(&child);
    }
    clear_tripwire(&child);
    node_close(&child.signals);
    sigprocmask(SIG_SETMASK, &child.mask_before, NULL);
}

void command_export(const char *variable, uint64_t number)
{
    char *text = text_format("%" PRIu64, number);

    setenv(variable, text, 1);
    free(text);
}
