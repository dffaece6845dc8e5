/* release.c: `coord publish`, `coord revert` and `coord export`, which take a whole tree at once.
 */
#include "fs/cli/io/path.h"
#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "fs/cli/release/plan.h"
#include "fs/cli/verbs/verbs.h"
#include "lib/export.h"
#include "lib/progress.h"
#include "lib/text.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ATTEMPTS_MAX = 50 };

/* Reports an error about `path`/`below`, and frees `below`, which may be NULL. */
static int report_below(int error, const char *path, char *below)
{
    char *whole = path_join(path, below && error != -ETOOLARGE ? below : "");

    progress_end();
    int status = report_error(error, whole);
    free(whole);
    free(below);
    return status;
}

/* Where an image is to go: its path, less the names that are missing on the way to it. */
struct target {
    struct location *location;
    char *path;  /* From the location's anchor, the top directory on the way. */
    char *shown; /* The same path in full, for messages. */
};

static void drop_last_name(char *path)
{
    char *slash = strrchr(path, '/');

    *(slash ? slash : path) = '\0';
}

/* Fills in the target, and nests the image in the directories that are missing above it. They get
 * the attributes that they had at `then`; or, if that is NULL, those that mkdir would give. */
static int find_target(struct target *t, struct image *image, const struct past_path *then)
{
    struct location *location = t->location;
    struct control_answer a = {0};
    mode_t mask = umask(0);
    int error = location->absent == -ENOTDIR ? -ENOTDIR : 0;

    umask(mask);
    a.answer.node.stat = (struct coord_stat){.kind = COORD_DIRECTORY, .mode = ACCESSPERMS & ~mask};
    t->path = text_format("%s", location_below_anchor(location));
    t->shown = text_format("%s", location->path);
    for (unsigned left = location->missing_names; error == 0 && left > 1; left--) {
        drop_last_name(t->path);
        drop_last_name(t->shown);
        if (then)
            error = past_path_ask(then, COORD_PAST_STAT, t->path, &a);
        image_nest(image, t->shown + strlen(t->shown) + 1, a.answer.node.stat);
    }
    control_answer_free(&a);
    return error;
}

static bool is_overtaken(int error)
{
    return error_is_conflict(error) || error == -ENOTEMPTY || error == -ENOTDIR;
}

/* Plans again for as long as others change the path between a plan and its commit. */
static int make_equal(struct location *location, struct image *image, const struct past_path *then,
                      const struct args *args)
{
    struct target t = {.location = location};
    int error = find_target(&t, image, then), attempts = 0;
    struct plan_options options = {.sets_owners = then,
                                   .keeps_top_mode = !then,
                                   .prints = args->options[OPTION_DRY_RUN],
                                   .shown_top = t.shown};
    const char *name = *t.path ? strrchr(t.shown, '/') + 1 : "";
    /* After a last name of "..", the location's `dir` is no parent. */
    int dir = S_ISDIR(location->type) ? node_open(location->node, *name ? ".." : ".")
                                      : dup(location->dir);
    struct plan plan = {0};

    for (bool again = error == 0; again;
         again = !options.prints && is_overtaken(error) && ++attempts < ATTEMPTS_MAX) {
        plan_free(&plan);
        error = plan_make(&plan, image, dir, name, t.path, &options);
        if (error == 0 && !options.prints)
            error = plan_commit(&plan, location->status_fd);
    }

    const char *failed = plan.failed ? path_below(plan.failed, t.path) : "";
    int status =
        report_below(attempts == ATTEMPTS_MAX && error == -COORD_ECHANGED ? -EUNSTEADY : error,
                     t.shown, text_format("%s", failed));
    plan_free(&plan);
    node_close(&dir);
    free(t.path);
    free(t.shown);
    return status;
}

static int run_publish(const struct args *args)
{
    const char *source = args->operands[0], *path = args->operands[1];
    struct location location;
    struct image image = {0};
    char *failed;
    int error =
        location_find(&location, path, LOCATION_FOLLOW | LOCATION_FRESH | LOCATION_PRESENT, NULL);
    int status;

    if (error == 0 && location.node >= 0 && !S_ISDIR(location.type))
        error = -ENOTDIR;
    if (error != 0)
        status = report_error(error, path);
    else if ((error = image_read_directory(&image, source, &failed)) != 0)
        status = report_below(error, source, failed);
    else
        status = make_equal(&location, &image, NULL, args);
    image_free(&image);
    location_close(&location);
    return status;
}

static int run_revert(const struct args *args)
{
    const char *path = args->operands[0];
    struct past_path then;
    struct image image = {0};
    char *failed = NULL;

    if (!args->options[OPTION_TO])
        report_usage("missing --to; usage: %s %s", args->verb->name, args->verb->synopsis);
    int error = past_path_find(&then, path, LOCATION_FRESH, args->options[OPTION_TO]);
    if (error == 0 && strcmp(basename(path), COORD_NAME_DATA) == 0)
        report_usage("%s: revert takes the whole directory, not its " COORD_NAME_DATA, path);
    if (error == 0)
        error = image_read_past(&image, &then, &failed);
    int status = error != 0 ? report_below(error == -ENOENT ? -ENOTTHEN : error, path, failed)
                            : make_equal(&then.location, &image, &then, args);
    image_free(&image);
    location_close(&then.location);
    return status;
}

struct exporting {
    struct export out;
    size_t count;
    int error; /* Set if the error came from the local directory, and not from the mount. */
};

static int export_node(void *context, const char *path, const struct coord_entry *node)
{
    struct exporting *e = context;

    progress_show("exporting: %zu files", ++e->count);
    return e->error = export_put(&e->out, path, node);
}

static int run_export(const struct args *args)
{
    const char *path = args->operands[0], *directory = args->operands[1];
    const char *when = args->options[OPTION_AT] ? args->options[OPTION_AT] : COORD_NAME_NOW;
    struct exporting e = {0};
    struct past_path then;
    char *failed = NULL;
    int error = past_path_find(&then, path, LOCATION_FOLLOW | LOCATION_FRESH, when);

    if (error == 0) {
        error = e.error = export_begin(&e.out, directory);
        if (error == 0)
            error = past_path_walk(&then, export_node, &e, &failed);
        if (error == 0)
            error = e.error = export_end(&e.out, 0);
        else
            export_end(&e.out, error);
    }
    location_close(&then.location);
    return report_below(error, e.error != 0 ? directory : path, failed);
}

const struct verb verb_publish = {
    .name = "publish",
    .run = run_publish,
    .synopsis = "[--dry-run] SOURCE DIR",
    .options = TAKES_COMMON | TAKES(DRY_RUN),
    .operands_min = 2,
    .operands_max = 2,
    .summary = "Make a directory equal to a local one, in one commit",
    .details = "Writes what differs, removes what is extra, and leaves ephemerals alone.\n"
               "If it fails, nothing has changed. It takes up to 20,000 files and 64 MiB.",
    .example = "coord publish ./conf /coord/app",
};

const struct verb verb_revert = {
    .name = "revert",
    .run = run_revert,
    .synopsis = "[--dry-run] PATH --to WHEN",
    .options = TAKES_COMMON | TAKES(DRY_RUN) | TAKES(TO),
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Put a path back as it was at an earlier moment, in one commit",
    .details = "WHEN is an age such as 10m, an ISO time, or a zxid. To undo a change that\n"
               "`coord log` shows, give its zxid minus one. PATH may have been removed. Files\n"
               "that were created since are removed, except ephemeral ones.",
    .example = "coord revert /coord/config --to 10m",
};

const struct verb verb_export = {
    .name = "export",
    .run = run_export,
    .synopsis = "[--at WHEN] PATH DIR",
    .options = TAKES_COMMON | TAKES(AT),
    .operands_min = 2,
    .operands_max = 2,
    .summary = "Copy a path, as it is or as it was, into a local directory",
    .details = "DIR must be empty or missing. Ephemeral files are left out.",
    .example = "coord export /coord/app ./out",
};
