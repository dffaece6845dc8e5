/* config.h: the one config file of coordd and coordfs.
 *
 *     # A comment.
 *     [server]
 *     keys = /etc/coordfs/server
 *     [mount]
 *     stale_reads
 *
 * Names are those of flags and mount options. Blank lines, CRLF and spaces around names and values
 * do not count. Quotes around a value, and a comment after one, are refused. */
#pragma once

#include <stdbool.h>

#define CONFIG_DEFAULT_PATH "/etc/coordfs/coordfs.conf"
#define CONFIG_SERVER "server"
#define CONFIG_MOUNT "mount"

/* The value is NULL for a bare name. Both last until it returns. It fails as config_read() does. */
typedef bool config_setter(void *context, const char *name, const char *value, char **error);

/* Calls `set` for each line of one section. On failure it returns false and puts one line, which
 * names the place, in *error. The caller frees that. */
bool config_read(const char *path, const char *section, config_setter *set, void *context,
                 char **error);
