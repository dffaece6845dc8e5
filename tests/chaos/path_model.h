/* path_model.h: a small file system, against which calls by path are judged.
 *
 * Two directories stand in two of the three places d0, d1 and d2, and a symlink leads to a place.
 * Each directory has the names f0 and f1. A path is the number 10 * PLACE + NAME, in which the
 * place PLACE_BY_LINK stands for the symlink.
 *
 * As on a disk, a call takes several steps, between which others may act: it reads the symlink,
 * finds the directory, opens the file, and then reads, publishes or locks that file, wherever the
 * file has moved. What is published to a file that has gone since it was opened is dropped,
 * and such a file's lock binds nobody.
 *
 * A name without a file counts as an empty file. So the model need not know when a new file's name
 * is reserved or shown, nor whether a call that failed left an empty file behind. */
#pragma once

#include "tests/chaos/history.h"

#include <stdbool.h>

enum { DIRECTORIES = 2, PLACES = 3, PLACE_BY_LINK = PLACES, NAMES = 2, PATHS_PER_PLACE = 10 };
enum { PATH_GUESSES = DIRECTORIES * NAMES };

/* These structs have no padding, because the search hashes their bytes. */
struct model_file {
    uint64_t id, value, holder;
};

struct path_model {
    uint64_t link, place_of[DIRECTORIES];
    struct model_file files[DIRECTORIES][NAMES];
};

/* How far one call has come. It starts as zeros. */
struct walk {
    uint64_t file; /* The id of the file that the call opened, or 0. */
    uint32_t directories[2], directories_found;
    uint32_t has_read_link, link_place, has_read_file;
};

enum step { STEP_IMPOSSIBLE, STEP_TAKEN, STEP_LAST };

/* The directories are d0 and d1, and the symlink leads to d0. */
extern const struct path_model path_model_at_first;

/* False if an operation names a path or a place that the model lacks. */
bool path_model_understands(const struct operation *o);

/* Takes a call's next step. A call whose outcome is unknown takes one step only, on whichever file
 * or directories `guess` picks: following all of its walks would make the search too long. */
enum step path_model_step(struct path_model *model, const struct operation *o, struct walk *walk,
                          unsigned guess);
