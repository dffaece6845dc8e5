/* extract.c: `coordd extract`, which takes files out of a backup without a cluster. */
#include "lib/base.h"
#include "lib/export.h"
#include "lib/progress.h"
#include "lib/text.h"
#include "server/admin/tree_file.h"
#include "server/admin/verbs.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

struct extraction {
    const struct tree *tree;
    struct export out;
    GString *path; /* Below the top. After an error, of its cause. */
    uint64_t count;
};

static int extract_node(struct extraction *e, const struct node_record *node)
{
    struct coord_entry entry = tree_entry_of(node, true);
    struct node_record child = {0};
    size_t len = e->path->len;
    int error = export_put(&e->out, e->path->str, &entry);

    progress_show("extracting: %" PRIu64 " files", ++e->count);
    while (error == 0 && tree_next_child(e->tree, node->id, child.name, &child)) {
        if (child.owner != 0)
            continue;
        g_string_truncate(e->path, len);
        g_string_append_len(e->path, "/", len > 0);
        g_string_append_len(e->path, (const char *)child.name.at, (gssize)child.name.len);
        error = extract_node(e, &child);
    }
    return error;
}

static int extract(const struct tree *tree, const char *path, const char *directory)
{
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    g_autoptr(GString) below = g_string_new("");
    struct extraction e = {.tree = tree, .path = below};
    struct node_record top;

    if (tree_resolve(tree, COORD_ROOT_ID, bytes_of_text(plain + strspn(plain, "/")), &top) != 0)
        return command_fail(EXIT_FAILURE,
                            text_format("the backup has no %s: give the path as it is below the "
                                        "mount point, such as /config",
                                        plain));
    int error = export_begin(&e.out, directory);
    if (error == 0)
        error = extract_node(&e, &top);
    error = export_end(&e.out, error);
    progress_end();
    if (error != 0)
        return command_fail(EXIT_FAILURE,
                            text_format("%s%s%s: %s", directory, below->len ? "/" : "", below->str,
                                        strerror(-error)));
    printf("extracted %" PRIu64 " nodes\n", e.count);
    return EXIT_SUCCESS;
}

int run_extract(const struct command *command)
{
    struct tree_file_position position;
    struct tree *tree = tree_file_load(command->operand, TREE_STORE_OLD_BACKUP, &position);
    int status = tree ? extract(tree, command->more[0], command->more[1]) : EXIT_FAILURE;

    tree_free(tree);
    return status;
}
