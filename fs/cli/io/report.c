#include "fs/cli/io/report.h"

#include "lib/base.h"

#include <coord/past.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct report_options report_options = {.unmet_status = EXIT_FAILURE};

enum { UNMET = -1, MESSAGE_BYTES_MAX = 2048 };

static const struct meaning {
    int error, status;
    const char *text; /* If strerror() would mislead. */
} meanings[] = {
    {ENOENT, UNMET, NULL},
    {EEXIST, UNMET, NULL},
    {ENOTEMPTY, UNMET, NULL},
    {EDEADLINE, UNMET, "timed out"},
    {EDEPOSED, EXIT_FAILURE, "this process's entry was removed"},
    {EFBIG, EXIT_FAILURE, "a value holds at most 1 MiB"},
    {EMFILE, EXIT_FAILURE, "too many open files (see also fs.inotify.max_user_instances)"},
    {COORD_ERULES, EXIT_FAILURE, COORD_ERULES_TEXT},
    {ETOOLARGE, EXIT_FAILURE, "one commit takes at most 20,000 files and 64 MiB"},
    {ENOBUFS, EXIT_FAILURE, "too many large commits are under way: try again"},
    {ESPECIAL, EXIT_FAILURE, "only files, directories and symlinks can be stored"},
    {EEPHEMERAL, EXIT_FAILURE, "an ephemeral is in the way"},
    {EUNSTEADY, EXIT_FAILURE, "others kept changing it, so nothing was changed"},
    {ENOTTHEN, UNMET, "it did not exist then"},
    {COORD_EFORGOTTEN, EXIT_FAILURE, "that part of its history is not kept"},
    {COORD_EFUTURE, EXIT_FAILURE, "that moment has not come yet"},
    {COORD_ENOHISTORY, EXIT_FAILURE,
     "the cluster keeps no history (see coordd serve --history-size)"},
    {ERESERVED, EXIT_USAGE, "coord takes neither a drop box nor @status"},
    {EPAST, EXIT_USAGE,
     "give the path without @at/WHEN; export takes the moment as --at, and revert as --to"},
    {ENOMOUNT, EXIT_NO_SERVICE, "not on a coordfs mount"},
    {ENOTCONN, EXIT_NO_SERVICE, "the mount's daemon is gone"},
    {ECONNABORTED, EXIT_NO_SERVICE, "the mount's daemon is gone"},
    {EHOSTDOWN, EXIT_NO_SERVICE, "the mount is cut off from its servers"},
    {COORD_EEXPIRED, EXIT_NO_SERVICE, "the mount's session has expired"},
    {ELAPSED, EXIT_NO_SERVICE, "lost, because the mount's session has expired"},
    {COORD_EUNKNOWN, EXIT_NO_SERVICE, "no answer from the servers; the outcome is unknown"},
    {EINTR, EXIT_NO_SERVICE, "no answer from the servers; the outcome is unknown"},
};

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
    char message[MESSAGE_BYTES_MAX];

    vsnprintf(message, sizeof message, format, arguments);
    if (report_options.line > 0)
        log_line("line %u: %s", report_options.line, message);
    else
        log_line("%s", message);
}

__attribute__((format(printf, 2, 3))) static int report_fault(int status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return status;
}

int report_unmet(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!report_options.quiet)
        say(format, arguments);
    va_end(arguments);
    return report_options.unmet_status;
}

void report_usage(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    exit(EXIT_USAGE);
}

static struct meaning meaning_of(int error)
{
    for (size_t i = 0; i < COUNT(meanings); i++) {
        if (meanings[i].error == -error)
            return meanings[i];
    }
    return (struct meaning){.status = EXIT_FAILURE};
}

const char *report_text(int error)
{
    const char *text = meaning_of(error).text;

    return text ? text : strerror(-error);
}

int report_error(int error, const char *path)
{
    int status = meaning_of(error).status;

    if (error == 0)
        return EXIT_SUCCESS;
    if (status == UNMET)
        return report_unmet("%s: %s", path, report_text(error));
    return report_fault(status, "%s: %s", path, report_text(error));
}

bool error_is_outage(int error)
{
    return error == -EHOSTDOWN || error == -COORD_EUNKNOWN || error == -COORD_EEXPIRED;
}

bool error_is_mount_loss(int error)
{
    return error == -ENOMOUNT || error == -ENOTCONN || error == -ECONNABORTED;
}

bool error_is_conflict(int error)
{
    return error == -ENOENT || error == -EEXIST || error == -COORD_ECHANGED;
}
