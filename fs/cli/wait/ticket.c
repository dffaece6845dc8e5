#include "fs/cli/wait/ticket.h"

#include "fs/cli/io/report.h"
#include "fs/cli/io/stream.h"
#include "fs/cli/read/node.h"
#include "fs/cli/wait/waiter.h"
#include "fs/cli/write/batch.h"
#include "lib/base.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

const char *ticket_own_name(void)
{
    static char name[NAME_MAX];

    gethostname(name, HOST_NAME_MAX + 1);
    snprintf(strchr(name, '\0'), sizeof name - strlen(name), ":%d", getpid());
    return name;
}

static int publish(struct ticket *ticket, struct bytes data)
{
    int error = stream_write(ticket->fd, data);

    if (error != 0)
        return error;
    ssize_t len = read(ticket->fd, ticket->name, sizeof ticket->name);
    if (len <= 0)
        return len < 0 ? -errno : -EBADMSG;
    ticket->name[len - 1] = '\0';
    if (!numbered_name_parse(ticket->name, ticket->prefix, &ticket->number))
        return -EBADMSG;
    return node_id(ticket->dir, ticket->name, &ticket->id);
}

int ticket_create(struct ticket *ticket, struct bytes data)
{
    char path[PATH_MAX];

    if (ticket->fd >= 0)
        return 0;
    snprintf(path, sizeof path, COORD_NAME_HELD "/" COORD_NAME_SEQUENTIAL "/%s", ticket->prefix);
    ticket->session = waiter_status()->session;
    ticket->fd = openat(ticket->dir, path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    int error = ticket->fd < 0 ? -errno : publish(ticket, data);
    if (error != 0)
        node_close(&ticket->fd);
    return error;
}

int ticket_check(const struct ticket *ticket)
{
    uint64_t id;
    int error = node_id(ticket->dir, ticket->name, &id);

    return error == 0 && id != ticket->id ? -ENOENT : error;
}

int ticket_loss(const struct ticket *ticket)
{
    bool same_session = waiter_is_connected() && waiter_status()->session == ticket->session;

    return same_session ? -EDEPOSED : -ELAPSED;
}

void ticket_remove(struct ticket *ticket)
{
    struct batch batch = {0};

    /* Closing would do it, but only later, and not if a command has left a copy behind. */
    if (ticket->fd >= 0 && waiter_is_connected()) {
        batch_add_same(&batch, COORD_OP_REMOVE, ticket->name, ticket->id);
        batch_finish(&batch, ticket->dir);
    }
    node_close(&ticket->fd);
}

/* Watches the ticket with that number. Returns LOOK_LATER, or LOOK_AGAIN if it has gone already. */
static int watch_ahead(const struct ticket *ticket, uint64_t number)
{
    struct numbered_name name = numbered_name(ticket->prefix, number);
    uint64_t id;
    int error = waiter_watch(ticket->dir, name.text, EVENTS_OF_REMOVAL);

    if (error == 0)
        error = node_id(ticket->dir, name.text, &id);
    return error == 0 ? LOOK_LATER : error == -ENOENT ? LOOK_AGAIN : error;
}

int ticket_look_ahead(const struct ticket *ticket, size_t slots)
{
    struct sequence line = {0};
    int result = waiter_watch(ticket->dir, ticket->name, EVENTS_OF_REMOVAL);

    if (result == 0)
        result = sequence_list(&line, ticket->dir, ticket->prefix);
    if (result == 0)
        result = ticket_check(ticket);
    size_t ahead = sequence_below(&line, ticket->number);
    if (result == 0 && ahead >= slots)
        result = LOOK_LATER;
    for (size_t i = 1; i <= slots && result == LOOK_LATER; i++)
        result = watch_ahead(ticket, line.at[ahead - i]);
    buffer_free(&line.store);
    return result;
}
