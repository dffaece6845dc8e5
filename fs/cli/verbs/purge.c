/* purge.c: `coord purge`. */
#include "fs/cli/io/report.h"
#include "fs/cli/read/location.h"
#include "fs/cli/read/node.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/write/batch.h"

#include <fcntl.h>

static int run_purge(const struct args *args)
{
    struct location location;
    struct batch batch = {0};
    int error = location_find(&location, args->operands[0], LOCATION_FRESH, NULL);

    if (error == 0) {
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
