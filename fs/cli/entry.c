#include "fs/cli/entry.h"

#include "fs/cli/batch.h"
#include "fs/cli/node.h"
#include "fs/cli/report.h"
#include "fs/cli/waiter.h"
#include "lib/base.h"
#include "lib/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool parse_name(const char *name, const char *prefix, uint64_t *number)
{
    size_t len = strlen(prefix);

    return strncmp(name, prefix, len) == 0 && text_to_number(name + len, 0, UINT64_MAX, number) &&
           strcmp(name, numbered_name(prefix, *number).text) == 0;
}

struct numbered_name numbered_name(const char *prefix, uint64_t number)
{
    struct numbered_name name;

    snprintf(name.text, sizeof name.text, "%s%0*" PRIu64, prefix, COORD_SEQUENCE_DIGITS, number);
    return name;
}

const char *entry_own_name(void)
{
    static char name[NAME_MAX];

    gethostname(name, HOST_NAME_MAX + 1);
    snprintf(strchr(name, '\0'), sizeof name - strlen(name), ":%d", getpid());
    return name;
}

static int publish(struct entry *entry, struct bytes data)
{
    int error = stream_write(entry->fd, data);

    if (error != 0)
        return error;
    ssize_t len = read(entry->fd, entry->name, sizeof entry->name);
    if (len <= 0)
        return len < 0 ? -errno : -EBADMSG;
    entry->name[len - 1] = '\0';
    if (!parse_name(entry->name, entry->prefix, &entry->number))
        return -EBADMSG;
    return node_id(entry->dir, entry->name, &entry->id);
}

int entry_create(struct entry *entry, struct bytes data)
{
    char path[PATH_MAX];

    if (entry->fd >= 0)
        return 0;
    snprintf(path, sizeof path, COORD_NAME_HELD "/" COORD_NAME_SEQUENTIAL "/%s", entry->prefix);
    entry->session = waiter_status()->session;
    entry->fd = openat(entry->dir, path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    int error = entry->fd < 0 ? -errno : publish(entry, data);
    if (error != 0)
        node_close(&entry->fd);
    return error;
}

int entry_check(const struct entry *entry)
{
    uint64_t id;
    int error = node_id(entry->dir, entry->name, &id);

    return error == 0 && id != entry->id ? -ENOENT : error;
}

int entry_loss(const struct entry *entry)
{
    bool same_session = waiter_is_connected() && waiter_status()->session == entry->session;

    return same_session ? -EDEPOSED : -ELAPSED;
}

void entry_remove(struct entry *entry)
{
    struct batch batch = {0};

    /* Closing would do it, but only later, and not if a command has left a copy behind. */
    if (entry->fd >= 0 && waiter_is_connected()) {
        batch_add_same(&batch, COORD_OP_REMOVE, entry->name, entry->id);
        batch_finish(&batch, entry->dir);
    }
    node_close(&entry->fd);
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

    return (first > second) - (first < second);
}

int numbers_list(struct numbers *numbers, int dir, const char *prefix)
{
    struct listing listing;
    uint64_t number;

    numbers->store.len = 0;
    listing_open(&listing, dir);
    for (const struct dirent64 *child; (child = listing_next(&listing));) {
        if (parse_name(child->d_name, prefix, &number))
            buffer_put(&numbers->store, &number, sizeof number);
    }
    numbers->at = (const void *)numbers->store.at;
    numbers->count = numbers->store.len / sizeof number;
    if (numbers->count > 1) /* Names sort the same way only while they are equally long. */
        qsort(numbers->store.at, numbers->count, sizeof number, compare_numbers);
    return listing_close(&listing);
}

size_t numbers_below(const struct numbers *numbers, uint64_t number)
{
    size_t count = 0;

    while (count < numbers->count && numbers->at[count] < number)
        count++;
    return count;
}

bool numbers_contain(const struct numbers *numbers, uint64_t number)
{
    return numbers->count > 0 &&
           bsearch(&number, numbers->at, numbers->count, sizeof number, compare_numbers);
}

/* Returns LOOK_LATER if the entry is there and its removal will be noticed. */
static int watch_ahead(const struct entry *entry, uint64_t number, int *keep)
{
    struct numbered_name name = numbered_name(entry->prefix, number);
    int error = waiter_watch(entry->dir, name.text, EVENTS_OF_REMOVAL);
    int fd = error != 0 ? -1 : openat(entry->dir, name.text, O_RDONLY | O_CLOEXEC);

    if (error == 0 && fd < 0)
        error = -errno;
    if (error != 0)
        return error == -ENOENT ? LOOK_AGAIN : error;
    node_close(keep ? keep : &fd);
    if (keep)
        *keep = fd;
    return LOOK_LATER;
}

int entry_look_ahead(const struct entry *entry, size_t places, int *nearest)
{
    struct numbers line = {0};
    int result = waiter_watch(entry->dir, entry->name, EVENTS_OF_REMOVAL);

    if (result == 0)
        result = numbers_list(&line, entry->dir, entry->prefix);
    if (result == 0)
        result = entry_check(entry);
    size_t ahead = numbers_below(&line, entry->number);
    if (result == 0 && ahead >= places)
        result = LOOK_LATER;
    for (size_t i = 1; i <= places && result == LOOK_LATER; i++)
        result = watch_ahead(entry, line.at[ahead - i], i == 1 ? nearest : NULL);
    buffer_free(&line.store);
    return result;
}
