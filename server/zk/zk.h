/* zk.h: ZooKeeper 3.8's client protocol, a second codec over service.h. Its clients' root is the
 * subtree that service_options.zk_root names; docs/zookeeper.md lists what they get. */
#pragma once

#include "server/service/connection.h"

#include <sys/utsname.h>

#define ZK_ROOT_DEFAULT "/zk"

/* ZooKeeper's defaults, which applications rely on to correct what they ask for. */
enum { ZK_TIMEOUT_MS_MIN_DEFAULT = 4000, ZK_TIMEOUT_MS_MAX_DEFAULT = 40000 };

/* What the four-letter words tell of the server's process and machine. */
struct zk_host {
    struct utsname system;
    int64_t built_s; /* The program's date. */
    int port, tls_port;
    const char *data_directory;
    uint64_t checkpoint_bytes, log_bytes;
    uint64_t open_files, open_files_max;
    uint64_t free_memory_bytes, memory_bytes;
};

struct zk_port_options {
    uint32_t timeout_ms_min, timeout_ms_max; /* 0 for the default. */
    /* Fills in a zeroed `host`. May be NULL. */
    void (*describe_host)(void *context, struct zk_host *host);
    void *context;
};

/* One listener's settings, connections and figures. */
struct zk_port;

/* now_ms is on the core's clock. */
struct zk_port *zk_port_new(const struct zk_port_options *options, int64_t now_ms);
/* Close its connections first. */
void zk_port_free(struct zk_port *port);
const struct front_end *zk_port_front_end(const struct zk_port *port);
