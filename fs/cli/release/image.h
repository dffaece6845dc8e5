/* image.h: a tree in memory, as publish or revert wants it to be. */
#pragma once

#include "fs/cli/read/past_path.h"

enum { IMAGE_NODES_MAX = 20000, IMAGE_BYTES_MAX = 64 << 20 };

struct image_node {
    char *name;
    struct coord_stat stat; /* Its kind, life, mode and owner. */
    struct buffer data;
    struct buffer children; /* An array of struct image_node, in the order of their names. */
    /* A directory that is only on the way to its one child. If it exists, it is not changed. */
    bool is_way;
};

/* All zeroes is an empty image. */
struct image {
    struct image_node top;
    size_t nodes, bytes;
};

static inline struct image_node *image_children(const struct image_node *node, size_t *count)
{
    *count = node->children.len / sizeof *node;
    return (void *)node->children.at;
}

/* These two fill an empty image, and give -ETOOLARGE past its limits. After an error *failed is the
 * path of its cause below the top, for the caller to free. */
int image_read_directory(struct image *image, const char *directory, char **failed);
int image_read_past(struct image *image, const struct past_path *from, char **failed);

/* Puts a new directory, which `is_way`, at the top. The old top becomes its child `name`. */
void image_nest(struct image *image, const char *name, struct coord_stat directory);

void image_free(struct image *image);
