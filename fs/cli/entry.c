#include "fs/cli/entry.h"

#include "fs/cli/batch.h"
#include "fs/cli/node.h"
#include "fs/cli/report.h"
#include "fs/cli/stream.h"
#include "fs/cli/waiter.h"
#include "lib/base.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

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
    if (!numbered_name_parse(entry->name, entry->prefix, &entry->number))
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

/* Returns LOOK_LATER if the entry is there and its removal will be noticed. */
static int watch_ahead(const struct entry *entry, uint64_t number)
{
    struct numbered_name name = numbered_name(entry->prefix, number);
    uint64_t id;
    int error = waiter_watch(entry->dir, name.text, EVENTS_OF_REMOVAL);

    if (error == 0)
        error = node_id(entry->dir, name.text, &id);
    return error == 0 ? LOOK_LATER : error == -ENOENT ? LOOK_AGAIN : error;
}

int entry_look_ahead(const struct entry *entry, size_t places)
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
        result = watch_ahead(entry, line.at[ahead - i]);
    buffer_free(&line.store);
    return result;
}
