#include "fs/mount/kernel/upgrade.h"
#include "fs/mount/handover/state.h"
#include "fs/mount/kernel/device.h"
#include "fs/mount/kernel/image.h"
#include "lib/text.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
    FIRST_PAUSE_MS = 50,
    REST_WAIT_MS = 10000,
    TRIAL_WAIT_MS = 30000,
    CHECK_US = 500,
    REASON_BYTES_MAX = 512,
};

static struct {
    char *program, **argv;
    sigset_t signals;
    pthread_mutex_t under_way;
    _Atomic bool is_forbidden;
} upgrade = {.under_way = PTHREAD_MUTEX_INITIALIZER};

void upgrade_prepare(char **argv)
{
    /* The program's path is not resolved, since a symlink on the way may come to lead to the next
     * version. */
    upgrade.program = text_absolute_path((const char *)getauxval(AT_EXECFN));
    upgrade.argv = g_strdupv(argv);
    sigemptyset(&upgrade.signals);
    sigaddset(&upgrade.signals, SIGUSR2);
    sigaddset(&upgrade.signals, UPGRADE_ASK_SIGNAL);
    sigprocmask(SIG_BLOCK, &upgrade.signals, NULL);
}

/* Call with the lock, which it lets go of for a moment. Returns false if the time is up. */
static bool wait_on(struct daemon *d, int64_t deadline_ms)
{
    daemon_unlock(d);
    g_usleep(CHECK_US);
    daemon_lock(d);
    return clock_now_ms() < deadline_ms && !upgrade.is_forbidden;
}

static void carry_on(struct daemon *d)
{
    mount_pause_replays(d->mount, false);
    if (!d->has_answerer)
        device_start_answerer(d);
    daemon_unlock(d);
}

/* Returns with the lock, and true if the daemon is at rest. The helper and the jobs may need a lock
 * of the kernel's that a waiting call holds, so a pause that brings no rest is ended and tried
 * again, for longer. */
static bool come_to_rest(struct daemon *d)
{
    int64_t give_up_ms = clock_now_ms() + REST_WAIT_MS;

    daemon_lock(d);
    for (int64_t pause_ms = FIRST_PAUSE_MS; wait_on(d, give_up_ms); pause_ms *= 2) {
        while (!mount_pause_replays(d->mount, true))
            if (!wait_on(d, give_up_ms))
                return false;
        daemon_unlock(d);
        device_stop_answerer(d);
        daemon_lock(d);
        for (int64_t until_ms = MIN(clock_now_ms() + pause_ms, give_up_ms);
             !image_can_be_saved(d) && wait_on(d, until_ms);)
            continue;
        if (image_can_be_saved(d))
            return true;
        carry_on(d);
        g_usleep((gulong)FIRST_PAUSE_MS * 1000);
        daemon_lock(d);
    }
    return false;
}

/* Returns with the lock, and the state's descriptor or -1. */
static int save_at_rest(struct daemon *d, pid_t asker, char **error)
{
    if (!come_to_rest(d)) {
        text_fail(error, "calls are still waiting for the cluster");
        return -1;
    }
    int state_fd = image_save(d, asker);
    if (state_fd < 0)
        text_fail(error, "cannot save the state: %s", strerror(errno));
    return state_fd;
}

static bool judge_trial(pid_t trial, int output_fd, char **error)
{
    int64_t give_up_ms = clock_now_ms() + TRIAL_WAIT_MS;
    char said[REASON_BYTES_MAX] = "";
    int status = 0;

    for (; waitpid(trial, &status, WNOHANG) == 0; g_usleep(CHECK_US))
        if (clock_now_ms() >= give_up_ms || upgrade.is_forbidden)
            kill(trial, SIGKILL);
    if (pread(output_fd, said, sizeof said - 1, 0) > 0 && status == 0 &&
        g_str_has_suffix(said, TRIAL_PASSED))
        return true;
    if (WIFSIGNALED(status))
        return text_fail(error, "its trial was ended: %s", strsignal(WTERMSIG(status)));
    return text_fail(error, "its trial failed: %s", *said ? g_strchomp(said) : "it said nothing");
}

static bool passes_trial(struct daemon *d, char **error)
{
    int state_fd = save_at_rest(d, 0, error);
    posix_spawn_file_actions_t files;
    pid_t trial;

    carry_on(d);
    if (state_fd < 0)
        return false;
    int output_fd = memfd_create(TRIAL_FLAG, MFD_CLOEXEC);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, state_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output_fd, STDERR_FILENO);
    image_lend(d, &files);
    int failure = posix_spawn(&trial, upgrade.program, &files, NULL,
                              (char *[]){"coordfs", TRIAL_FLAG, NULL}, environ);
    bool passes = failure == 0 ? judge_trial(trial, output_fd, error)
                               : text_fail(error, "%s", strerror(failure));
    posix_spawn_file_actions_destroy(&files);
    close(state_fd);
    close(output_fd);
    return passes;
}

static bool is_still_installed(const struct stat *tried)
{
    struct stat now;

    return stat(upgrade.program, &now) == 0 && now.st_dev == tried->st_dev &&
           now.st_ino == tried->st_ino &&
           memcmp(&now.st_ctim, &tried->st_ctim, sizeof now.st_ctim) == 0;
}

/* Returns only after a failure. */
static void become_installed(struct daemon *d, pid_t asker, char **error)
{
    struct stat tried = {0};

    stat(upgrade.program, &tried);
    if (!passes_trial(d, error))
        return;
    int state_fd = save_at_rest(d, asker, error);
    if (state_fd >= 0 && !is_still_installed(&tried)) {
        text_fail(error, "it has changed since its trial");
    } else if (state_fd >= 0) {
        g_autofree char *number = text_format("%d", state_fd);
        g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), STATE_VARIABLE, number, TRUE);
        fcntl(state_fd, F_SETFD, 0);
        image_bequeath(d, true);
        execve(upgrade.program, upgrade.argv, environment);
        text_fail(error, "%s", strerror(errno));
        image_bequeath(d, false);
    }
    if (state_fd >= 0)
        close(state_fd);
    carry_on(d);
}

/* A signal that comes during an upgrade stays pending, also across execve. */
static void *await_signals(void *daemon)
{
    for (siginfo_t asked;;) {
        g_autofree char *error = NULL;
        if (sigwaitinfo(&upgrade.signals, &asked) < 0)
            continue;
        pid_t asker = asked.si_signo == UPGRADE_ASK_SIGNAL ? asked.si_pid : 0;
        pthread_mutex_lock(&upgrade.under_way);
        become_installed(daemon, asker, &error);
        log_line("cannot upgrade to %s, and carrying on: %s", upgrade.program,
                 upgrade.is_forbidden ? "the mount is ending" : error);
        upgrade_answer(asker, false);
        pthread_mutex_unlock(&upgrade.under_way);
    }
    return NULL;
}

void upgrade_allow(struct daemon *d)
{
    g_thread_unref(g_thread_new("coordfs", await_signals, d));
}

void upgrade_forbid(void)
{
    upgrade.is_forbidden = true;
    pthread_mutex_lock(&upgrade.under_way);
}

void upgrade_answer(pid_t asker, bool has_succeeded)
{
    if (asker != 0)
        sigqueue(asker, UPGRADE_ANSWER_SIGNAL, (union sigval){.sival_int = has_succeeded});
}
