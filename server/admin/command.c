/* command.c: parses a verb's flags and operands, and fills in the rest from the config file. */
#include "server/admin/command.h"

#include "lib/base.h"
#include "lib/config.h"
#include "lib/text.h"
#include "server/admin/member_text.h"
#include "server/store/directory.h"

#include <getopt.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { FIRST_CODE = 256 }; /* Past the codes of short options. */

#define VALUED(flag, name) [flag] = {name, required_argument, NULL, FIRST_CODE + (flag)}
#define SWITCH(flag, name) [flag] = {name, no_argument, NULL, FIRST_CODE + (flag)}

static const struct option options[] = {
    VALUED(FLAG_CONFIG, "config"),
    VALUED(FLAG_KEYS, "keys"),
    SWITCH(FLAG_INSECURE, "insecure"),
    VALUED(FLAG_DATA, "data"),
    VALUED(FLAG_ID, "id"),
    VALUED(FLAG_CLUSTER, "cluster"),
    VALUED(FLAG_LISTEN, "listen"),
    VALUED(FLAG_QUOTA, "quota"),
    VALUED(FLAG_HISTORY_AGE, "history-age"),
    VALUED(FLAG_HISTORY_SIZE, "history-size"),
    VALUED(FLAG_MAX_CONNECTIONS, "max-connections"),
    VALUED(FLAG_METRICS, "metrics"),
    VALUED(FLAG_ZK, "zk"),
    VALUED(FLAG_ZK_ROOT, "zk-root"),
    SWITCH(FLAG_ZK_INSECURE, "zk-insecure"),
    VALUED(FLAG_ZK_MIN_TIMEOUT, "zk-min-timeout"),
    VALUED(FLAG_ZK_MAX_TIMEOUT, "zk-max-timeout"),
    VALUED(FLAG_ZK_CONTAINER_SWEEP, "zk-container-sweep"),
    SWITCH(FLAG_OBSERVER, "observer"),
    VALUED(FLAG_FROM, "from"),
    VALUED(FLAG_CREDENTIALS, "credentials"),
    SWITCH(FLAG_RENEW, "renew"),
    VALUED(FLAG_DAYS, "days"),
    VALUED(FLAG_JUMP, "jump"),
    VALUED(FLAG_AUTHORITY, "authority"),
    VALUED(FLAG_OUT, "out"),
    VALUED(FLAG_RW, "rw"),
    VALUED(FLAG_RO, "ro"),
    VALUED(FLAG_UID, "uid"),
    VALUED(FLAG_GID, "gid"),
    SWITCH(FLAG_JSON, "json"),
    [FLAG_END] = {"help", no_argument, NULL, 'h'},
    {0},
};

int command_fail(int status, char *error)
{
    log_line("%s", error);
    free(error);
    return status;
}

bool command_number(const struct command *c, enum flag flag, uint64_t min, uint64_t max,
                    uint64_t *number, char **error)
{
    return !c->flags[flag] || text_to_number(c->flags[flag], min, max, number) ||
           text_fail(error, "--%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                     options[flag].name, min, max, c->flags[flag]);
}

static void set_flag(struct command *c, int flag, const char *value)
{
    free(c->flags[flag]);
    c->flags[flag] = value ? allocated(strdup(value)) : NULL;
}

static bool set_switch(struct command *c, int flag, const char *value, char **error)
{
    bool is_on;

    if (!config_switch(options[flag].name, value, &is_on, error))
        return false;
    set_flag(c, flag, is_on ? "" : NULL);
    return true;
}

static bool set_from_file(void *context, const char *name, const char *value, char **error)
{
    for (int flag = FLAG_CONFIG + 1; flag < FLAG_SERVER_END; flag++) {
        if (strcmp(name, options[flag].name) != 0)
            continue;
        if (options[flag].has_arg == no_argument)
            return set_switch(context, flag, value, error);
        set_flag(context, flag, value);
        return (value && *value) || text_fail(error, "%s needs a value", name);
    }
    return text_fail(error, "a server has no setting '%s'", name);
}

static void command_free(struct command *c)
{
    for (int flag = 0; flag < FLAG_END; flag++)
        free(c->flags[flag]);
    free(c->servers);
    free(c->given);
}

/* Takes the settings of [mount] that lead to the cluster. The mount judges the rest. */
static bool set_from_mount_section(void *context, const char *name, const char *value, char **error)
{
    struct command *c = context;

    if (strcmp(name, "keys") == 0 || strcmp(name, "insecure") == 0)
        return set_from_file(c, name, value, error);
    if (strcmp(name, "servers") == 0 && value)
        c->servers = allocated(strdup(value));
    return true;
}

/* The command line wins, and its choice of keys or none replaces the file's. */
static bool read_config(struct command *c, bool takes_servers, char **error)
{
    bool has_chosen_keys = c->flags[FLAG_KEYS] || c->flags[FLAG_INSECURE];
    struct command file = {0};
    bool read = config_read(c->flags[FLAG_CONFIG], CONFIG_SERVER, set_from_file, &file, error);

    /* On a host that only mounts, the verbs that ask a cluster go the mount's way. */
    if (read && takes_servers && !file.flags[FLAG_CLUSTER] && !file.flags[FLAG_DATA] &&
        !file.flags[FLAG_KEYS]) {
        read =
            config_read(c->flags[FLAG_CONFIG], CONFIG_MOUNT, set_from_mount_section, &file, error);
        c->servers = g_steal_pointer(&file.servers);
    }
    for (int flag = 0; flag < FLAG_SERVER_END; flag++) {
        if (!c->flags[flag] && !(has_chosen_keys && (flag == FLAG_KEYS || flag == FLAG_INSECURE)))
            set_flag(c, flag, file.flags[flag]);
    }
    command_free(&file);
    return read;
}

static bool take_servers_from_config(struct command *c, char **error)
{
    struct members members;
    struct buffer list = {0};

    if (!c->flags[FLAG_CLUSTER] && !c->flags[FLAG_DATA])
        return text_fail(error, "%s names no cluster", c->flags[FLAG_CONFIG]);
    if (!c->flags[FLAG_CLUSTER]) {
        c->servers = text_format("%s/" DIRECTORY_SOCKET_FILE, c->flags[FLAG_DATA]);
        return true;
    }
    if (!member_list_parse(c->flags[FLAG_CLUSTER], &members, error))
        return false;
    for (uint32_t i = 0; i < members.count; i++) {
        buffer_put(&list, members.at[i].address, strlen(members.at[i].address));
        buffer_u8(&list, i + 1 < members.count ? ',' : '\0');
    }
    c->servers = (char *)list.at;
    return true;
}

static bool parse_flags(const struct verb *verb, int argc, char **argv, struct command *c,
                        bool *wants_help, char **error)
{
    for (int code; (code = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        int flag = (code == ':' ? optopt : code) - FIRST_CODE;

        if (code == 'h')
            return *wants_help = true;
        if (code == '?' && optopt > 0 && optopt < FIRST_CODE)
            return text_fail(error, "%s has no flag -%c", verb->name, optopt);
        if (code == '?')
            return text_fail(error, "%s has no flag %s", verb->name, argv[optind - 1]);
        if (!(verb->flags & FLAG_BIT(flag)))
            return text_fail(error, "%s has no flag --%s", verb->name, options[flag].name);
        if (code == ':' || (optarg && (*optarg == '\0' || g_str_has_prefix(optarg, "--"))))
            return text_fail(error, "--%s needs a value", options[flag].name);
        set_flag(c, flag, optarg ? optarg : "");
        c->given = allocated(reallocarray(c->given, c->given_count + 1, sizeof *c->given));
        c->given[c->given_count++] = (struct given_flag){flag, optarg};
    }
    return true;
}

static bool parse_operands(const struct verb *verb, int count, char **operands, struct command *c,
                           char **error)
{
    int wanted = verb->takes_servers + verb->takes_operand + verb->more_operands;
    bool lacks_servers = verb->takes_servers && count == wanted - 1;

    if (lacks_servers && !c->flags[FLAG_CONFIG] && access(CONFIG_DEFAULT_PATH, F_OK) == 0)
        set_flag(c, FLAG_CONFIG, CONFIG_DEFAULT_PATH);
    if (count != wanted && !(lacks_servers && c->flags[FLAG_CONFIG]))
        return text_fail(error, "usage: coordd %s %s", verb->name, verb->synopsis);
    if (c->flags[FLAG_CONFIG] && !read_config(c, verb->takes_servers, error))
        return false;
    c->more = operands + count - verb->more_operands;
    c->operand = verb->takes_operand ? c->more[-1] : NULL;
    if (lacks_servers)
        return c->servers || take_servers_from_config(c, error);
    free(c->servers);
    c->servers = verb->takes_servers ? allocated(strdup(operands[0])) : NULL;
    return true;
}

int command_run(const struct verb *verb, int argc, char **argv)
{
    struct command command = {0};
    bool wants_help = false;
    char *error = NULL;
    int status = EXIT_SUCCESS;

    if (!parse_flags(verb, argc, argv, &command, &wants_help, &error) ||
        (!wants_help && !parse_operands(verb, argc - optind, argv + optind, &command, &error)))
        status = command_fail(EXIT_USAGE, error);
    else if (wants_help)
        printf("usage: coordd %s %s\n\n%s", verb->name, verb->synopsis, verb->help);
    else
        status = verb->run(&command);
    command_free(&command);
    return status;
}

void command_print_word(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        printf(g_ascii_isgraph(text.at[i]) && text.at[i] != '\\' ? "%c" : "\\x%02x", text.at[i]);
}
