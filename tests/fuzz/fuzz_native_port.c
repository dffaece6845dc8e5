/* A server's native port: before the greeting, within a session, or as an administrator. */
#include "server/native/native.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/rig.h"

enum start { STRANGER, ADMINISTRATOR, SESSION, STARTS };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader r = reader_of(bytes_of(data, size));
    enum start start = reader_u8(&r) % STARTS;
    struct rig *rig = rig_new(1, (struct service_options){.zk_root = "/z"});
    struct rig_pipe *pipe = rig_connect(rig->servers, &native_front_end, start == ADMINISTRATOR);
    struct wire_frame open = {.type = WIRE_OPEN, .open = {.client = 1, .timeout_ms = 1000}};

    if (start != STRANGER)
        wire_put(&pipe->to_server,
                 &(struct wire_frame){.type = WIRE_HELLO, .version = WIRE_VERSION});
    if (start == SESSION)
        wire_put(&pipe->to_server, &open);
    rig_run(rig, 0);
    fuzz_port(pipe, r.rest);
    rig_free(rig);
    return 0;
}
