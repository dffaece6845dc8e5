/* settings.c: checks the flags of `coordd serve`, and turns them into struct settings. */
#include "server/daemon/settings.h"

#include <coord/node.h>

#include "lib/base.h"
#include "lib/text.h"
#include "server/admin/member_text.h"
#include "server/store/directory.h"
#include "server/zk/zk.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    QUOTA_BYTES_MIN = 4096,
    HISTORY_BYTES_MIN = 64 << 10,
    CONNECTIONS_MAX = 1000000,
    MS_A_SECOND = 1000
};

static bool parse_quota(const char *text, uint64_t *bytes, char **error)
{
    return (text_to_size(text, bytes) && *bytes >= QUOTA_BYTES_MIN) ||
           text_fail(error, "--quota takes a size of 4K or more, such as 512M or 8G, not '%s'",
                     text);
}

static bool parse_history(const struct command *c, struct settings *s, char **error)
{
    const char *age = c->flags[FLAG_HISTORY_AGE], *size = c->flags[FLAG_HISTORY_SIZE];
    int64_t ms = 0;
    uint64_t bytes = 0;

    if (age && (!text_to_duration_ms(age, &ms) || ms < MS_A_SECOND))
        return text_fail(
            error, "--history-age takes a time of 1s or more, such as 12h or 30d, not '%s'", age);
    if (size && (!text_to_size(size, &bytes) || (bytes != 0 && bytes < HISTORY_BYTES_MIN)))
        return text_fail(error,
                         "--history-size takes a size of 64K or more, such as 512M, or 0 for no "
                         "history, not '%s'",
                         size);
    if (age)
        snprintf(s->history_age, sizeof s->history_age, "%" PRId64, ms);
    if (size)
        snprintf(s->history_size, sizeof s->history_size, "%" PRIu64, bytes);
    return true;
}

static bool parse_port(const char *flag, const char *text, struct address *address, char **error)
{
    g_autofree char *cause = NULL;

    if (!text)
        return true;
    return (address_parse(text, address, &cause) && !address_is_socket(address)) ||
           text_fail(error, "%s takes HOST:PORT, not '%s'", flag, text);
}

static bool is_zk_root(const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", 0);

    if (path[0] != '/' || strlen(path) > COORD_PATH_BYTES_MAX)
        return false;
    for (char **name = names + 1; strcmp(path, "/") != 0 && *name; name++) {
        if (coord_name_check(bytes_of_text(*name)) != 0)
            return false;
    }
    return true;
}

/* Leaves *ms alone if the flag was not given. */
static bool parse_time(const char *flag, const char *text, int64_t min_ms, uint32_t *ms,
                       char **error)
{
    int64_t given_ms = *ms;

    if (text && (!text_to_duration_ms(text, &given_ms) || given_ms < min_ms ||
                 given_ms > COORD_SESSION_TIMEOUT_MS_MAX))
        return text_fail(error, "%s takes a time from %g s to 1 h, such as 30 or 2m, not '%s'",
                         flag, (double)min_ms / MS_A_SECOND, text);
    *ms = (uint32_t)given_ms;
    return true;
}

static bool parse_zk_times(const struct command *c, struct settings *s, char **error)
{
    s->zk_timeout_ms_min = ZK_TIMEOUT_MS_MIN_DEFAULT;
    s->zk_timeout_ms_max = ZK_TIMEOUT_MS_MAX_DEFAULT;
    if (!parse_time("--zk-min-timeout", c->flags[FLAG_ZK_MIN_TIMEOUT], COORD_SESSION_TIMEOUT_MS_MIN,
                    &s->zk_timeout_ms_min, error) ||
        !parse_time("--zk-max-timeout", c->flags[FLAG_ZK_MAX_TIMEOUT], COORD_SESSION_TIMEOUT_MS_MIN,
                    &s->zk_timeout_ms_max, error) ||
        !parse_time("--zk-container-sweep", c->flags[FLAG_ZK_CONTAINER_SWEEP], 1,
                    &s->zk_container_sweep_ms, error))
        return false;
    return s->zk_timeout_ms_min <= s->zk_timeout_ms_max ||
           text_fail(error, "--zk-min-timeout (%g s) is above --zk-max-timeout (%g s)",
                     (double)s->zk_timeout_ms_min / MS_A_SECOND,
                     (double)s->zk_timeout_ms_max / MS_A_SECOND);
}

static bool parse_zk(const struct command *c, struct settings *s, char **error)
{
    s->zk_insecure = c->flags[FLAG_ZK_INSECURE];
    s->zk_root = c->flags[FLAG_ZK_ROOT];
    if (!c->flags[FLAG_ZK])
        return !(s->zk_root || s->zk_insecure || c->flags[FLAG_ZK_MIN_TIMEOUT] ||
                 c->flags[FLAG_ZK_MAX_TIMEOUT] || c->flags[FLAG_ZK_CONTAINER_SWEEP]) ||
               text_fail(error, "--zk-root, --zk-insecure and the other --zk- flags need --zk");
    if (!s->zk_root)
        s->zk_root = ZK_ROOT_DEFAULT;
    if (!is_zk_root(s->zk_root))
        return text_fail(error, "--zk-root takes a plain, absolute path, not '%s'", s->zk_root);
    if (!s->keys && !s->zk_insecure && !c->flags[FLAG_INSECURE])
        return text_fail(error, "--zk opens a TCP port, which needs --keys DIR or --insecure");
    return parse_port("--zk", c->flags[FLAG_ZK], &s->zk, error) && parse_zk_times(c, s, error);
}

static bool parse_cluster(const struct command *c, struct settings *s, char **error)
{
    g_autofree char *cause = NULL;

    if (!member_list_parse(c->flags[FLAG_CLUSTER], &s->members, &cause))
        return text_fail(error, "--cluster: %s", cause);
    if (!c->flags[FLAG_ID])
        return text_fail(error, "--cluster needs --id, to say which of them this server is");

    const struct member *self = members_find(&s->members, s->id);
    if (!self)
        return text_fail(error, "--id %u is not in --cluster", s->id);
    if (!s->keys && !c->flags[FLAG_INSECURE])
        return text_fail(error, "--cluster uses TCP, which needs --keys DIR (see coordd keygen) "
                                "or an explicit --insecure");
    if (!c->flags[FLAG_LISTEN])
        return address_parse(self->address, &s->clients, error);

    g_autofree char *bound =
        text_format("%s%s", c->flags[FLAG_LISTEN], strrchr(self->address, ':'));
    return (address_parse(bound, &s->clients, &cause) && !address_is_socket(&s->clients)) ||
           text_fail(error, "--listen takes a host without a port, not '%s'",
                     c->flags[FLAG_LISTEN]);
}

static bool parse_lone_server(const struct command *c, struct settings *s, char **error)
{
    g_autofree char *socket = text_format("%s/" DIRECTORY_SOCKET_FILE, s->data);

    if (c->flags[FLAG_ID] || c->flags[FLAG_LISTEN])
        return text_fail(error, "--%s needs --cluster", c->flags[FLAG_ID] ? "id" : "listen");
    members_put(&s->members, &(struct member){.id = s->id, .kind = MEMBER_VOTER});
    return address_parse(socket, &s->clients, error);
}

bool settings_parse(const struct command *command, struct settings *settings, char **error)
{
    char *const *flags = command->flags;
    uint64_t id = 1;

    if (!flags[FLAG_DATA])
        return text_fail(error, "serve needs --data DIR");
    if (flags[FLAG_KEYS] && flags[FLAG_INSECURE])
        return text_fail(error, "give either --keys or --insecure, not both");
    if (!command_number(command, FLAG_ID, 1, UINT32_MAX, &id, error))
        return false;
    *settings =
        (struct settings){.data = flags[FLAG_DATA], .keys = flags[FLAG_KEYS], .id = (uint32_t)id};
    return (flags[FLAG_CLUSTER] ? parse_cluster(command, settings, error)
                                : parse_lone_server(command, settings, error)) &&
           (!flags[FLAG_QUOTA] || parse_quota(flags[FLAG_QUOTA], &settings->quota_bytes, error)) &&
           command_number(command, FLAG_MAX_CONNECTIONS, 1, CONNECTIONS_MAX,
                          &settings->connections_max, error) &&
           parse_port("--metrics", flags[FLAG_METRICS], &settings->metrics, error) &&
           parse_history(command, settings, error) && parse_zk(command, settings, error);
}
