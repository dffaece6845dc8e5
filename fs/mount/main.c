/* coordfs: mounts a cluster's tree. docs/architecture.md walks through it. */
#include "fs/guard/guard.h"
#include "fs/mount/attach.h"
#include "fs/mount/loop.h"
#include "fs/mount/replay/helper.h"

#include <err.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

enum { CONNECT_WAIT_MS_MIN = 3000, CONNECT_WAIT_MS_MAX = 10000 };

static int waiting_parent = -1;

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

static bool has_heard_from_dns(const struct mount *m)
{
    return mount_is_ready(m) || !coord_client_is_resolving(m->client);
}

/* It also waits for a socket that is missing, since its server may be starting. */
static void await_cluster(struct mount *m)
{
    int64_t wait_ms = CLAMP(m->options->timeout_ms, CONNECT_WAIT_MS_MIN, CONNECT_WAIT_MS_MAX);

    loop_await(m, has_heard_from_dns, INT64_MAX);
    if (loop_await(m, mount_is_ready, clock_now_ms() + wait_ms))
        return;
    coord_client_lock(m->client);
    const char *trouble = mount_status(m)->trouble;

    log_line("cannot reach the cluster: %s", *trouble ? trouble : "no answer");
    _exit(1);
}

int main(int argc, char **argv)
{
    static struct options options;
    static struct mount mount;

    if (strcmp(argv[0], HELPER_NAME) == 0 || strcmp(argv[0], GUARD_NAME) == 0) {
        child_begin(argv);
        return strcmp(argv[0], HELPER_NAME) == 0 ? helper_main() : guard_main();
    }
    options_parse(&options, argc, argv);
    if (geteuid() != 0)
        errx(1, "mounting needs root");
    if (!options.foreground)
        go_to_background();

    int fuse_fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fuse_fd < 0)
        err(1, "/dev/fuse");
    int target = attach_prepare(options.mountpoint);
    loop_block_signals();
    mount_init(&mount, &options);
    coord_client_unlock(mount.client);
    if (chdir("/") != 0)
        err(1, "/");
    await_cluster(&mount);

    coord_client_lock(mount.client);
    attach(&mount, fuse_fd, target);
    coord_client_unlock(mount.client);
    /* The kernel never gives back what it held at the end, so there is nothing to free. */
    _exit(loop_serve(&mount, announce_usable));
}
