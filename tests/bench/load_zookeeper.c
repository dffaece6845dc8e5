/* ZooKeeper's own C client, for ZooKeeper and for coordd's port alike. */
#include "tests/bench/load.h"

#define THREADED
#define buffer zookeeper_buffer /* It has a struct of that name too. */
#include <zookeeper/zookeeper.h>

static void *open_session(const char *hosts, double wait_seconds)
{
    zoo_set_debug_level((ZooLogLevel)0);
    zhandle_t *zk = zookeeper_init(hosts, NULL, LOAD_SESSION_MS, NULL, NULL, 0);

    if (!zk)
        err(1, "%s", hosts);
    /* By default the library resolves the hosts again on every turn of its loop. */
    zoo_set_servers_resolution_delay(zk, -1);
    for (double limit = seconds_now() + wait_seconds; seconds_now() < limit; sleep_seconds(0.001))
        if (zoo_state(zk) == ZOO_CONNECTED_STATE)
            return zk;
    zookeeper_close(zk);
    return NULL;
}

static void finish(int code, const void *context)
{
    struct request *r = (struct request *)context;

    if (code != ZOK && code != ZCONNECTIONLOSS && code != ZOPERATIONTIMEOUT)
        errx(1, "%s: %s", r->path, zerror(code));
    r->finished(r, code == ZOK ? DONE : INTERRUPTED);
}

static void on_stat(int code, const struct Stat *stat, const void *context)
{
    (void)stat;
    finish(code, context);
}

static void on_created(int code, const char *path, const void *context)
{
    (void)path;
    finish(code, context);
}

static void on_data(int code, const char *data, int len, const struct Stat *stat,
                    const void *context)
{
    if (code == ZOK && !bytes_equal(bytes_of(data, (size_t)len), load_options.value))
        errx(1, "a read gave the wrong value");
    on_stat(code, stat, context);
}

static void on_watch(zhandle_t *zk, int type, int state, const char *path, void *context)
{
    (void)zk, (void)context;
    if (type != ZOO_CHANGED_EVENT)
        errx(1, "unexpected event %d in state %d on '%s'", type, state, path);
    load_changed();
}

static void send_request(void *zk, struct request *r)
{
    const char *value = (const char *)load_options.value.at;
    int len = (int)load_options.value.len, code;

    if (r->operation == OP_SET)
        code = zoo_aset(zk, r->path, value, len, -1, on_stat, r);
    else if (r->operation == OP_GET)
        code = zoo_aget(zk, r->path, 0, on_data, r);
    else if (r->operation == OP_WATCH)
        code = zoo_awexists(zk, r->path, on_watch, NULL, on_stat, r);
    else
        code = zoo_acreate(zk, r->path, value, r->operation == OP_MAKE_PARENT ? 0 : len,
                           &ZOO_OPEN_ACL_UNSAFE,
                           r->operation == OP_CREATE_EPHEMERAL ? ZOO_EPHEMERAL : 0, on_created, r);
    if (code != ZOK)
        finish(code, r);
}

static void close_session(void *zk)
{
    zookeeper_close(zk);
}

const struct protocol zookeeper_protocol = {"zookeeper", open_session, send_request, close_session};
