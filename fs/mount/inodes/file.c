#include "fs/mount/inodes/file.h"

#include "fs/mount/inodes/past.h"

struct file *file_find(const struct node *node, enum role role, unsigned boxes)
{
    struct file *file = node->files;

    while (file && (file->role != role || file->boxes != boxes))
        file = file->next;
    return file;
}

struct file *file_ref_for(struct cluster *c, struct node *node, enum role role, unsigned boxes)
{
    struct file *file = file_find(node, role, boxes);

    if (!file) {
        file = g_new(struct file, 1);
        *file = (struct file){c, node_ref(node), node->files, role, boxes, .refs = 0};
        node->files = file;
    }
    return file_ref(file);
}

struct file *file_ref_child(const struct file *dir, const char *name)
{
    struct node *child = node_child(dir->node, name);

    if (child)
        return file_ref_for(dir->cluster, child, ROLE_NODE, 0);
    return dir->unborn ? file_ref(g_tree_lookup(dir->unborn, name)) : NULL;
}

struct file *file_ref(struct file *file)
{
    if (file)
        file->refs++;
    return file;
}

void file_unref(struct file *file)
{
    if (!file || --file->refs > 0)
        return;
    struct file **link = &file->node->files;

    INVARIANT(!file->birth && file->inodes.length == 0 && file->locks.length == 0);
    INVARIANT(file->replays.length == 0 && file->untold_removals == 0);
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    if (file->past)
        past_free(file->past);
    else
        cache_unref(&file->cluster->mirror.cache, file->node);
    for (unsigned i = 0; file->read_ahead && i < file->read_ahead->len; i++)
        cache_unref(&file->cluster->mirror.cache,
                    g_array_index(file->read_ahead, struct node *, i));
    g_clear_pointer(&file->read_ahead, g_array_unref);
    g_clear_pointer(&file->unborn, g_tree_unref);
    g_free(file);
}

void file_assign(struct file **slot, struct file *owned)
{
    file_unref(*slot);
    *slot = owned;
}

mode_t kind_type(enum coord_kind kind)
{
    return kind == COORD_DIRECTORY ? S_IFDIR : kind == COORD_SYMLINK ? S_IFLNK : S_IFREG;
}

mode_t file_mode(const struct file *file)
{
    const struct coord_stat *stat = &file->node->stat;

    if (file->role == ROLE_STATUS)
        return S_IFREG | DEFFILEMODE;
    if (file->role == ROLE_DATA)
        return S_IFREG | (stat->mode & DEFFILEMODE);
    return kind_type(stat->kind) | stat->mode;
}

bool file_has_versions(const struct file *file)
{
    return file->role != ROLE_STATUS && S_ISREG(file_mode(file));
}

bool file_was_stillborn(const struct file *file)
{
    return file->node->removed && file->node->stat.czxid == 0 && !file->was_unlinked;
}

char *path_in(const struct cluster *c, const struct node *dir, const char *name)
{
    GString *path = g_string_new(name);

    /* By id, since a removed directory has no parent any more. */
    for (unsigned depth = 0; dir && dir->name && depth < COORD_PATH_DEPTH_MAX; depth++) {
        g_string_prepend(g_string_prepend_c(path, '/'), dir->name);
        dir = cache_find(&c->mirror.cache, dir->stat.parent);
    }
    return g_string_free(g_string_prepend_c(path, '/'), FALSE);
}

uint64_t file_number(const struct node *node, enum role role, unsigned boxes)
{
    uint64_t tag = role == ROLE_NODE ? 0 : (uint64_t)role + 1 + boxes;

    return tag << COORD_ID_BITS | node->stat.id;
}

unsigned box_named(const char *name)
{
    return strcmp(name, COORD_NAME_EPHEMERAL) == 0    ? BOX_EPHEMERAL
           : strcmp(name, COORD_NAME_HELD) == 0       ? BOX_HELD
           : strcmp(name, COORD_NAME_SEQUENTIAL) == 0 ? BOX_SEQUENTIAL
                                                      : 0;
}
