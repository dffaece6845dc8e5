#include "fs/cli/read/node_fields.h"

#include "fs/cli/read/node.h"
#include "lib/base.h"
#include "lib/quote.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum { FIELD_BYTES_MAX = 64, MS_PER_S = 1000, NS_PER_S = 1000000000 };

static const char *const counters[NODE_COUNTERS] = {"version", "cversion", "czxid", "mzxid",
                                                    "children"};
enum { CVERSION = 1, MZXID = 3 };

static int read_counter(int fd, size_t index, struct node_fields *fields)
{
    return node_number(fd, counters[index], &fields->counters[index]);
}

/* The fields come one call at a time. Any change moves mzxid or a directory's cversion, so those
 * are read first and again last. Returns -EAGAIN if they have moved. */
static int read_one_version(int fd, struct node_fields *fields)
{
    int error = read_counter(fd, MZXID, fields);

    if (error == 0)
        error = read_counter(fd, CVERSION, fields);
    for (size_t i = 0; error == 0 && i < COUNT(counters); i++) {
        if (i != MZXID && i != CVERSION)
            error = read_counter(fd, i, fields);
    }
    int stat_error = node_stat(fd, &fields->stat);
    if (stat_error != 0)
        return stat_error;

    uint64_t mzxid = fields->counters[MZXID], cversion = fields->counters[CVERSION];
    if (error == 0)
        error = read_counter(fd, MZXID, fields);
    if (error == 0 && S_ISDIR(fields->stat.st_mode))
        error = read_counter(fd, CVERSION, fields);
    bool has_moved = mzxid != fields->counters[MZXID] || cversion != fields->counters[CVERSION];
    return error == 0 && has_moved ? -EAGAIN : error;
}

int node_fields_read(int fd, struct node_fields *fields)
{
    int error;

    fields->owner.len = fields->lock.len = 0;
    do
        error = read_one_version(fd, fields);
    while (error == -EAGAIN);
    fields->has_counters = error == 0;
    if (error != 0 || node_number(fd, "ttl_ms", &fields->ttl_ms) != 0)
        fields->ttl_ms = 0;
    if (error == 0 && S_ISREG(fields->stat.st_mode))
        error = node_text(fd, "owner", &fields->owner);
    return error == -ENODATA ? 0 : error;
}

void node_fields_of_file(const struct coord_stat *file, struct node_fields *fields)
{
    uint64_t numbers[] = {file->version, file->cversion, file->czxid, file->mzxid, file->children};

    fields->stat = (struct stat){
        .st_ino = file->id,
        .st_mode = S_IFREG | file->mode,
        .st_uid = file->uid,
        .st_gid = file->gid,
        .st_size = file->size,
        .st_mtim.tv_sec = file->mtime_ns / NS_PER_S - (file->mtime_ns % NS_PER_S < 0),
    };
    fields->has_counters = true;
    memcpy(fields->counters, numbers, sizeof fields->counters);
    fields->ttl_ms = file->ttl_ms;
    fields->owner.len = fields->lock.len = 0;
}

void node_fields_print_field(struct printer *out, const char *name, struct bytes value,
                             bool is_number)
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
    node_fields_print_field(out, name, bytes_of_text(text), true);
}

struct bytes without_newline(struct bytes text)
{
    return bytes_of(text.at, text.len - (text.len > 0 && text.at[text.len - 1] == '\n'));
}

void node_fields_print(struct printer *out, const char *path, const struct node_fields *fields)
{
    const struct stat *stat = &fields->stat;
    const char *type = S_ISDIR(stat->st_mode)   ? "directory"
                       : S_ISLNK(stat->st_mode) ? "symlink"
                                                : "file";
    char text[FIELD_BYTES_MAX];

    out->printed = 0;
    node_fields_print_field(out, "path", bytes_of_text(path), false);
    node_fields_print_field(out, "type", bytes_of_text(type), false);
    print_number(out, "inode", stat->st_ino);
    print_number(out, "size", (uint64_t)stat->st_size);
    snprintf(text, sizeof text, "%04o", stat->st_mode & ALLPERMS);
    node_fields_print_field(out, "mode", bytes_of_text(text), false);
    print_number(out, "uid", stat->st_uid);
    print_number(out, "gid", stat->st_gid);
    snprintf(text, sizeof text, "%jd", (intmax_t)stat->st_mtime);
    node_fields_print_field(out, "mtime", bytes_of_text(text), true);
    for (size_t i = 0; fields->has_counters && i < COUNT(counters); i++)
        print_number(out, counters[i], fields->counters[i]);
    snprintf(text, sizeof text, "%.15g", (double)fields->ttl_ms / MS_PER_S);
    node_fields_print_field(out, "ttl", bytes_of_text(fields->ttl_ms != 0 ? text : ""), true);
    node_fields_print_field(out, "owner", without_newline(buffer_bytes(&fields->owner)), false);
}
