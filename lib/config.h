/* config.h: the one config file of coordd and coordfs.
 *
 *     # A comment.
 *     [server]
 *     keys = /etc/coordfs/server
 *     [mount]
 *     stale_reads
 *
 * Names are those of flags and mount options, in any case and with - or _. Blank lines and spaces
 * around names and values do not count. A name that is set twice is refused, and so is a value
 * with quotes around it, a comment after it or an invisible character in it. */
#pragma once

#include <stdbool.h>

#define CONFIG_DEFAULT_PATH "/etc/coordfs/coordfs.conf"
#define CONFIG_SERVER "server"
#define CONFIG_MOUNT "mount"

/* The name is in lower case, with - under [server] and _ under [mount]. The value is NULL for a
 * bare name. Both last until the setter returns. It fails as config_read() does. */
typedef bool config_setter(void *context, const char *name, const char *value, char **error);

/* Calls `set` for each line of one section. On failure it returns false and puts one line, which
 * names the file and line, in *error. The caller frees that. */
bool config_read(const char *path, const char *section, config_setter *set, void *context,
                 char **error);

/* Reads the value of a setting that is on or off. A bare name is on. */
bool config_switch(const char *name, const char *value, bool *is_on, char **error);
