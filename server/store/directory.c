/* directory.c: makes and locks a server's data directory, and moves damaged files aside. */
#include "server/store/directory.h"

#include "lib/base.h"
#include "lib/text.h"
#include "server/store/log_store.h"
#include "server/store/tree_store.h"

#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define ASIDE "damaged"
#define MOVING "damaged.moving"

enum { PARENT_MODE = 0755, ROOM_BYTES_MIN = 1 << 20 };

/* The last HISTORY_FILES are the history's. Without the others they are only leftovers, not
 * data. */
enum { HISTORY_FILES = 3 };
static const char *const data_files[] = {
    LOG_STORE_FILE,         LOG_STORE_FILE "-wal",         LOG_STORE_MARK_FILE,
    TREE_STORE_FILE,        TREE_STORE_FILE "-wal",        TREE_STORE_FILE "-shm",
    DIRECTORY_HISTORY_FILE, DIRECTORY_HISTORY_FILE "-wal", DIRECTORY_HISTORY_FILE "-shm",
};

static bool has(int directory, const char *name)
{
    return faccessat(directory, name, F_OK, 0) == 0;
}

static char *parent_of(const char *path)
{
    g_autofree char *canonical = g_canonicalize_filename(path, NULL);

    return g_path_get_dirname(canonical);
}

bool directory_sync_parent(const char *path)
{
    g_autofree char *parent = parent_of(path);
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = fd >= 0 && fsync(fd) == 0;

    if (fd >= 0)
        close(fd);
    return synced;
}

static bool make(const char *path)
{
    g_autofree char *parent = parent_of(path);

    if (access(path, F_OK) == 0)
        return true;
    return g_mkdir_with_parents(parent, PARENT_MODE) == 0 && mkdir(path, S_IRWXU) == 0 &&
           directory_sync_parent(path);
}

int directory_lock(const char *path, char **error)
{
    int fd = make(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    g_autofree char *aside = NULL;

    if (fd < 0) {
        text_fail(error, "cannot use %s as the data directory: %s", path, strerror(errno));
        return -1;
    }
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        text_fail(error, "the data directory %s is in use by another coordd", path);
    else if (!has(fd, MOVING) || directory_set_aside(fd, &aside, error))
        return fd;
    close(fd);
    return -1;
}

bool directory_has_data(int directory)
{
    for (size_t i = 0; i < COUNT(data_files) - HISTORY_FILES; i++) {
        if (has(directory, data_files[i]))
            return true;
    }
    return false;
}

void directory_remove_history(int directory)
{
    for (size_t i = COUNT(data_files) - HISTORY_FILES; i < COUNT(data_files); i++)
        unlinkat(directory, data_files[i], 0);
}

bool directory_has_room(int directory)
{
    struct statvfs disk;

    if (fstatvfs(directory, &disk) != 0 || disk.f_blocks == 0) /* The filesystem does not tell. */
        return true;
    return (geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize >= ROOM_BYTES_MIN;
}

static bool move_data_files(int directory)
{
    if ((mkdirat(directory, MOVING, S_IRWXU) != 0 && errno != EEXIST) ||
        (mknodat(directory, DIRECTORY_REFILL_FILE, S_IFREG | S_IRUSR | S_IWUSR, 0) != 0 &&
         errno != EEXIST) ||
        fsync(directory) != 0)
        return false;
    for (size_t i = 0; i < COUNT(data_files); i++) {
        g_autofree char *to = text_format(MOVING "/%s", data_files[i]);

        if (renameat(directory, data_files[i], directory, to) != 0 && errno != ENOENT)
            return false;
    }
    return fsync(directory) == 0;
}

bool directory_set_aside(int directory, char **aside, char **error)
{
    *aside = text_format(ASIDE);
    for (unsigned count = 2; has(directory, *aside); count++) {
        free(*aside);
        *aside = text_format(ASIDE ".%u", count);
    }
    return (move_data_files(directory) && renameat(directory, MOVING, directory, *aside) == 0 &&
            fsync(directory) == 0) ||
           text_fail(error, "cannot move the damaged files aside: %s", strerror(errno));
}

bool directory_awaits_refill(int directory)
{
    return has(directory, DIRECTORY_REFILL_FILE);
}

void directory_end_refill(int directory)
{
    unlinkat(directory, DIRECTORY_REFILL_FILE, 0);
}
