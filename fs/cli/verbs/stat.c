/* stat.c: `coord stat`. */
#include "fs/cli/facts.h"
#include "fs/cli/node.h"
#include "fs/cli/place.h"
#include "fs/cli/report.h"
#include "fs/cli/verbs/verbs.h"

#include <stdio.h>
#include <stdlib.h>

static int run_stat(const struct args *args)
{
    static struct facts facts;
    const char *path = args->operands[0];
    struct printer out = {.json = args->options[OPTION_JSON], .only = args->options[OPTION_FIELD]};
    struct place place;

    args_exclude(args, TAKES(JSON) | TAKES(FIELD));
    int error = place_find(&place, path, PLACE_FOLLOW, NULL);
    if (error == 0)
        error = place.absent != 0 ? place.absent : facts_read(place.node, &facts);
    if (error == 0 && S_ISREG(place.type) && (!out.only || strcmp(out.only, "lock") == 0))
        error = node_text(place.node, "lock", &facts.lock);
    place_close(&place);
    if (error != 0 && error != -ENODATA)
        return report_error(error, path);

    facts_print(&out, path, &facts);
    facts_print_field(&out, "lock", without_newline(buffer_bytes(&facts.lock)), false);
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
    .summary = "Print a node's versions, owner and lock",
    .details = "The fields are path, type, inode, size, mode, uid, gid, mtime, version, cversion,\n"
               "czxid, mzxid, children, owner (an ephemeral's session and host) and lock.",
    .example = "coord stat --field version /coord/config/db.conf",
};
