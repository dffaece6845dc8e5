/* export.c: writes nodes as local files, and removes them all again if one fails. */
#include "lib/export.h"

#include "lib/base.h"
#include "lib/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NS_PER_S = 1000000000, DOT_ENTRIES = 2 };

struct made {
    char *path;
    struct coord_stat stat;
};

static int check_empty(const char *directory)
{
    DIR *listing = opendir(directory);
    int count = 0;

    if (!listing)
        return -errno;
    while (count <= DOT_ENTRIES && readdir(listing))
        count++;
    closedir(listing);
    return count <= DOT_ENTRIES ? 0 : -ENOTEMPTY;
}

int export_begin(struct export *e, const char *directory)
{
    *e = (struct export){.directory = directory, .fd = -1};
    e->has_made_directory = mkdir(directory, ACCESSPERMS) == 0;
    if (!e->has_made_directory && errno != EEXIST)
        return -errno;
    e->fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return e->fd < 0 ? -errno : check_empty(directory);
}

static void note_made(struct export *e, char *path, struct coord_stat stat)
{
    buffer_put(&e->made, &(struct made){path, stat}, sizeof(struct made));
}

static int write_file(int dir, const char *path, struct bytes data)
{
    int fd = openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

    if (!file)
        return -errno;
    int error = data.len == 0 || fwrite(data.at, data.len, 1, file) == 1 ? 0 : -errno;
    return fclose(file) == 0 || error != 0 ? error : -errno;
}

static int put_directory(struct export *e, const char *path, const struct coord_entry *node)
{
    struct coord_stat data = node->stat;

    if (*path && mkdirat(e->fd, path, S_IRWXU) != 0)
        return -errno;
    if (!*path && e->has_made_directory && fchmod(e->fd, S_IRWXU) != 0)
        return -errno;
    if (*path || e->has_made_directory)
        note_made(e, text_format("./%s", path), node->stat);
    if (node->data.len == 0)
        return 0;

    char *data_path = text_format("./%s/" COORD_NAME_DATA, path);
    data.kind = COORD_FILE;
    data.mode &= DEFFILEMODE;
    note_made(e, data_path, data);
    return write_file(e->fd, data_path, node->data);
}

int export_put(struct export *e, const char *path, const struct coord_entry *node)
{
    if (node->stat.kind == COORD_DIRECTORY)
        return put_directory(e, path, node);

    struct bytes name = *path ? bytes_of_text(path) : node->name;
    char *own_path = text_format("%.*s", (int)name.len, (const char *)name.at);
    note_made(e, own_path, node->stat);
    if (node->stat.kind == COORD_FILE)
        return write_file(e->fd, own_path, node->data);

    char *target = text_format("%.*s", (int)node->data.len, (const char *)node->data.at);
    int error = symlinkat(target, e->fd, own_path) == 0 ? 0 : -errno;
    free(target);
    return error;
}

static struct timespec timespec_of(int64_t ns)
{
    int64_t rest = (ns % NS_PER_S + NS_PER_S) % NS_PER_S;

    return (struct timespec){(ns - rest) / NS_PER_S, rest};
}

/* A set-id bit is kept only along with the owner that it stands for. */
static int complete(int dir, const struct made *m)
{
    struct timespec times[] = {timespec_of(m->stat.atime_ns), timespec_of(m->stat.mtime_ns)};
    bool is_owned = geteuid() == 0 &&
                    fchownat(dir, m->path, m->stat.uid, m->stat.gid, AT_SYMLINK_NOFOLLOW) == 0;
    mode_t mode = is_owned ? m->stat.mode : m->stat.mode & ~(mode_t)(S_ISUID | S_ISGID);

    if (utimensat(dir, m->path, times, AT_SYMLINK_NOFOLLOW) != 0)
        return -errno;
    return m->stat.kind == COORD_SYMLINK || fchmodat(dir, m->path, mode, 0) == 0 ? 0 : -errno;
}

/* Files get their real modes only here, in reverse order, so that a directory is done after all
 * that is in it. Until then they are private. */
int export_end(struct export *e, int error)
{
    struct made *made = (void *)e->made.at;
    size_t count = e->made.len / sizeof *made;

    for (size_t i = count; error == 0 && i-- > 0;)
        error = complete(e->fd, &made[i]);
    for (size_t i = count; i-- > 0;) {
        if (error != 0)
            unlinkat(e->fd, made[i].path, made[i].stat.kind == COORD_DIRECTORY ? AT_REMOVEDIR : 0);
        free(made[i].path);
    }
    if (error != 0 && e->has_made_directory)
        rmdir(e->directory);
    if (e->fd >= 0)
        close(e->fd);
    buffer_free(&e->made);
    return error;
}
