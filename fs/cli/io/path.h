/* path.h: joins and splits paths as text, without looking at any file. */
#pragma once

/* Returns "DIRECTORY/NAME", which the caller frees. If either part is empty, returns the other. */
char *path_join(const char *directory, const char *name);

/* The part of `path` that follows `top` and its slash. `path` must start with `top`. */
const char *path_below(const char *path, const char *top);

/* The part of `path` that follows its last slash, or all of it if it has none. */
const char *path_last_name(const char *path);
