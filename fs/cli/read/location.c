#include "fs/cli/read/location.h"

#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "fs/control.h"

#include <coord/limits.h>
#include <coord/past.h>

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SYMLINKS_MAX = 40 }; /* As many as the kernel follows. */

struct walk {
    struct location *location;
    unsigned flags, symlinks;
    location_on_step *on_step;
    char todo[PATH_MAX]; /* The path, with the targets of its symlinks put in as they are met. */
    char *rest;          /* The part of `todo` that has not been walked yet. */
};

static uint64_t fresh_mount_id; /* The mount that has caught up for LOCATION_FRESH, or 0. */

void location_forget_freshness(void)
{
    fresh_mount_id = 0;
}

static int inspect(int fd, struct statx *about)
{
    int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;

    return statx(fd, "", flags, STATX_TYPE | STATX_INO | STATX_MNT_ID, about) == 0 ? 0 : -errno;
}

static int arrive_on_mount(const struct walk *walk)
{
    const struct location *location = walk->location;

    if ((walk->flags & LOCATION_CONNECTED) && !location->status.connected)
        return -EHOSTDOWN;
    if (!(walk->flags & LOCATION_FRESH) || location->mount_id == fresh_mount_id)
        return 0;
    int error = status_catch_up(location->status_fd, location->node);
    if (error == 0)
        fresh_mount_id = location->mount_id;
    return error;
}

/* Moves the location on to the node `fd`, and takes that descriptor. location->path must already be
 * the node's. */
static int enter(const struct walk *walk, int fd, const struct statx *about)
{
    struct location *location = walk->location;

    node_close(&location->dir);
    location->dir = location->node;
    location->node = fd;
    location->type = about->stx_mode & S_IFMT;
    if (about->stx_mnt_id == location->mount_id && strlen(location->path) >= location->anchor_len)
        return 0;

    node_close(&location->status_fd);
    location->mount_id = about->stx_mnt_id;
    location->anchor_len = strlen(location->path);
    int status_fd = status_open(fd, &location->status);
    if (status_fd < 0)
        return status_fd == -ENOMOUNT ? 0 : status_fd;
    location->status_fd = status_fd;
    return arrive_on_mount(walk);
}

static int start_at(const struct walk *walk, bool root)
{
    struct location *location = walk->location;
    struct statx about;

    if (!root && !getcwd(location->path, sizeof location->path))
        return -errno;
    if (root || strcmp(location->path, "/") == 0)
        location->path[0] = '\0';
    int fd = node_open(AT_FDCWD, root ? "/" : ".");
    int error = fd < 0 ? fd : inspect(fd, &about);
    return error != 0 ? error : enter(walk, fd, &about);
}

static int extend_path(struct location *location, const char *name)
{
    size_t len = strlen(location->path), room = sizeof location->path - len;

    if (strcmp(name, "..") != 0)
        return (size_t)snprintf(location->path + len, room, "/%s", name) < room ? 0 : -ENAMETOOLONG;
    if (len > 0)
        *strrchr(location->path, '/') = '\0';
    return 0;
}

/* Puts the symlink's target before the rest of the path. */
static int follow(struct walk *walk, int symlink)
{
    char target[PATH_MAX];
    size_t rest_len = strlen(walk->rest);
    ssize_t len = readlinkat(symlink, "", target, sizeof target);

    if (len < 0)
        return -errno;
    if (++walk->symlinks > SYMLINKS_MAX)
        return -ELOOP;
    if ((size_t)len + 1 + rest_len >= sizeof walk->todo)
        return -ENAMETOOLONG;
    memmove(walk->todo + len + 1, walk->rest, rest_len + 1);
    memcpy(walk->todo, target, (size_t)len);
    walk->todo[len] = '/';
    walk->rest = walk->todo;
    return target[0] == '/' ? start_at(walk, true) : 0;
}

static int make_directory(int dir, const char *name)
{
    for (int retries = 0; mkdirat(dir, name, ACCESSPERMS) != 0; retries++) {
        if (errno != ESTALE || retries == STALE_RETRIES_MAX)
            return -errno;
    }
    return 0;
}

static int open_child(const struct walk *walk, const char *name, bool is_last)
{
    const struct location *location = walk->location;

    if (location->status_fd < 0) {
        /* Only a call that asks for a directory triggers an automount. */
        int fd = openat(location->node, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        return fd >= 0 ? fd : node_open(location->node, name);
    }
    if (strcmp(name, COORD_NAME_EPHEMERAL) == 0 || strcmp(name, COORD_NAME_HELD) == 0 ||
        strcmp(name, COORD_NAME_SEQUENTIAL) == 0 || strcmp(name, COORD_NAME_STATUS) == 0)
        return -ERESERVED;
    if (walk->on_step)
        walk->on_step(location->node, name, is_last);
    int fd = node_open(location->node, name);
    while (fd == -ENOENT &&
           (walk->flags & (is_last ? LOCATION_MAKE_LAST : LOCATION_MAKE_PARENTS))) {
        int error = make_directory(location->node, name);
        if (error != 0 && error != -EEXIST)
            return error;
        if ((fd = node_open(location->node, name)) == -ENOENT && error != 0)
            return error; /* Another host has reserved the name. */
    }
    return fd;
}

static int step(struct walk *walk, const char *name, bool is_last)
{
    struct location *location = walk->location;
    struct statx about;
    bool is_literal = (walk->flags & LOCATION_LITERAL) && location->status_fd >= 0;

    if (is_literal && strcmp(name, "..") == 0)
        return -EAGAIN;
    location->missing_names += location->absent != 0;
    if (location->absent != 0)
        return strcmp(name, "..") == 0 ? location->absent : extend_path(location, name);
    int fd = open_child(walk, name, is_last);
    if (fd == -ENOENT || fd == -ENOTDIR) {
        node_close(&location->dir);
        location->dir = location->node;
        location->node = -1;
        location->type = 0;
        location->absent = fd;
        location->missing_names = 1;
        return extend_path(location, name);
    }
    int error = fd < 0 ? fd : inspect(fd, &about);
    if (error == 0 && (walk->flags & LOCATION_PRESENT) && location->status_fd >= 0 &&
        (about.stx_ino & CONTROL_PAST_NUMBER_BIT))
        error = -EPAST;
    if (error == 0 && S_ISLNK(about.stx_mode) && (!is_last || (walk->flags & LOCATION_FOLLOW))) {
        if (walk->on_step && location->status_fd < 0)
            walk->on_step(location->node, name, false);
        error = is_literal ? -EAGAIN : follow(walk, fd);
    } else if (error == 0 && (error = extend_path(location, name)) == 0) {
        return enter(walk, fd, &about);
    }
    node_close(&fd);
    return error;
}

int location_find(struct location *location, const char *path, unsigned flags,
                  location_on_step *on_step)
{
    struct walk walk = {.location = location, .flags = flags, .on_step = on_step};

    *location = (struct location){.node = -1, .dir = -1, .status_fd = -1};
    if (*path == '\0')
        report_usage("a path is empty");
    bool names_directory = path[strlen(path) - 1] == '/';
    if (names_directory && (flags & LOCATION_FILE))
        return -EISDIR;
    if (names_directory && (flags & LOCATION_PRESENT))
        walk.flags |= LOCATION_FOLLOW;
    if (!memccpy(walk.todo, path, '\0', sizeof walk.todo))
        return -ENAMETOOLONG;
    walk.rest = walk.todo;

    int error = start_at(&walk, path[0] == '/');
    while (error == 0 && *(walk.rest += strspn(walk.rest, "/"))) {
        char *name = walk.rest;
        walk.rest = strchrnul(name, '/');
        if (*walk.rest)
            *walk.rest++ = '\0';
        if (strcmp(name, ".") != 0)
            error = step(&walk, name, walk.rest[strspn(walk.rest, "/")] == '\0');
    }
    if (error != 0)
        return error;
    /* The past has no @status, so a walk that starts there finds no mount. */
    if (location->status_fd < 0)
        return strstr(location->path, "/" COORD_NAME_AT "/") ? -EPAST : -ENOMOUNT;
    return names_directory && location->node >= 0 && !S_ISDIR(location->type) ? -ENOTDIR : 0;
}

const char *location_below_anchor(struct location *location)
{
    char *below = location->path + location->anchor_len, *last = strrchr(below, '/');

    if (last && strcmp(last + 1, COORD_NAME_DATA) == 0)
        *last = '\0';
    return below + (*below == '/');
}

void location_close(struct location *location)
{
    node_close(&location->node);
    node_close(&location->dir);
    node_close(&location->status_fd);
}

int location_take_directory(struct location *location)
{
    int fd = location->node;

    if (!S_ISDIR(location->type))
        return location->absent != 0 ? location->absent : -ENOTDIR;
    location->node = -1;
    return fd;
}
