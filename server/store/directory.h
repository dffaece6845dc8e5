/* directory.h: a server's data directory, which one process has at a time.
 * Functions that fail put one line in *error, which the caller frees. */
#pragma once

#include <stdbool.h>

#define DIRECTORY_SOCKET_FILE "coord.sock"

/* Makes the directory if need be, private and durably. Returns the descriptor that holds its lock,
 * or -1. */
int directory_lock(const char *path, char **error);

bool directory_has_data(int directory);

/* Moves the databases into a new subdirectory, whose name it puts in *aside for the caller to
 * free. If a crash cuts that short, directory_lock() completes it. */
bool directory_set_aside(int directory, char **aside, char **error);
/* Whether that has ever been done here, so that an empty disk does not mean a new cluster. */
bool directory_has_set_aside(int directory);

/* Makes the name of a new file or directory durable. Returns false with errno set. */
bool directory_sync_parent(const char *path);
