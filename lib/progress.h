/* progress.h: one line on a terminal that shows how far a long job is. Elsewhere, nothing. */
#pragma once

/* Rewrites the line, at most ten times a second. */
void progress_show(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Clears it. */
void progress_end(void);
