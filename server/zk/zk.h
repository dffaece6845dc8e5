/* zk.h: ZooKeeper 3.8's client protocol, a second codec over service.h. Its clients' root is the
 * subtree that service_options.zk_root names; docs/zookeeper.md lists what they get. */
#pragma once

#include "server/service/connection.h"

#define ZK_ROOT_DEFAULT "/zk"

extern const struct front_end zk_front_end;
