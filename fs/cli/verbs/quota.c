/* quota.c: `coord quota`. */
#include "fs/cli/io/report.h"
#include "fs/cli/read/location.h"
#include "fs/cli/read/node.h"
#include "fs/cli/read/node_fields.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/write/batch.h"
#include "lib/base.h"
#include "lib/text.h"

#include <stdio.h>
#include <stdlib.h>

static int print_use(const struct args *args, int dir)
{
    static const char *const fields[] = {"used", "quota"};
    struct printer out = {.json = args->options[OPTION_JSON], .only = args->options[OPTION_FIELD]};
    struct buffer texts[2] = {0};
    int error = node_text(dir, fields[0], &texts[0]);

    if (error == 0)
        error = node_text(dir, fields[1], &texts[1]);
    for (size_t i = 0; i < 2; i++) {
        if (error == 0)
            node_fields_print_field(&out, fields[i], buffer_bytes(&texts[i]), true);
        buffer_free(&texts[i]);
    }
    if (error == 0 && out.json)
        puts("}");
    if (error == 0 && out.printed == 0)
        report_usage("there is no field '%s'", out.only);
    return error;
}

static int set_quota(const char *path, int dir, uint64_t bytes)
{
    struct batch batch = {0};
    struct location location;

    batch_add(&batch, COORD_OP_SET_QUOTA, "", (struct bytes){0})->quota_bytes = bytes;
    int error = batch_finish(&batch, dir);
    if (error != 0)
        return error;
    /* Catching up has this mount's `df` show the quota at once. */
    location_forget_freshness();
    (void)location_find(&location, path, LOCATION_FOLLOW | LOCATION_FRESH, NULL);
    location_close(&location);
    return 0;
}

static int run_quota(const struct args *args)
{
    const char *path = args->operands[0], *size = args->operands[1];
    struct location location;
    uint64_t bytes = 0;

    args_at_most_one(args, TAKES(JSON) | TAKES(FIELD));
    if (size && strcmp(size, "none") != 0 && !text_to_size(size, &bytes))
        report_usage("'%s' is no size: give one such as 100M, or none", size);
    int error = location_find(&location, path, LOCATION_FOLLOW | LOCATION_FRESH, NULL);
    int dir = error != 0 ? error : location_take_directory(&location);

    location_close(&location);
    error = dir < 0 ? dir : size ? set_quota(path, dir, bytes) : print_use(args, dir);
    node_close(&dir);
    if (!size || (error != -EPERM && error != -EACCES))
        return report_error(error, path);
    log_line("%s: only root can set a quota, on a host that may write above it", path);
    return EXIT_FAILURE;
}

const struct verb verb_quota = {
    .name = "quota",
    .run = run_quota,
    .synopsis = "[--json | --field NAME] DIR [SIZE | none]",
    .options = TAKES_COMMON | TAKES(JSON) | TAKES(FIELD),
    .operands_min = 1,
    .operands_max = 2,
    .summary = "Limit the size of a directory, or print how much it uses",
    .details = "Without SIZE it prints used and quota, in bytes; a quota of 0 means no limit.\n"
               "Each file counts its name, its data and 128 bytes. To set a quota you must be\n"
               "root, on a host whose key may write to the directory above DIR.",
    .example = "coord quota /coord/web 100M",
};
