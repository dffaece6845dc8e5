/* text.h: the few things that flags, options and config files need done to strings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns a new string, which the caller frees. */
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Puts a new string in *error and returns false, so that a failure is one statement. */
bool text_fail(char **error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Trims white space off both ends, in place. */
char *text_trim(char *text);

/* Decimal digits and nothing else, from min to max. */
bool text_to_number(const char *text, uint64_t min, uint64_t max, uint64_t *number);

/* Reads "4096", "512K" or "8 GiB", in powers of 1024 and either case. */
bool text_to_size(const char *text, uint64_t *bytes);

/* Reads "30", "0.5", "250ms", "5 min" or "1h30m". A number alone is seconds. The units are ms, s,
 * m, h, d and w, or their names. A duration above 0 gives at least 1 ms. */
bool text_to_duration_ms(const char *text, int64_t *ms);

/* Returns a new string. Daemons leave their working directory, so a relative path would not last.
 * Symlinks stay as they are, to be followed anew each time. */
char *text_absolute_path(const char *path) __attribute__((returns_nonnull));
