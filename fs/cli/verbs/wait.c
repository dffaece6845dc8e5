/* wait.c: `coord wait`. Its conditions are states, not events: one that has ended again by the time
 * of the next look is missed. */
#include "fs/cli/io/report.h"
#include "fs/cli/read/listing.h"
#include "fs/cli/read/node.h"
#include "fs/cli/verbs/recipe.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/waiter.h"

#include <sys/stat.h>

/* What --changed compares. */
struct mark {
    uint64_t id, mzxid, cversion; /* All 0 while nothing is there. */
};

struct wait {
    const struct args *args;
    const char *culprit; /* The path that a message is about. */
    /* Returns 0 if the condition is met, LOOK_LATER if not, or an error. */
    int (*test)(struct wait *wait, const struct location *location);
    uint64_t count, version;
    bool has_mark;
    struct mark mark;
};

static bool is_there(const struct location *location)
{
    return location->node >= 0 && node_is_published(location->node);
}

static int test_exists(struct wait *wait, const struct location *location)
{
    (void)wait;
    return is_there(location) ? 0 : LOOK_LATER;
}

static int test_gone(struct wait *wait, const struct location *location)
{
    (void)wait;
    return location->node < 0 ? 0 : LOOK_LATER;
}

/* Returns 1 if the directory has `wanted` children that `ls` would show, 0 if not, or an error.
 * A listing includes this host's unpublished files, and the `children` field does not. */
static int has_children(const struct wait *wait, const struct location *location, uint64_t wanted,
                        bool only_published)
{
    const char *prefix = wait->args->options[OPTION_PREFIX];
    struct listing listing;
    uint64_t count;

    if (location->node < 0 || wanted == 0)
        return wanted == 0;
    if (!S_ISDIR(location->type))
        return -ENOTDIR;
    int error =
        waiter_watch(location->node, "", EVENTS_OF_NAMES | (only_published ? IN_MODIFY : 0));
    if (error == 0 && only_published)
        error = node_number(location->node, "children", &count);
    if (error != 0 || (only_published && count < wanted))
        return error;

    listing_open(&listing, location->node);
    count = 0;
    for (const struct dirent64 *child; count < wanted && (child = listing_next(&listing));)
        count += child->d_name[0] != '.' &&
                 (!prefix || strncmp(child->d_name, prefix, strlen(prefix)) == 0);
    error = listing_close(&listing);
    return error != 0 ? error : count == wanted;
}

static int test_count(struct wait *wait, const struct location *location)
{
    int has = has_children(wait, location, wait->count, true);

    return has < 0 ? has : has ? 0 : LOOK_LATER;
}

static int test_empty(struct wait *wait, const struct location *location)
{
    int has = has_children(wait, location, 1, false);

    return has < 0 ? has : has ? LOOK_LATER : 0;
}

static int test_changed(struct wait *wait, const struct location *location)
{
    struct mark now = {0};
    uint64_t version = 0;
    int error = 0;

    if (S_ISDIR(location->type))
        error = waiter_watch(location->node, "", EVENTS_OF_NAMES | EVENTS_OF_DATA);
    if (error == 0 && is_there(location) && (error = node_id(location->node, "", &now.id)) == 0 &&
        (error = node_number(location->node, "mzxid", &now.mzxid)) == 0 &&
        (error = node_number(location->node, "cversion", &now.cversion)) == 0)
        error = node_number(location->node, "version", &version);
    if (error != 0)
        return error;
    if (wait->args->options[OPTION_FROM_VERSION] && (now.id == 0 || version != wait->version))
        return 0;
    if (!wait->has_mark)
        wait->mark = now;
    wait->has_mark = true;
    return memcmp(&now, &wait->mark, sizeof now) == 0 ? LOOK_LATER : 0;
}

static int look_at(struct wait *wait, const char *path,
                   int (*test)(struct wait *wait, const struct location *location))
{
    struct location location;
    /* A gate that another host has just closed must not be taken for open, by a mount that lags. */
    unsigned fresh = test == test_gone || test == test_empty ? LOCATION_FRESH : 0;
    int result = waiter_find(&location, path, LOCATION_FOLLOW | fresh);

    if (result == 0)
        result = test(wait, &location);
    location_close(&location);
    return result == -ENOENT ? LOOK_LATER : result;
}

static int look(void *context)
{
    struct wait *wait = context;
    const char *other = wait->args->options[OPTION_OR];
    int result = look_at(wait, wait->args->operands[0], wait->test);

    if (result != LOOK_LATER || !other)
        return result;
    result = look_at(wait, other, test_exists);
    if (result < 0 && !error_is_outage(result))
        wait->culprit = other;
    return result;
}

static int run_wait(const struct args *args)
{
    struct wait wait = {.args = args, .culprit = args->operands[0], .test = test_exists};

    recipe_end_with_script();
    args_at_most_one(args, TAKES(GONE) | TAKES(COUNT) | TAKES(EMPTY) | TAKES(CHANGED));
    args_require(args, TAKES(FROM_VERSION), OPTION_CHANGED);
    if (args->options[OPTION_PREFIX] && !args->options[OPTION_COUNT] &&
        !args->options[OPTION_EMPTY])
        report_usage("--prefix needs --count or --empty");
    if (args->options[OPTION_FROM_VERSION])
        wait.version = args_option_number(args, OPTION_FROM_VERSION, 0, UINT32_MAX);
    if (args->options[OPTION_CHANGED])
        wait.test = test_changed;
    if (args->options[OPTION_COUNT]) {
        wait.count = args_option_number(args, OPTION_COUNT, 0, UINT32_MAX);
        wait.test = test_count;
    }
    if (args->options[OPTION_GONE] || args->options[OPTION_EMPTY])
        wait.test = args->options[OPTION_GONE] ? test_gone : test_empty;
    int error = waiter_await_through_crashes(look, &wait);
    return report_error(error, wait.culprit);
}

const struct verb verb_wait = {
    .name = "wait",
    .run = run_wait,
    .synopsis = "[--gone | --count N | --empty | --changed] PATH",
    .options = TAKES_COMMON | TAKES(TIMEOUT) | TAKES(GONE) | TAKES(COUNT) | TAKES(EMPTY) |
               TAKES(PREFIX) | TAKES(CHANGED) | TAKES(FROM_VERSION) | TAKES(OR),
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Wait until a path exists, or until another condition is met",
    .details = "PATH's directories need not exist yet. A missing directory counts as empty, and\n"
               "names that start with a dot are not counted. With --timeout 0 it is a test that\n"
               "exits 0 if the condition is met, 1 if not, and 3 during an outage.",
    .example = "coord wait --count 3 --timeout 60 /coord/services/db && ./start-app",
};
