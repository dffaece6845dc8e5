/* tree-state: describes the tree below a directory, one sorted line a node.
 *
 *   tree-state DIR         prints it
 *   tree-state DIR FILE    keeps it in FILE, looking again only at what an inotify event names,
 *                          so that one lost event leaves FILE wrong for good */
#include "lib/base.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE, NODE_EVENTS = IN_MODIFY | IN_ATTRIB };
enum { PATIENCE_US = 20 * G_USEC_PER_SEC };

static GHashTable *nodes;   /* From path to description. */
static GHashTable *watches; /* From watch descriptor to the path where it was last seen. */
static int inotify = -1;

static void look_at(const char *path, bool deeply);

static void scan(const char *path, const char *handle)
{
    GDir *dir;

    if (inotify >= 0) {
        int watch = inotify_add_watch(inotify, handle, NAME_EVENTS | NODE_EVENTS);

        g_hash_table_insert(watches, GINT_TO_POINTER(watch), g_strdup(path));
    }
    if (!(dir = g_dir_open(handle, 0, NULL)))
        return;
    for (const char *name; (name = g_dir_read_name(dir));) {
        g_autofree char *child = g_build_filename(path, name, NULL);

        look_at(child, true);
    }
    g_dir_close(dir);
}

static char *describe_content(int fd, const char *handle, mode_t mode)
{
    g_autofree char *data = NULL;
    char target[PATH_MAX] = "";
    size_t len;

    if (S_ISREG(mode) && g_file_get_contents(handle, &data, &len, NULL))
        return g_compute_checksum_for_data(G_CHECKSUM_MD5, (const guchar *)data, len);
    return g_strdup(S_ISLNK(mode) && readlinkat(fd, "", target, PATH_MAX - 1) > 0 ? target : "-");
}

/* The path may be out of date, so it must not be followed through what is now a symlink. On a busy
 * host a path through a directory that is being moved can give ESTALE, as the manual says. */
static int open_path(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW, .resolve = RESOLVE_NO_SYMLINKS};

    for (int64_t give_up_us = g_get_monotonic_time() + PATIENCE_US;;) {
        int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);

        if (fd >= 0 || errno != ESTALE)
            return fd;
        if (g_get_monotonic_time() > give_up_us)
            err(1, "%s", path);
    }
}

static void look_at(const char *path, bool deeply)
{
    int fd = open_path(path);
    g_autofree char *handle = g_strdup_printf("/proc/self/fd/%d", fd), *content = NULL;
    struct stat st;

    g_hash_table_remove(nodes, path);
    if (fd < 0)
        return;
    if (fstat(fd, &st) == 0) {
        content = describe_content(fd, handle, st.st_mode);
        g_hash_table_insert(
            nodes, g_strdup(path),
            g_strdup_printf("%o %u:%u %s", st.st_mode, st.st_uid, st.st_gid, content));
        if (deeply && S_ISDIR(st.st_mode))
            scan(path, handle);
    }
    close(fd);
}

static gboolean is_below(void *path, void *description, void *prefix)
{
    (void)description;
    return g_str_has_prefix(path, (char *)prefix);
}

static void on_event(const struct inotify_event *event)
{
    const char *parent = g_hash_table_lookup(watches, GINT_TO_POINTER(event->wd));
    g_autofree char *path = NULL, *prefix = NULL;

    if (event->mask & IN_Q_OVERFLOW)
        errx(1, "the kernel's event queue overflowed");
    if (!parent || event->len == 0)
        return;
    path = g_build_filename(parent, event->name, NULL);
    prefix = g_strconcat(path, "/", NULL);
    if (event->mask & NAME_EVENTS)
        g_hash_table_foreach_remove(nodes, is_below, prefix);
    look_at(path, event->mask & NAME_EVENTS);
}

static char *describe_tree(void)
{
    GList *paths = g_list_sort(g_hash_table_get_keys(nodes), (GCompareFunc)g_strcmp0);
    GString *text = g_string_new("");

    for (GList *path = paths; path; path = path->next)
        g_string_append_printf(text, "%s %s\n", (char *)path->data,
                               (char *)g_hash_table_lookup(nodes, path->data));
    g_list_free(paths);
    return g_string_free(text, false);
}

static void follow(const char *file)
{
    static _Alignas(struct inotify_event) char events[1 << 16];

    for (;;) {
        g_autofree char *text = describe_tree();
        FILE *out = fopen(file, "w");
        ssize_t len;

        if (!out || fputs(text, out) < 0 || fclose(out) < 0)
            err(1, "%s", file);
        if ((len = read(inotify, events, sizeof events)) < 0)
            err(1, "reading events");
        for (const char *next = events; next < events + len;) {
            const struct inotify_event *event = (const void *)next;

            on_event(event);
            next += sizeof *event + event->len;
        }
    }
}

int main(int argc, char **argv)
{
    g_autofree char *file = NULL, *text = NULL;

    if (argc != 2 && argc != 3)
        errx(2, "usage: DIR [FILE]");
    if (argc == 3) {
        file = g_canonicalize_filename(argv[2], NULL);
        if ((inotify = inotify_init()) < 0)
            err(1, "inotify_init");
    }
    if (chdir(argv[1]) < 0)
        err(1, "%s", argv[1]);
    nodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    watches = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    scan(".", ".");
    if (file)
        follow(file);
    text = describe_tree();
    fputs(text, stdout);
    return 0;
}
