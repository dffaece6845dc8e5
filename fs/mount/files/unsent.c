#include "fs/mount/files/unsent.h"
#include "fs/mount/files/birth.h"

static char *path_of(const struct handle *handle)
{
    const struct inode *inode = handle->inode;
    const struct node *dir = inode->birth ? inode->birth->dir->node : handle->dir;
    const char *name = inode->birth ? inode->birth->name : inode->node->name;
    GString *path = g_string_new(inode->role == ROLE_DATA ? COORD_NAME_DATA : name);

    for (; dir && dir->name; dir = dir->parent)
        g_string_prepend(g_string_prepend_c(path, '/'), dir->name);
    g_string_prepend(g_string_prepend_c(path, '/'), inode->mount->options->mountpoint);
    return g_string_free(path, FALSE);
}

void unsent_keep(const struct handle *handle, int cause)
{
    struct mount *m = handle->inode->mount;
    const struct buffer *bytes = &handle->value->bytes;
    const char *why = cause == -ENOLCK ? "a lock was lost" : strerror(-cause);
    g_autofree char *path = path_of(handle);
    g_autofree char *name = g_uuid_string_random();
    g_autofree char *file = g_build_filename(m->options->unsent_dir, name, NULL);
    g_autoptr(GError) error = NULL;

    m->unsent++;
    g_mkdir_with_parents(m->options->unsent_dir, S_IRWXU);
    if (g_file_set_contents_full(file, bytes->len ? (const char *)bytes->at : "",
                                 (gssize)bytes->len,
                                 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                 S_IRUSR | S_IWUSR, &error))
        log_line("could not publish %s (%s); its bytes are in %s", path, why, file);
    else
        log_line("could not publish %s (%s), nor keep its bytes: %s", path, why, error->message);
}
