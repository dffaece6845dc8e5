/* stat.c: `coord stat`. */
#include "fs/cli/io/report.h"
#include "fs/cli/read/location.h"
#include "fs/cli/read/node.h"
#include "fs/cli/read/node_fields.h"
#include "fs/cli/verbs/verbs.h"

#include <stdio.h>
#include <stdlib.h>

static int run_stat(const struct args *args)
{
    static struct node_fields fields;
    const char *path = args->operands[0];
    struct printer out = {.json = args->options[OPTION_JSON], .only = args->options[OPTION_FIELD]};
    struct location location;

    args_at_most_one(args, TAKES(JSON) | TAKES(FIELD));
    int error = location_find(&location, path, LOCATION_FOLLOW, NULL);
    if (error == 0)
        error = location.absent != 0 ? location.absent : node_fields_read(location.node, &fields);
    if (error == 0 && S_ISREG(location.type) && (!out.only || strcmp(out.only, "lock") == 0))
        error = node_text(location.node, "lock", &fields.lock);
    location_close(&location);
    if (error != 0 && error != -ENODATA)
        return report_error(error, path);

    node_fields_print(&out, path, &fields);
    node_fields_print_field(&out, "lock", without_newline(buffer_bytes(&fields.lock)), false);
    if (out.json)
        puts("}");
    if (out.printed == 0)
        report_usage("there is no field '%s'", out.only);
    return EXIT_SUCCESS;
}

const struct verb verb_stat = {
    .name = "stat",
    .run = run_stat,
    .synopsis = "[--json | --field NAME] PATH",
    .options = TAKES_COMMON | TAKES(JSON) | TAKES(FIELD),
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Print a file's versions, owner and lock holders",
    .details = "The fields are path, type, inode, size, mode, uid, gid, mtime, version, cversion,\n"
               "czxid, mzxid, children, ttl (in seconds), owner (an ephemeral's session and\n"
               "host) and lock.",
    .example = "coord stat --field version /coord/config/db.conf",
};
