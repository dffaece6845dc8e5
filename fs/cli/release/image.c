#include "fs/cli/release/image.h"

#include "fs/cli/io/path.h"
#include "fs/cli/io/report.h"
#include "fs/cli/io/stream.h"
#include "lib/progress.h"
#include "lib/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int count_in(struct image *image, size_t nodes, size_t bytes)
{
    image->nodes += nodes;
    image->bytes += bytes;
    progress_show("reading: %zu files, %zu KiB", image->nodes, image->bytes >> 10);
    return image->nodes > IMAGE_NODES_MAX || image->bytes > IMAGE_BYTES_MAX ? -ETOOLARGE : 0;
}

/* The result is valid until the parent gets another child. */
static struct image_node *add_child(struct image_node *parent, const char *name)
{
    size_t count;

    buffer_put(&parent->children, &(struct image_node){.name = text_format("%s", name)},
               sizeof *parent);
    struct image_node *children = image_children(parent, &count);
    return &children[count - 1];
}

/* The buffer that a stream is read into has room to spare, which 20,000 files would multiply. */
static int read_file(int dir, const char *name, struct buffer *data)
{
    static struct buffer whole;
    int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return -errno;
    whole.len = 0;
    int error = stream_read(fd, COORD_DATA_BYTES_MAX, &whole);
    close(fd);
    buffer_put(data, whole.at, whole.len);
    return error;
}

static int read_link(int dir, const char *name, struct buffer *data)
{
    char target[PATH_MAX];
    ssize_t len = readlinkat(dir, name, target, sizeof target);

    buffer_put(data, target, len < 0 ? 0 : (size_t)len);
    return len < 0 ? -errno : 0;
}

static int is_no_dot(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int read_node(struct image *image, int dir, const char *name, struct image_node *node,
                     char **failed);

static int read_child(struct image *image, int dir, const char *name, struct image_node *parent,
                      char **failed)
{
    int error;

    if (strcmp(name, COORD_NAME_DATA) == 0)
        error = read_file(dir, name, &parent->data);
    else if (coord_name_check(bytes_of_text(name)) != 0)
        error = -ERESERVED;
    else if ((error = count_in(image, 1, 0)) == 0)
        error = read_node(image, dir, name, add_child(parent, name), failed);
    if (error != 0) {
        char *below = *failed;

        *failed = path_join(name, below ? below : "");
        free(below);
    }
    return error;
}

static int read_children(struct image *image, int dir, const char *name, struct image_node *node,
                         char **failed)
{
    int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct dirent **entries = NULL;
    int count = fd < 0 ? -1 : scandirat(fd, ".", &entries, is_no_dot, compare_names);
    int error = count < 0 ? -errno : 0;

    for (int i = 0; i < count; i++) {
        if (error == 0)
            error = read_child(image, fd, entries[i]->d_name, node, failed);
        free(entries[i]);
    }
    free(entries);
    if (fd >= 0)
        close(fd);
    return error;
}

static int read_node(struct image *image, int dir, const char *name, struct image_node *node,
                     char **failed)
{
    bool is_top = node == &image->top;
    struct stat about;
    int error = -ESPECIAL;

    if (fstatat(dir, name, &about, is_top ? 0 : AT_SYMLINK_NOFOLLOW) != 0)
        return -errno;
    node->stat.mode = about.st_mode & ALLPERMS;
    node->stat.uid = about.st_uid;
    node->stat.gid = about.st_gid;
    if (S_ISDIR(about.st_mode) || is_top) {
        node->stat.kind = COORD_DIRECTORY;
        error = read_children(image, dir, name, node, failed);
    } else if (S_ISLNK(about.st_mode)) {
        node->stat.kind = COORD_SYMLINK;
        error = read_link(dir, name, &node->data);
    } else if (S_ISREG(about.st_mode)) {
        error = read_file(dir, name, &node->data);
    }
    return error != 0 ? error : count_in(image, 0, node->data.len);
}

int image_read_directory(struct image *image, const char *directory, char **failed)
{
    *failed = NULL;
    return read_node(image, AT_FDCWD, directory, &image->top, failed);
}

/* Nodes come in order, so the way to each leads through last children. */
static int add_past_node(void *context, const char *path, const struct coord_entry *entry)
{
    struct image *image = context;
    struct image_node *node = &image->top;
    size_t count;

    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        node = image_children(node, &count);
        node += count - 1;
    }
    if (*path)
        node = add_child(node, path);
    node->stat = entry->stat;
    buffer_put(&node->data, entry->data.at, entry->data.len);
    return count_in(image, node != &image->top, entry->data.len);
}

int image_read_past(struct image *image, const struct past_path *from, char **failed)
{
    return past_path_walk(from, add_past_node, image, failed);
}

void image_nest(struct image *image, const char *name, struct coord_stat directory)
{
    struct image_node child = image->top;

    child.name = text_format("%s", name);
    image->top = (struct image_node){.stat = directory, .is_way = true};
    buffer_put(&image->top.children, &child, sizeof child);
}

static void free_node(struct image_node *node)
{
    size_t count;
    struct image_node *children = image_children(node, &count);

    for (size_t i = 0; i < count; i++)
        free_node(&children[i]);
    free(node->name);
    buffer_free(&node->data);
    buffer_free(&node->children);
}

void image_free(struct image *image)
{
    free_node(&image->top);
}
