/* coordfs: mounts a cluster's tree. docs/architecture.md walks through it. */
#include "fs/mount/kernel/attach.h"
#include "fs/mount/kernel/helper.h"
#include "fs/mount/kernel/loop.h"
#include "fs/mount/kernel/services.h"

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

static bool is_ready(const struct daemon *d)
{
    return mount_is_ready(d->mount);
}

static bool has_heard_from_dns(const struct daemon *d)
{
    return is_ready(d) || !coord_client_is_resolving(d->client);
}

/* It also waits for a socket that is missing, since its server may be starting. */
static void await_cluster(struct daemon *d)
{
    int64_t wait_ms = CLAMP(d->options->timeout_ms, CONNECT_WAIT_MS_MIN, CONNECT_WAIT_MS_MAX);

    loop_await(d, has_heard_from_dns, INT64_MAX);
    if (loop_await(d, is_ready, clock_now_ms() + wait_ms))
        return;
    daemon_lock(d);
    const char *trouble = coord_session_status(coord_client_session(d->client))->trouble;

    log_line("cannot reach the cluster: %s", *trouble ? trouble : "no answer");
    _exit(1);
}

int main(int argc, char **argv)
{
    static struct options options;
    static struct daemon daemon;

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
    daemon.host = REAL_HOST;
    daemon_init(&daemon, &options);
    if (chdir("/") != 0)
        err(1, "/");
    await_cluster(&daemon);

    daemon_lock(&daemon);
    attach(&daemon, fuse_fd, target);
    daemon_unlock(&daemon);
    /* The kernel never gives back what it held at the end, so there is nothing to free. */
    _exit(loop_serve(&daemon, announce_usable));
}
