/* service.c: the handlers for zab and the tree, and the work of each turn. */
#include "server/service/state.h"
#include "server/watch/watch.h"

#include <inttypes.h>
#include <stdlib.h>

enum { TIDY_EVERY_MS = 1000, TIDY_IN_ELECTION_EVERY_MS = 100 };

static void on_changed(void *context, const struct tree_change *change)
{
    struct service *s = context;

    watch_table_notify(s->watches, service_tree(s), change);
}

static void on_session_opened(void *context, const struct session_record *session)
{
    struct service *s = context;
    struct service_client *c = g_hash_table_lookup(s->by_session, &session->id);

    leader_on_session(s, session);
    if (c && c->client == 0)
        client_mark_ended(c, -TREE_EMOVED);
}

/* A client that closes its session hears of the end once all of it is done. Any other hears at
 * once, so that it does not take the loss of its ephemerals for somebody's removal of them. */
static void on_session_ended(void *context, const struct session_record *session, bool is_last_step)
{
    struct service *s = context;
    struct service_client *c = g_hash_table_lookup(s->by_session, &session->id);

    if (is_last_step)
        leader_on_session_end(s, session->id);
    else
        leader_on_session(s, session);
    if (c && (is_last_step || !c->closing))
        client_mark_ended(c, c->closing ? 0 : -COORD_EEXPIRED);
}

/* A wanted setting is proposed only until it has been in force once, so servers never fight over
 * one. */
static void on_setting(void *context, enum tree_setting setting, struct bytes value)
{
    char **wanted = &((struct service *)context)->wanted_settings[setting];

    if (*wanted && bytes_equal(bytes_of_text(*wanted), value))
        g_clear_pointer(wanted, g_free);
}

static const struct tree_observer observer = {
    .changed = on_changed,
    .session_opened = on_session_opened,
    .session_ended = on_session_ended,
    .setting_changed = on_setting,
    .key_changed = keys_on_change,
};

void service_submit_own(struct service *s, const struct tree_entry *entry)
{
    if (tree_entry_rules(entry) > tree_rules(service_tree(s)))
        return;
    s->scratch.len = 0;
    tree_entry_encode(&s->scratch, entry);
    zab_submit(s->zab, buffer_bytes(&s->scratch));
}

static void propose_settings(struct service *s)
{
    for (int setting = TREE_QUOTA; setting < TREE_SETTING_END; setting++) {
        on_setting(s, setting, tree_setting(service_tree(s), setting));
        if (s->wanted_settings[setting])
            service_submit_own(
                s, &(struct tree_entry){.kind = TREE_SET,
                                        .setting = (uint8_t)setting,
                                        .value = bytes_of_text(s->wanted_settings[setting])});
    }
}

static void announce_rules(struct service *s)
{
    struct service_client *c;

    log_line("the cluster now follows rules %" PRIu32, tree_rules(service_tree(s)));
    TAILQ_FOREACH (c, &s->clients, in_all) {
        if (c->phase != CLIENT_OPEN)
            continue;
        keys_bind_session(c);
        if (c->handlers.rules_raised)
            c->handlers.rules_raised(c->context);
    }
    if (s->serving)
        propose_settings(s);
}

static void on_apply(void *context, uint64_t zxid, int64_t wall_ns, struct bytes entry)
{
    struct service *s = context;
    struct tree_outcome outcome;
    struct pending ours;
    uint32_t rules = tree_rules(service_tree(s));

    if (tree_apply(service_tree(s), zxid, wall_ns, entry, &outcome) != 0) {
        log_line("entry %" PRIu64 " is from a newer version: upgrade this server", zxid);
        exit(EXIT_FAILURE);
    }
    series_add(&s->entry_sizes, (int64_t)entry.len);
    if (entry.len > 0 && entry.at[0] == TREE_SWEEP)
        s->leadership.sweeping = false;
    if (tree_rules(service_tree(s)) != rules)
        announce_rules(s);
    if (pending_take(s, entry, &ours))
        client_applied(&ours, &outcome);
    clients_end(s);
}

/* Watchers have missed changes, and front ends may point into parts of the old tree. */
static void on_installed(void *context)
{
    struct service *s = context;
    struct connection *c;

    TAILQ_FOREACH (c, &s->connections, in_all)
        if (c->established)
            connection_finish(c);
    connections_run_woken(s);
    tree_observe(service_tree(s), &observer, s);
}

static void on_serving_changed(void *context)
{
    struct service *s = context;

    s->serving = zab_is_serving(s->zab);
    leader_end(s);
    rounds_restart(s);
    if (!s->serving)
        return;
    if (zab_is_leader(s->zab))
        leader_begin(s);
    propose_settings(s);
    pending_restart(s);
}

static void on_members_changed(void *context)
{
    struct service *s = context;
    struct service_client *c;

    TAILQ_FOREACH (c, &s->clients, in_all)
        if (c->phase == CLIENT_OPEN && c->handlers.members_changed)
            c->handlers.members_changed(c->context);
}

static void on_message_for_leader(void *context, uint32_t from, struct bytes message)
{
    leader_on_question(context, from, message);
}

static void on_message_from_leader(void *context, struct bytes message)
{
    rounds_on_answer(context, message);
}

static void on_round_confirmed(void *context, uint64_t round)
{
    leader_on_round(context, round);
}

struct service *service_new(struct zab *zab, struct replica *replica,
                            const struct service_options *options)
{
    struct service *s = allocated(malloc(sizeof *s));

    *s = (struct service){.zab = zab,
                          .replica = replica,
                          .watches = watch_table_new(),
                          .options = *options,
                          .logged_ms = INT64_MIN,
                          .by_session = g_hash_table_new(g_int64_hash, g_int64_equal),
                          /* An answer may be meant for this server's previous run. */
                          .rounds.ticket = options->seed};
    if (options->connections_max == 0)
        s->options.connections_max = SERVICE_CONNECTIONS_MAX;
    if (options->buffer_bytes_max == 0)
        s->options.buffer_bytes_max = SERVICE_BUFFER_BYTES_MAX;
    if (options->quota_bytes != 0)
        s->wanted_settings[TREE_QUOTA] = g_strdup_printf("%" PRIu64, options->quota_bytes);
    if (options->container_patience_ms != 0)
        s->wanted_settings[TREE_CONTAINER_PATIENCE] =
            g_strdup_printf("%" PRIu64, options->container_patience_ms);
    if (options->ending_step != 0)
        s->wanted_settings[TREE_ENDING_STEP] = g_strdup_printf("%" PRIu64, options->ending_step);
    s->wanted_settings[TREE_ZK_ROOT] = g_strdup(options->zk_root);
    if (options->history_age && *options->history_age)
        s->wanted_settings[TREE_HISTORY_AGE] = g_strdup(options->history_age);
    if (options->history_size && *options->history_size)
        s->wanted_settings[TREE_HISTORY_SIZE] = g_strdup(options->history_size);
    TAILQ_INIT(&s->connections);
    TAILQ_INIT(&s->changed);
    TAILQ_INIT(&s->woken);
    TAILQ_INIT(&s->clients);
    TAILQ_INIT(&s->rounds.wishing);
    TAILQ_INIT(&s->rounds.asked);

    replica->on_installed = on_installed;
    replica->installed_context = s;
    zab_set_handlers(zab, &(struct zab_handlers){
                              .context = s,
                              .apply = on_apply,
                              .serving_changed = on_serving_changed,
                              .members_changed = on_members_changed,
                              .message_for_leader = on_message_for_leader,
                              .message_from_leader = on_message_from_leader,
                              .round_confirmed = on_round_confirmed,
                          });
    tree_observe(service_tree(s), &observer, s);
    return s;
}

void service_free(struct service *s)
{
    while (!TAILQ_EMPTY(&s->connections))
        connection_close(TAILQ_FIRST(&s->connections));
    pending_restart(s);
    leader_end(s);
    watch_table_free(s->watches);
    g_hash_table_unref(s->by_session);
    for (size_t i = 0; i < COUNT(s->wanted_settings); i++)
        g_free(s->wanted_settings[i]);
    buffer_free(&s->scratch);
    buffer_free(&s->sink);
    buffer_free(&s->pending);
    buffer_free(&s->rounds.refused);
    free(s);
}

static void announce_step(struct service *s)
{
    struct service_client *c;

    if (s->in_step == service_is_serving(s))
        return;
    s->in_step = !s->in_step;
    s->in_step_changed_ms = zab_awake_ms(s->zab);
    s->tidy_ms = MIN(s->tidy_ms, service_now_ms(s) + TIDY_IN_ELECTION_EVERY_MS);
    TAILQ_FOREACH (c, &s->clients, in_all) {
        if (s->in_step)
            connection_wake(c->connection);
        else if (c->phase != CLIENT_OVER && c->handlers.waiting)
            c->handlers.waiting(c->context);
    }
}

/* A ZooKeeper client cannot be told to go elsewhere, and its session runs out while it waits. */
static bool has_waited_enough(const struct service *s, const struct service_client *c)
{
    return (c->client == 0 && c->phase < CLIENT_OPEN && service_is_stranded(s)) ||
           zab_awake_ms(s->zab) - MAX(s->in_step_changed_ms, c->attached_ms) >= SERVICE_PATIENCE_MS;
}

static void tidy(struct service *s)
{
    struct service_client *c;

    s->tidy_ms = service_now_ms(s) + TIDY_EVERY_MS;
    connections_tidy(s);
    if (!s->serving)
        pending_restart(s);
    if (s->in_step)
        return;
    if (!service_is_stranded(s))
        s->tidy_ms = service_now_ms(s) + TIDY_IN_ELECTION_EVERY_MS;
    TAILQ_FOREACH (c, &s->clients, in_all)
        if (has_waited_enough(s, c))
            connection_finish(c->connection);
}

bool service_has_work(const struct service *s)
{
    return !TAILQ_EMPTY(&s->woken) || rounds_due_ms(s) <= service_now_ms(s) ||
           s->in_step != service_is_serving(s);
}

int64_t service_flush(struct service *s)
{
    announce_step(s);
    if (service_now_ms(s) >= s->tidy_ms)
        tidy(s);
    rounds_finish(s);
    clients_wake_starved(s);
    connections_run_woken(s);
    rounds_ask(s);

    int64_t leader_ms = leader_flush(s), rounds_ms = rounds_due_ms(s);
    if (!TAILQ_EMPTY(&s->woken))
        return service_now_ms(s);
    return MIN(MIN(leader_ms, rounds_ms), TAILQ_EMPTY(&s->connections) ? INT64_MAX : s->tidy_ms);
}

struct service_counters service_counters(const struct service *s)
{
    struct service_counters counters = s->counters;

    counters.watches = watch_table_count(s->watches);
    return counters;
}

bool service_is_serving(const struct service *s)
{
    return s->serving && zab_is_current(s->zab);
}

int64_t service_steady_ms(const struct service *s)
{
    return s->in_step == service_is_serving(s) ? zab_awake_ms(s->zab) - s->in_step_changed_ms : 0;
}

bool service_is_stranded(const struct service *s)
{
    return !service_is_serving(s) && service_steady_ms(s) >= SERVICE_ELECTION_MS;
}

struct series *service_entry_sizes(struct service *s)
{
    return &s->entry_sizes;
}

uint64_t service_zxid(const struct service *s)
{
    return MAX(zab_applied_zxid(s->zab), tree_zxid(service_tree(s)));
}

int64_t service_now_ms(const struct service *s)
{
    return zab_now_ms(s->zab);
}

int64_t service_wall_ns(const struct service *s)
{
    return zab_wall_ns(s->zab);
}

struct tree *service_tree(const struct service *s)
{
    return s->replica->tree;
}

struct watch_table *service_watches(const struct service *s)
{
    return s->watches;
}

struct past_lane *service_past_lane(const struct service *s)
{
    return &s->replica->past;
}

struct zab *service_zab(const struct service *s)
{
    return s->zab;
}
