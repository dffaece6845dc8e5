#include "fs/cli/place.h"

#include "fs/cli/node.h"
#include "fs/cli/report.h"

#include <coord/limits.h>

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SYMLINKS_MAX = 40 }; /* The kernel's. */

struct walk {
    struct place *place;
    unsigned flags, symlinks;
    place_on_step *on_step;
    char todo[PATH_MAX]; /* The path, with the targets of its symlinks put in as they are met. */
    char *rest;          /* The part of that which is yet to be walked. */
};

static int inspect(int fd, struct statx *about)
{
    int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;

    return statx(fd, "", flags, STATX_TYPE | STATX_MNT_ID, about) == 0 ? 0 : -errno;
}

/* Moves on to fd, which it consumes. The place's path names it already. */
static int enter(struct place *place, int fd, const struct statx *about)
{
    node_close(&place->dir);
    place->dir = place->node;
    place->node = fd;
    place->type = about->stx_mode & S_IFMT;
    if (about->stx_mnt_id == place->mount_id && strlen(place->path) >= place->anchor_len)
        return 0;

    node_close(&place->status_fd);
    place->mount_id = about->stx_mnt_id;
    place->anchor_len = strlen(place->path);
    int status_fd = status_open(fd, &place->status);
    if (status_fd < 0)
        return status_fd == -ENOMOUNT ? 0 : status_fd;
    place->status_fd = status_fd;
    return 0;
}

static int start_at(struct place *place, bool root)
{
    struct statx about;

    if (!root && !getcwd(place->path, sizeof place->path))
        return -errno;
    if (root || strcmp(place->path, "/") == 0)
        place->path[0] = '\0';
    int fd = node_open(AT_FDCWD, root ? "/" : ".");
    int error = fd < 0 ? fd : inspect(fd, &about);
    return error != 0 ? error : enter(place, fd, &about);
}

static int extend_path(struct place *place, const char *name)
{
    size_t len = strlen(place->path), room = sizeof place->path - len;

    if (strcmp(name, "..") != 0)
        return (size_t)snprintf(place->path + len, room, "/%s", name) < room ? 0 : -ENAMETOOLONG;
    if (len > 0)
        *strrchr(place->path, '/') = '\0';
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
    return target[0] == '/' ? start_at(walk->place, true) : 0;
}

static int open_child(const struct walk *walk, const char *name, bool is_last)
{
    const struct place *place = walk->place;

    if (place->status_fd < 0) { /* Only a call that asks for a directory triggers an automount. */
        int fd = openat(place->node, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        return fd >= 0 ? fd : node_open(place->node, name);
    }
    if (strcmp(name, COORD_NAME_EPHEMERAL) == 0 || strcmp(name, COORD_NAME_HELD) == 0 ||
        strcmp(name, COORD_NAME_SEQUENTIAL) == 0 || strcmp(name, COORD_NAME_STATUS) == 0)
        return -ERESERVED;
    if (walk->on_step)
        walk->on_step(place->node, name, is_last);
    int fd = node_open(place->node, name);
    while (fd == -ENOENT && (walk->flags & (is_last ? PLACE_MAKE_LAST : PLACE_MAKE_PARENTS))) {
        int error = mkdirat(place->node, name, ACCESSPERMS) == 0 ? 0 : -errno;
        if (error != 0 && error != -EEXIST)
            return error;
        if ((fd = node_open(place->node, name)) == -ENOENT && error != 0)
            return error; /* Another host has reserved the name. */
    }
    return fd;
}

static int step(struct walk *walk, const char *name, bool is_last)
{
    struct place *place = walk->place;
    struct statx about;

    if (place->absent != 0)
        return strcmp(name, "..") == 0 ? place->absent : extend_path(place, name);
    int fd = open_child(walk, name, is_last);
    if (fd == -ENOENT || fd == -ENOTDIR) {
        node_close(&place->dir);
        place->dir = place->node;
        place->node = -1;
        place->type = 0;
        place->absent = fd;
        return extend_path(place, name);
    }
    int error = fd < 0 ? fd : inspect(fd, &about);
    if (error == 0 && S_ISLNK(about.stx_mode) && (!is_last || (walk->flags & PLACE_FOLLOW))) {
        if (walk->on_step && place->status_fd < 0)
            walk->on_step(place->node, name, false);
        error = follow(walk, fd);
    } else if (error == 0 && (error = extend_path(place, name)) == 0) {
        return enter(place, fd, &about);
    }
    node_close(&fd);
    return error;
}

int place_find(struct place *place, const char *path, unsigned flags, place_on_step *on_step)
{
    struct walk walk = {.place = place, .flags = flags, .on_step = on_step};

    *place = (struct place){.node = -1, .dir = -1, .status_fd = -1};
    if (*path == '\0')
        report_usage("a path is empty");
    bool names_directory = path[strlen(path) - 1] == '/';
    if (names_directory && (flags & PLACE_FILE))
        return -EISDIR;
    if (!memccpy(walk.todo, path, '\0', sizeof walk.todo))
        return -ENAMETOOLONG;
    walk.rest = walk.todo;

    int error = start_at(place, path[0] == '/');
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
    if (place->status_fd < 0)
        return -ENOMOUNT;
    return names_directory && place->node >= 0 && !S_ISDIR(place->type) ? -ENOTDIR : 0;
}

void place_close(struct place *place)
{
    node_close(&place->node);
    node_close(&place->dir);
    node_close(&place->status_fd);
}

int place_take_directory(struct place *place)
{
    int fd = place->node;

    if (!S_ISDIR(place->type))
        return place->absent != 0 ? place->absent : -ENOTDIR;
    place->node = -1;
    return fd;
}
