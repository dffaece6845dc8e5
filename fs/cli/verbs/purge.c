/* purge.c: `coord purge`. */
#include "fs/cli/io/report.h"
#include "fs/cli/read/control.h"
#include "fs/cli/read/location.h"
#include "fs/cli/read/node.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/write/batch.h"
#include "lib/base.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool has_empty_log(struct location *location)
{
    struct coord_past_query query = {.kind = COORD_PAST_LOG,
                                     .path = bytes_of_text(location_below_anchor(location)),
                                     .moment = {COORD_AT_AGO, 0}};
    struct control_answer a = {0};
    bool is_empty = control_ask_past(location->status_fd, &query, &a) == 0 &&
                    a.answer.text.len == 0 && a.answer.zxid == 0;

    control_answer_free(&a);
    return is_empty;
}

/* These are no errors: the servers' logs may hold what the history does not, such as an ephemeral's
 * data. But silence would let a user believe that a secret elsewhere is gone. */
static void warn_of_likely_mistakes(struct location *location, const char *path)
{
    if (S_ISLNK(location->type))
        log_line("%s: this is a symlink, and what it leads to keeps its history", path);
    else if (location->absent != 0 && has_empty_log(location))
        log_line("%s: nothing is there, or in the history: check the name", path);
}

static int run_purge(const struct args *args)
{
    struct location location;
    struct batch batch = {0};
    int error =
        location_find(&location, args->operands[0], LOCATION_FRESH | LOCATION_PRESENT, NULL);

    if (error == 0) {
        warn_of_likely_mistakes(&location, args->operands[0]);
        batch_add(&batch, COORD_OP_PURGE, location_below_anchor(&location), (struct bytes){0});
        error = batch_commit(&batch, AT_FDCWD, node_path(location.status_fd, ""));
    }
    batch_free(&batch);
    location_close(&location);
    return report_error(error, args->operands[0]);
}

const struct verb verb_purge = {
    .name = "purge",
    .run = run_purge,
    .synopsis = "PATH",
    .options = TAKES_COMMON,
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Erase the old values of a path, and of everything below it",
    .details =
        "The present value stays, so replace or remove it first. The servers then rewrite\n"
        "their files without the old values. Backups that were taken before still have them.",
    .example = "coord purge /coord/leaked-secret",
};
