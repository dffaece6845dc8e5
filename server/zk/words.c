/* The four-letter words that monitoring scripts send in place of a session. */
#include "server/zk/link.h"

#include "lib/base.h"
#include "server/core/core.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* Clients choose their features by the number in front. */
#define VERSION "3.8.0-coordfs-" COORD_VERSION

__attribute__((format(printf, 2, 3))) static void say(struct zk_link *l, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    int len = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    buffer_put(connection_writer(l->connection), text, MIN((size_t)len, sizeof text - 1));
}

static const char *mode_of(const struct zk_link *l)
{
    const struct core *core = service_core(l->service);
    uint8_t role = core_status(core).role;

    if (role == ZAB_LEADER)
        return core_members(core)->count > 1 ? "leader" : "standalone";
    return role == ZAB_OBSERVER ? "observer" : "follower";
}

static void say_summary(struct zk_link *l)
{
    struct service_counters counters = service_counters(l->service);

    say(l,
        "Connections: %" PRIu64 "\nOutstanding: %" PRIu64 "\nZxid: 0x%" PRIx64
        "\nMode: %s\nNode count: %" PRIu64 "\n",
        counters.connections, counters.pending, service_zxid(l->service), mode_of(l),
        tree_usage(service_tree(l->service)).nodes);
}

static void word_srvr(struct zk_link *l)
{
    say(l, "Zookeeper version: " VERSION "\n");
    say_summary(l);
}

static void word_stat(struct zk_link *l)
{
    say(l, "Zookeeper version: " VERSION "\nClients:\n /%s\n\n", connection_remote(l->connection));
    say_summary(l);
}

static void word_mntr(struct zk_link *l)
{
    struct service_counters counters = service_counters(l->service);
    struct tree_usage usage = tree_usage(service_tree(l->service));
    struct zab_status status = core_status(service_core(l->service));
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {
        {"num_alive_connections", counters.connections},
        {"outstanding_requests", counters.pending},
        {"znode_count", usage.nodes},
        {"watch_count", counters.watches},
        {"ephemerals_count", usage.ephemerals},
        {"approximate_data_size", usage.used_bytes},
        {"global_sessions", usage.sessions},
    };

    say(l, "zk_version\t" VERSION "\nzk_server_state\t%s\n", mode_of(l));
    for (size_t i = 0; i < COUNT(figures); i++)
        say(l, "zk_%s\t%" PRIu64 "\n", figures[i].name, figures[i].value);
    if (status.role == ZAB_LEADER)
        say(l, "zk_synced_followers\t%" PRIu32 "\n", status.followers);
}

static void word_conf(struct zk_link *l)
{
    say(l, "minSessionTimeout=%d\nmaxSessionTimeout=%d\nserverId=%" PRIu32 "\n",
        COORD_SESSION_TIMEOUT_MS_MIN, COORD_SESSION_TIMEOUT_MS_MAX,
        core_status(service_core(l->service)).id);
}

static void word_envi(struct zk_link *l)
{
    say(l, "Environment:\nzookeeper.version=" VERSION "\ncoordfs.version=" COORD_VERSION "\n");
}

static void word_ruok(struct zk_link *l)
{
    say(l, "imok");
}

static void word_isro(struct zk_link *l)
{
    say(l, service_is_serving(l->service) ? "rw" : "ro");
}

bool zk_answer_word(struct zk_link *l, struct bytes word)
{
    static const struct {
        const char *word;
        void (*answer)(struct zk_link *l);
        bool needs_leader;
    } words[] = {
        {"ruok", word_ruok, false}, {"isro", word_isro, false}, {"envi", word_envi, false},
        {"conf", word_conf, false}, {"srvr", word_srvr, true},  {"stat", word_stat, true},
        {"mntr", word_mntr, true},
    };

    for (size_t i = 0; i < word.len; i++)
        if (word.at[i] < 'a' || word.at[i] > 'z')
            return false;
    for (size_t i = 0; i < COUNT(words); i++) {
        if (!bytes_equal(word, bytes_of_text(words[i].word)))
            continue;
        if (words[i].needs_leader && !service_is_serving(l->service))
            say(l, "This ZooKeeper instance is not currently serving requests\n");
        else
            words[i].answer(l);
        return true;
    }
    say(l, "%.*s is not a word that coordd answers.\n", (int)word.len, (const char *)word.at);
    return true;
}
