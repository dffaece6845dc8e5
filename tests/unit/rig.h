/* rig.h: real servers and sessions in one thread, for scripted tests of the protocol between them.
 * Links and disks take no time and make no errors; time passes only in rig_run(). Random faults
 * are the simulator's job. */
#pragma once

#include "lib/session/driver.h"
#include "server/core/core.h"
#include "server/service/service.h"

#include <coord/wire.h>
#include <glib.h>

enum { RIG_SERVERS_MAX = 5 };

struct rig_server {
    struct rig *rig;
    struct core *core; /* NULL once killed. */
    bool frozen;       /* Does nothing at all. */
    bool cut;          /* Reaches its clients, but no other server. */
    bool disk_held;    /* Its log writes do not end. */
    bool log_busy, tree_busy;
    size_t peer_reads; /* Of what other servers sent it. */
};

/* A connection to a server: a session's, or a test's own. */
struct rig_pipe {
    struct rig_server *server;
    struct connection *connection; /* NULL once closed. */
    struct buffer to_server, from_server;
    bool deaf; /* Never reads. */
};

struct rig_client {
    struct coord_session *session;
    struct coord_session_options options;
    struct rig_pipe *pipe;
    uint64_t link;
    bool frozen;
};

struct rig {
    int64_t now_ms;
    size_t server_count;
    struct rig_server servers[RIG_SERVERS_MAX];
    GPtrArray *ends, *pipes, *clients;
};

/* Returns once all of the servers serve. Server i has the address "i". */
struct rig *rig_new(size_t servers, struct service_options options);
/* The same, but the last server speaks only the first rules. */
struct rig *rig_new_with_old_server(size_t servers);
void rig_free(struct rig *rig);

/* Does all that can be done without time passing; then again after each millisecond. */
void rig_run(struct rig *rig, int64_t ms);

struct service *rig_service(const struct rig_server *server);
struct rig_server *rig_leader(struct rig *rig);
struct rig_server *rig_follower(struct rig *rig);
void rig_kill(struct rig_server *server);

/* The rig owns these. A client is given one server, and learns of the others. */
struct rig_pipe *rig_connect(struct rig_server *server, const struct front_end *front_end,
                             bool admin);
struct rig_pipe *rig_connect_as(struct rig_server *server, struct connection_options options);
struct rig_client *rig_client(struct rig_server *server, uint32_t timeout_ms,
                              const struct coord_handlers *handlers, void *context);
/* The client becomes a new process image, which has only this identity and the given server. */
void rig_hand_over(struct rig_client *c, struct rig_server *server,
                   const struct coord_identity *identity);
/* What is on its way is lost. */
void rig_break(struct rig_pipe *pipe);
