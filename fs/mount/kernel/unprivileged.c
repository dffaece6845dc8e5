#include "fs/mount/kernel/unprivileged.h"
#include "fs/mount/kernel/operations.h"
#include "lib/text.h"

#include <err.h>
#include <fuse.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>

enum { CLONER_STACK_BYTES = 64 << 10 };

/* The mount checks modes itself (calls/access.c), and refuses writes itself if it is read-only:
 * a user could not clear that flag on the helper's clone. */
int unprivileged_mount(const struct options *o)
{
    g_autofree char *source = g_strndup(o->source, COORD_NAME_BYTES_MAX);
    g_autofree char *name = text_format("fsname=%s", source);
    g_autofree char *options = text_format("subtype=coordfs,noatime,max_read=%d%s", READ_BYTES_MAX,
                                           o->no_exec ? ",noexec" : "");

    INVARIANT(fuse_opt_add_opt_escaped(&options, name) == 0);
    int fd = fuse_open_channel(o->mountpoint, options);
    if (fd < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) != 0)
        errx(1, "fusermount3 could not mount on %s", o->mountpoint);
    return fd;
}

/* Returns the exit status of a child, or EINTR if it was killed. */
static int status_of(pid_t child)
{
    int status;

    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

int unprivileged_unmount(const char *mountpoint)
{
    char *words[] = {"fusermount3", "-u", "-z", "-q", "--", (char *)mountpoint, NULL};
    pid_t child;

    errno = posix_spawnp(&child, words[0], NULL, NULL, words, environ);
    if (errno == 0)
        errno = status_of(child) == 0 ? 0 : EPERM;
    return errno == 0 ? 0 : -1;
}

struct cloning {
    const char *mountpoint;
    int (*clone_mount)(int dir, const char *path);
    int slot; /* A descriptor to replace with the clone. */
};

static int clone_into_slot(void *cloning)
{
    const struct cloning *c = cloning;
    int clone = c->clone_mount(AT_FDCWD, c->mountpoint);

    if (clone < 0)
        _exit(-clone);
    int error = dup3(clone, c->slot, O_CLOEXEC) < 0 ? errno : 0;
    close(clone);
    _exit(error);
}

/* The child shares our descriptors. Its namespaces end with it, and the clone lives on by itself.
 */
int unprivileged_clone(const char *mountpoint, int (*clone_mount)(int dir, const char *path))
{
    struct cloning cloning = {mountpoint, clone_mount, open("/", O_PATH | O_CLOEXEC)};
    g_autofree char *stack = g_malloc(CLONER_STACK_BYTES);

    if (cloning.slot < 0)
        return -errno;
    pid_t child = clone(clone_into_slot, stack + CLONER_STACK_BYTES,
                        CLONE_FILES | CLONE_NEWUSER | CLONE_NEWNS | SIGCHLD, &cloning);
    int error = child < 0 ? errno : status_of(child);

    if (error != 0)
        close(cloning.slot);
    return error == 0 ? cloning.slot : -error;
}

const char *unprivileged_clone_advice(int error)
{
    if (error == -ENOSPC)
        return "events need a user namespace, which the sysctl user.max_user_namespaces or "
               "user.max_mnt_namespaces forbids";
    if (error == -EPERM || error == -EACCES)
        return "events need a user namespace, which the sysctl kernel.unprivileged_userns_clone, "
               "kernel.apparmor_restrict_unprivileged_userns or a seccomp filter forbids";
    return NULL;
}
