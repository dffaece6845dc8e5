/* server.h: the core, driven by real links, disks and time. This is what the daemon's files share.
 * The hub's mutex guards all of it. Whichever of nng's threads finds a log write does it, without
 * the mutex, so a commit costs no thread hop and a slow one delays nothing else. Checkpoints have
 * a thread of their own, and so has the history. */
#pragma once

#include "lib/link/link.h"
#include "server/core/core.h"
#include "server/daemon/metrics.h"
#include "server/daemon/settings.h"
#include "server/past/store.h"
#include "server/service/connection.h"
#include "server/store/log_store.h"
#include "server/store/tree_store.h"
#include "server/zk/zk.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/queue.h>

/* The server sends it to the main thread when its role or its health changes. */
#define SERVER_NEWS_SIGNAL SIGUSR1

struct disks {
    struct log_store log;
    struct tree_store tree;
    const struct disk_log_write *log_write; /* Handed out, and not yet begun. */
    const struct disk_tree_job *tree_job;
    int log_error, tree_error; /* Each store's last error, to log only changes. */
    bool is_stopping, has_tree_thread;
    bool is_log_busy; /* A thread is using the log's store, without the mutex. */
    pthread_t tree_thread;
    sem_t tree_wakeup;
};

struct historian {
    struct past_store *store; /* Only the historian's thread uses store, stream and error. */
    struct buffer stream;
    int error;
    struct past_summary summary;
    /* A checkpoint's last part, which waits until the history is synced. */
    const struct disk_tree_job *checkpoint;
    bool is_awake, is_stopping, has_thread;
    pthread_t thread;
    sem_t wakeup;
};

enum scrub_file { SCRUB_HISTORY, SCRUB_TREE, SCRUB_LOG, SCRUB_FILES };

struct scrub {
    uint64_t zxid; /* The zxid of the purge that is being scrubbed, or 0. */
    enum { SCRUB_NEEDED, SCRUB_ASKED, SCRUB_DONE } files[SCRUB_FILES];
    int64_t retry_ms;
};

/* A listener for clients of one protocol. */
struct port {
    struct server *server;
    const struct front_end *front_end;
    struct listener *listener;
    bool is_socket, has_keys;
    struct buffer last_words;
};

struct server {
    const struct settings *settings;
    int directory;
    struct tls_keys *keys; /* Or NULL. */
    struct hub *hub;
    struct core *core;
    bool is_running;
    pthread_t main_thread;
    struct zab_status status; /* As of the last run. */

    struct disks disks;
    struct historian historian;
    struct scrub scrub;
    struct listener *peer_listener;
    int64_t complaint_ms[COORD_SERVERS_MAX];
    struct port native, zk;
    struct zk_port *zk_port;
    LIST_HEAD(, peer) peers;
    LIST_HEAD(, client) clients;
    struct metrics metrics;
};

/* Functions that take `error` put one line there when they fail, which the caller frees. */

/* server.c */

/* Returns 0 with the server running, -EBADMSG for a damaged disk, or another error. Whatever the
 * outcome, server_free() follows. The caller fills in settings, directory and keys, and zeroes the
 * rest. */
int server_start(struct server *s, char **error);
void server_free(struct server *s);
/* Sets the core's clock to now, and returns the core. Call it before each input. */
struct core *server_core(struct server *s);
const char *server_role_name(int role);
/* Whether the other voters make a quorum, as far as this server knows. */
bool server_is_dispensable(const struct server *s);

/* disks.c */

int disks_load(struct server *s, struct disk_promise *promise, char **error);
void disks_start(struct server *s);
void disks_stop(struct server *s); /* Without the mutex. */
void disks_close(struct server *s);
void disks_take_log_write(void *server, const struct disk_log_write *write);
void disks_take_tree_job(void *server, const struct disk_tree_job *job);
void disks_begin_tree_job(struct server *s, const struct disk_tree_job *job);
bool disks_have_log_work(void *server);
void disks_work_on_log(void *server);

/* historian.c */

int historian_load(struct server *s, char **error); /* Once the core has started. */
void historian_start(struct server *s);
void historian_stop(struct server *s); /* Without the mutex. */
void historian_close(struct server *s);
void historian_wake_if_needed(struct server *s);

/* scrub.c */

/* On the historian's thread. */
void scrub_advance(struct server *s);
/* From the thread that has rewritten the file. */
void scrub_report(struct server *s, enum scrub_file file, int error, const char *trouble);

/* peers.c */

bool peers_listen(struct server *s, char **error);
void *peers_dial(void *server, struct zab_link *zab, uint32_t id, const char *address);
void peers_send(void *server, void *peer, struct buffer *out);
void peers_close(void *server, void *peer);
void peers_free(struct server *s);

/* host.c */

void host_describe(void *server, struct zk_host *host);

/* clients.c */

bool clients_listen(struct server *s, char **error);
/* Sends, pauses and closes as the service asks. */
void clients_serve(struct server *s);
/* Stops listening and closes all connections, so that their clients move to other servers. */
void clients_dismiss(struct server *s);
