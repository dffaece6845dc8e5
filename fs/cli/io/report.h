/* report.h: coord's exit statuses, and the one line on stderr that explains each.
 * Everywhere else a failure is a negative errno value. */
#pragma once

#include <errno.h>
#include <stdbool.h>

enum { EXIT_USAGE = 2, EXIT_NO_SERVICE = 3 };

/* The errors that have a meaning of their own here. */
enum {
    ENOMOUNT = ENODEV,     /* The path is not on a coordfs mount. */
    EDEADLINE = ETIME,     /* --timeout has passed. */
    ERESERVED = EDOM,      /* The path leads to @status or a drop box. */
    EDEPOSED = EIDRM,      /* Somebody removed this process's ticket. */
    ELAPSED = ECANCELED,   /* A lock or a ticket has ended with its session. */
    ETOOLARGE = EOVERFLOW, /* More than publish and revert take. */
    ESPECIAL = ENOSTR,     /* A device, a pipe or a socket. */
    EEPHEMERAL = EBADSLT,  /* An ephemeral has a name that publish or revert needs. */
    EUNSTEADY = ENOANO,    /* Others changed the path during every attempt. */
    ENOTTHEN = ENOMSG,     /* The path did not exist at that moment. */
    EPAST = ESRMNT,        /* The path leads into an @at. */
};

/* A mount gives ESTALE, having done nothing, if other hosts keep changing a call's path. */
enum { STALE_RETRIES_MAX = 50 };

extern struct report_options {
    int unmet_status; /* -E. */
    bool quiet;       /* -q. */
    unsigned line;    /* The line of `coord txn` input that messages are about, or 0. */
} report_options;

/* report_unmet() and report_error() return the status to exit with. */

/* Reports that the condition failed or timed out: an answer, rather than a fault. */
int report_unmet(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Reports "PATH: the error's words". For an error of 0 it says nothing, and returns 0. */
int report_error(int error, const char *path);

/* The words for an error. */
const char *report_text(int error);

/* Reports bad usage, and exits. */
_Noreturn void report_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether the same call may work once the mount has reached its servers again. */
bool error_is_outage(int error);

/* Whether the mount itself has gone: unmounted, or its daemon dead. */
bool error_is_mount_loss(int error);

/* Whether a transaction failed only because the tree is no longer as its maker saw it. */
bool error_is_conflict(int error);
