#include "fs/mount/kernel/attach.h"
#include "fs/host/proc.h"
#include "fs/mount/kernel/caretaker.h"
#include "fs/mount/kernel/device.h"
#include "fs/mount/kernel/helper.h"
#include "fs/mount/kernel/operations.h"
#include "fs/mount/kernel/unprivileged.h"
#include "lib/text.h"

#include <err.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <xxhash.h>

/* O_PATH asks no daemon, and does not set off an automounter, which may be waiting for us. */
static int open_mountpoint(const char *mountpoint)
{
    return open(mountpoint, O_PATH | O_CLOEXEC);
}

static int unmount(int fd)
{
    g_autofree char *path = text_format("/proc/self/fd/%d", fd);
    g_autofree char *name = geteuid() == 0 ? NULL : g_file_read_link(path, NULL);

    return name ? unprivileged_unmount(name) : umount2(path, MNT_DETACH);
}

int attach_prepare(const char *mountpoint, bool *is_orphan)
{
    for (;;) {
        int fd = open_mountpoint(mountpoint);
        struct statfs fs;
        struct stat attributes;

        if (fd < 0)
            err(1, "%s", mountpoint);
        if (fstatfs(fd, &fs) == 0) {
            if (fs.f_type == FUSE_SUPER_MAGIC && faccessat(fd, COORD_NAME_STATUS, F_OK, 0) == 0)
                errx(1, "%s: coordfs is mounted there already", mountpoint);
            if (fstat(fd, &attributes) != 0 || !S_ISDIR(attributes.st_mode))
                errx(1, "%s: not a directory", mountpoint);
            return fd;
        }
        if (errno != ENOTCONN && errno != ECONNABORTED)
            err(1, "%s", mountpoint);
        if (is_orphan && (*is_orphan = caretaker_is_waiting(fd)))
            return fd;
        /* Another start may just have resumed it. */
        if (fstatfs(fd, &fs) != 0 && unmount(fd) != 0)
            err(1, "%s", mountpoint);
        close(fd);
    }
}

static int make_mount(const struct options *o, int fuse_fd)
{
    g_autofree char *fd_text = text_format("%d", fuse_fd);
    g_autofree char *max_read = text_format("%d", READ_BYTES_MAX);
    /* fsconfig(2) takes no longer text. */
    g_autofree char *source = g_strndup(o->source, COORD_NAME_BYTES_MAX);
    const char *const settings[][2] = {
        {"source", source}, {"max_read", max_read}, {"subtype", "coordfs"},
        {"fd", fd_text},    {"rootmode", "40000"},  {"user_id", "0"},
        {"group_id", "0"},  {"allow_other", NULL},  {"default_permissions", NULL},
    };
    unsigned attributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME |
                          (o->logic.is_read_only ? MOUNT_ATTR_RDONLY : 0U) |
                          (o->no_exec ? MOUNT_ATTR_NOEXEC : 0U);
    int context = fsopen("fuse", FSOPEN_CLOEXEC);
    bool good = context >= 0;

    for (size_t i = 0; good && i < COUNT(settings); i++)
        good = fsconfig(context, settings[i][1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG,
                        settings[i][0], settings[i][1], 0) == 0;
    good = good && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0;
    int mount = good ? fsmount(context, FSMOUNT_CLOEXEC, attributes) : -1;
    if (mount < 0)
        err(1, "cannot make a FUSE file system");
    close(context);
    return mount;
}

/* The clone is private, so that nothing mounted later can appear inside it. */
static int clone_mount(int dir, const char *path)
{
    struct mount_attr attributes = {.attr_clr = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    int clone = open_tree(dir, path, AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    if (clone < 0)
        return -errno;
    if (mount_setattr(clone, "", AT_EMPTY_PATH, &attributes, sizeof attributes) == 0)
        return clone;
    int error = -errno;
    close(clone);
    return error;
}

static bool is_own_root(const struct daemon *d, int fd)
{
    struct statx about;

    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &about) == 0 &&
           makedev(about.stx_dev_major, about.stx_dev_minor) == d->device &&
           about.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* A descriptor is of no use in the namespace where a user can clone, so that goes by the path. */
static int start_helper(struct daemon *d, int mount)
{
    int clone = geteuid() == 0 ? clone_mount(mount, "")
                               : unprivileged_clone(d->options->mountpoint, clone_mount);

    if (clone < 0)
        return clone;
    int error = is_own_root(d, clone)
                    ? child_start(&d->helper, HELPER_NAME, clone, d->options->foreground)
                    : -ENODEV;
    d->ledger.head->helpers[0] = d->helper.pid;
    close(clone);
    return error;
}

/* Binds and watches must not come to show another tree, nor a mount keep flags that are not asked
 * for any more. */
static uint64_t purpose_of(const struct options *o)
{
    g_autofree char *text = text_format("%s\n%s\n%d %d", o->source, o->logic.root ?: "/",
                                        o->logic.is_read_only, o->no_exec);

    return XXH3_64bits(text, strlen(text));
}

static int start_children(struct daemon *d, int mount)
{
    int error = start_helper(d, mount);

    if (error == 0)
        error = guard_start(d->guard, d->device, d->options->foreground);
    d->ledger.head->timeout_ms = d->options->timeout_ms;
    d->ledger.head->purpose = purpose_of(d->options);
    return error != 0 ? error : caretaker_start(d);
}

/* Both ways to mount return a descriptor of the mount. */

static int mount_as_root(struct daemon *d, int target)
{
    int fuse_fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);

    if (fuse_fd < 0)
        err(1, "/dev/fuse");
    int mount = make_mount(d->options, fuse_fd);

    device_open(d, fuse_fd);
    device_greet(d);
    if (move_mount(mount, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) != 0)
        err(1, "cannot mount on %s", d->options->mountpoint);
    return mount;
}

static int mount_as_user(struct daemon *d)
{
    device_open(d, unprivileged_mount(d->options));
    device_greet(d);
    return open_mountpoint(d->options->mountpoint);
}

void attach(struct daemon *d, int target)
{
    int mount = geteuid() == 0 ? mount_as_root(d, target) : mount_as_user(d);
    uint64_t number;

    mount_attach(d->mount);
    if (!cached_identity(mount, "", &d->device, &number))
        err(1, "cannot mount on %s", d->options->mountpoint);
    int error = start_children(d, mount);
    const char *advice = geteuid() == 0 ? NULL : unprivileged_clone_advice(error);

    if (error != 0) {
        unmount(mount);
        errx(1, "cannot start the mount's helpers: %s", advice ? advice : strerror(-error));
    }
    close(mount);
    close(target);
}

static void recover(struct daemon *d, int mount, struct inheritance *inheritance)
{
    struct ledger_head *head = d->ledger.head;
    g_autofree void *copy = NULL;
    g_autoptr(GArray) notes = ledger_read(&d->ledger, &copy);
    uint64_t number;

    for (size_t i = LEDGER_HELPERS - 1; i > 0; i--)
        head->helpers[i] = head->helpers[i - 1];
    device_open(d, inheritance->fuse_fd);
    mount_recover(d->mount, notes, ++head->crashes, clock_now_ms() + connect_wait_ms(d->options));
    device_resume(d, buffer_bytes(&inheritance->calls));
    /* The caretaker starts last. If the notes crash this daemon, the mount then ends, and they
     * crash no other. */
    int error = cached_identity(mount, "", &d->device, &number) ? start_children(d, mount) : -errno;
    if (error != 0)
        errx(1, "cannot start the mount's helpers: %s", strerror(-error));
    log_line("resumed the mount of a daemon that had crashed");
}

bool attach_to_orphan(struct daemon *d, int mount)
{
    struct inheritance inheritance;
    struct ledger theirs;
    bool is_adopted =
        caretaker_take_over(mount, &inheritance) && ledger_adopt(&theirs, inheritance.ledger_fd);
    bool suits = is_adopted && theirs.head->purpose == purpose_of(d->options);

    if (suits) {
        ledger_close(&d->ledger);
        d->ledger = theirs;
        recover(d, mount, &inheritance);
    } else {
        log_line("cannot resume the mount of the daemon that crashed: %s",
                 is_adopted ? "it had other servers, root, ro or noexec"
                            : "its caretaker has gone, or is of another version");
        close(inheritance.fuse_fd);
        if (is_adopted)
            ledger_close(&theirs);
        else
            close(inheritance.ledger_fd);
    }
    buffer_free(&inheritance.calls);
    close(mount);
    return suits;
}

static int open_own_mount(const struct daemon *d)
{
    int fd = open_mountpoint(d->options->mountpoint);

    if (fd < 0 || is_own_root(d, fd))
        return fd;
    close(fd);
    return -1;
}

static int on_own_mount(struct daemon *d, int (*start)(struct daemon *d, int mount))
{
    int mount = open_own_mount(d);

    if (mount < 0)
        return -ENODEV;
    int error = start ? start(d, mount) : 0;
    close(mount);
    return error;
}

bool attach_is_in_place(struct daemon *d)
{
    return on_own_mount(d, NULL) == 0;
}

int attach_children(struct daemon *d)
{
    return on_own_mount(d, start_children);
}

int attach_helper_again(struct daemon *d)
{
    return on_own_mount(d, start_helper);
}

void detach(const struct daemon *d)
{
    int mount = open_own_mount(d);

    if (mount >= 0) {
        unmount(mount);
        close(mount);
    }
}
