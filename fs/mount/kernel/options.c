#include "fs/mount/kernel/options.h"
#include "lib/base.h"
#include "lib/config.h"
#include "lib/text.h"

#include <coord/limits.h>
#include <err.h>
#include <getopt.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, MS_PER_S = 1000 };

#define STATE_DIR_DEFAULT "/var/lib/coordfs-state"
#define UNSENT_DIR_DEFAULT "/var/lib/coordfs-unsent"

static const char USAGE[] =
    "usage: coordfs SERVERS MOUNTPOINT [-f] [-o OPTION,...]\n"
    "       coordfs --upgrade [PID...]\n"
    "Mounts a cluster's tree, and returns once it is usable. umount ends it.\n"
    "An ordinary user's mount is for that user alone, and fusermount3 -u ends it.\n"
    "SERVERS is HOST:PORT,..., the path of a server's socket, or that of a config file.\n"
    "\n"
    "  --upgrade                  switch running mounts to the installed program\n"
    "  -f                         stay in the foreground, and log to stderr\n"
    "  -o keys=DIR                the host's key, from `coordd key issue`\n"
    "  -o insecure                use TCP without TLS\n"
    "  -o root=PATH               mount only this subtree\n"
    "  -o session_timeout=SECONDS how long locks outlast silence, from 1 to 3600 (10)\n"
    "  -o keep=PATH[:PATH...]     keep these subtrees readable through outages and boots\n"
    "  -o state=DIR               where to keep them (" STATE_DIR_DEFAULT ")\n"
    "  -o stale_reads             serve the last known state while cut off\n"
    "  -o fresh_reads             ask the cluster before every read, so that none lags\n"
    "  -o lock_loss=kill|ignore   whether to stop the holders of a lost lock (kill)\n"
    "  -o unsent=DIR              for bytes that could not be published (" UNSENT_DIR_DEFAULT ")\n"
    "  -o ro, -o noexec           as for any mount\n"
    "\n"
    "example: coordfs a:7100,b:7100,c:7100 /coord -o keys=/etc/coordfs/client\n";

/* mount(8) passes these on. A mount is always nosuid and nodev, and never moves atime. */
static bool is_ignored(const char *name)
{
    static const char *const NAMES[] = {
        "defaults", "dev",    "nodev",  "suid",  "nosuid",  "auto",        "noauto",
        "_netdev",  "nofail", "nouser", "async", "comment", "allow_other", "default_permissions",
        NULL};

    return g_strv_contains(NAMES, name) || g_str_has_prefix(name, "x-") ||
           g_str_has_suffix(name, "atime");
}

/* Returns NULL if no switch has that name. `negates` is for `rw`, which turns `ro` off. */
static bool *find_switch(struct options *o, const char *name, bool *negates)
{
    const struct {
        const char *name;
        bool *field, is_on;
    } switches[] = {
        {"insecure", &o->insecure, true},
        {"stale_reads", &o->logic.stale_reads, true},
        {"fresh_reads", &o->logic.fresh_reads, true},
        {"ro", &o->logic.is_read_only, true},
        {"rw", &o->logic.is_read_only, false},
        {"noexec", &o->no_exec, true},
        {"exec", &o->no_exec, false},
    };

    for (size_t i = 0; i < COUNT(switches); i++) {
        if (strcmp(name, switches[i].name) == 0) {
            *negates = !switches[i].is_on;
            return switches[i].field;
        }
    }
    return NULL;
}

static bool set_timeout(struct options *o, const char *seconds, char **error)
{
    int64_t ms;

    if (!text_to_duration_ms(seconds, &ms) || ms < COORD_SESSION_TIMEOUT_MS_MIN ||
        ms > COORD_SESSION_TIMEOUT_MS_MAX)
        return text_fail(error, "session_timeout must be from %d to %d seconds, not '%s'",
                         COORD_SESSION_TIMEOUT_MS_MIN / MS_PER_S,
                         COORD_SESSION_TIMEOUT_MS_MAX / MS_PER_S, seconds);
    o->timeout_ms = (uint32_t)ms;
    return true;
}

static bool replace(char **field, char *value)
{
    free(*field);
    *field = value;
    return true;
}

static bool set_root(struct options *o, const char *path, char **error)
{
    if (path[0] != '/')
        return text_fail(error, "root must be a path from the tree's root, such as /web, not '%s'",
                         path);
    g_autofree char *clean = g_canonicalize_filename(path + strspn(path, "/") - 1, NULL);

    free((char *)o->logic.root);
    o->logic.root = text_format("%s", clean);
    return true;
}

static bool set_keep(struct options *o, const char *list, char **error)
{
    g_auto(GStrv) paths = g_strsplit(list, ":", 0);

    free((char *)o->logic.keep);
    o->logic.keep = text_format("%s", list);
    for (char **path = paths; *path; path++) {
        g_auto(GStrv) names = g_strsplit(*path, "/", 0);
        bool is_good = **path == '/';

        for (char **name = names; *name; name++)
            is_good &= !**name || coord_name_check(bytes_of_text(*name)) == 0;
        if (!is_good)
            return text_fail(
                error, "keep takes paths from the mount's root, such as /config, not '%s'", *path);
    }
    return true;
}

static bool set_option(void *context, const char *name, const char *value, char **error)
{
    struct options *o = context;
    bool negates, is_on, *field = find_switch(o, name, &negates);

    if (is_ignored(name))
        return true;
    if (field && !config_switch(name, value, &is_on, error))
        return false;
    if (field) {
        *field = is_on != negates;
        return true;
    }
    if (!value || !*value)
        return text_fail(error, "the option '%s' is unknown, or needs a value", name);
    if (strcmp(name, "servers") == 0)
        return replace(&o->servers, text_format("%s", value));
    if (strcmp(name, "keys") == 0)
        return replace(&o->keys, text_absolute_path(value));
    if (strcmp(name, "root") == 0)
        return set_root(o, value, error);
    if (strcmp(name, "keep") == 0)
        return set_keep(o, value, error);
    if (strcmp(name, "state") == 0)
        return replace(&o->state_dir, text_absolute_path(value));
    if (strcmp(name, "unsent") == 0)
        return replace(&o->unsent_dir, text_absolute_path(value));
    if (strcmp(name, "session_timeout") == 0)
        return set_timeout(o, value, error);
    if (strcmp(name, "lock_loss") != 0)
        return text_fail(error, "the option '%s' is unknown, or takes no value", name);
    o->ignore_lock_loss = strcmp(value, "ignore") == 0;
    return o->ignore_lock_loss || strcmp(value, "kill") == 0 ||
           text_fail(error, "lock_loss must be kill or ignore, not '%s'", value);
}

static void set_options(struct options *o, char *list)
{
    char *error;

    for (char *value; (value = strsep(&list, ","));) {
        const char *name = strsep(&value, "=");

        if (*name && !set_option(o, name, value, &error))
            errx(EXIT_USAGE, "%s", error);
    }
}

/* -s, -n and -v come from mount(8), and mean nothing here. */
static void read_flags(struct options *o, int argc, char **argv, GString *lists)
{
    static const struct option LONG_FLAGS[] = {
        {"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}, {0}};

    for (int flag; (flag = getopt_long(argc, argv, ":fo:hVsnv", LONG_FLAGS, NULL)) != -1;) {
        if (flag == 'h' || flag == 'V') {
            fputs(flag == 'h' ? USAGE : "coordfs " COORD_VERSION "\n", stdout);
            exit(0);
        }
        if (flag == '?' || flag == ':')
            errx(EXIT_USAGE, "%s: unknown flag, or one without its value; see coordfs --help",
                 argv[optind - 1]);
        if (flag == 'o')
            g_string_append_printf(lists, "%s,", optarg);
        o->foreground |= flag == 'f';
    }
}

static void read_source(struct options *o)
{
    char *error;

    if (g_file_test(o->source, G_FILE_TEST_IS_REGULAR)) {
        if (!config_read(o->source, CONFIG_MOUNT, set_option, o, &error))
            errx(EXIT_USAGE, "%s", error);
    } else if (strpbrk(o->source, ":/") || g_file_test(o->source, G_FILE_TEST_EXISTS)) {
        o->servers = text_format("%s", o->source);
    } else {
        errx(EXIT_USAGE, "'%s' is not HOST:PORT, and no file has that name", o->source);
    }
}

void options_parse(struct options *o, int argc, char **argv)
{
    g_autoptr(GString) lists = g_string_new(NULL);

    *o = (struct options){
        .timeout_ms = COORD_SESSION_TIMEOUT_MS_DEFAULT,
        .unsent_dir = geteuid() == 0 ? text_format(UNSENT_DIR_DEFAULT)
                                     : text_format("%s/coordfs-unsent", g_get_user_state_dir()),
        .state_dir = geteuid() == 0 ? text_format(STATE_DIR_DEFAULT)
                                    : text_format("%s/coordfs-state", g_get_user_state_dir()),
        .logic.checks_modes = geteuid() != 0};
    read_flags(o, argc, argv, lists);
    if (argc - optind != 2)
        errx(EXIT_USAGE, "give SERVERS and MOUNTPOINT; see coordfs --help");
    o->source = argv[optind];
    o->mountpoint = text_absolute_path(argv[optind + 1]);
    o->logic.mountpoint = g_canonicalize_filename(o->mountpoint, NULL);
    read_source(o);
    set_options(o, lists->str);
    if (o->logic.stale_reads && o->logic.fresh_reads)
        errx(EXIT_USAGE, "stale_reads and fresh_reads rule each other out: give one");
    if (o->logic.keep && o->logic.fresh_reads)
        errx(EXIT_USAGE, "keep and fresh_reads rule each other out: give one");
    if (!o->servers)
        errx(EXIT_USAGE, "%s: there is no 'servers' line under [" CONFIG_MOUNT "]", o->source);
}
