/* pacing.c: a SQLite VFS that syncs a file after every few megabytes written to it. */
#include "lib/sqlite/pacing.h"

#include <pthread.h>
#include <sqlite3.h>

enum { UNSYNCED_BYTES_MAX = 4 << 20 };

/* Lies in memory right after the default VFS's own file, and replaces two of its methods. */
struct paced_file {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *plain;
    int unsynced_bytes;
};

static sqlite3_vfs paced_vfs, *plain_vfs;

static struct paced_file *paced(sqlite3_file *file)
{
    return (void *)((char *)file + plain_vfs->szOsFile);
}

static int sync_file(sqlite3_file *file, int flags)
{
    paced(file)->unsynced_bytes = 0;
    return paced(file)->plain->xSync(file, flags);
}

static int write_file(sqlite3_file *file, const void *bytes, int len, sqlite3_int64 offset)
{
    struct paced_file *p = paced(file);
    int code = p->plain->xWrite(file, bytes, len, offset);

    p->unsynced_bytes += len;
    if (code != SQLITE_OK || p->unsynced_bytes < UNSYNCED_BYTES_MAX)
        return code;
    return sync_file(file, SQLITE_SYNC_NORMAL);
}

static int open_file(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags, int *got)
{
    int code = plain_vfs->xOpen(plain_vfs, path, file, flags, got);
    struct paced_file *p = paced(file);

    (void)vfs;
    if (code != SQLITE_OK)
        return code;
    *p = (struct paced_file){*file->pMethods, file->pMethods, 0};
    p->methods.xWrite = write_file;
    p->methods.xSync = sync_file;
    file->pMethods = &p->methods;
    return SQLITE_OK;
}

static void install(void)
{
    plain_vfs = sqlite3_vfs_find(NULL);
    paced_vfs = *plain_vfs;
    paced_vfs.zName = "paced";
    paced_vfs.szOsFile += (int)sizeof(struct paced_file);
    paced_vfs.xOpen = open_file;
    sqlite3_vfs_register(&paced_vfs, 0);
}

const char *pacing_vfs(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, install);
    return paced_vfs.zName;
}
