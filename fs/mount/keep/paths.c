#include "fs/mount/keep/paths.h"

enum { SYMLINKS_MAX = 40 }; /* As many as the kernel follows. */

static void clear_place(void *place)
{
    g_free((char *)((struct place *)place)->name);
}

void kept_paths_init(struct kept_paths *p, struct mirror *m)
{
    *p = (struct kept_paths){g_ptr_array_new(), g_ptr_array_new(),
                             g_array_new(FALSE, FALSE, sizeof(struct place)), true};
    g_array_set_clear_func(p->names, clear_place);
    g_ptr_array_add(p->nodes, node_ref(m->cache.root));
}

void kept_paths_destroy(struct kept_paths *p, struct mirror *m)
{
    for (unsigned i = 0; i < p->nodes->len; i++)
        cache_unref(&m->cache, p->nodes->pdata[i]);
    g_ptr_array_unref(p->nodes);
    g_ptr_array_unref(p->tops);
    g_array_unref(p->names);
}

/* Returns NULL if the name is missing, or that is not known yet. */
static struct node *step(struct kept_paths *p, struct mirror *m, struct node *dir, const char *name)
{
    if (dir->stat.kind != COORD_DIRECTORY)
        return NULL;
    int listed = dir->error ? dir->error : mirror_list(m, dir); /* A refusal is not asked again. */

    p->is_settled &= listed != -EAGAIN;
    if (listed != 0)
        return NULL;
    if (!*name || strcmp(name, ".") == 0)
        return dir;
    if (strcmp(name, "..") == 0)
        return dir->parent;
    struct place place = {dir, g_strdup(name)};
    struct node *child = node_child(dir, name);

    g_array_append_val(p->names, place);
    if (child)
        g_ptr_array_add(p->nodes, node_ref(child));
    return child;
}

/* Puts the link's target before the rest of the path, and returns where that starts. */
static struct node *follow(struct mirror *m, const struct node *link, GString *rest,
                           const char *mountpoint)
{
    g_autofree char *inside = g_strconcat(mountpoint, "/", NULL);

    if (!node_has_value(link))
        return NULL;
    g_string_prepend_len(g_string_prepend_c(rest, '/'), (const char *)link->value->bytes.at,
                         link->stat.size);
    if (rest->str[0] != '/')
        return link->parent;
    if (!g_str_has_prefix(rest->str, inside))
        return NULL;
    g_string_erase(rest, 0, (gssize)strlen(inside));
    return m->cache.root;
}

void kept_paths_add(struct kept_paths *p, struct mirror *m, const char *path,
                    const char *mountpoint)
{
    g_autoptr(GString) rest = g_string_new(path);
    struct node *at = m->cache.root;

    for (unsigned links = 0; at && rest->len > 0;) {
        size_t len = strcspn(rest->str, "/");
        g_autofree char *name = g_strndup(rest->str, len);

        g_string_erase(rest, 0, (gssize)MIN(len + 1, rest->len));
        at = step(p, m, at, name);
        if (at && at->stat.kind == COORD_SYMLINK)
            at = ++links <= SYMLINKS_MAX ? follow(m, at, rest, mountpoint) : NULL;
    }
    if (at)
        g_ptr_array_add(p->tops, at);
}

bool kept_paths_name(const struct kept_paths *p, const struct node *dir, const char *name)
{
    for (unsigned i = 0; i < p->names->len; i++) {
        const struct place *place = &g_array_index(p->names, struct place, i);

        if (place->dir == dir && strcmp(place->name, name) == 0)
            return true;
    }
    return false;
}
