/* register.c: `coord register`. The path is a held registration, so the mount restores it after an
 * expiry and removes it if coord dies. */
#include "fs/cli/io/report.h"
#include "fs/cli/io/stream.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/command.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/write/batch.h"
#include "lib/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct registration {
    const char *path;
    struct bytes data;
    struct location location;
    int fd;
};

static int publish(struct registration *r)
{
    char *box = text_format(COORD_NAME_HELD "%s", strrchr(r->location.path, '/'));

    r->fd = openat(r->location.dir, box, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE);
    int error = r->fd < 0 ? -errno : stream_write(r->fd, r->data);
    if (error == 0 && fsync(r->fd) != 0)
        error = -errno;
    free(box);
    return error;
}

static int look_to_register(void *context)
{
    struct registration *r = context;
    int error = waiter_find(&r->location, r->path, LOCATION_FILE | LOCATION_MAKE_PARENTS);

    if (error == 0)
        error = S_ISDIR(r->location.type) ? -EISDIR : publish(r);
    if (error != 0) {
        node_close(&r->fd);
        location_close(&r->location);
    }
    return error;
}

/* Only the mount knows whether the name has been taken over, so the removal is left to it. An empty
 * check, which commits after that, waits for it. */
static void withdraw(struct registration *r)
{
    struct batch batch = {0};

    node_close(&r->fd);
    if (waiter_is_connected()) {
        batch_add(&batch, COORD_OP_CHECK, "", (struct bytes){0});
        batch_finish(&batch, r->location.dir);
    }
    location_close(&r->location);
}

static int run_register(const struct args *args)
{
    struct registration r = {
        .path = args->operands[0], .data = args_data(args->operands[1]), .fd = -1};
    struct command command = {.argv = args->command};
    int error = waiter_await(look_to_register, &r);

    if (error != 0)
        return report_error(error, r.path);
    command_run(&command);
    withdraw(&r);
    return command.status;
}

const struct verb verb_register = {
    .name = "register",
    .run = run_register,
    .synopsis = "PATH DATA -- CMD...",
    .options = TAKES_COMMON | TAKES(TIMEOUT),
    .operands_min = 2,
    .operands_max = 2,
    .command = COMMAND_REQUIRED,
    .summary = "Keep a file in being while a command runs",
    .details = "It takes over an earlier registration of PATH. An outage leaves CMD running, and\n"
               "PATH comes back afterwards.",
    .example = "coord register \"/coord/services/web/$(hostname)\" 10.0.0.5:80 -- ./server",
};
