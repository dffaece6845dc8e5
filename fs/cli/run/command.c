#include "fs/cli/run/command.h"

#include "fs/cli/io/stream.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/keeper.h"
#include "fs/cli/run/process_group.h"
#include "fs/cli/wait/deadline.h"
#include "lib/base.h"
#include "lib/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <paths.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* From SIGTERM to SIGKILL: short when a successor may be starting, long when it waits. */
    LOSS_GRACE_MS = 1000,
    LEFTOVER_GRACE_MS = 5000,
    /* coord is not told of the end of a process that is not its own child. */
    JOB_POLL_MS = 10,
};

/* Signals that are about coord itself. Any other is passed on to the command. */
static const int own_signals[] = {SIGPIPE, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS, SIGFPE, SIGILL};

struct child {
    struct command *command;
    pid_t pid; /* Also the id of its process group. */
    bool ended, has_terminal;
    int signals;
    sigset_t mask_before;
    struct keeper keeper;
    int tripwire[2], output[2], exec_failure[2];
    bool is_stopping;   /* before_stop has run. */
    int delayed_signal; /* The signal to pass on at delay_end_ms, or 0. */
    int64_t delay_end_ms, kill_ms;
};

static bool was_interrupted;
static bool is_nested; /* This process is a function that another coord runs as its command. */

bool command_was_interrupted(void)
{
    return was_interrupted;
}

static void close_pipe(int ends[2])
{
    node_close(&ends[0]);
    node_close(&ends[1]);
}

static _Noreturn void become_function(struct child *child)
{
    close_pipe(child->tripwire);
    close_pipe(child->exec_failure);
    node_close(&child->signals);
    waiter_reset();
    is_nested = true;
    _exit(child->command->function(child->command->context));
}

static _Noreturn void become_command(void *context)
{
    struct child *child = context;
    const struct command *command = child->command;

    setpgid(0, 0);
    tripwire_arm(child->tripwire);
    if (command->is_quiet) {
        int null = open(_PATH_DEVNULL, O_RDWR | O_CLOEXEC);
        dup2(null, STDIN_FILENO);
        dup2(null, STDOUT_FILENO);
    }
    if (command->input > 0)
        dup2(command->input, STDIN_FILENO);
    if (command->output)
        dup2(child->output[1], STDOUT_FILENO);
    if (command->locked > 0)
        fcntl(command->locked, F_SETFD, 0);
    /* A shell starts a background job with these two ignored, but the command must be able to get
     * them from coord. relay() withholds those that come from the terminal. */
    signal(SIGINT, SIG_DFL);
    signal(SIGQUIT, SIG_DFL);
    sigprocmask(SIG_SETMASK, &child->mask_before, NULL);
    unsetenv(DEADLINE_VARIABLE);
    if (command->function)
        become_function(child);
    if (command->script)
        execl(_PATH_BSHELL, "sh", "-c", command->script, NULL);
    else
        execvp(command->argv[0], command->argv);
    int error = errno;
    log_line("%s: %s", command->script ? _PATH_BSHELL : command->argv[0], strerror(error));
    stream_write(child->exec_failure[1], bytes_of_text("!"));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static int start(struct child *child)
{
    const struct command *command = child->command;
    sigset_t caught;

    sigfillset(&caught);
    for (size_t i = 0; i < COUNT(own_signals); i++)
        sigdelset(&caught, own_signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &caught, &child->mask_before);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* So that the last of the group is reaped when it ends. */
    fflush(stdout);
    if ((child->signals = signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC)) < 0 ||
        pipe2(child->tripwire, O_CLOEXEC) != 0 ||
        pipe2(child->exec_failure, O_CLOEXEC | O_NONBLOCK) != 0 ||
        (command->output && (pipe2(child->output, O_CLOEXEC) != 0 ||
                             fcntl(child->output[0], F_SETFL, O_NONBLOCK) != 0)))
        return -errno;
    if (command->locked > 0) {
        child->pid = keeper_start(&child->keeper, child->signals, become_command, child);
        return MIN(child->pid, 0);
    }
    if ((child->pid = fork()) < 0)
        return -errno;
    if (child->pid == 0)
        become_command(child);
    setpgid(child->pid, child->pid);
    node_close(&child->output[1]);
    return 0;
}

/* Stops this process, or its whole group. The outer coord acts on the signal that stopped its
 * command, so a nested coord stops with that same signal. */
static void stop_self(int signal, bool whole_job)
{
    sigset_t only, before;

    sigemptyset(&only);
    sigaddset(&only, signal);
    sigprocmask(SIG_UNBLOCK, is_nested ? &only : NULL, &before);
    kill(whole_job ? 0 : getpid(), is_nested ? signal : SIGSTOP);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

/* The command has been stopped. If it wanted the terminal, it gets it; only now, so that the rest
 * of a pipeline can keep it. Otherwise coord stops as well, for the shell to see. SIGCONT is
 * relayed like any other signal. */
static void on_stopped(struct child *child, int signal)
{
    if (signal == SIGSTOP)
        return;
    if (signal != SIGTSTP && terminal_pass(getpgrp(), child->pid)) {
        child->has_terminal = true;
        kill(-child->pid, SIGCONT);
        return;
    }
    stop_self(signal, child->has_terminal && terminal_pass(child->pid, getpgrp()));
}

static void on_wait_status(struct child *child, int status)
{
    struct command *command = child->command;

    if (child->ended)
        return;
    if (WIFSTOPPED(status)) {
        on_stopped(child, WSTOPSIG(status));
        return;
    }
    child->ended = true;
    command->was_killed = WIFSIGNALED(status);
    command->status =
        command->was_killed ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

static void reap(struct child *child)
{
    int status;

    for (int news; (news = keeper_receive(&child->keeper, &status)) != 0;)
        on_wait_status(child, news > 0 ? status : W_EXITCODE(0, SIGKILL));
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid == child->pid)
            on_wait_status(child, status);
    }
}

static bool is_ignored(int signal)
{
    struct sigaction action;

    return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static void pass_stop_signal(struct child *child, int signal)
{
    kill(-child->pid, signal);
    kill(-child->pid, SIGCONT);
}

static void relay(struct child *child, const struct signalfd_siginfo *info)
{
    struct command *command = child->command;
    int signal = (int)info->ssi_signo;
    bool asks_to_end = signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;

    /* Started under nohup, or as a background job, coord is meant not to hear its terminal. */
    if (is_ignored(signal) && (signal == SIGHUP || info->ssi_code == SI_KERNEL))
        return;
    if (!asks_to_end && signal != SIGHUP) {
        kill(-child->pid, signal);
        return;
    }
    command->stop_signal = signal;
    was_interrupted |= signal == SIGINT;
    /* To most services SIGHUP means "reload", so it is never delayed. */
    if (asks_to_end && command->before_stop && !child->is_stopping) {
        child->is_stopping = true;
        command->before_stop(command->context);
        child->delayed_signal = signal;
        child->delay_end_ms = clock_now_ms() + command->stop_delay_ms;
        return;
    }
    if (asks_to_end)
        child->delayed_signal = 0;
    pass_stop_signal(child, signal);
}

static void take_signals(struct child *child)
{
    struct signalfd_siginfo info;

    while (read(child->signals, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo != SIGCHLD)
            relay(child, &info);
    }
    reap(child);
}

static void take_output(struct child *child)
{
    struct command *command = child->command;
    int error = stream_read(child->output[0], command->output_bytes_max, command->output);

    if (error == -EAGAIN)
        return;
    command->output_error = error;
    node_close(&child->output[0]);
}

static void ask_guard(struct command *command)
{
    int result = waiter_check(command->guard, command->context);

    command->guard_error = MIN(result, 0);
}

/* Acts on the times that have come. Returns how long poll(2) may sleep. */
static int keep_time(struct child *child)
{
    int64_t now_ms = clock_now_ms(), next_ms = child->kill_ms;

    if (child->delayed_signal != 0 && now_ms >= child->delay_end_ms) {
        pass_stop_signal(child, child->delayed_signal);
        child->delayed_signal = 0;
    }
    if (child->delayed_signal != 0)
        next_ms = MIN(next_ms, child->delay_end_ms);
    child->command->has_timed_out = now_ms >= child->kill_ms;
    return next_ms == DEADLINE_NEVER ? -1 : (int)MAX(0, MIN(next_ms - now_ms, INT_MAX));
}

static bool is_over(const struct child *child)
{
    const struct command *command = child->command;

    if (command->guard_error != 0 || command->has_timed_out || command->output_error != 0)
        return true;
    return child->ended && (child->output[0] < 0 || !command_succeeded(command));
}

static void supervise(struct child *child)
{
    struct command *command = child->command;

    child->kill_ms =
        command->time_limit_ms != 0 ? clock_now_ms() + command->time_limit_ms : DEADLINE_NEVER;
    while (!is_over(child)) {
        enum { SIGNALS, KEEPER, OUTPUT, GUARD };
        struct pollfd sources[] = {
            [SIGNALS] = {.fd = child->signals, .events = POLLIN},
            [KEEPER] = {.fd = child->keeper.socket, .events = POLLIN},
            [OUTPUT] = {.fd = child->output[0], .events = POLLIN},
            [GUARD] = {.fd = command->guard ? waiter_descriptor() : -1, .events = POLLIN},
        };

        if (poll(sources, COUNT(sources), keep_time(child)) <= 0)
            continue;
        take_signals(child);
        if (sources[OUTPUT].revents != 0)
            take_output(child);
        if (sources[GUARD].revents != 0)
            ask_guard(command);
    }
}

/* Returns whether any process of the job is left. */
static bool signal_job(const struct child *child, int signal)
{
    if (child->command->locked > 0)
        return keeper_signal_all(&child->keeper, signal);
    return kill(-child->pid, signal) == 0;
}

static void end_job(struct child *child, int grace_ms)
{
    struct pollfd source = {.fd = child->signals, .events = POLLIN};
    int64_t kill_ms = clock_now_ms() + grace_ms;

    signal_job(child, SIGTERM);
    signal_job(child, SIGCONT);
    while (signal_job(child, clock_now_ms() < kill_ms ? 0 : SIGKILL)) {
        poll(&source, 1, JOB_POLL_MS);
        take_signals(child);
    }
}

static void finish(struct child *child)
{
    struct command *command = child->command;
    char failure;

    if (command->has_timed_out) {
        /* A process that hangs in the kernel may not die, and must not delay the verdict. */
        signal_job(child, SIGKILL);
        on_wait_status(child, W_EXITCODE(0, SIGKILL));
    } else if (command->guard_error != 0 || command->output_error != 0) {
        end_job(child, LOSS_GRACE_MS);
    } else if (command->stop_signal != 0 || command->was_killed) {
        end_job(child, LEFTOVER_GRACE_MS);
    }
    was_interrupted |= child->has_terminal && command->was_killed;
    if (child->has_terminal)
        terminal_pass(child->pid, getpgrp());
    take_signals(child);
    command->has_started = read(child->exec_failure[0], &failure, 1) != 1;
}

void command_run(struct command *command)
{
    struct child child = {.command = command,
                          .signals = -1,
                          .keeper.socket = -1,
                          .tripwire = {-1, -1},
                          .output = {-1, -1},
                          .exec_failure = {-1, -1}};

    INVARIANT(!(command->output && command->locked > 0)); /* The keeper would keep the pipe open. */
    if (command->guard)
        ask_guard(command);
    if (command->guard_error != 0)
        return;
    int error = start(&child);
    if (error != 0) {
        log_line("cannot start a process: %s", strerror(-error));
        command->status = EXIT_CANNOT_RUN;
    } else {
        supervise(&child);
        finish(&child);
    }
    tripwire_disarm_and_close(child.tripwire);
    keeper_dismiss(&child.keeper);
    close_pipe(child.output);
    close_pipe(child.exec_failure);
    node_close(&child.signals);
    sigprocmask(SIG_SETMASK, &child.mask_before, NULL);
}

bool command_succeeded(const struct command *command)
{
    return command->status == 0 && command->stop_signal == 0;
}

int command_failure_status(const struct command *command)
{
    return command->status != 0 ? command->status : EXIT_SIGNAL_BASE + command->stop_signal;
}

void command_export(const char *variable, uint64_t number)
{
    char *text = text_format("%" PRIu64, number);

    setenv(variable, text, 1);
    free(text);
}
