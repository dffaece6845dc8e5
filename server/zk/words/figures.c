/* figures.c: the words that give the server's figures. They count the port's clients and its
 * subtree, as the ZooKeeper that it replaces would. */
#include "server/zk/words/words.h"

#include "lib/base.h"
#include "server/zab/zab.h"

/* /zookeeper and its two children. ZooKeeper also counts its root twice, and those who move a tree
 * compare the two servers' counts. */
enum { MADE_UP_NODES = 4 };

struct figure {
    const char *name;
    int64_t value;
};

struct link_counts {
    int64_t connections, outstanding, syncing;
};

static struct link_counts count_links(const struct zk_port *port)
{
    struct link_counts counts = {0};
    const struct zk_link *client;

    TAILQ_FOREACH (client, &port->links, in_port) {
        counts.connections++;
        counts.outstanding += client->queued;
        counts.syncing += client->state == ZK_LINK_SYNCING;
    }
    return counts;
}

static bool is_standalone(const struct zk_link *l)
{
    return zab_members(service_zab(l->service))->count == 1;
}

static bool leads_others(const struct zk_link *l)
{
    return zab_status(service_zab(l->service)).role == ZAB_LEADER && !is_standalone(l);
}

static const char *mode_of(const struct zk_link *l)
{
    uint8_t role = zab_status(service_zab(l->service)).role;

    if (role == ZAB_LEADER)
        return is_standalone(l) ? "standalone" : "leader";
    return role == ZAB_OBSERVER ? "observer" : "follower";
}

/* ZooKeeper gives -1 for sizes until it has seen one. */
static struct series sizes_or_none(const struct series *sizes)
{
    return sizes->count > 0 ? *sizes : (struct series){.last = -1, .min = -1, .max = -1};
}

static void say_summary(struct zk_link *l, bool with_clients)
{
    const struct zk_traffic *traffic = &l->port->traffic;
    struct link_counts links = count_links(l->port);
    struct series proposals = sizes_or_none(service_entry_sizes(l->service));
    struct zk_host host = word_host(l);

    word_say_version(l, "Zookeeper version: ", &host);
    if (with_clients) {
        word_say(l, "Clients:\n");
        word_say_connections(l, false);
    }
    word_say(l, "Latency min/avg/max: %" PRId64 "/%.4f/%" PRId64 "\n", traffic->latency_ms.min,
             series_mean(&traffic->latency_ms), traffic->latency_ms.max);
    word_say(l, "Received: %" PRIu64 "\nSent: %" PRIu64 "\n", traffic->received, traffic->sent);
    word_say(l, "Connections: %" PRId64 "\nOutstanding: %" PRId64 "\n", links.connections,
             links.outstanding);
    word_say(l, "Zxid: 0x%" PRIx64 "\nMode: %s\nNode count: %" PRIu64 "\n",
             service_zxid(l->service), mode_of(l),
             tree_usage(service_tree(l->service)).zk.nodes + MADE_UP_NODES);
    if (leads_others(l))
        word_say(l, "Proposal sizes last/min/max: %" PRId64 "/%" PRId64 "/%" PRId64 "\n",
                 proposals.last, proposals.min, proposals.max);
}

void word_srvr(struct zk_link *l)
{
    say_summary(l, false);
}

void word_stat(struct zk_link *l)
{
    say_summary(l, true);
}

static void say_figures(struct zk_link *l, const struct figure *figures, size_t count)
{
    for (size_t i = 0; i < count; i++)
        word_say(l, "zk_%s\t%" PRId64 "\n", figures[i].name, figures[i].value);
}

static void say_leader_figures(struct zk_link *l, struct link_counts links)
{
    struct zab_status status = zab_status(service_zab(l->service));
    struct series proposals = sizes_or_none(service_entry_sizes(l->service));
    const struct figure figures[] = {
        {"learners", status.followers},
        {"followers", status.followers}, /* ZooKeeper's name for `learners` before 3.6. */
        {"synced_followers", status.voting_followers},
        {"synced_non_voting_followers", 0},
        {"synced_observers", status.followers - status.voting_followers},
        {"pending_syncs", links.syncing},
        {"leader_uptime", service_steady_ms(l->service)},
        {"last_proposal_size", proposals.last},
        {"max_proposal_size", proposals.max},
        {"min_proposal_size", proposals.min},
    };

    say_figures(l, figures, COUNT(figures));
}

static void say_ensemble_figures(struct zk_link *l)
{
    const struct zab *zab = service_zab(l->service);
    uint8_t role = zab_status(zab).role;
    const char *doing = role == ZAB_LEADER     ? "leading"
                        : role == ZAB_OBSERVER ? "observing"
                                               : "following";

    word_say(l, "zk_peer_state\t%s - broadcast\nzk_quorum_size\t%" PRIu32 "\n", doing,
             members_voter_count(zab_members(zab)));
}

/* The first lines come in the order of ZooKeeper 3.4, the last release to have a fixed order. */
void word_mntr(struct zk_link *l)
{
    const struct zk_port *port = l->port;
    struct link_counts links = count_links(port);
    struct tree_zk_usage usage = tree_usage(service_tree(l->service)).zk;
    struct series replies = sizes_or_none(&port->reply_bytes);
    struct zk_host host = word_host(l);
    const struct figure of_traffic[] = {
        {"max_latency", port->traffic.latency_ms.max},
        {"min_latency", port->traffic.latency_ms.min},
        {"packets_received", (int64_t)port->traffic.received},
        {"packets_sent", (int64_t)port->traffic.sent},
        {"num_alive_connections", links.connections},
        {"outstanding_requests", links.outstanding},
    };
    const struct figure of_server[] = {
        {"znode_count", (int64_t)usage.nodes + MADE_UP_NODES},
        {"watch_count", (int64_t)watch_table_path_counts(service_watches(l->service)).watches},
        {"ephemerals_count", (int64_t)usage.ephemerals},
        {"approximate_data_size", (int64_t)usage.bytes},
        {"open_file_descriptor_count", (int64_t)host.open_files},
        {"max_file_descriptor_count", (int64_t)host.open_files_max},
        {"uptime", service_now_ms(l->service) - port->started_ms},
        {"global_sessions", (int64_t)usage.sessions},
        {"local_sessions", 0},
        {"auth_failed_count", (int64_t)port->refused_credentials},
        {"last_client_response_size", replies.last},
        {"max_client_response_size", replies.max},
        {"min_client_response_size", replies.min},
    };

    word_say_version(l, "zk_version\t", &host);
    word_say(l, "zk_avg_latency\t%.4f\n", series_mean(&port->traffic.latency_ms));
    say_figures(l, of_traffic, COUNT(of_traffic));
    word_say(l, "zk_server_state\t%s\n", mode_of(l));
    say_figures(l, of_server, COUNT(of_server));
    if (!is_standalone(l))
        say_ensemble_figures(l);
    if (leads_others(l))
        say_leader_figures(l, links);
}

void word_wchs(struct zk_link *l)
{
    struct path_watch_counts counts = watch_table_path_counts(service_watches(l->service));

    word_say(l, "%zu connections watching %zu paths\nTotal watches:%zu\n", counts.data_watchers,
             counts.data_paths, counts.data_watches);
}

void word_srst(struct zk_link *l)
{
    l->port->traffic = (struct zk_traffic){0};
    l->port->reply_bytes = *service_entry_sizes(l->service) = (struct series){0};
    word_say(l, "Server stats reset.\n");
}
