/* import.c: `coordd import`. It walks the source to copy it, and again to have the servers compare,
 * until a walk finds no difference. Copying a node again does no harm, so a batch or a whole import
 * may be repeated. */
#include "lib/base.h"
#include "lib/lines.h"
#include "lib/progress.h"
#include "lib/text.h"
#include "server/admin/console.h"
#include "server/admin/import_source.h"
#include "server/admin/verbs.h"
#include "server/tree/maps.h"
#include "server/tree/zk/acl.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

enum {
    BATCH_NODES = 1024,
    BATCH_BYTES = 256 << 10,
    SENDINGS_MAX = 5,
    COMPARISONS_MAX = 3,
    NAMED_MAX = 20, /* How many left-out nodes of each kind are named in the log. */
};

struct import {
    struct console *console;
    struct line *line;
    int comparisons;   /* How many comparing walks have begun. */
    bool differed;     /* The present walk has found a difference. */
    struct set copied; /* The hashes of paths. */
    struct buffer batch, entry;
    uint32_t batched;
    uint64_t found[SOURCE_FINDINGS];
    int status; /* The exit status, should the import fail. */
};

static bool refused(const struct import *im, const struct wire_frame *done, char **error)
{
    struct reader r = reader_of(buffer_bytes(&im->batch));
    struct tree_import node = {0};
    const char *why = strerror(-done->error);

    if (done->error == -ENXIO)
        return text_fail(error, "the cluster has no ZooKeeper subtree: start a server with --zk");
    for (uint64_t i = 0; i <= done->number && reader_has_more(&r); i++)
        tree_import_decode(&r, &node);
    if (done->error == -COORD_ECHANGED)
        why = "it keeps changing: stop its writers, and run this again";
    else if (done->error == -EEXIST || done->error == -ENOTDIR)
        why = "an ephemeral, a symlink or a file is in its way";
    else if (done->error == -ENAMETOOLONG || done->error == -EINVAL)
        why = "it is too deep, or has a name that needs every server to be upgraded";
    else if (done->error == -ENOSPC)
        why = "the cluster's quota is full";
    return text_fail(error, "cannot copy /%.*s: %s", (int)node.path.len, (const char *)node.path.at,
                     why);
}

/* Returns false if the line ended first. */
static bool propose(struct import *im, struct wire_frame *done)
{
    line_put(im->line,
             &(struct wire_frame){.type = WIRE_PROPOSE, .payload = buffer_bytes(&im->entry)});
    while (line_take(im->line, done, clock_now_ms() + CONSOLE_PATIENCE_MS))
        if (done->type == WIRE_DONE)
            return true;
    line_close(im->line);
    im->line = NULL;
    return false;
}

static bool send_batch(struct import *im, bool check_only, char **error)
{
    struct wire_frame done;

    im->entry.len = 0;
    tree_entry_encode(&im->entry, &(struct tree_entry){.kind = TREE_IMPORT,
                                                       .check_only = check_only,
                                                       .value = buffer_bytes(&im->batch)});
    for (int sendings = 0; sendings < SENDINGS_MAX; sendings++) {
        if (!im->line && !(im->line = console_find(im->console, false)))
            break;
        if (!propose(im, &done))
            continue;
        if (done.error == -EACCES)
            return text_fail(error, "an import needs the server key");
        if (done.error == -COORD_ECHANGED && im->comparisons < COMPARISONS_MAX) {
            im->differed = true;
            return send_batch(im, false, error);
        }
        if (done.error != 0)
            return refused(im, &done, error);
        im->batch.len = im->batched = 0;
        progress_show("%s %" PRIu64 " nodes", im->comparisons > 0 ? "compared" : "copied",
                      im->found[SOURCE_NODE]);
        return true;
    }
    im->status = EXIT_NO_SERVICE;
    return text_fail(error, "the import is incomplete: run it again once the cluster serves");
}

static bool visit(void *context, enum source_finding finding, const struct tree_import *node,
                  char **error)
{
    static const char *const reasons[] = {
        [SOURCE_EPHEMERAL] = "it is ephemeral",
        [SOURCE_FORBIDDEN] = "its ACL does not let us read it and its hashes (see --credentials)",
        [SOURCE_UNNAMEABLE] = "it is too deep, or its path is not valid",
        [SOURCE_SYSTEM] = "/zookeeper is read-only here, and has no quotas",
    };
    struct import *im = context;

    im->found[finding]++;
    if (finding != SOURCE_NODE) {
        if (im->comparisons == 0 && im->found[finding] <= NAMED_MAX) {
            progress_end();
            log_line("left out /%.*s: %s", (int)node->path.len, (const char *)node->path.at,
                     reasons[finding]);
        }
        return true;
    }
    if (node->data.len > COORD_DATA_BYTES_MAX || node->acl.len > ACL_BYTES_MAX)
        return text_fail(error, "cannot copy /%.*s: its value or its ACL is too large",
                         (int)node->path.len, (const char *)node->path.at);
    set_add(&im->copied, XXH3_64bits(node->path.at, node->path.len));
    tree_import_encode(&im->batch, node);
    return (++im->batched < BATCH_NODES && im->batch.len < BATCH_BYTES) ||
           send_batch(im, im->comparisons > 0, error);
}

/* A source is seldom quite still: an ephemeral that goes changes its parent's counters. */
static bool copy_and_compare(struct import *im, struct zk_client *source, const char *top,
                             char **error)
{
    for (;; im->comparisons++) {
        memset(im->found, 0, sizeof im->found);
        im->differed = im->comparisons == 0;
        if (!source_walk(source, top, visit, im, error) ||
            !send_batch(im, im->comparisons > 0, error))
            return false;
        if (!im->differed)
            break;
    }
    uint64_t deleted = set_count(&im->copied) - im->found[SOURCE_NODE];
    return (int64_t)deleted <= 0 ||
           text_fail(error,
                     "%" PRIu64
                     " nodes were deleted from the source meanwhile, and are still in the copy",
                     deleted);
}

static bool authenticate(void *source, char *line, char **error)
{
    if (!strchr(line, ':'))
        return text_fail(error, "expected USER:PASSWORD");
    return zk_client_authenticate(source, bytes_of_text(line), error);
}

static int report(const struct import *im)
{
    uint64_t missing =
        im->found[SOURCE_FORBIDDEN] + im->found[SOURCE_UNNAMEABLE] + im->found[SOURCE_SYSTEM];

    printf("copied and verified %" PRIu64 " nodes; left out %" PRIu64 " ephemerals\n",
           im->found[SOURCE_NODE], im->found[SOURCE_EPHEMERAL]);
    if (missing == 0)
        return EXIT_SUCCESS;
    return command_fail(EXIT_FAILURE,
                        text_format("%" PRIu64 " persistent nodes, and all below them, are missing "
                                    "from the copy",
                                    missing));
}

static int import(struct console *console, const struct command *command)
{
    const char *from = command->flags[FLAG_FROM];
    const char *credentials = command->flags[FLAG_CREDENTIALS];
    g_autofree char *address = g_strndup(from, strcspn(from, "/"));
    g_autofree char *top = g_canonicalize_filename(from + strlen(address), "/");
    struct import im = {.console = console, .status = EXIT_FAILURE};
    struct address parsed;
    char *error = NULL;

    if (!address_parse(address, &parsed, &error))
        return command_fail(EXIT_USAGE, error);
    struct zk_client *source = zk_client_open(&parsed, &error);
    if (!source)
        return command_fail(EXIT_FAILURE, error);
    bool done = (!credentials || lines_read_file(credentials, authenticate, source, &error)) &&
                copy_and_compare(&im, source, top, &error);

    progress_end();
    zk_client_close(source);
    if (im.line)
        line_close(im.line);
    set_free(&im.copied);
    buffer_free(&im.batch);
    buffer_free(&im.entry);
    return done ? report(&im) : command_fail(im.status, error);
}

int run_import(const struct command *command)
{
    if (!command->flags[FLAG_FROM])
        return command_fail(EXIT_USAGE, text_format("import needs --from HOST:PORT[/PATH]"));
    return console_run(command, import);
}
