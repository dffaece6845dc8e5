/* A server's ZooKeeper port: from the first byte, or within a session that has made /a. */
#include "server/tree/zk/acl.h"
#include "server/zk/protocol.h"
#include "server/zk/zk.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/rig.h"

static void put_create(struct buffer *out)
{
    size_t opened = buffer_open_sized(out);

    zk_put_int(out, 1);
    zk_put_int(out, ZK_CREATE);
    buffer_sized(out, bytes_of_text("/a"));
    buffer_sized(out, bytes_of_text("data"));
    zk_put_int(out, 1);
    acl_put_anyone(out, ACL_ALL);
    zk_put_int(out, ZK_PERSISTENT);
    buffer_close_sized(out, opened);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader r = reader_of(bytes_of(data, size));
    struct rig *rig = rig_new(1, (struct service_options){.zk_root = ZK_ROOT_DEFAULT});
    struct zk_port *port = zk_port_new(&(struct zk_port_options){0}, 0);
    struct rig_pipe *pipe = rig_connect(rig->servers, zk_port_front_end(port), false);

    if (reader_u8(&r) != 0) {
        zk_put_connect(&pipe->to_server, &(struct zk_connect){.timeout_ms = 4000}, true);
        put_create(&pipe->to_server);
    }
    rig_run(rig, 0);
    fuzz_port(pipe, r.rest);
    rig_free(rig);
    zk_port_free(port);
    return 0;
}
