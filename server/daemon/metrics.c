/* metrics.c: what the server measures, and the names it goes by. */
#include "server/daemon/server.h"

#include "lib/base.h"
#include "server/service/service.h"
#include "server/tree/tree.h"

#include <inttypes.h>

enum { FIRST_BOUND_NS = 125000, NS_A_SECOND = 1000000000 };

struct metric {
    const char *name, *help;
    uint64_t value;
};

int64_t metrics_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_A_SECOND + now.tv_nsec;
}

static int64_t bound_ns(size_t bucket)
{
    return (int64_t)FIRST_BOUND_NS << bucket;
}

void histogram_add(struct histogram *h, int64_t took_ns)
{
    size_t bucket = 0;

    while (bucket < HISTOGRAM_BUCKETS && took_ns > bound_ns(bucket))
        bucket++;
    h->counts[bucket]++;
    h->sum_ns += took_ns;
}

void metrics_time_commits(struct metrics *m, const struct zab_status *status)
{
    if (status->role == ZAB_ELECTING) {
        m->timed_zxid = 0;
        return;
    }
    if (m->timed_zxid != 0 && status->applied_zxid >= m->timed_zxid) {
        histogram_add(&m->commits, metrics_now_ns() - m->timed_since_ns);
        m->timed_zxid = 0;
    }
    if (m->timed_zxid == 0 && status->last_zxid > status->applied_zxid) {
        m->timed_zxid = status->last_zxid;
        m->timed_since_ns = metrics_now_ns();
    }
}

static void print_heading(FILE *to, const char *name, const char *type, const char *help)
{
    fprintf(to, "# HELP coordfs_%s %s\n# TYPE coordfs_%s %s\n", name, help, name, type);
}

static void print_all(FILE *to, const char *type, const struct metric *metrics, size_t count)
{
    for (const struct metric *m = metrics; m < metrics + count; m++) {
        print_heading(to, m->name, type, m->help);
        fprintf(to, "coordfs_%s %" PRIu64 "\n", m->name, m->value);
    }
}

static void print_histogram(FILE *to, const char *name, const char *help, const struct histogram *h)
{
    uint64_t count = 0;

    print_heading(to, name, "histogram", help);
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        count += h->counts[i];
        fprintf(to, "coordfs_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name,
                (double)bound_ns(i) / NS_A_SECOND, count);
    }
    count += h->counts[HISTOGRAM_BUCKETS];
    fprintf(to, "coordfs_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    fprintf(to, "coordfs_%s_sum %.9f\n", name, (double)h->sum_ns / NS_A_SECOND);
    fprintf(to, "coordfs_%s_count %" PRIu64 "\n", name, count);
}

static void print_replication(struct server *s, FILE *to)
{
    const struct zab_status *z = &s->status;
    const struct metric gauges[] = {
        {"server_id", "This server's id.", z->id},
        {"serving", "1 while it serves clients.", z->role != ZAB_ELECTING},
        {"leader_id", "The leader's id, or 0.", z->leader},
        {"epoch", "The number of the present leadership.", z->epoch},
        {"zxid", "The last change that it applied.", z->applied_zxid},
        {"lag_entries", "Changes that are committed and not yet applied here.", z->lag},
        {"members", "Servers in the cluster.", zab_members(s->core->zab)->count},
        {"voters", "Servers in the cluster that vote.",
         members_voter_count(zab_members(s->core->zab))},
        {"followers", "On the leader, the servers that are in step with it.", z->followers},
        {"log_bytes", "The size of its log.", z->log_bytes},
        {"disk_failing", "1 while its disk refuses writes.", z->disk_error != 0},
    };
    const struct metric counters[] = {
        {"elections_total", "Elections that it has taken part in.", z->elections},
        {"snapshots_sent_total", "Whole trees sent to other servers.", z->snapshots_sent},
        {"snapshots_installed_total", "Whole trees taken from a leader.", z->snapshots_installed},
        {"digests_compared_total", "Comparisons of its tree with the leader's.",
         z->digests_compared},
    };

    print_heading(to, "role", "gauge", "1 for the role that it has.");
    for (int role = ZAB_ELECTING; role <= ZAB_LEADER; role++)
        fprintf(to, "coordfs_role{role=\"%s\"} %d\n", server_role_name(role), z->role == role);
    print_all(to, "gauge", gauges, COUNT(gauges));
    print_all(to, "counter", counters, COUNT(counters));
    print_histogram(to, "commit_seconds", "From a change entering its log to being applied.",
                    &s->metrics.commits);
    print_histogram(to, "fsync_seconds", "One write to its log, with the sync.",
                    &s->metrics.fsyncs);
}

static void print_history(const struct past_summary *h, FILE *to)
{
    const struct metric gauges[] = {
        {"history_bytes", "The size of the history, as its limit counts it.", h->bytes},
        {"history_limit_bytes", "The limit on that size, or 0 if history is off.", h->limits.bytes},
        {"history_oldest_seconds", "The oldest moment that is kept, in seconds since 1970.",
         (uint64_t)MAX(h->oldest_ns, 0) / NS_A_SECOND},
        {"purge_pending", "1 while purged values are still in its files.",
         h->purged_zxid > h->scrubbed_zxid},
    };

    print_all(to, "gauge", gauges, COUNT(gauges));
}

static void print_service(struct service *service, FILE *to)
{
    struct service_counters c = service_counters(service);
    struct tree_usage tree = tree_usage(service_tree(service));
    const struct metric gauges[] = {
        {"nodes", "Nodes in the tree.", tree.nodes},
        {"ephemerals", "Ephemeral nodes in the tree.", tree.ephemerals},
        {"sessions", "Sessions in the cluster.", tree.sessions},
        {"locks", "Holders of locks and waiters for them.", tree.locks},
        {"used_bytes", "The size of the tree, as the quota counts it.", tree.used_bytes},
        {"quota_bytes", "The limit on that size.", tree.quota_bytes},
        {"connections", "Clients connected to this server.", c.connections},
        {"watches", "Subscriptions and watches of those clients.", c.watches},
        {"pending_requests", "Their writes that wait for a commit.", c.pending},
        {"buffered_bytes", "Their unread input and unsent output.", c.buffered_bytes},
    };
    const struct metric counters[] = {
        {"transactions_total", "Transactions that its clients submitted.", c.transactions},
        {"refused_connections_total", "Clients refused at the limit.", c.refused},
        {"dropped_connections_total", "Clients dropped for being slow or silent.", c.dropped},
        {"expired_sessions_total", "Sessions that it expired as the leader.", c.expiries},
    };

    print_all(to, "gauge", gauges, COUNT(gauges));
    print_all(to, "counter", counters, COUNT(counters));
}

void metrics_print(struct server *s, FILE *to)
{
    print_heading(to, "build_info", "gauge", "The version of coordd.");
    fputs("coordfs_build_info{version=\"" COORD_VERSION "\"} 1\n", to);
    print_replication(s, to);
    print_history(&s->historian.summary, to);
    print_service(s->core->service, to);
    if (s->keys) {
        struct metric expiry = {"certificate_expiry_timestamp_seconds",
                                "When its certificate or an authority's expires.",
                                (uint64_t)tls_keys_expiry(s->keys)};

        print_all(to, "gauge", &expiry, 1);
    }
}
