#include "tests/fuzz/fuzz.h"

#include "tests/unit/rig.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void log_only_failures(const char *line)
{
    if (strstr(line, "broken invariant"))
        fprintf(stderr, "%s\n", line);
}

__attribute__((constructor)) static void keep_quiet(void)
{
    log_sink = log_only_failures;
}

struct bytes fuzz_piece(struct reader *r)
{
    size_t len = reader_u8(r);

    return reader_take(r, MIN(len, r->rest.len));
}

static void on_result(void *answered, const struct coord_result *result)
{
    *(bool *)answered = result->error == 0;
}

void fuzz_port(struct rig_pipe *pipe, struct bytes input)
{
    struct rig *rig = pipe->server->rig;
    struct reader r = reader_of(input);
    uint8_t manner = reader_u8(&r);

    while (reader_has_more(&r)) {
        struct bytes piece = fuzz_piece(&r);

        if (manner & 1)
            buffer_sized(&pipe->to_server, piece);
        else
            buffer_put(&pipe->to_server, piece.at, piece.len);
        if (manner & 2) /* Otherwise they are pipelined. */
            rig_run(rig, 0);
    }
    rig_run(rig, 1);

    struct coord_op check = {.kind = COORD_OP_CHECK, .at = COORD_ROOT_ID};
    bool answered = false;
    coord_session_submit(rig_client(pipe->server, 0, NULL, NULL)->session,
                         &(struct coord_txn){.op_count = 1, .ops = &check}, on_result, &answered);
    rig_run(rig, 0);
    INVARIANT(answered);
}

int fuzz_file(struct bytes input)
{
    static int fd = -1;

    if (fd < 0)
        fd = memfd_create("input", 0);
    INVARIANT(ftruncate(fd, 0) == 0 && pwrite(fd, input.at, input.len, 0) == (ssize_t)input.len);
    INVARIANT(lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}
