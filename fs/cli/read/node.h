/* node.h: reading a node through the mount: its attributes and its value.
 * The descriptors that these take may be O_PATH ones. */
#pragma once

#include <coord/bytes.h>

#include <limits.h>
#include <sys/stat.h>

/* A path to `name` in the directory fd, or with "" to fd itself, for calls that take no descriptor.
 * It is valid until the next call. */
const char *node_path(int fd, const char *name);

/* Returns an O_PATH descriptor. A final symlink is not followed. */
int node_open(int dir, const char *name);

/* Closes *fd if it is open, and leaves it -1. */
void node_close(int *fd);

/* Gives the inode number of `name`, or with "" of dir itself. */
int node_id(int dir, const char *name, uint64_t *id);

/* Like fstat(), but as new as the user.coord.* fields. The kernel's own copy can be older, if a
 * change overtook the reply to the lookup. */
int node_stat(int fd, struct stat *about);

/* Reads user.coord.FIELD, replacing text's content. A NUL follows it. */
int node_text(int fd, const char *field, struct buffer *text);
int node_number(int fd, const char *field, uint64_t *number);

/* Whether other hosts can see the node. A new file shows on its writer's mount before that. */
bool node_is_published(int fd);

/* Reads one whole version of `name`, or with "" of dir itself, replacing value's content. A NUL
 * follows it. Gives the inode number too, unless `id` is NULL.. */
int node_read(int dir, const char *name, struct buffer *value, uint64_t *id);
