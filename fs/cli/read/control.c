#include "fs/cli/read/control.h"

#include "fs/cli/io/report.h"
#include "fs/control.h"
#include "lib/base.h"
#include "lib/text.h"

#include <coord/wire.h>

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int ask(int status_fd, unsigned long call, struct bytes request, struct control_answer *a)
{
    int error = status_call(status_fd, call, request, &a->reply);

    if (error == 0)
        error = wire_answer_decode(buffer_bytes(&a->reply), &a->scratch, &a->answer);
    if (error != 0)
        a->answer = (struct coord_answer){.error = error};
    return a->answer.error;
}

int control_ask_past(int status_fd, const struct coord_past_query *query, struct control_answer *a)
{
    struct buffer request = {0};

    coord_past_query_encode(&request, query);
    int error = ask(status_fd, CONTROL_ASK_PAST, buffer_bytes(&request), a);
    buffer_free(&request);
    return error;
}

int control_list(int dir, const char *name, struct control_answer *a)
{
    int status_fd = openat(dir, COORD_NAME_STATUS, O_RDONLY | O_CLOEXEC);

    if (status_fd < 0)
        return -errno;
    int error = ask(status_fd, CONTROL_LIST, bytes_of_text(name), a);
    close(status_fd);
    return error;
}

void control_answer_free(struct control_answer *a)
{
    buffer_free(&a->reply);
    buffer_free(&a->scratch);
}

char *path_join(const char *directory, const char *name)
{
    size_t len = strlen(directory);

    return text_format("%s%s%s", directory,
                       len > 0 && directory[len - 1] != '/' && *name ? "/" : "", name);
}

int past_path_find(struct past_path *p, const char *path, unsigned flags, const char *when)
{
    struct coord_past_query query = {.kind = COORD_PAST_MOMENT};
    struct control_answer a = {0};

    if (!coord_moment_parse(when, &query.moment))
        report_usage("'%s' is no moment: give a duration such as 10m, a time such as "
                     "2030-01-31T12:00:00Z, or a zxid",
                     when);
    int error = location_find(&p->location, path, flags, NULL);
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
                         past_name_visitor *visit, void *context)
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

            error = visit(context, child);
            free(child);
        }
        query.cursor = a.answer.text;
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

static int walk_from(void *walk, const char *path)
{
    struct walk *w = walk;
    const char *below = path + strlen(w->top->path);
    int error = past_path_ask(w->top, COORD_PAST_READ, path, &w->node);

    below += *below == '/';
    if (error == 0)
        error = w->visit(w->context, below, &w->node.answer.node);
    if (error == 0 && w->node.answer.node.stat.kind == COORD_DIRECTORY)
        error = past_path_each_child(w->top, COORD_PAST_LIST, path, walk_from, w);
    if (error != 0 && !w->failed)
        w->failed = text_format("%s", below);
    return error;
}

int past_path_walk(const struct past_path *p, past_node_visitor *visit, void *context,
                   char **failed)
{
    struct walk w = {.top = p, .visit = visit, .context = context};
    int error = walk_from(&w, p->path);

    control_answer_free(&w.node);
    *failed = w.failed;
    return error;
}
