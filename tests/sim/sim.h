/* sim.h: a whole cluster and its clients in one thread: the real server core, client session and
 * mount cache, on a simulated network, disks and clocks. A seed decides everything, so it replays.
 * A check that fails prints the seed and ends the process. */
#pragma once

#include "lib/base.h"
#include "server/core/core.h"

#include <glib.h>
#include <inttypes.h>

enum { SERVERS_MAX = 9, CLIENTS_MAX = 3, HOSTS_MAX = SERVERS_MAX + CLIENTS_MAX };

#define MS INT64_C(1000) /* Simulated time is in microseconds. */
#define SECONDS (1000 * MS)
#define WALL_ORIGIN_NS INT64_C(1800000000000000000)

#define CHECK(sim, condition, ...) ((condition) ? (void)0 : sim_fail(sim, __VA_ARGS__))

/* What happened, so that a run can show that it tested something. */
enum tally {
    TALLY_WRITES,
    TALLY_SEQUENTIAL_NODES,
    TALLY_DIRECTORY_MOVES,
    TALLY_SYNCS,
    TALLY_GRANTS,
    TALLY_RANGE_GRANTS,
    TALLY_DEADLOCKS,
    TALLY_UPGRADES,
    TALLY_REFUSALS_FOR_RULES,
    TALLY_CACHE_CHECKS,
    TALLY_EXPIRIES,
    TALLY_ENDS_IN_STEPS,
    TALLY_LEADERS,
    TALLY_CRASHES,
    TALLY_LOST_DISK_JOBS,
    TALLY_FAILED_DISK_JOBS,
    TALLY_WIPES,
    TALLY_RESTORES,
    TALLY_TRUNCATIONS,
    TALLY_CHECKPOINTS,
    TALLY_SNAPSHOTS,
    TALLY_CUT_SNAPSHOTS,
    TALLY_HAND_OVERS,
    TALLY_ADDITIONS,
    TALLY_REMOVALS,
    TALLY_PEER_SENDS,
    TALLY_LOG_WRITES,
    TALLY_TURNS,
    TALLY_FIRST_OF_MOUNTS,
    TALLY_PUBLICATIONS = TALLY_FIRST_OF_MOUNTS,
    TALLY_APPENDS,
    TALLY_SHARED_DRAFTS,
    TALLY_KILLED_WRITERS,
    TALLY_NAME_CHANGES,
    TALLY_SECOND_WALKS,
    TALLY_READS,
    TALLY_OUTDATED_READS,
    TALLY_INTERRUPTS,
    TALLY_STOPPED_HOLDERS,
    TALLY_UNSENT,
    TALLY_REPLAYS,
    TALLIES,
};

/* The moments at which a fault does most harm. */
enum moment {
    MOMENT_DISK_STEP,
    MOMENT_VOTE,
    MOMENT_NEW_LEADER,
    MOMENT_SNAPSHOT,
    MOMENT_NEW_MEMBERS,
    MOMENTS
};

struct end;
struct sim;

struct machine {
    struct sim *sim;
    unsigned index;
    char name[8];  /* Also its address. */
    unsigned life; /* Changes when its process ends, which cancels that one's events. */
    bool paused;
    int64_t clock_origin_us, drift_ppm, wall_offset_ns;
    int64_t timer_us; /* Of the earliest timer event, or INT64_MAX. */
    void (*turn)(struct machine *host);
    /* Takes a new connection by setting its handlers, or refuses it by leaving them NULL. */
    void (*accept)(struct machine *host, struct end *end);
};

struct event {
    int64_t at_us;
    uint64_t order;
    void (*run)(void *subject, uint64_t argument);
    void *subject;
    uint64_t argument;
    struct machine *host; /* If not NULL: it waits while that is paused, and ends with its life. */
    unsigned life;
};

struct end_handlers {
    void (*up)(struct end *end); /* For the dialler. May be NULL. */
    void (*received)(struct end *end, struct bytes bytes);
    void (*closed)(struct end *end);
};

/* One end of a TCP connection. It lasts as long as the simulation. */
struct end {
    struct machine *host;
    struct end *far;
    const struct end_handlers *handlers; /* NULL until it is accepted. */
    void *owner;
    bool between_servers, is_up, is_closed, far_closed;
    struct buffer arriving;
    uint64_t sent_here, delivered;
    int64_t last_arrival_us;
};

struct disk {
    struct disk_promise promise;
    GPtrArray *rows, *records;
    bool has_checkpoint;
    uint64_t checkpoint_zxid;
    struct buffer meta;

    /* What a restart would make of it. */
    uint64_t last_zxid, members_zxid;
    struct members members;

    struct buffer staged; /* The checkpoint that is open. */
    bool is_open, replaces;
    const struct disk_log_write *log_job;
    const struct disk_tree_job *tree_job;

    int64_t latency_us, checkpoint_extra_us;
    int error; /* What its jobs fail with, or 0. */
};

struct server {
    struct machine host;
    uint32_t id;
    struct members flags;
    struct core *core; /* NULL while it is down. */
    struct disk disk;
    struct zab_status status; /* As of its last turn. */
    bool is_deployed;         /* It should be running. */
    bool joins_only, is_retiring;
    bool is_old; /* It speaks only the first rules. */
    bool may_be_removed, may_diverge;
};

struct sim_options {
    uint64_t seed;
    unsigned servers, clients;
    unsigned addresses; /* How many servers clients are told of, if more than there are. */
    struct zab_tuning tuning;
    int64_t network_us, disk_us, think_us; /* Typical delays. */
    uint32_t session_timeout_ms;
    uint64_t ending_step;
    bool has_reader, verbose;
};

struct sim {
    struct sim_options options;
    uint64_t random;
    int64_t now_us;
    uint64_t events_made, events_run;
    GArray *queue; /* A heap. */
    GArray *held;  /* Behind a pause or a partition. */
    struct machine *running;

    GPtrArray *ends;
    bool blocked[HOSTS_MAX][HOSTS_MAX]; /* From, to. */
    bool is_rough;                      /* Delays have long tails, and input comes in odd pieces. */

    struct server servers[SERVERS_MAX];
    unsigned server_count;
    struct client *clients[CLIENTS_MAX];
    struct oracle *oracle;
    struct faults *faults;                                        /* NULL in a scripted test. */
    void (*on_moment)(struct server *server, enum moment moment); /* Or NULL. */
    uint64_t tallies[TALLIES];
};

/* sim.c */

/* Three servers and two clients on a quiet network, with the default tuning. */
struct sim_options sim_default_options(uint64_t seed);
/* The servers are deployed but not started. */
struct sim *sim_new(const struct sim_options *options);
void sim_free(struct sim *sim);
_Noreturn void sim_fail(struct sim *sim, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void sim_trace(struct sim *sim, const char *format, ...) __attribute__((format(printf, 2, 3)));

uint64_t sim_below(struct sim *sim, uint64_t bound);
bool sim_one_in(struct sim *sim, uint64_t count);
/* About `typical`, and now and then far more if the run is rough. */
int64_t sim_delay(struct sim *sim, int64_t typical_us);

void sim_after(struct sim *sim, int64_t delay_us, struct event event);
/* Keeps an event until sim_release(). */
void sim_hold(struct sim *sim, struct event event);
void sim_release(struct sim *sim);
void sim_run(struct sim *sim, int64_t duration_us);
/* Returns whether the condition came true within the limit. */
bool sim_run_until(struct sim *sim, bool (*condition)(struct sim *sim), int64_t limit_us);

/* The running leader of the latest epoch, or NULL. */
struct server *sim_leader(struct sim *sim);
/* Whether every member runs and serves, with all that the leader has applied. */
bool sim_is_in_step(struct sim *sim);
/* And nothing is under way besides, which busy clients may never allow. */
bool sim_is_healthy(struct sim *sim);
/* Has each client finish its work, then write and sync once more, and checks the end state. */
void sim_settle(struct sim *sim);

void host_init(struct machine *host, struct sim *sim, unsigned index);
int64_t host_now_ms(const struct machine *host);
void host_wake_in(struct machine *host, int64_t delay_us);
void host_wake_at(struct machine *host, int64_t host_ms);
void host_resume(struct machine *host);
/* Ends its process. After a power cut the other ends of its connections are not told. */
void host_kill(struct machine *host, bool power_cut);

/* network.c */

struct end *network_dial(struct machine *from, const char *address,
                         const struct end_handlers *handlers, void *owner);
void network_send(struct end *end, struct bytes bytes);
void network_close(struct end *end);
/* Breaks the connection, which both ends notice. */
void network_reset(struct end *end);
void network_drop_host(struct machine *host, bool silently);
void network_isolate(struct machine *host, bool inward, bool outward);
void network_heal(struct sim *sim);
void network_free(struct sim *sim);

/* disk.c */

void disk_init(struct disk *disk, int64_t latency_us);
void disk_free(struct disk *disk);
void disk_wipe(struct disk *disk);
/* As `coordd restore` does, with a backup of the true tree. */
void disk_restore(struct server *server, int64_t wall_ns);
void disk_write_log(void *context, const struct disk_log_write *write);
void disk_run_tree_job(void *context, const struct disk_tree_job *job);
/* Each running job takes effect or is lost. */
void disk_crash(struct server *server);
/* Starts the server's core from what is stored. */
void disk_load(struct server *server);
bool disk_holds(const struct disk *disk, uint64_t zxid);
size_t disk_log_bytes(const struct disk *disk);

/* server.c */

void server_init(struct sim *sim, unsigned index);
/* Adds a machine with an empty disk, whose flags name itself and `others`. */
struct server *server_deploy(struct sim *sim, const struct members *others);
void server_set_flags(struct server *server, const struct members *others);
/* As on SIGTERM. */
void server_retire(struct server *server);
struct member server_member(unsigned index);
/* Restarts it with the newest rules. */
void server_upgrade(struct server *server);
void server_start(struct server *server);
void server_crash(struct server *server, bool power_cut);
void server_on_moment(struct server *server, enum moment moment);
/* A turn: input to the core goes between these two. */
void server_begin_turn(struct server *server);
void server_end_turn(struct server *server);

/* client.c and user.c, or mount/ in their place */

struct client *client_new(struct sim *sim, unsigned index);
void client_destroy(struct client *client);
struct machine *client_host(struct client *client);
/* Kills its process, and starts another with a new session. */
void client_restart(struct client *client);
/* Has it do one last write and sync, and no more. */
void client_finish(struct client *client);
bool client_has_finished(const struct client *client);
/* Whether runs with such clients can raise the tally. */
bool client_counts(enum tally tally);

/* faults.c */

/* Draws a run's shape from its seed. */
struct sim_options faults_draw_options(uint64_t seed);
/* Starts the servers, torments them for some seconds, and repairs everything. */
void faults_run(struct sim *sim);
