#include "fs/mount/files/unsent.h"
#include "fs/mount/files/birth.h"

/* Any user can make a write fail, and must not fill the host's disk that way, nor use up root's
 * share. */
enum { KEPT_BYTES_MAX = 256 << 20, FILE_BYTES_MIN = 4096 };

static char *path_of(const struct handle *handle)
{
    const struct inode *inode = handle->inode;
    const struct node *dir = inode->birth ? inode->birth->dir->node : handle->dir;
    const char *name = inode->birth ? inode->birth->name : inode->node->name;
    GString *path = g_string_new(inode->role == ROLE_DATA ? COORD_NAME_DATA : name);

    for (; dir && dir->name; dir = cache_find(&inode->mount->mirror.cache, dir->stat.parent))
        g_string_prepend(g_string_prepend_c(path, '/'), dir->name);
    g_string_prepend(g_string_prepend_c(path, '/'), inode->mount->options->mountpoint);
    return g_string_free(path, FALSE);
}

static void *sync_and_close(void *fd)
{
    fsync(GPOINTER_TO_INT(fd));
    close(GPOINTER_TO_INT(fd));
    return NULL;
}

/* Returns 0 or a negative errno. The disk is waited for on another thread. */
static int save(const char *dir, char *file_template, struct bytes bytes)
{
    int fd = g_mkdir_with_parents(dir, S_IRWXU) == 0 ? mkostemp(file_template, O_CLOEXEC) : -1;

    if (fd < 0)
        return -errno;
    errno = ENOSPC; /* If the write is short. */
    int error = write(fd, bytes.at, bytes.len) == (ssize_t)bytes.len ? 0 : -errno;
    g_thread_unref(g_thread_new("unsent", sync_and_close, GINT_TO_POINTER(fd)));
    return error;
}

void unsent_keep(const struct handle *handle, int cause)
{
    struct mount *m = handle->inode->mount;
    struct bytes bytes = buffer_bytes(&handle->value->bytes);
    const char *why = cause == -ENOLCK ? "a lock was lost" : strerror(-cause);
    g_autofree char *path = path_of(handle);
    g_autofree char *file = g_build_filename(m->options->unsent_dir, "unsent-XXXXXX", NULL);
    size_t *kept = &m->unsent_bytes[handle->uid != 0];

    m->unsent++;
    *kept += MAX(bytes.len, (size_t)FILE_BYTES_MIN);
    int error = *kept > KEPT_BYTES_MAX ? -EDQUOT : save(m->options->unsent_dir, file, bytes);
    if (error == 0)
        log_line("could not publish %s (%s); its bytes are in %s", path, why, file);
    else
        log_line("could not publish %s (%s), nor keep its bytes: %s", path, why, strerror(-error));
}
