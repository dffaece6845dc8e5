/* coordfs: mounts a cluster's tree. docs/architecture.md walks through it. */
#include "fs/mount/kernel/attach.h"
#include "fs/mount/kernel/caretaker.h"
#include "fs/mount/kernel/copy_file.h"
#include "fs/mount/kernel/helper.h"
#include "fs/mount/kernel/image.h"
#include "fs/mount/kernel/loop.h"
#include "fs/mount/kernel/services.h"
#include "fs/mount/kernel/upgrade.h"
#include "fs/mount/kernel/upgrade_command.h"

#include <err.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

static const struct {
    const char *name;
    int (*run)(void);
} CHILDREN[] = {
    {HELPER_NAME, helper_main}, {GUARD_NAME, guard_main}, {CARETAKER_NAME, caretaker_main}};

static struct options options;
static struct daemon mount_daemon;
static int waiting_parent = -1;
static pid_t upgrade_asker;

/* Returns in the child. The parent exits when the mount is usable, or as the child does. */
static void go_to_background(void)
{
    int link[2], status;
    char usable;

    closefrom(STDERR_FILENO + 1);
    pid_t child = pipe2(link, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        err(1, "cannot start the daemon");
    close(link[child == 0 ? 0 : 1]);
    if (child == 0) {
        waiting_parent = link[1];
        setsid();
        return;
    }
    if (read(link[0], &usable, 1) == 1)
        _exit(0);
    _exit(waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

static void announce_usable(void)
{
    sd_notify(0, "READY=1");
    if (waiting_parent < 0)
        return;
    leave_terminal();
    if (write(waiting_parent, "", 1) != 1)
        log_line("whoever started this mount has not waited for it");
    close(waiting_parent);
}

static void announce_upgraded(void)
{
    log_line("upgraded to " COORD_VERSION);
    upgrade_answer(upgrade_asker, true);
}

static bool is_ready_or_hopeless(const struct daemon *d)
{
    return mount_is_ready(d->mount) || mount_obstacle(d->mount);
}

static bool has_heard_from_dns(const struct daemon *d)
{
    return is_ready_or_hopeless(d) || !coord_client_is_resolving(d->client);
}

static bool has_answer(const struct daemon *d)
{
    return coord_session_status(coord_client_session(d->client))->session != 0 ||
           mount_obstacle(d->mount);
}

/* Waits until the mount is ready, or exits. A missing socket is waited for too, since its server
 * may be starting. */
static void await_cluster(struct daemon *d)
{
    bool keeps = d->options->logic.keep;

    if (keeps ? loop_await(d, has_answer, clock_now_ms() + COPY_WAIT_MS)
              : loop_await(d, has_heard_from_dns, INT64_MAX))
        loop_await(d, is_ready_or_hopeless, clock_now_ms() + connect_wait_ms(d->options));
    daemon_lock(d);
    const char *obstacle = mount_obstacle(d->mount);

    if (obstacle) {
        log_line("cannot mount %s: %s", d->options->logic.root ?: "the tree", obstacle);
        daemon_unlock(d);
        loop_stop(d); /* A revoked host's copy is removed first. */
        _exit(1);
    }
    if (!mount_is_ready(d->mount)) {
        client_log_trouble(d->client);
        if (!keeps)
            _exit(1);
        log_line("serving only the kept copy meanwhile");
    }
    daemon_unlock(d);
}

static void start_mount(struct daemon *d, int argc, char **argv)
{
    options_parse(&options, argc, argv);
    if (access("/dev/fuse", R_OK | W_OK) != 0)
        err(1, "/dev/fuse");
    if (!options.foreground)
        go_to_background();

    bool is_orphan = false;
    int target = attach_prepare(options.mountpoint, &is_orphan);
    loop_block_signals();
    d->guard = guard_new(!options.ignore_lock_loss);
    ledger_create(&d->ledger);
    daemon_init(d, &options, NULL, NULL);
    copy_file_open(d);
    bool has_resumed = is_orphan && attach_to_orphan(d, target);
    copy_file_restore(d);
    daemon_unlock(d);
    if (chdir("/") != 0)
        err(1, "/");
    if (has_resumed)
        return;
    if (is_orphan)
        target = attach_prepare(options.mountpoint, NULL);
    await_cluster(d);

    daemon_lock(d);
    attach(d, target);
    daemon_unlock(d);
}

int main(int argc, char **argv)
{
    const char *state = getenv(STATE_VARIABLE);
    struct daemon *d = &mount_daemon;

    for (size_t i = 0; i < COUNT(CHILDREN); i++) {
        if (strcmp(argv[0], CHILDREN[i].name) == 0) {
            child_begin(argv);
            return CHILDREN[i].run();
        }
    }
    /* Threads take turns at one cache, and each further arena would keep its own peak for good. */
    mallopt(M_ARENA_MAX, 1);
    d->host = REAL_HOST;
    if (g_strcmp0(argv[1], UPGRADE_FLAG) == 0)
        return upgrade_command(argv + 2);
    if (g_strcmp0(argv[1], TRIAL_FLAG) == 0)
        image_try(d, &options);
    upgrade_prepare(argv);
    if (state) {
        int state_fd = (int)strtol(state, NULL, 10);
        unsetenv(STATE_VARIABLE);
        loop_block_signals();
        upgrade_asker = image_resume(d, &options, state_fd);
    } else {
        start_mount(d, argc, argv);
    }
    /* The kernel never releases the inodes that it has at the end, so nothing can be freed. */
    _exit(loop_serve(d, state ? announce_upgraded : announce_usable));
}
