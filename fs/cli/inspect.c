/* inspect.c: `coord stat` and `coord tree`. */
#include "fs/cli/node.h"
#include "fs/cli/place.h"
#include "fs/cli/quote.h"
#include "fs/cli/report.h"
#include "fs/cli/verbs.h"
#include "lib/base.h"
#include "lib/text.h"

#include <coord/limits.h>

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PREVIEW_BYTES_MAX = 60, FIELD_BYTES_MAX = 64 };

static const char *const counters[] = {"version", "cversion", "czxid", "mzxid", "children"};
enum { CVERSION = 1, MZXID = 3 };

struct facts {
    struct stat stat;
    bool has_counters; /* Symlinks, and nodes that we may not read, have no attributes. */
    uint64_t counters[COUNT(counters)];
    struct buffer owner, lock; /* Empty if there is none. */
};

static int read_counters(int fd, struct facts *facts)
{
    for (size_t i = 0; i < COUNT(counters); i++) {
        int error = node_number(fd, counters[i], &facts->counters[i]);
        if (error != 0 && error != -ENODATA)
            return error;
    }
    return fstat(fd, &facts->stat) == 0 ? 0 : -errno;
}

/* The fields come one call at a time, so they are read until they are all of one version. */
static int read_facts(int fd, struct facts *facts)
{
    uint64_t mzxid = 0, cversion = 0;
    int error;

    facts->owner.len = facts->lock.len = 0;
    do {
        if ((error = node_number(fd, "mzxid", &mzxid)) == 0 &&
            (error = read_counters(fd, facts)) == 0 &&
            (error = node_number(fd, "cversion", &cversion)) == 0)
            error = node_number(fd, "mzxid", &facts->counters[MZXID]);
    } while (error == 0 &&
             (mzxid != facts->counters[MZXID] || cversion != facts->counters[CVERSION]));
    facts->has_counters = error == 0;
    if (error == 0)
        error = node_text(fd, "owner", &facts->owner);
    if (!facts->has_counters && fstat(fd, &facts->stat) != 0)
        return -errno;
    return error == -ENODATA ? 0 : error;
}

struct printer {
    bool json;
    const char *only; /* The one field to print, without its name, or NULL. */
    unsigned printed;
};

static void print_field(struct printer *out, const char *name, struct bytes value, bool is_number)
{
    if (out->only && strcmp(out->only, name) != 0)
        return;
    if (out->json)
        printf("%s\"%s\":", out->printed > 0 ? "," : "{", name);
    else if (!out->only)
        printf("%s=", name);
    if (out->json && value.len == 0)
        fputs("null", stdout);
    else if (out->json && !is_number)
        quote_json(value);
    else
        quote_text(value);
    if (!out->json)
        putchar('\n');
    out->printed++;
}

static void print_number(struct printer *out, const char *name, uint64_t number)
{
    char text[FIELD_BYTES_MAX];

    snprintf(text, sizeof text, "%" PRIu64, number);
    print_field(out, name, bytes_of_text(text), true);
}

static struct bytes without_newline(struct bytes text)
{
    return bytes_of(text.at, text.len - (text.len > 0 && text.at[text.len - 1] == '\n'));
}

static void print_facts(struct printer *out, const char *path, const struct facts *facts)
{
    const struct stat *stat = &facts->stat;
    const char *type = S_ISDIR(stat->st_mode)   ? "directory"
                       : S_ISLNK(stat->st_mode) ? "symlink"
                                                : "file";
    char text[FIELD_BYTES_MAX];

    out->printed = 0;
    print_field(out, "path", bytes_of_text(path), false);
    print_field(out, "type", bytes_of_text(type), false);
    print_number(out, "inode", stat->st_ino);
    print_number(out, "size", (uint64_t)stat->st_size);
    snprintf(text, sizeof text, "%04o", stat->st_mode & ALLPERMS);
    print_field(out, "mode", bytes_of_text(text), false);
    print_number(out, "uid", stat->st_uid);
    print_number(out, "gid", stat->st_gid);
    snprintf(text, sizeof text, "%jd", (intmax_t)stat->st_mtime);
    print_field(out, "mtime", bytes_of_text(text), true);
    for (size_t i = 0; facts->has_counters && i < COUNT(counters); i++)
        print_number(out, counters[i], facts->counters[i]);
    print_field(out, "owner", without_newline(buffer_bytes(&facts->owner)), false);
}

static int run_stat(const struct args *args)
{
    static struct facts facts;
    const char *path = args->operands[0];
    struct printer out = {.json = args->options[OPTION_JSON], .only = args->options[OPTION_FIELD]};
    struct place place;

    args_exclude(args, TAKES(JSON) | TAKES(FIELD));
    int error = place_find(&place, path, PLACE_FOLLOW, NULL);
    if (error == 0)
        error = place.absent != 0 ? place.absent : read_facts(place.node, &facts);
    if (error == 0 && S_ISREG(place.type) && (!out.only || strcmp(out.only, "lock") == 0))
        error = node_text(place.node, "lock", &facts.lock);
    place_close(&place);
    if (error != 0 && error != -ENODATA)
        return report_error(error, path);

    print_facts(&out, path, &facts);
    print_field(&out, "lock", without_newline(buffer_bytes(&facts.lock)), false);
    if (out.json)
        puts("}");
    if (out.printed == 0)
        report_usage("there is no field '%s'", out.only);
    return EXIT_SUCCESS;
}

struct tree {
    struct printer out;
    struct facts facts;
    struct buffer value;
    int status; /* Of the last branch that could not be shown. */
};

/* Reads a file's or a directory's data, or a symlink's target. */
static int read_value(struct tree *tree, int fd)
{
    struct buffer *value = &tree->value;

    value->len = 0;
    if (S_ISDIR(tree->facts.stat.st_mode)) {
        int error = node_read(fd, COORD_NAME_DATA, value, NULL);
        return error == -ENOENT ? 0 : error;
    }
    if (S_ISLNK(tree->facts.stat.st_mode)) {
        buffer_reserve(value, PATH_MAX);
        ssize_t len = readlinkat(fd, "", (char *)value->at, PATH_MAX);
        value->len = len < 0 ? 0 : (size_t)len;
        return len < 0 ? -errno : 0;
    }
    int file = open(node_path(fd, ""), O_RDONLY | O_CLOEXEC);
    int error = file < 0 ? -errno : stream_read(file, COORD_DATA_BYTES_MAX, value);
    node_close(&file);
    return error;
}

static void print_branch(const struct tree *tree, const char *name, int depth)
{
    mode_t mode = tree->facts.stat.st_mode;
    struct bytes value = without_newline(buffer_bytes(&tree->value));

    printf("%*s", 2 * depth, "");
    quote_text(bytes_of_text(name));
    if (S_ISDIR(mode) && name[strlen(name) - 1] != '/')
        putchar('/');
    if (tree->facts.owner.len > 0)
        fputs(" (ephemeral)", stdout);
    if (value.len > 0)
        fputs(S_ISLNK(mode) ? " -> " : " = ", stdout);
    quote_text(bytes_of(value.at, MIN(value.len, (size_t)PREVIEW_BYTES_MAX)));
    if (value.len > PREVIEW_BYTES_MAX)
        printf("... (%zu bytes)", tree->value.len);
    putchar('\n');
}

/* A line of text shows no counters, and each would cost a call to the mount. */
static int read_outline(int fd, struct facts *facts)
{
    facts->owner.len = 0;
    if (fstat(fd, &facts->stat) != 0)
        return -errno;
    int error = S_ISREG(facts->stat.st_mode) ? node_text(fd, "owner", &facts->owner) : 0;
    return error == -ENODATA ? 0 : error;
}

static int print_node(struct tree *tree, int fd, const char *path, const char *name, int depth)
{
    int error = tree->out.json ? read_facts(fd, &tree->facts) : read_outline(fd, &tree->facts);

    tree->value.len = 0;
    if (error == 0)
        error = read_value(tree, fd);
    if (error != 0 && error != -EACCES)
        return error;
    if (!tree->out.json) {
        print_branch(tree, name, depth);
        return 0;
    }
    print_facts(&tree->out, path, &tree->facts);
    fputs(",\"data\":", stdout);
    if (error == 0)
        quote_json(buffer_bytes(&tree->value));
    puts(error == 0 ? "}" : "null}");
    return 0;
}

/* Returns only the errors that end the whole walk. What vanishes meanwhile is left out. */
static int print_tree(struct tree *tree, int fd, const char *path, const char *name, int depth)
{
    int error = fd < 0 ? fd : print_node(tree, fd, path, name, depth);

    if (error == 0 && S_ISDIR(tree->facts.stat.st_mode)) {
        struct listing listing;
        listing_open(&listing, fd);
        for (const struct dirent64 *child; error == 0 && (child = listing_next(&listing));) {
            const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
            char *child_path = text_format("%s%s%s", path, slash, child->d_name);
            int child_fd = node_open(fd, child->d_name);
            error = print_tree(tree, child_fd, child_path, child->d_name, depth + 1);
            node_close(&child_fd);
            free(child_path);
        }
        int listing_error = listing_close(&listing);
        error = error != 0 ? error : listing_error;
    }
    if (error == -EACCES)
        tree->status = report_error(error, path);
    return error == -EACCES || error == -ENOENT ? 0 : error;
}

static int run_tree(const struct args *args)
{
    static struct tree tree;
    const char *path = args->operands[0];
    struct place place;
    int error = place_find(&place, path, PLACE_FOLLOW, NULL);

    tree.out.json = args->options[OPTION_JSON];
    if (error == 0)
        error = place.absent != 0 ? place.absent : print_tree(&tree, place.node, path, path, 0);
    place_close(&place);
    return error != 0 ? report_error(error, path) : tree.status;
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

const struct verb verb_tree = {
    .name = "tree",
    .run = run_tree,
    .synopsis = "[--json] PATH",
    .options = TAKES_COMMON | TAKES(JSON),
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Print all that is below a path, with the start of each value",
    .details = "With --json each node has the fields of stat but for lock, and all of its data.",
    .example = "coord tree /coord/services",
};
