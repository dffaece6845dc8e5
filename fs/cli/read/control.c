#include "fs/cli/read/control.h"

#include "fs/cli/read/mount_status.h"
#include "fs/control.h"

#include <coord/wire.h>

#include <errno.h>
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

static int compare_name(const void *name, const void *entry)
{
    return bytes_compare(bytes_of_text(name), ((const struct coord_entry *)entry)->name);
}

const struct coord_entry *control_listed_file(const struct control_answer *a, const char *name)
{
    if (a->answer.child_count == 0)
        return NULL;
    const struct coord_entry *child =
        bsearch(name, a->answer.children, a->answer.child_count, sizeof *child, compare_name);
    return child && child->has_data ? child : NULL;
}

void control_answer_free(struct control_answer *a)
{
    buffer_free(&a->reply);
    buffer_free(&a->scratch);
}
