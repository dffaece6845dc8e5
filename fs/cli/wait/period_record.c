#include "fs/cli/wait/period_record.h"

#include "fs/cli/io/report.h"
#include "fs/cli/read/listing.h"
#include "fs/cli/read/node.h"
#include "lib/base.h"
#include "lib/lines.h"
#include "lib/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define TIME_FORMAT "%Y-%m-%dT%H:%M:%SZ"

enum { MS_PER_S = 1000, NS_PER_MS = 1000000 };

struct timestamp timestamp_of(int64_t wall_ms)
{
    struct timestamp stamp = {""};
    time_t seconds = wall_ms / MS_PER_S;
    struct tm parts;

    strftime(stamp.text, sizeof stamp.text, TIME_FORMAT, gmtime_r(&seconds, &parts));
    return stamp;
}

static int parse(struct buffer *text, struct record *record)
{
    struct lines lines = {.at = (char *)text->at, .end = (char *)text->at + text->len};
    uint64_t status;

    record->runner[0] = '\0';
    record->attempt = 0;
    record->status = RECORD_RUNNING;
    for (char *value; (value = lines_next(&lines));) {
        const char *key = strsep(&value, "=");
        if (value && strcmp(key, "runner") == 0)
            snprintf(record->runner, sizeof record->runner, "%s", value);
        else if (value && strcmp(key, "attempt") == 0)
            text_to_number(value, 1, UINT32_MAX, &record->attempt);
        else if (value && strcmp(key, "status") == 0 &&
                 text_to_number(value, 0, UINT8_MAX, &status))
            record->status = (int)status;
    }
    return record->runner[0] ? 0 : -EBADMSG;
}

int record_read(int dir, struct record *record)
{
    struct buffer text = {0};
    int fd = node_open(dir, record->period.text);
    /* The version is read first: if the text is a later one's, a write in its place just fails. */
    int error = fd < 0 ? fd : node_number(fd, "mzxid", &record->mzxid);

    if (error == 0)
        error = node_read(dir, record->period.text, &text, NULL);
    if (error == 0)
        error = parse(&text, record);
    node_close(&fd);
    buffer_free(&text);
    return error;
}

static char *format(const struct record *record)
{
    char host[HOST_NAME_MAX + 1] = "", end[NAME_MAX] = "status=running";

    gethostname(host, sizeof host);
    if (record->status != RECORD_RUNNING)
        snprintf(end, sizeof end, "ended=%s\nstatus=%d", timestamp_of(record->ended_ms).text,
                 record->status);
    return text_format("period=%s\nhost=%s\npid=%d\nrunner=%s\nattempt=%" PRIu64
                       "\nstarted=%s\n%s\n",
                       record->period.text, host, getpid(), record->runner, record->attempt,
                       timestamp_of(record->started_ms).text, end);
}

int record_write(int dir, struct record *record, const char *ticket, int64_t *wall_ms)
{
    char *text = format(record);
    struct batch batch = {0};

    if (record->mzxid == 0) {
        batch_create(&batch, COORD_FILE, record->period.text, bytes_of_text(text));
    } else {
        struct coord_op *op =
            batch_add(&batch, COORD_OP_SET, record->period.text, bytes_of_text(text));
        op->flags = COORD_IF_MZXID;
        op->mzxid = record->mzxid;
    }
    if (ticket)
        batch_add(&batch, COORD_OP_CHECK, ticket, (struct bytes){0});
    int error = batch_commit(&batch, dir, COORD_NAME_STATUS);
    if (error == 0) {
        record->mzxid = batch.result.ops[0].stat.mzxid;
        *wall_ms = batch.result.ops[0].stat.mtime_ns / NS_PER_MS;
    }
    batch_free(&batch);
    free(text);
    return error;
}

static bool is_record(const char *name)
{
    struct tm parts;
    const char *end = strptime(name, TIME_FORMAT, &parts);

    return end && *end == '\0' && strlen(name) + 1 == sizeof(struct timestamp);
}

int records_prune(int dir, struct timestamp period)
{
    struct buffer names = {0};
    struct listing listing;

    listing_open(&listing, dir);
    for (const struct dirent64 *child; (child = listing_next(&listing));) {
        if (is_record(child->d_name))
            buffer_put(&names, child->d_name, sizeof(struct timestamp));
    }
    int error = listing_close(&listing);
    const struct timestamp *all = (const void *)names.at;
    size_t count = names.len / sizeof *all;

    if (error == 0 && count >= RECORDS_KEPT && strcmp(period.text, all[0].text) < 0)
        error = -ERANGE;
    /* What another user's caller cannot remove stays, and does no harm. */
    for (size_t i = 0;
         error == 0 && i + RECORDS_KEPT < count && strcmp(all[i].text, period.text) < 0; i++)
        unlinkat(dir, all[i].text, 0);
    buffer_free(&names);
    return error;
}
