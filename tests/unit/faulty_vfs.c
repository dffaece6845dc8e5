#include "tests/unit/faulty_vfs.h"

#include "lib/base.h"
#include "lib/text.h"

#include <glib.h>
#include <sqlite3.h>
#include <stdio.h>
#include <unistd.h>

#define DURABLE ".durable"

enum { SECTOR_BYTES = 512 };

static sqlite3_vfs vfs, *real_vfs;
static struct {
    enum fault fault;
    unsigned countdown;
    bool has_struck;
} plan;

/* The real VFS's own file comes first, so that its methods work on this. */
struct extension {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *real;
    const char *path;
};

static struct extension *extension_of(sqlite3_file *file)
{
    return (struct extension *)(void *)((char *)file + real_vfs->szOsFile);
}

static bool is_dead(void)
{
    return plan.has_struck && plan.fault >= FAULT_KILL;
}

static int strike(int io_error)
{
    if (!is_dead() && (plan.countdown == 0 || --plan.countdown > 0))
        return SQLITE_OK;
    plan.has_struck = true;
    return plan.fault == FAULT_FULL ? SQLITE_FULL : io_error;
}

static int write_file(sqlite3_file *file, const void *from, int len, sqlite3_int64 offset)
{
    int error = strike(SQLITE_IOERR_WRITE);

    if (error == SQLITE_OK)
        return extension_of(file)->real->xWrite(file, from, len, offset);
    if (plan.fault == FAULT_IO)
        extension_of(file)->real->xWrite(file, from, len / 2, offset);
    return error;
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size)
{
    int error = strike(SQLITE_IOERR_TRUNCATE);

    return error == SQLITE_OK ? extension_of(file)->real->xTruncate(file, size) : error;
}

static void put_file(const char *path, const char *bytes, size_t len)
{
    FILE *file = allocated(fopen(path, "we"));

    INVARIANT(fwrite(bytes, 1, len, file) == len && fclose(file) == 0);
}

static size_t read_file(const char *path, char **bytes)
{
    size_t len = 0;

    return g_file_get_contents(path, bytes, &len, NULL) ? len : 0;
}

static void make_durable(const char *path)
{
    g_autofree char *durable = text_format("%s" DURABLE, path), *bytes = NULL;
    size_t len = read_file(path, &bytes);

    put_file(durable, bytes ? bytes : "", len);
}

static int sync_file(sqlite3_file *file, int flags)
{
    int error = strike(SQLITE_IOERR_FSYNC);

    (void)flags;
    if (error == SQLITE_OK && extension_of(file)->path)
        make_durable(extension_of(file)->path);
    return error;
}

static int open_file(sqlite3_vfs *self, const char *path, sqlite3_file *file, int flags, int *out)
{
    int error = real_vfs->xOpen(real_vfs, path, file, flags, out);
    struct extension *e = extension_of(file);

    (void)self;
    if (error != SQLITE_OK)
        return error;
    *e = (struct extension){.methods = *file->pMethods, .real = file->pMethods, .path = path};
    e->methods.xWrite = write_file;
    e->methods.xTruncate = truncate_file;
    e->methods.xSync = sync_file;
    file->pMethods = &e->methods;
    return SQLITE_OK;
}

static int delete_file(sqlite3_vfs *self, const char *path, int sync_directory)
{
    g_autofree char *durable = text_format("%s" DURABLE, path);

    (void)self, (void)sync_directory;
    if (is_dead())
        return SQLITE_IOERR_DELETE;
    unlink(durable);
    return real_vfs->xDelete(real_vfs, path, false);
}

void faulty_vfs_register(void)
{
    real_vfs = sqlite3_vfs_find(NULL);
    vfs = *real_vfs;
    vfs.zName = "faulty";
    vfs.szOsFile += (int)sizeof(struct extension);
    vfs.xOpen = open_file;
    vfs.xDelete = delete_file;
    INVARIANT(sqlite3_vfs_register(&vfs, true) == SQLITE_OK);
}

void faulty_vfs_arm(enum fault fault, unsigned nth)
{
    plan.fault = fault;
    plan.countdown = nth;
    plan.has_struck = false;
}

bool faulty_vfs_has_struck(void)
{
    return plan.has_struck;
}

static void lose_unsynced(const char *path, bool is_torn)
{
    g_autofree char *durable_path = text_format("%s" DURABLE, path), *cached = NULL,
                    *durable = NULL;
    size_t cached_len = is_torn ? read_file(path, &cached) : 0;
    size_t durable_len = read_file(durable_path, &durable), len = MAX(cached_len, durable_len);
    g_autofree char *left = g_malloc0(len + 1);
    g_autoptr(GRand) chance = g_rand_new_with_seed((guint32)len);

    if (durable)
        memcpy(left, durable, durable_len);
    for (size_t at = 0; at < cached_len; at += SECTOR_BYTES) {
        if (g_rand_int_range(chance, 0, 4) > 0)
            memcpy(left + at, cached + at, MIN((size_t)SECTOR_BYTES, cached_len - at));
    }
    put_file(path, left, len);
    make_durable(path);
}

void faulty_vfs_cut_power(const char *directory, bool is_torn)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);

    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);

        if (strstr(name, ".db") && !g_str_has_suffix(name, DURABLE))
            lose_unsynced(path, is_torn);
    }
}
