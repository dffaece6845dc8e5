#include "fs/mount/kernel/upgrade_command.h"
#include "fs/host/proc.h"
#include "fs/mount/kernel/upgrade.h"

#include <err.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>

/* A trial has the same name, but is a daemon's child. */
static bool is_daemon(pid_t process)
{
    struct proc_text status, parents;

    return proc_read(process, "status", &status) &&
           g_str_has_prefix(status.text, "Name:\tcoordfs\n") &&
           proc_value(&status, "\nThreads:", 10) > 1 &&
           proc_value(&status, "\nUid:", 10) == geteuid() &&
           !(proc_read((pid_t)proc_value(&status, "\nPPid:", 10), "comm", &parents) &&
             strcmp(parents.text, "coordfs\n") == 0);
}

/* The signal would kill a daemon of 0.1.0. */
static bool takes_the_signal(pid_t daemon)
{
    struct proc_text status;

    return proc_read(daemon, "status", &status) &&
           proc_value(&status, "\nSigBlk:", 16) >> (UPGRADE_ASK_SIGNAL - 1) & 1;
}

/* Asks the daemon to upgrade. Returns why it has not, or NULL. */
static const char *ask(pid_t daemon, int answers)
{
    struct pollfd fds[] = {{answers, POLLIN, 0}, {pidfd_open(daemon, 0), POLLIN, 0}};
    struct signalfd_siginfo answer = {0};
    const char *failure = NULL;

    if (!is_daemon(daemon))
        failure = "it is not a mount's daemon, or is another user's";
    else if (!takes_the_signal(daemon))
        failure = "it is too old to be upgraded in place: restart that mount";
    else if (pidfd_send_signal(fds[1].fd, UPGRADE_ASK_SIGNAL, NULL, 0) != 0)
        failure = strerror(errno);
    while (!failure && (pid_t)answer.ssi_pid != daemon)
        if (poll(fds, COUNT(fds), -1) > 0 && read(answers, &answer, sizeof answer) < 0)
            failure = "it has ended";
    close(fds[1].fd);
    return failure || answer.ssi_int ? failure : "it carries on as it was, and its log says why";
}

int upgrade_command(char **pids)
{
    g_autoptr(GArray) processes =
        *pids ? g_array_new(FALSE, FALSE, sizeof(pid_t)) : proc_list_processes();
    sigset_t answer;
    int status = 0;

    for (char **text = pids; *text; text++) {
        guint64 number;
        if (!g_ascii_string_to_unsigned(*text, 10, 1, INT_MAX, &number, NULL))
            errx(2, "'%s' is not a process id; see coordfs --help", *text);
        g_array_append_vals(processes, &(pid_t){(pid_t)number}, 1);
    }
    sigemptyset(&answer);
    sigaddset(&answer, UPGRADE_ANSWER_SIGNAL);
    sigprocmask(SIG_BLOCK, &answer, NULL);
    int answers = signalfd(-1, &answer, SFD_NONBLOCK);
    for (unsigned i = 0; i < processes->len; i++) {
        pid_t process = g_array_index(processes, pid_t, i);
        bool is_meant = *pids || (is_daemon(process) && proc_shares_our_root(process));
        const char *failure = is_meant ? ask(process, answers) : NULL;
        if (failure)
            warnx("cannot upgrade process %d: %s", process, failure);
        status |= failure != NULL;
    }
    return status;
}
