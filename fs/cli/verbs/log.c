/* log.c: `coord log`. */
#include "fs/cli/io/difference.h"
#include "fs/cli/io/path.h"
#include "fs/cli/io/report.h"
#include "fs/cli/read/past_path.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/write/batch.h"
#include "lib/base.h"
#include "lib/progress.h"
#include "lib/quote.h"
#include "lib/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { NS_PER_S = 1000000000, NS_PER_US = 1000, TIME_BYTES = 48 };

static const char *const change_names[] = {
    [COORD_CHANGE_CREATED] = "created",     [COORD_CHANGE_WRITTEN] = "written",
    [COORD_CHANGE_APPENDED] = "appended",   [COORD_CHANGE_ATTRIBUTED] = "attributes",
    [COORD_CHANGE_REMOVED] = "removed",     [COORD_CHANGE_MOVED_IN] = "moved-in",
    [COORD_CHANGE_MOVED_OUT] = "moved-out", [COORD_CHANGE_FORGOTTEN] = "forgotten",
};

struct line {
    struct coord_change change;
    const char *path; /* Below the anchor. */
};

struct log {
    struct past_path top;
    const char *shown_top;
    bool is_json, has_values, is_recursive;
    struct buffer lines; /* With -r all are gathered, to be sorted. */
    struct batch kept;   /* Never committed: it only owns the memory that `lines` borrow. */
    size_t count;
};

static void format_time(int64_t ns, char text[TIME_BYTES])
{
    struct tm time;
    size_t len = strftime(text, TIME_BYTES, "%FT%T", gmtime_r(&(time_t){ns / NS_PER_S}, &time));

    snprintf(text + len, TIME_BYTES - len, ".%06dZ", (int)(ns % NS_PER_S / NS_PER_US));
}

static void print_field(const char *name, struct bytes value)
{
    if (value.len == 0)
        return;
    printf(" %s=", name);
    quote_text(value);
}

static void print_text(const struct coord_change *c, const char *path)
{
    const struct coord_stat *was = &c->before, *is = &c->after;
    char time[TIME_BYTES];

    format_time(c->wall_ns, time);
    printf("%-27s %" PRIu64 " %-10s ", c->wall_ns != 0 ? time : "-", c->zxid,
           change_names[c->kind]);
    quote_text(bytes_of_text(path));
    print_field("host", c->author.host);
    print_field("key", c->author.key);
    if (c->author.has_uid)
        printf(" uid=%" PRIu32, c->author.uid);
    if (was->id != 0 && is->id != 0 && was->mode != is->mode)
        printf(" mode=%04o->%04o", was->mode, is->mode);
    if (was->id != 0 && is->id != 0 && (was->uid != is->uid || was->gid != is->gid))
        printf(" owner=%u:%u->%u:%u", was->uid, was->gid, is->uid, is->gid);
    putchar('\n');
}

static void print_json_text(const char *name, struct bytes value, bool is_known)
{
    printf(",\"%s\":", name);
    if (is_known)
        quote_json(value);
    else
        fputs("null", stdout);
}

/* `value` is NULL unless the values are wanted. */
static void print_json_node(const char *name, const struct coord_stat *stat,
                            const struct coord_answer *value)
{
    static const char *const types[] = {
        [COORD_FILE] = "file", [COORD_DIRECTORY] = "directory", [COORD_SYMLINK] = "symlink"};

    if (stat->id == 0) {
        printf(",\"%s\":null", name);
        return;
    }
    printf(",\"%s\":{\"type\":\"%s\",\"size\":%u,\"mode\":\"%04o\",\"uid\":%u,\"gid\":%u,"
           "\"version\":%u",
           name, types[stat->kind], stat->size, stat->mode, stat->uid, stat->gid, stat->version);
    if (value)
        print_json_text("data", value->node.data, value->error == 0);
    putchar('}');
}

static void print_json(const struct coord_change *c, const char *path,
                       const struct control_answer *values)
{
    char time[TIME_BYTES];

    format_time(c->wall_ns, time);
    printf("{\"zxid\":%" PRIu64 ",\"change\":\"%s\"", c->zxid, change_names[c->kind]);
    print_json_text("time", bytes_of_text(time), c->wall_ns != 0);
    print_json_text("path", bytes_of_text(path), true);
    print_json_text("host", c->author.host, c->author.host.len > 0);
    print_json_text("key", c->author.key, c->author.key.len > 0);
    if (c->author.has_uid)
        printf(",\"uid\":%" PRIu32, c->author.uid);
    else
        print_json_text("uid", (struct bytes){0}, false);
    print_json_node("before", &c->before, values ? &values[0].answer : NULL);
    print_json_node("after", &c->after, values ? &values[1].answer : NULL);
    puts("}");
}

/* Reads the values before and after the change. If a value may not be read or is no longer kept,
 * its answer has that error. */
static int read_values(const struct log *log, const struct line *line,
                       struct control_answer values[2])
{
    const struct coord_change *c = &line->change;
    const struct coord_stat *stats[] = {&c->before, &c->after};

    for (size_t i = 0; i < COUNT(stats); i++) {
        struct coord_past_query query = {.kind = COORD_PAST_READ,
                                         .path = bytes_of_text(line->path),
                                         .moment = {COORD_AT_ZXID, c->zxid - 1 + i}};
        bool is_known =
            stats[i]->id != 0 || c->kind == COORD_CHANGE_CREATED || c->kind >= COORD_CHANGE_REMOVED;
        int error = stats[i]->size > 0 || !is_known
                        ? control_ask_past(log->top.location.status_fd, &query, &values[i])
                        : 0;

        if (error != 0 && error != -EACCES && error != -COORD_EFORGOTTEN)
            return error;
    }
    return 0;
}

static int print_difference(const struct coord_change *c, const struct control_answer values[2])
{
    const struct coord_answer *was = &values[0].answer, *is = &values[1].answer;

    if (was->error != 0 || is->error != 0) {
        printf("(the %s value %s)\n", is->error != 0 ? "new" : "old",
               (is->error != 0 ? is : was)->error == -EACCES ? "may not be read"
                                                             : "is no longer kept");
        return 0;
    }
    if (bytes_equal(was->node.data, is->node.data))
        return 0;
    char *old = text_format(COORD_NAME_AT "/%" PRIu64, c->zxid - 1);
    char *new = text_format(COORD_NAME_AT "/%" PRIu64, c->zxid);
    int error = difference_print(old, was->node.data, new, is->node.data);
    free(old);
    free(new);
    return error;
}

static int print_line(const struct log *log, const struct line *line)
{
    char *path = path_join(log->shown_top, path_below(line->path, log->top.path));
    struct control_answer values[2] = {0};
    int error = log->has_values ? read_values(log, line, values) : 0;

    if (error == 0 && log->is_json) {
        print_json(&line->change, path, log->has_values ? values : NULL);
    } else if (error == 0) {
        print_text(&line->change, path);
        if (log->has_values && line->change.kind != COORD_CHANGE_ATTRIBUTED)
            error = print_difference(&line->change, values);
    }
    control_answer_free(&values[0]);
    control_answer_free(&values[1]);
    free(path);
    return error;
}

static int take_page(struct log *log, const char *path, struct bytes page)
{
    struct line line = {.path = path};
    int error = 0;

    if (log->is_recursive && page.len > 0) {
        line.path = (const char *)batch_keep(&log->kept, bytes_of_text(path)).at;
        page = batch_keep(&log->kept, page);
    }
    for (struct reader r = reader_of(page); error == 0 && coord_change_take(&r, &line.change);) {
        log->count++;
        if (log->is_recursive)
            buffer_put(&log->lines, &line, sizeof line);
        else
            error = print_line(log, &line);
    }
    return error;
}

static int take_path(void *context, const char *path, const struct coord_entry *listed)
{
    struct log *log = context;
    struct coord_past_query query = {.kind = COORD_PAST_LOG,
                                     .path = bytes_of_text(path),
                                     .moment = {COORD_AT_ZXID, log->top.zxid}};
    struct control_answer a = {0};
    int error;

    (void)listed;
    do {
        error = control_ask_past(log->top.location.status_fd, &query, &a);
        if (error == 0)
            error = take_page(log, path, a.answer.text);
        query.moment.value = a.answer.zxid;
    } while (error == 0 && query.moment.value != 0);
    control_answer_free(&a);
    if (error == 0 && log->is_recursive) {
        progress_show("reading: %zu changes", log->count);
        error = past_path_each_child(&log->top, COORD_PAST_NAMES, path, take_path, log);
    }
    return error == -EACCES && path != log->top.path ? 0 : error;
}

static int compare_lines(const void *first, const void *second)
{
    const struct line *a = first, *b = second;

    if (a->change.zxid != b->change.zxid)
        return a->change.zxid > b->change.zxid ? -1 : 1;
    return strcmp(a->path, b->path);
}

static int run_log(const struct args *args)
{
    struct log log = {.shown_top = args->operands[0],
                      .is_json = args->options[OPTION_JSON],
                      .has_values = args->options[OPTION_PATCH],
                      .is_recursive = args->options[OPTION_RECURSIVE]};
    int error = past_path_find(&log.top, log.shown_top, LOCATION_FRESH, COORD_NAME_NOW);

    if (error == 0)
        error = take_path(&log, log.top.path, NULL);
    progress_end();

    struct line *lines = (void *)log.lines.at;
    size_t count = log.lines.len / sizeof *lines;
    if (count > 0)
        qsort(lines, count, sizeof *lines, compare_lines);
    for (size_t i = 0; error == 0 && i < count; i++)
        error = print_line(&log, &lines[i]);
    if (error == 0 && log.count == 0)
        error = log.top.location.absent;
    location_close(&log.top.location);
    buffer_free(&log.lines);
    batch_free(&log.kept);
    return report_error(error, log.shown_top);
}

const struct verb verb_log = {
    .name = "log",
    .run = run_log,
    .synopsis = "[-p] [-r] [--json] PATH",
    .options = TAKES_COMMON | TAKES(PATCH) | TAKES(RECURSIVE) | TAKES(JSON),
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Print who changed a path and when, newest first",
    .details = "Each line has the time, the zxid (the number of the commit), the kind of\n"
               "change, the path, and the host, key and uid that made it. PATH may have been\n"
               "removed.",
    .example = "coord log -p /coord/config/db.conf",
};
