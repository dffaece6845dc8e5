/* listing.h: a directory's children in the order of their names, without ".", ".." and @data.
 * It reads a few at a time, so the head of a huge directory is cheap. */
#pragma once

#include <dirent.h>
#include <stddef.h>

struct listing {
    int fd, error;
    size_t at, len;
    _Alignas(struct dirent64) char entries[2048];
};

void listing_open(struct listing *listing, int dir);
/* NULL at the end, or after an error. */
const struct dirent64 *listing_next(struct listing *listing);
/* Returns the error that ended the listing early, or 0. */
int listing_close(struct listing *listing);
