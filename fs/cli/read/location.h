/* location.h: where a user's path leads. It is walked a name at a time, as the kernel would,
 * because coord needs what the kernel does not tell: which mount a missing file would be on, its
 * path without symlinks, and every directory on the way, to watch them. */
#pragma once

#include "fs/cli/read/mount_status.h"

#include <limits.h>
#include <stddef.h>
#include <sys/types.h>

enum location_flag {
    LOCATION_FOLLOW = 1 << 0, /* Follow a symlink at the end too. */
    LOCATION_MAKE_PARENTS = 1 << 1,
    LOCATION_MAKE_LAST = 1 << 2, /* Make the last name too, as a directory. */
    LOCATION_FILE = 1 << 3,      /* A file may be made there, so a final slash gives -EISDIR. */
    /* For verbs that change or lock. The mount catches up before the walk goes on, once for each
     * process, so the path means what it meant at some moment during the command. */
    LOCATION_FRESH = 1 << 4,
    LOCATION_CONNECTED = 1 << 5, /* -EHOSTDOWN at once if the mount is looking for a server. */
    /* -EAGAIN rather than follow a symlink or ".." on a mount. The servers can then resolve the
     * same names themselves, however far the mount trails. */
    LOCATION_LITERAL = 1 << 6,
    /* For the history's verbs. -EPAST rather than enter an @at, whose names no server has. A final
     * slash follows a symlink. */
    LOCATION_PRESENT = 1 << 7,
    LOCATION_MAKE_DIRECTORY = LOCATION_FOLLOW | LOCATION_MAKE_PARENTS | LOCATION_MAKE_LAST,
};

struct location {
    int node;   /* An O_PATH descriptor, or -1 if nothing is there. */
    int absent; /* If nothing is there: -ENOENT, or -ENOTDIR if a file is in the way. Else 0. */
    unsigned missing_names; /* How many of the path's last names do not exist. */
    int dir;                /* The last directory in which a name was looked up, or -1. */
    mode_t type;

    /* The anchor is the topmost directory of the mount that the walk passed. */
    int status_fd; /* The anchor's @status. */
    struct mount_status status;
    uint64_t mount_id;
    size_t anchor_len;   /* The length of the anchor's path, with which `path` starts. */
    char path[PATH_MAX]; /* Absolute, without symlinks or dots. The root's is "". */
};

/* Runs before `name` is looked up in `dir`, if that is on a mount or the name is a symlink. */
typedef void location_on_step(int dir, const char *name, bool is_last);

/* Succeeds if the path is on a mount, whether or not anything is there. Close the location either
 * way: after -EHOSTDOWN it has the status of the mount that is disconnected. on_step may be NULL.
 * An empty path is bad usage, and ends the process. */
int location_find(struct location *location, const char *path, unsigned flags,
                  location_on_step *on_step);

/* Has the next LOCATION_FRESH catch up again. */
void location_forget_freshness(void);

/* The path without its anchor, and without a last name of @data. Empty for the anchor itself. */
const char *location_below_anchor(struct location *location);

void location_close(struct location *location);

/* Returns the descriptor of the directory that is there, now the caller's to close. If there is no
 * directory, returns -ENOENT or -ENOTDIR. */
int location_take_directory(struct location *location);
