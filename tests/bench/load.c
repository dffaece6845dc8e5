/* load.c: one closed-loop load generator for every system: each reply triggers the next request. */
#include "tests/bench/load.h"

#include "lib/base.h"

#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static const char USAGE[] =
    "usage: load native|zookeeper|etcd HOST:PORT[,...] WORKLOAD [OPTION...]\n"
    "  set, get, create   sessions are dealt out over the hosts\n"
    "  ephemerals         creates them, waits -t, and times the end of their session\n"
    "  watch              from a set on the first host to its watch on the second\n"
    "  probe              a set each millisecond, on each host in turn, until SIGINT\n"
    "  gap                the same through an outage, with one session for all hosts\n"
    "  ready              the time until the servers accept a first write\n"
    "  -t SECONDS (1)     -c SESSIONS (1)       -w REQUESTS in flight on each (1)\n"
    "  -s BYTES (100)     -n REQUESTS, not -t   -p /NAME of the nodes   -k KEYS for TLS\n";

enum { HOSTS_MAX = 16, PATIENCE_SECONDS = 120 };

struct load_options load_options;

static struct {
    const struct protocol *protocol;
    const char *all_hosts, *hosts[HOSTS_MAX], *name;
    size_t host_count, sessions, window;
    long limit;
    double seconds;
} config = {.sessions = 1, .window = 1, .seconds = 1};

static void await(sem_t *event)
{
    struct timespec limit = {.tv_sec = time(NULL) + PATIENCE_SECONDS + (time_t)config.seconds};

    while (sem_timedwait(event, &limit) != 0)
        if (errno != EINTR)
            errx(1, "the servers do not answer");
}

/* One request at a time */

struct client {
    struct request request; /* Its path is the client's own node. */
    void *session;
    sem_t finished;
    enum outcome outcome;
    struct buffer samples;
};

static void on_call_finished(struct request *r, enum outcome outcome)
{
    struct client *c = CONTAINER_OF(r, struct client, request);

    c->outcome = outcome;
    sem_post(&c->finished);
}

static enum outcome try_call(struct client *c, enum operation operation)
{
    c->request.operation = operation;
    config.protocol->send(c->session, &c->request);
    await(&c->finished);
    return c->outcome;
}

static void call(struct client *c, enum operation operation)
{
    if (try_call(c, operation) != DONE)
        errx(1, "%s: the connection was lost", c->request.path);
}

static bool try_open(struct client *c, const char *hosts, double wait_seconds)
{
    static int opened;

    *c = (struct client){.request.finished = on_call_finished,
                         .session = config.protocol->open(hosts, wait_seconds)};
    sem_init(&c->finished, 0, 0);
    snprintf(c->request.path, sizeof c->request.path, "%s%d", config.name, opened++);
    return c->session;
}

static void open_client(struct client *c, const char *hosts, enum operation make)
{
    if (!try_open(c, hosts, PATIENCE_SECONDS))
        errx(1, "cannot connect to %s", hosts);
    call(c, make);
}

static struct client *open_clients(size_t count, enum operation make)
{
    struct client *clients = allocated(calloc(count, sizeof *clients));

    for (size_t i = 0; i < count; i++)
        open_client(&clients[i], config.hosts[i % config.host_count], make);
    return clients;
}

static void finish(struct client *clients, size_t count, double start)
{
    double end = seconds_now();
    struct buffer samples = {0};

    for (struct client *c = clients; c < clients + count; c++)
        config.protocol->close(c->session);
    double closed = seconds_now();
    for (struct client *c = clients; c < clients + count; c++)
        buffer_put(&samples, c->samples.at, c->samples.len);
    samples_report(&samples, end - start);
    printf(" close_ms=%.1f\n", (closed - end) * 1e3);
}

/* Many at a time: a lane keeps one request in flight. */

struct lane {
    struct request request;
    struct client *client;
    double sent;
};

static atomic_long issued;
static double deadline;
static sem_t lane_ended;

static void advance(struct lane *lane, double now)
{
    long serial = issued++;

    if (config.limit ? serial >= config.limit : now >= deadline) {
        sem_post(&lane_ended);
        return;
    }
    if (lane->request.operation != OP_SET && lane->request.operation != OP_GET)
        snprintf(lane->request.path, sizeof lane->request.path, "%.100s/%ld",
                 lane->client->request.path, serial);
    lane->sent = now;
    config.protocol->send(lane->client->session, &lane->request);
}

static void on_lane_finished(struct request *r, enum outcome outcome)
{
    struct lane *lane = CONTAINER_OF(r, struct lane, request);
    double now = seconds_now();

    if (outcome != DONE)
        errx(1, "%s: the connection was lost", r->path);
    sample_add(&lane->client->samples, now - lane->sent);
    advance(lane, now);
}

static void run_lanes(enum operation operation)
{
    bool creates = operation != OP_SET && operation != OP_GET;
    struct client *clients = open_clients(config.sessions, creates ? OP_MAKE_PARENT : OP_CREATE);
    size_t count = config.sessions * config.window;
    struct lane *lanes = allocated(calloc(count, sizeof *lanes));
    double start = seconds_now();

    deadline = start + config.seconds;
    for (size_t i = 0; i < count; i++) {
        lanes[i].client = &clients[i % config.sessions];
        lanes[i].request = lanes[i].client->request;
        lanes[i].request.operation = operation;
        lanes[i].request.finished = on_lane_finished;
        advance(&lanes[i], seconds_now());
    }
    for (size_t i = 0; i < count; i++)
        await(&lane_ended);
    if (operation == OP_CREATE_EPHEMERAL) {
        announce_running();
        sleep_seconds(config.seconds); /* For a probe to start, and the checkpoints to end. */
    }
    finish(clients, config.sessions, start);
}

static sem_t changed;
static double changed_at;

void load_changed(void)
{
    changed_at = seconds_now();
    sem_post(&changed);
}

static void run_watch(enum operation operation)
{
    struct client both[2], *writer = &both[0], *watcher = &both[1];

    open_client(writer, config.hosts[0], OP_CREATE);
    open_client(watcher, config.hosts[1 % config.host_count], OP_CREATE);
    writer->request = watcher->request; /* The watcher made that node, so it surely sees it. */

    double start = seconds_now();
    while (seconds_now() < start + config.seconds) {
        call(watcher, OP_WATCH);
        double sent = seconds_now();
        call(writer, operation);
        await(&changed);
        sample_add(&writer->samples, changed_at - sent);
    }
    finish(both, COUNT(both), start);
}

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    interrupted = number;
}

static void time_until_done(struct client *c, enum operation operation)
{
    double sent = seconds_now();

    while (try_call(c, operation) != DONE) {
        if (seconds_now() > sent + PATIENCE_SECONDS)
            errx(1, "the outage does not end");
        sleep_seconds(0.005);
    }
    sample_add(&c->samples, seconds_now() - sent);
}

/* It ends on a write that began after the signal, so an outage is measured in full. */
static void write_until_interrupted(struct client *clients, size_t count, enum operation operation)
{
    double start = seconds_now();
    bool last = false;

    signal(SIGINT, on_interrupt);
    announce_running();
    for (size_t i = 0; !last; i++) {
        last = interrupted;
        time_until_done(&clients[i % count], operation);
        sleep_seconds(0.001);
    }
    finish(clients, count, start);
}

static void run_gap(enum operation operation)
{
    struct client c;

    open_client(&c, config.all_hosts, OP_CREATE);
    load_options.impatient = true;
    write_until_interrupted(&c, 1, operation);
}

static void run_probe(enum operation operation)
{
    write_until_interrupted(open_clients(config.host_count, OP_CREATE), config.host_count,
                            operation);
}

/* A new session for each try keeps the libraries' back-off out of the figure. */
static void run_ready(enum operation operation)
{
    double start = seconds_now();
    struct client c;

    load_options.impatient = true;
    announce_running();
    for (size_t i = 0; seconds_now() < start + PATIENCE_SECONDS; i++, sleep_seconds(0.002)) {
        if (!try_open(&c, config.hosts[i % config.host_count], 0.02))
            continue;
        enum outcome outcome = try_call(&c, operation);
        double ready = seconds_now();
        config.protocol->close(c.session);
        if (outcome == DONE) {
            printf("ready_ms=%.1f\n", (ready - start) * 1e3);
            return;
        }
    }
    errx(1, "no write was accepted");
}

static _Noreturn void usage(void)
{
    fputs(USAGE, stderr);
    exit(2);
}

static void parse_options(int argc, char **argv)
{
    static char name[LOAD_PATH_BYTES / 2];
    size_t size = 100;

    snprintf(name, sizeof name, "/load-%" PRIx64 "-", (uint64_t)clock_wall_ns());
    config.name = name;
    for (int option; (option = getopt(argc, argv, "t:c:w:s:n:p:k:")) != -1;) {
        if (option == 't')
            config.seconds = positive_number(optarg);
        else if (option == 'c')
            config.sessions = (size_t)positive_number(optarg);
        else if (option == 'w')
            config.window = (size_t)positive_number(optarg);
        else if (option == 's')
            size = (size_t)positive_number(optarg);
        else if (option == 'n')
            config.limit = (long)positive_number(optarg);
        else if (option == 'p')
            config.name = optarg;
        else if (option == 'k')
            load_options.keys = optarg;
        else
            usage();
    }
    load_options.value = bytes_of(memset(allocated(malloc(size)), 'v', size), size);
}

int main(int argc, char **argv)
{
    static const struct protocol *const protocols[] = {&native_protocol, &zookeeper_protocol,
                                                       &etcd_protocol};
    static const struct {
        const char *name;
        void (*run)(enum operation operation);
        enum operation operation;
    } workloads[] = {
        {"set", run_lanes, OP_SET},       {"get", run_lanes, OP_GET},
        {"create", run_lanes, OP_CREATE}, {"ephemerals", run_lanes, OP_CREATE_EPHEMERAL},
        {"watch", run_watch, OP_SET},     {"gap", run_gap, OP_SET},
        {"probe", run_probe, OP_SET},     {"ready", run_ready, OP_CREATE},
    };

    parse_options(argc, argv);
    if (argc - optind != 3)
        usage();
    config.all_hosts = argv[optind + 1];
    config.host_count = split_list(config.all_hosts, config.hosts, HOSTS_MAX);
    sem_init(&lane_ended, 0, 0);
    sem_init(&changed, 0, 0);
    for (size_t i = 0; i < COUNT(protocols); i++)
        if (strcmp(argv[optind], protocols[i]->name) == 0)
            config.protocol = protocols[i];
    for (size_t i = 0; config.protocol && i < COUNT(workloads); i++) {
        if (strcmp(argv[optind + 2], workloads[i].name) == 0) {
            workloads[i].run(workloads[i].operation);
            return 0;
        }
    }
    usage();
}
