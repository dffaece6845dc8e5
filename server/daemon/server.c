/* server.c: puts a server together, and flushes its core at the end of each of the hub's runs. */
#include "server/daemon/server.h"

#include "lib/base.h"
#include "lib/text.h"
#include "server/service/service.h"
#include "server/store/directory.h"

#include <stdlib.h>

enum { FLUSHES_A_RUN_MAX = 4 }; /* A long answer to a fast reader must let other input in. */

struct core *server_core(struct server *s)
{
    zab_set_time(s->core->zab, clock_now_ms(), clock_wall_ns());
    return s->core;
}

const char *server_role_name(int role)
{
    static const char *const names[] = {[ZAB_ELECTING] = "electing",
                                        [ZAB_FOLLOWER] = "follower",
                                        [ZAB_OBSERVER] = "observer",
                                        [ZAB_LEADER] = "leader"};

    return names[role];
}

bool server_is_dispensable(const struct server *s)
{
    const struct members *members = zab_members(s->core->zab);

    return members_voter_count(members) - members_has_voter(members, s->settings->id) >=
           members_quorum(members);
}

static void update_status(struct server *s)
{
    struct zab_status before = s->status;

    s->status = zab_status(s->core->zab);
    metrics_time_commits(&s->metrics, &s->status);
    if (s->status.role != before.role || s->status.failure != before.failure ||
        s->status.retired != before.retired || s->status.checkpoint_zxid != before.checkpoint_zxid)
        pthread_kill(s->main_thread, SERVER_NEWS_SIGNAL);
}

static int64_t settle(void *context)
{
    struct server *s = context;
    int64_t deadline_ms = 0;

    if (!s->is_running)
        return INT64_MAX;
    for (int flushes = 0; flushes < FLUSHES_A_RUN_MAX; flushes++) {
        int64_t due_ms = core_flush(server_core(s));

        clients_serve(s);
        if (!service_has_work(s->core->service)) {
            deadline_ms = due_ms;
            break;
        }
    }
    update_status(s);
    historian_wake_if_needed(s);
    return deadline_ms;
}

static const struct hub_handlers hub_handlers = {
    .settle = settle, .has_work = disks_have_log_work, .work = disks_work_on_log};

static struct core *new_core(struct server *s)
{
    struct service_options service = {
        .quota_bytes = s->settings->quota_bytes,
        .history_age = s->settings->history_age,
        .history_size = s->settings->history_size,
        .zk_root = s->settings->zk_root,
        .container_patience_ms = s->settings->zk_container_sweep_ms,
        .connections_max = (uint32_t)s->settings->connections_max,
    };
    struct core_options options = {
        .id = s->settings->id,
        .members = &s->settings->members,
        .joins_only = directory_awaits_refill(s->directory),
        .keeps_past = true,
        .driver = {s, peers_dial, peers_send, peers_close, disks_take_log_write,
                   disks_take_tree_job},
        .service = &service,
    };

    arc4random_buf(&service.seed, sizeof service.seed);
    arc4random_buf(&options.seed, sizeof options.seed);
    return core_new(&options);
}

/* The stored list of members overrides the flags, so the two must at least be of one kind. */
static bool check_members(const struct server *s, char **error)
{
    const struct members *stored = zab_members(s->core->zab);
    bool was_alone = stored->count == 1 && stored->at[0].address[0] == '\0';

    if (was_alone == address_is_socket(&s->settings->clients))
        return true;
    if (was_alone)
        return text_fail(error,
                         "%s was made without --cluster: to move its tree into a cluster, use "
                         "backup and restore",
                         s->settings->data);
    return text_fail(error, "%s belongs to a cluster: give --id and --cluster", s->settings->data);
}

static int start_core(struct server *s, char **error)
{
    struct disk_promise promise;
    int result = disks_load(s, &promise, error);

    if (result != 0)
        return result;
    if (core_start(server_core(s), promise) != 0) {
        text_fail(error, "%s: its log and its checkpoint do not fit together", s->settings->data);
        return -EBADMSG;
    }
    return check_members(s, error) ? historian_load(s, error) : -EINVAL;
}

int server_start(struct server *s, char **error)
{
    s->main_thread = pthread_self();
    s->core = new_core(s);

    int result = start_core(s, error);
    if (result != 0)
        return result;
    s->hub = hub_new(&hub_handlers, s);
    s->is_running = peers_listen(s, error) && clients_listen(s, error) && metrics_listen(s, error);
    if (s->is_running) {
        disks_start(s);
        historian_start(s);
    } else {
        clients_dismiss(s);
    }
    hub_unlock(s->hub);
    return s->is_running ? 0 : -EADDRNOTAVAIL;
}

void server_free(struct server *s)
{
    if (s->hub) {
        hub_lock(s->hub);
        clients_dismiss(s);
        hub_unlock(s->hub);
        historian_stop(s);
        disks_stop(s);
        hub_free(s->hub);
    }
    core_free(s->core);
    zk_port_free(s->zk_port);
    buffer_free(&s->native.last_words);
    peers_free(s);
    disks_close(s);
    historian_close(s);
}
