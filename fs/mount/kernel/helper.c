#include "fs/mount/kernel/helper.h"
#include "fs/host/child.h"
#include "fs/mount/replay/order.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CLONE_FD = CHILD_GIVEN_FD, FILEID_INO64_GEN = 0x81 };

/* The root of the mount's clone, as CLONE_FD is, but not O_PATH: open_by_handle_at() needs that. */
static int clone_root = -1;

/* Setting only mtime raises MODIFY; setting both times raises ATTRIB. */
static const struct timespec MTIME_ONLY[2] = {{0, UTIME_OMIT}, {0, UTIME_NOW}};

static int open_within(int dir, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned)flags,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV,
    };

    return (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
}

static void close_directory(int dir)
{
    if (dir != CLONE_FD && dir >= 0)
        close(dir);
}

/* Opens a directory by its inode id. That works if the kernel has an entry for it, and then costs
 * no round trip. */
static int open_by_id(uint64_t id)
{
    uint32_t words[] = {(uint32_t)(id >> 32), (uint32_t)id, 0}; /* As FUSE encodes a handle. */
    _Alignas(struct file_handle) char space[sizeof(struct file_handle) + sizeof words];
    struct file_handle *handle = (void *)space;

    handle->handle_bytes = sizeof words;
    handle->handle_type = FILEID_INO64_GEN;
    memcpy(handle->f_handle, words, sizeof words);
    return open_by_handle_at(clone_root, handle, O_PATH | O_DIRECTORY);
}

/* Opens the directory of *path, and leaves *path at the last name. If its id does not open it, this
 * goes a name at a time, since the whole may exceed PATH_MAX. */
static int open_parent(uint64_t id, char **path)
{
    char *last_slash = strrchr(*path, '/');
    int dir = id != 0 && last_slash ? open_by_id(id) : -1;

    if (dir >= 0) {
        *path = last_slash + 1;
        return dir;
    }
    dir = CLONE_FD;
    for (char *slash; dir >= 0 && (slash = strchr(*path, '/')); *path = slash + 1) {
        int parent = dir;

        *slash = '\0';
        dir = open_within(parent, *path, O_PATH | O_DIRECTORY);
        close_directory(parent);
    }
    return dir;
}

static int write_file(int dir, const char *name, int flags, bool written)
{
    int fd = open_within(dir, name, O_WRONLY | O_NONBLOCK | flags);

    /* A program that is running cannot be opened for writing, nor at once a file with a lease. */
    if (fd < 0 && (errno == ETXTBSY || errno == EWOULDBLOCK))
        return utimensat(dir, name, MTIME_ONLY, AT_SYMLINK_NOFOLLOW);
    if (fd < 0)
        return -1;
    /* This raises MODIFY too, and its reply, unlike that of futimens(), cannot set a size. */
    if (written)
        fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 1);
    return close(fd);
}

static int create(const struct order *order, int dir, const char *name)
{
    if (order->type == S_IFDIR)
        return mkdirat(dir, name, 0);
    if (order->type == S_IFLNK)
        return symlinkat(".", dir, name);
    return write_file(dir, name, O_CREAT | O_EXCL, order->written);
}

static void look_up(int dir, const char *name)
{
    struct stat ignored;

    fstatat(dir, name, &ignored, AT_SYMLINK_NOFOLLOW);
}

static int make_call(const struct order *order, int dir, const char *name, int to_dir,
                     const char *to)
{
    switch (order->kind) {
    case REPLAY_CREATE:
        return create(order, dir, name);
    case REPLAY_WRITE:
        return write_file(dir, name, 0, true);
    case REPLAY_MODIFY:
        return utimensat(dir, name, MTIME_ONLY, AT_SYMLINK_NOFOLLOW);
    case REPLAY_ATTRIB:
        return utimensat(dir, name, NULL, AT_SYMLINK_NOFOLLOW);
    case REPLAY_REMOVE:
        return unlinkat(dir, name, order->type == S_IFDIR ? AT_REMOVEDIR : 0);
    default:
        /* A lookup of the new name may have moved the kernel's entry there: this fetches it back.
         */
        look_up(dir, name);
        return renameat(dir, name, to_dir, to);
    }
}

/* Returns 0 or an errno. */
static int carry_out(struct order *order)
{
    bool moves = order->kind == REPLAY_MOVE;
    char *name = order->paths, *to = name + strlen(name) + 1;
    int dir = open_parent(order->dirs[0], &name);
    int to_dir = dir >= 0 && moves ? open_parent(order->dirs[1], &to) : dir;
    int error = to_dir < 0 || make_call(order, dir, name, to_dir, to) != 0 ? errno : 0;

    /* The name is missing by now, so the kernel drops its entry, which would keep the inode. */
    if (error == 0 && order->ends_in_limbo)
        look_up(to_dir, moves ? to : name);
    if (to_dir != dir)
        close_directory(to_dir);
    close_directory(dir);
    return error;
}

int helper_main(void)
{
    static struct order order;

    clone_root = open_within(CLONE_FD, ".", O_RDONLY | O_DIRECTORY);
    while (recv(CHILD_SOCKET_FD, &order, sizeof order, 0) > 0) {
        int error = carry_out(&order);

        send(CHILD_SOCKET_FD, &error, sizeof error, MSG_NOSIGNAL);
    }
    return 0;
}
