/* progress.c: draws and clears the line of progress on a terminal. */
#include "lib/progress.h"

#include "lib/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"

enum { REDRAW_MS = 100 };

static int64_t drawn_ms;

void progress_show(const char *format, ...)
{
    va_list arguments;

    if (clock_now_ms() < drawn_ms + REDRAW_MS || !isatty(STDERR_FILENO))
        return;
    drawn_ms = clock_now_ms();
    fputs(CLEAR_LINE, stderr);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\r', stderr); /* So that an error starts at the margin. */
}

void progress_end(void)
{
    if (drawn_ms != 0)
        fputs(CLEAR_LINE, stderr);
    drawn_ms = 0;
}
