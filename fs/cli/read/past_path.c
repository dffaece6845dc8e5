#include "fs/cli/read/past_path.h"

#include "fs/cli/io/path.h"
#include "fs/cli/io/report.h"
#include "lib/text.h"

#include <stdlib.h>

int past_path_find(struct past_path *p, const char *path, unsigned flags, const char *when)
{
    struct coord_past_query query = {.kind = COORD_PAST_MOMENT};
    struct control_answer a = {0};

    if (!coord_moment_parse(when, &query.moment))
        report_usage("'%s' is no moment: give a duration such as 10m, a time such as "
                     "2030-01-31T12:00:00Z, or a zxid",
                     when);
    int error = location_find(&p->location, path, flags | LOCATION_PRESENT, NULL);
    if (error != 0)
        return error;
    p->path = location_below_anchor(&p->location);
    error = control_ask_past(p->location.status_fd, &query, &a);
    p->zxid = a.answer.zxid;
    control_answer_free(&a);
    return error;
}

int past_path_ask(const struct past_path *p, uint8_t kind, const char *path,
                  struct control_answer *a)
{
    struct coord_past_query query = {
        .kind = kind, .path = bytes_of_text(path), .moment = {COORD_AT_ZXID, p->zxid}};

    return control_ask_past(p->location.status_fd, &query, a);
}

int past_path_each_child(const struct past_path *p, uint8_t kind, const char *path,
                         past_child_visitor *visit, void *context)
{
    struct coord_past_query query = {
        .kind = kind, .path = bytes_of_text(path), .moment = {COORD_AT_ZXID, p->zxid}};
    struct control_answer a = {0};
    int error;

    do {
        error = control_ask_past(p->location.status_fd, &query, &a);
        for (uint32_t i = 0; error == 0 && i < a.answer.child_count; i++) {
            struct bytes name = a.answer.children[i].name;
            char *child = text_format("%s%s%.*s", path, *path ? "/" : "", (int)name.len,
                                      (const char *)name.at);

            error = visit(context, child, &a.answer.children[i]);
            free(child);
        }
        query.cursor = a.answer.text; /* It is encoded before the next answer replaces it. */
    } while (error == 0 && query.cursor.len > 0);
    control_answer_free(&a);
    return error;
}

struct walk {
    const struct past_path *top;
    past_node_visitor *visit;
    void *context;
    struct control_answer node;
    char *failed;
};

/* `node` is what the listing of its directory has told. */
static int walk_from(void *walk, const char *path, const struct coord_entry *node)
{
    struct walk *w = walk;
    const char *below = path_below(path, w->top->path);
    int error = 0;

    if (!node->has_data) {
        error = past_path_ask(w->top, COORD_PAST_READ, path, &w->node);
        node = &w->node.answer.node;
    }
    if (error == 0)
        error = w->visit(w->context, below, node);
    if (error == 0 && node->stat.kind == COORD_DIRECTORY)
        error = past_path_each_child(w->top, COORD_PAST_READ_CHILDREN, path, walk_from, w);
    if (error != 0 && !w->failed)
        w->failed = text_format("%s", below);
    return error;
}

int past_path_walk(const struct past_path *p, past_node_visitor *visit, void *context,
                   char **failed)
{
    struct walk w = {.top = p, .visit = visit, .context = context};
    int error = walk_from(&w, p->path, &(struct coord_entry){0});

    control_answer_free(&w.node);
    *failed = w.failed;
    return error;
}
