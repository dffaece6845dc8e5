#include "fs/cli/facts.h"

#include "fs/cli/node.h"
#include "fs/cli/quote.h"
#include "lib/base.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum { FIELD_BYTES_MAX = 64 };

static const char *const counters[FACTS_COUNTERS] = {"version", "cversion", "czxid", "mzxid",
                                                     "children"};
enum { CVERSION = 1, MZXID = 3 };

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
int facts_read(int fd, struct facts *facts)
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

void facts_print_field(struct printer *out, const char *name, struct bytes value, bool is_number)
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
    facts_print_field(out, name, bytes_of_text(text), true);
}

struct bytes without_newline(struct bytes text)
{
    return bytes_of(text.at, text.len - (text.len > 0 && text.at[text.len - 1] == '\n'));
}

void facts_print(struct printer *out, const char *path, const struct facts *facts)
{
    const struct stat *stat = &facts->stat;
    const char *type = S_ISDIR(stat->st_mode)   ? "directory"
                       : S_ISLNK(stat->st_mode) ? "symlink"
                                                : "file";
    char text[FIELD_BYTES_MAX];

    out->printed = 0;
    facts_print_field(out, "path", bytes_of_text(path), false);
    facts_print_field(out, "type", bytes_of_text(type), false);
    print_number(out, "inode", stat->st_ino);
    print_number(out, "size", (uint64_t)stat->st_size);
    snprintf(text, sizeof text, "%04o", stat->st_mode & ALLPERMS);
    facts_print_field(out, "mode", bytes_of_text(text), false);
    print_number(out, "uid", stat->st_uid);
    print_number(out, "gid", stat->st_gid);
    snprintf(text, sizeof text, "%jd", (intmax_t)stat->st_mtime);
    facts_print_field(out, "mtime", bytes_of_text(text), true);
    for (size_t i = 0; facts->has_counters && i < COUNT(counters); i++)
        print_number(out, counters[i], facts->counters[i]);
    facts_print_field(out, "owner", without_newline(buffer_bytes(&facts->owner)), false);
}
