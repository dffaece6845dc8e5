/* serve.c: the server as a process: its signals, its word to systemd, and what it does about a
 * damaged disk. The main thread does nothing else. */
#include "server/daemon/serve.h"

#include "lib/base.h"
#include "lib/text.h"
#include "server/daemon/server.h"
#include "server/store/directory.h"

#include <glib.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum {
    WATCHDOG_MS = 5000,
    HAND_OVER_MS = 3000,
    LAST_CHECKPOINT_MS = 2000,
    EXPIRY_WARNING_MS = 24 * 60 * 60 * 1000,
    MS_A_SECOND = 1000,
    NS_A_MS = 1000000,
    DAMAGED = -1, /* Returned instead of an exit status, for a damaged disk. */
};

static void log_with_time(const char *line)
{
    int64_t now_ms = clock_wall_ns() / NS_A_MS;
    char text[sizeof "2000-01-01T00:00:00"] = "";
    struct tm time;

    (void)strftime(text, sizeof text, "%FT%T", gmtime_r(&(time_t){now_ms / MS_A_SECOND}, &time));
    fprintf(stderr, "%s.%03dZ coordd: %s\n", text, (int)(now_ms % MS_A_SECOND), line);
}

static sigset_t awaited_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SERVER_NEWS_SIGNAL);
    return signals;
}

static void prepare_process(void)
{
    sigset_t signals = awaited_signals();
    struct rlimit files;

    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN); /* A file size limit is then a failed write, like any other. */
    mallopt(M_ARENA_MAX, 1);        /* Threads take turns at one tree: more arenas only waste. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

/* Sleeps with the hub unlocked. Returns the signal, or -1 after wait_ms. */
static int await_signal(struct server *s, int64_t wait_ms)
{
    sigset_t signals = awaited_signals();
    struct timespec wait = {wait_ms / MS_A_SECOND, wait_ms % MS_A_SECOND * NS_A_MS};

    hub_unlock(s->hub);
    int signal = sigtimedwait(&signals, NULL, &wait);
    hub_lock(s->hub);
    return signal;
}

static void reload_keys(struct server *s)
{
    g_autofree char *error = NULL;

    if (!s->keys)
        return;
    if (!tls_keys_reload(&s->keys, &error)) {
        log_line("keeping the old keys: %s", error);
        return;
    }
    if (s->peer_listener)
        listener_set_keys(s->peer_listener, s->keys);
    if (s->native.has_keys)
        listener_set_keys(s->native.listener, s->keys);
    if (s->zk.has_keys)
        listener_set_keys(s->zk.listener, s->keys);
    log_line("reloaded the keys in %s", s->settings->keys);
    tls_keys_warn_of_expiry(s->keys);
}

static void await_stop(struct server *s)
{
    int64_t warning_ms = 0;

    for (int signal = 0; signal != SIGTERM && signal != SIGINT;) {
        if (s->status.failure != ZAB_SOUND)
            return;
        if (signal == SIGHUP)
            reload_keys(s);
        if (s->keys && clock_now_ms() >= warning_ms) {
            tls_keys_warn_of_expiry(s->keys);
            warning_ms = clock_now_ms() + EXPIRY_WARNING_MS;
        }

        uint8_t role = s->status.role;
        hub_suspend(s->hub);
        if (role != ZAB_ELECTING)
            directory_end_refill(s->directory);
        sd_notifyf(0, "READY=1\nWATCHDOG=1\nSTATUS=%s", server_role_name(role));
        hub_resume(s->hub);
        signal = await_signal(s, WATCHDOG_MS);
    }
}

/* The checkpoint is only a courtesy, which makes the next start quick and the tables current. */
static void retire(struct server *s)
{
    int64_t until_ms = clock_now_ms() + HAND_OVER_MS;

    log_line("stopping");
    zab_retire(server_core(s)->zab);
    clients_dismiss(s);
    for (int64_t left_ms; !s->status.retired && (left_ms = until_ms - clock_now_ms()) > 0;)
        await_signal(s, left_ms);

    uint64_t zxid = s->status.applied_zxid;
    until_ms = clock_now_ms() + LAST_CHECKPOINT_MS;
    zab_checkpoint(server_core(s)->zab);
    for (int64_t left_ms;
         s->status.checkpoint_zxid < zxid && (left_ms = until_ms - clock_now_ms()) > 0;)
        await_signal(s, left_ms);
}

static int end_service(struct server *s, char **error)
{
    if (s->status.failure == ZAB_DAMAGED) {
        text_fail(error, "%s no longer reads back as it was written", s->settings->data);
        return DAMAGED;
    }
    if (s->status.failure == ZAB_DIVERGED) {
        text_fail(error,
                  "stopping, because this server's tree differs from the leader's: keep %s for a "
                  "bug report, and start with an empty data directory",
                  s->settings->data);
        return EXIT_DIVERGED;
    }
    sd_notify(0, "STOPPING=1");
    if (s->status.failure != ZAB_REMOVED)
        retire(s);
    return EXIT_SUCCESS;
}

static int serve(struct server *s, char **error)
{
    int result = server_start(s, error);

    if (result != 0)
        return result == -EBADMSG ? DAMAGED : EXIT_FAILURE;
    hub_lock(s->hub);
    if (!getenv("JOURNAL_STREAM"))
        log_sink = log_with_time;
    log_line("server %u of coordfs " COORD_VERSION " listens on %s%s", s->settings->id,
             s->settings->clients.text, s->native.has_keys ? " with TLS" : "");
    if (directory_awaits_refill(s->directory))
        log_line(
            "this server awaits a refill, and founds no cluster while %s/" DIRECTORY_REFILL_FILE
            " exists",
            s->settings->data);
    await_stop(s);
    int status = end_service(s, error);
    hub_unlock(s->hub);
    return status;
}

/* Returns whether to start again, on an empty disk. */
static bool set_damage_aside(const struct settings *settings, int directory, bool can_refill,
                             const char *damage)
{
    g_autofree char *aside = NULL, *error = NULL;

    if (!can_refill) {
        log_line("damaged: %s; the cluster, as far as this server knows it, has no quorum without "
                 "it: restore a backup or, if it has grown, empty the directory and name all "
                 "members in --cluster",
                 damage);
        return false;
    }
    if (!directory_set_aside(directory, &aside, &error)) {
        log_line("damaged: %s; %s", damage, error);
        return false;
    }
    log_line("damaged: %s; moved the files to %s/%s, and refilling from the other servers", damage,
             settings->data, aside);
    return true;
}

/* Damage is mended once. If it comes back in the same process, the disk needs a person. */
static int serve_and_mend(const struct settings *settings, int directory, struct tls_keys **keys)
{
    for (bool has_mended = false;; has_mended = true) {
        struct server server = {.settings = settings, .directory = directory, .keys = *keys};
        g_autofree char *error = NULL;
        int status = serve(&server, &error);
        bool can_refill = server_is_dispensable(&server);

        server_free(&server);
        *keys = server.keys;
        if (status == DAMAGED && !has_mended) {
            if (set_damage_aside(settings, directory, can_refill, error))
                continue;
        } else if (error) {
            log_line("%s", error);
        }
        return status == DAMAGED ? EXIT_FAILURE : status;
    }
}

int run_serve(const struct command *command)
{
    struct settings settings;
    struct tls_keys *keys = NULL;
    char *error = NULL;

    if (!settings_parse(command, &settings, &error))
        return command_fail(EXIT_USAGE, error);
    if (settings.keys && !(keys = tls_keys_load(settings.keys, true, &error)))
        return command_fail(EXIT_FAILURE, error);
    prepare_process();

    int directory = directory_lock(settings.data, &error);
    if (directory >= 0 && !directory_has_room(directory))
        text_fail(&error, "the disk of %s is full: make room, but delete no file of the server's",
                  settings.data);

    int status =
        error ? command_fail(EXIT_FAILURE, error) : serve_and_mend(&settings, directory, &keys);
    tls_keys_release(keys);
    return status;
}
