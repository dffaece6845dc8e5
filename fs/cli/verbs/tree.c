/* tree.c: `coord tree`. */
#include "fs/cli/io/path.h"
#include "fs/cli/io/report.h"
#include "fs/cli/read/control.h"
#include "fs/cli/read/listing.h"
#include "fs/cli/read/location.h"
#include "fs/cli/read/node.h"
#include "fs/cli/read/node_fields.h"
#include "fs/cli/verbs/verbs.h"
#include "lib/base.h"
#include "lib/quote.h"

#include <coord/limits.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PREVIEW_BYTES_MAX = 60 };

struct tree {
    struct printer out;
    struct node_fields fields;
    struct buffer value;
    int status; /* The exit status for the last branch that could not be shown, or 0. */
};

/* Reads a file's or a directory's data, or a symlink's target. */
static int read_value(struct tree *tree, int fd)
{
    struct buffer *value = &tree->value;

    if (S_ISDIR(tree->fields.stat.st_mode)) {
        int error = node_read(fd, COORD_NAME_DATA, value, NULL);
        return error == -ENOENT ? 0 : error;
    }
    if (S_ISLNK(tree->fields.stat.st_mode)) {
        buffer_reserve(value, PATH_MAX);
        ssize_t len = readlinkat(fd, "", (char *)value->at, PATH_MAX);
        value->len = len < 0 ? 0 : (size_t)len;
        return len < 0 ? -errno : 0;
    }
    return node_read(fd, "", value, NULL);
}

static void print_branch(const struct tree *tree, const char *name, int depth)
{
    mode_t mode = tree->fields.stat.st_mode;
    struct bytes value = without_newline(buffer_bytes(&tree->value));

    printf("%*s", 2 * depth, "");
    quote_text(bytes_of_text(name));
    if (S_ISDIR(mode) && name[strlen(name) - 1] != '/')
        putchar('/');
    if (tree->fields.owner.len > 0)
        fputs(" (ephemeral)", stdout);
    if (value.len > 0)
        fputs(S_ISLNK(mode) ? " -> " : " = ", stdout);
    quote_text(bytes_of(value.at, MIN(value.len, (size_t)PREVIEW_BYTES_MAX)));
    if (value.len > PREVIEW_BYTES_MAX)
        printf("... (%zu bytes)", tree->value.len);
    putchar('\n');
}

/* A line of text shows no counters, and each would cost a call to the mount. */
static int read_outline(int fd, struct node_fields *fields)
{
    fields->owner.len = 0;
    if (fstat(fd, &fields->stat) != 0)
        return -errno;
    int error = S_ISREG(fields->stat.st_mode) ? node_text(fd, "owner", &fields->owner) : 0;
    return error == -ENODATA ? 0 : error;
}

static void print_node(struct tree *tree, const char *path, const char *name, int depth,
                       bool has_value)
{
    if (!tree->out.json) {
        print_branch(tree, name, depth);
        return;
    }
    node_fields_print(&tree->out, path, &tree->fields);
    fputs(",\"data\":", stdout);
    if (has_value)
        quote_json(buffer_bytes(&tree->value));
    puts(has_value ? "}" : "null}");
}

static int read_and_print(struct tree *tree, int fd, const char *path, const char *name, int depth)
{
    int error =
        tree->out.json ? node_fields_read(fd, &tree->fields) : read_outline(fd, &tree->fields);

    tree->value.len = 0;
    if (error == 0)
        error = read_value(tree, fd);
    if (error != 0 && error != -EACCES)
        return error;
    print_node(tree, path, name, depth, error == 0);
    return 0;
}

/* Takes the fields and the value of a child from `known`, if all of them are there. */
static bool take_known(struct tree *tree, const struct control_answer *known, const char *name)
{
    const struct coord_entry *file = control_listed_file(known, name);

    if (!file || file->stat.owner != 0)
        return false;
    node_fields_of_file(&file->stat, &tree->fields);
    tree->value.len = 0;
    buffer_put(&tree->value, file->data.at, file->data.len);
    return true;
}

static int print_tree(struct tree *tree, int fd, const char *path, const char *name, int depth);

/* One call to the mount brings all small files. The other children are read one by one, as are all
 * of a directory that does not answer that call, such as one of the past. */
static int print_children(struct tree *tree, int dir, const char *path, int depth)
{
    struct control_answer known = {0};
    struct listing listing;
    int error = 0;

    listing_open(&listing, dir);
    (void)control_list(dir, "", &known);
    for (const struct dirent64 *child; error == 0 && (child = listing_next(&listing));) {
        char *child_path = path_join(path, child->d_name);

        if (take_known(tree, &known, child->d_name)) {
            print_node(tree, child_path, child->d_name, depth, true);
        } else {
            int child_fd = node_open(dir, child->d_name);

            error = print_tree(tree, child_fd, child_path, child->d_name, depth);
            node_close(&child_fd);
        }
        free(child_path);
    }
    control_answer_free(&known);
    int listing_error = listing_close(&listing);
    return error != 0 ? error : listing_error;
}

/* Returns only the errors that end the whole walk. What vanishes meanwhile is left out. */
static int print_tree(struct tree *tree, int fd, const char *path, const char *name, int depth)
{
    int error = fd < 0 ? fd : read_and_print(tree, fd, path, name, depth);

    if (error == 0 && S_ISDIR(tree->fields.stat.st_mode))
        error = print_children(tree, fd, path, depth + 1);
    if (error == -EACCES)
        tree->status = report_error(error, path);
    return error == -EACCES || error == -ENOENT ? 0 : error;
}

static int run_tree(const struct args *args)
{
    static struct tree tree;
    const char *path = args->operands[0];
    struct location location;
    int error = location_find(&location, path, LOCATION_FOLLOW, NULL);

    tree.out.json = args->options[OPTION_JSON];
    if (error == 0)
        error = location.absent != 0 ? location.absent
                                     : print_tree(&tree, location.node, path, path, 0);
    location_close(&location);
    return error != 0 ? report_error(error, path) : tree.status;
}

const struct verb verb_tree = {
    .name = "tree",
    .run = run_tree,
    .synopsis = "[--json] PATH",
    .options = TAKES_COMMON | TAKES(JSON),
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Print everything below a path, with the start of each value",
    .details = "--json prints the whole value, and every field of `coord stat` except lock.",
    .example = "coord tree /coord/services",
};
