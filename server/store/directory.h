/* directory.h: a server's data directory, which one process has at a time.
 * Functions that fail put one line in *error, which the caller frees. */
#pragma once

#include <stdbool.h>

#define DIRECTORY_SOCKET_FILE "coord.sock"
#define DIRECTORY_HISTORY_FILE "history.db"
#define DIRECTORY_REFILL_FILE "awaiting-refill"

/* Makes the directory if need be, private and durably. Returns the descriptor that holds its lock,
 * or -1. */
int directory_lock(const char *path, char **error);

bool directory_has_data(int directory);
void directory_remove_history(int directory);
/* Whether the databases can be opened. SQLite maps a sparse file, and on some full disks it would
 * die of SIGBUS instead of failing. */
bool directory_has_room(int directory);

/* Moves the databases into a new subdirectory, whose name it puts in *aside for the caller to
 * free. If a crash interrupts that, directory_lock() completes it. */
bool directory_set_aside(int directory, char **aside, char **error);
/* True from directory_set_aside() until directory_end_refill(): the directory is empty because it
 * was damaged, and not because the cluster is new. */
bool directory_awaits_refill(int directory);
void directory_end_refill(int directory);

/* Makes the name of a new file or directory durable. Returns false with errno set. */
bool directory_sync_parent(const char *path);
